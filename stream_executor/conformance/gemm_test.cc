#include <algorithm>
#include <cmath>
#include <cstdint>
#include <iterator>
#include <vector>

#include "absl/strings/str_join.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/blas.h"
#include "stream_executor/conformance/blas_fixture.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::conformance {
namespace {

using GemmConformance = BlasTest;

std::vector<GemmTypes> AllTypes() {
  std::vector<GemmTypes> types(std::begin(kRealGemmTypes), std::end(kRealGemmTypes));
  for (const DataType type : {DataType::kC64, DataType::kC128}) types.push_back({type, type, type});
  return types;
}

TEST_F(GemmConformance, EveryTypeInEveryLayout) {
  for (const GemmTypes& types : AllTypes()) {
    for (int layouts = 0; layouts < 8; ++layouts) {
      EXPECT_TRUE(GemmMatches({types, 1, 1, 1, layouts}));
      EXPECT_TRUE(GemmMatches({.types = types,
                               .m = 16,
                               .n = 32,
                               .k = 16,
                               .row_major = layouts,
                               .padding = {16, 0, 16}}));
      EXPECT_TRUE(GemmMatches({.types = types,
                               .m = 19,
                               .n = 11,
                               .k = 23,
                               .row_major = layouts,
                               .offset = {1, 2, 3},
                               .scaling = ScalingFor(types[0])}));
    }
  }
}

TEST_F(GemmConformance, Adjoints) {
  for (const DataType type : kStandardTypes) {
    for (const int layouts : {0, 7}) {
      for (int adjoint = 1; adjoint < 4; ++adjoint) {
        EXPECT_TRUE(GemmMatches({.types = {type, type, type},
                                 .m = 7,
                                 .n = 5,
                                 .k = 9,
                                 .row_major = layouts,
                                 .adjoint = adjoint,
                                 .scaling = ScalingFor(type)}));
      }
    }
  }
}

TEST_F(GemmConformance, StridedAndListedBatches) {
  for (const GemmTypes& types : AllTypes()) {
    for (int variant = 0; variant < 12; ++variant) {
      GemmCase gemm{.types = types,
                    .m = 7,
                    .n = 5,
                    .k = 9,
                    .row_major = static_cast<int>(random_() % 8),
                    .shared = variant % 3,
                    .batch = 3,
                    .listed = variant % 2 == 0};
      if (variant >= 6) {
        gemm.m = gemm.n = gemm.k = 16;
        gemm.padding = {};
        gemm.scaling = ScalingFor(types[0]);
      }
      EXPECT_TRUE(GemmMatches(gemm));
    }
  }
  // More addresses than one launch carries, and a list that happens to be evenly spaced.
  EXPECT_TRUE(GemmMatches({.m = 2, .n = 3, .k = 2, .shared = 1, .batch = 1000, .listed = true}));
  EXPECT_TRUE(GemmMatches({.m = 2, .n = 3, .k = 2, .batch = 2, .listed = true}));
}

TEST_F(GemmConformance, BiasAndActivations) {
  for (const GemmTypes& types : kRealGemmTypes) {
    for (const Bias bias : {Bias::kNone, Bias::kRow, Bias::kColumn}) {
      for (const Activation activation :
           {Activation::kNone, Activation::kRelu, Activation::kGelu}) {
        if (types[0] == DataType::kI8 && activation == Activation::kGelu) continue;
        GemmCase gemm{.types = types,
                      .m = 32,
                      .n = 16,
                      .k = 16,
                      .row_major = 1,
                      .padding = {},
                      .bias = bias,
                      .activation = activation};
        EXPECT_TRUE(GemmMatches(gemm));
        gemm = {.types = types,
                .m = 9,
                .n = 6,
                .k = 7,
                .row_major = static_cast<int>(random_() % 8),
                .offset = {0, 0, 1},
                .batch = 3,
                .listed = random_() % 2 == 0,
                .scaling = ScalingFor(types[0]),
                .bias = bias,
                .activation = activation};
        EXPECT_TRUE(GemmMatches(gemm));
      }
    }
  }
}

TEST_F(GemmConformance, AFloat32OutputTakesA16BitBias) {
  if (MayLackParts() && !blas_->backend().takes_narrow_bias()) {
    GTEST_SKIP() << "the plugin needs a bias of c's type";
  }
  for (const GemmTypes& types : kRealGemmTypes) {
    if (types[2] != DataType::kF32) continue;
    for (int variant = 0; variant < 16; ++variant) {
      GemmCase gemm{.types = types,
                    .m = 32,
                    .n = 16,
                    .k = 16,
                    .row_major = (variant & 1) != 0 ? 5 : 1,
                    .padding = {},
                    .bias = (variant & 2) != 0 ? Bias::kRow : Bias::kColumn,
                    .bias_type = (variant & 4) != 0 ? DataType::kF16 : DataType::kBF16};
      if (variant >= 8) {
        gemm.m = 9;
        gemm.k = variant % 3 * 7;
        gemm.offset = {0, 0, 1};
        gemm.batch = 3;
        gemm.listed = random_() % 2 == 0;
        gemm.scaling = ScalingFor(types[0]);
        gemm.activation = Activation::kGelu;
      }
      EXPECT_TRUE(GemmMatches(gemm));
    }
  }
}

TEST_F(GemmConformance, GemvTakes16BitInputs) {
  for (const GemmTypes& types : kRealGemmTypes) {
    if (SizeOf(types[0]) != 2) continue;
    for (int variant = 0; variant < 32; ++variant) {
      const int64_t terms = (variant & 16) != 0 ? 0 : 23;
      const Scalar beta = (variant & 8) != 0 ? 2 : 0;
      const TestMatrix a = Random({types[0], 37, terms, (variant & 1) != 0});
      const TestMatrix x = RandomVector(types[0], terms, (variant & 2) != 0 ? 2 : 1);
      TestMatrix y = RandomVector(types[2], 37, (variant & 4) != 0 ? 3 : 1);
      if (beta == 0.0) y.Poison();
      ASSERT_OK(blas_->Gemv(*stream_, a.view(), x.vector(), y.vector(), {-0.5, beta}));
      EXPECT_TRUE(y.Holds([&](int64_t row, int64_t, int64_t) {
        Scalar sum = beta == 0.0 ? 0 : beta * y.at(row);
        for (int64_t i = 0; i < terms; ++i) sum -= 0.5 * a.at(row, i) * x.at(i);
        return Expected{sum, SumEpsilon(types[0]) * 25};
      })) << absl::StrJoin(types, " ")
          << ", variant " << variant;
    }
  }
}

TEST_F(GemmConformance, FastModesStayClose) {
  for (const GemmTypes& types : AllTypes()) {
    for (const Precision precision : {Precision::kTensorFloat32, Precision::kNarrowSums}) {
      EXPECT_TRUE(GemmMatches({.types = types,
                               .m = 16,
                               .n = 16,
                               .k = 32,
                               .row_major = 1,
                               .padding = {},
                               .precision = precision}));
    }
  }
}

TEST_F(GemmConformance, EmptyDimensionsFollowBlas) {
  for (const GemmTypes& types : AllTypes()) {
    EXPECT_TRUE(GemmMatches({types, 0, 4, 3}));
    EXPECT_TRUE(GemmMatches({types, 4, 0, 3}));
    EXPECT_TRUE(GemmMatches({.types = types, .batch = 0}));
    EXPECT_TRUE(GemmMatches({.types = types, .batch = 0, .listed = true}));
    // An empty product still scales c.
    EXPECT_TRUE(GemmMatches({.types = types, .m = 5, .n = 4, .k = 0, .padding = {0, 0, 1}}));
    GemmCase gemm{.types = types,
                  .m = 5,
                  .n = 4,
                  .k = 0,
                  .batch = 3,
                  .listed = true,
                  .scaling = ScalingFor(types[0])};
    EXPECT_TRUE(GemmMatches(gemm));
    if (IsComplex(types[0])) continue;
    gemm.listed = false;
    gemm.bias = Bias::kRow;
    gemm.activation = types[0] == DataType::kI8 ? Activation::kRelu : Activation::kGelu;
    EXPECT_TRUE(GemmMatches(gemm));
  }
}

TEST_F(GemmConformance, AnEmptySumIsZeroWhateverTheScalesHold) {
  const auto scale = Upload<float>({INFINITY});
  const TestMatrix a = Random({DataType::kF8E4M3, 4, 0});
  TestMatrix c = Random({DataType::kF32, 4, 4});
  c.Poison();
  ASSERT_OK(blas_->Gemm(*stream_, a.view(), a.view().Transposed(), c.view(),
                        {.a_scale = scale, .b_scale = scale}));
  EXPECT_TRUE(c.Holds([](int64_t, int64_t, int64_t) { return Expected{0}; }));
}

TEST_F(GemmConformance, AnAlphaOfZeroReadsNeitherInput) {
  TestMatrix input = Random({DataType::kF32, 4, 4});
  const TestMatrix c = Random({DataType::kF32, 4, 4});
  input.Poison();
  ASSERT_OK(blas_->Gemm(*stream_, input.view(), input.view(), c.view(), {.alpha = 0, .beta = 2}));
  EXPECT_TRUE(c.Holds(
      [&](int64_t row, int64_t column, int64_t) { return Expected{2.0 * c.at(row, column)}; }));
}

TEST_F(GemmConformance, HalfSumsAreKeptInFloat32) {
  // The partial sums pass the largest half, and then cancel.
  constexpr int64_t kLength = 1 << 16;
  std::vector<Half> signs(kLength, Half(64));
  std::fill(signs.begin() + kLength / 2, signs.end(), Half(-64));
  auto a = Upload(signs);
  auto b = Upload(std::vector<Half>(kLength, Half(64)));
  auto c = Upload<Half>({Half(NAN)});
  ASSERT_OK(
      blas_->Gemm(*stream_, RowMajor(a, 1, kLength), RowMajor(b, kLength, 1), RowMajor(c, 1, 1)));
  EXPECT_EQ(static_cast<float>(Download(c)[0]), 0);
}

TEST_F(GemmConformance, IntegerSumsAreExactPastFloat32) {
  constexpr int64_t kLength = 4001;
  const auto a = Upload(std::vector<int8_t>(kLength, -127));
  const auto c = Upload<int32_t>({-1});
  ASSERT_OK(
      blas_->Gemm(*stream_, RowMajor(a, 1, kLength), RowMajor(a, kLength, 1), RowMajor(c, 1, 1)));
  EXPECT_EQ(Download(c)[0], kLength * 127 * 127);
}

}  // namespace
}  // namespace sluice::conformance
