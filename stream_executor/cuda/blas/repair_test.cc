// Each repair, forced on problems that are too small to need it.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <random>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common_runtime/allocator/guard_allocator.h"
#include "common_runtime/allocator/nan_reset_allocator.h"
#include "common_runtime/allocator/paged_allocator.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/blas.h"
#include "stream_executor/conformance/blas_fixture.h"
#include "stream_executor/cuda/blas/cublas_plugin.h"
#include "stream_executor/cuda/blas/realigning_requirement.h"
#include "stream_executor/cuda/blas/routing/route.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::cuda {
namespace {

using conformance::Bias;
using conformance::GemmCase;
using conformance::GemmTypes;
using conformance::kRealGemmTypes;

constexpr GemmTypes kBf16{DataType::kBF16, DataType::kBF16, DataType::kBF16};

class RepairTest : public conformance::BlasTest {
 protected:
  // Scratch starts as NaNs, between guards.
  void Force(std::optional<Strategy> strategy, uint64_t scratch_limit_bytes = 256 << 20) {
    ASSERT_OK_AND_ASSIGN(const auto pool,
                         CreatePagedAllocator(*executor_, {.limit_bytes = 8 << 20}));
    ASSERT_OK_AND_ASSIGN(const auto poisoning, CreateNanResetAllocator(pool));
    ASSERT_OK_AND_ASSIGN(allocator_, CreateGuardAllocator(poisoning));
    ASSERT_OK_AND_ASSIGN(blas_, Blas::Create(*executor_, {allocator_, scratch_limit_bytes}));
    CublasPlugin::From(blas_->backend())->policy().forced = strategy;
    ASSERT_OK(blas_->WarmUp(*stream_));
  }

  void TearDown() override {
    if (allocator_ != nullptr) {
      EXPECT_OK(allocator_->Check());
    }
  }

  uint64_t allocations() const { return allocator_->stats().allocations; }
  int64_t Draw(int64_t least, int64_t most) {
    return std::uniform_int_distribution(least, most)(random_);
  }

  // Any type, layout, alignment and epilogue.
  GemmCase RandomCase(int64_t m, int64_t n, int64_t k) {
    GemmCase gemm{kRealGemmTypes[Draw(0, std::size(kRealGemmTypes) - 1)], m, n, k,
                  static_cast<int>(Draw(0, 7))};
    for (int i = 0; i < 3; ++i) {
      gemm.padding[i] = Draw(0, 1) * Draw(0, 16);
      gemm.offset[i] = Draw(0, 1) * Draw(0, 16);
    }
    if (Draw(0, 1) == 0) gemm.scaling = ScalingFor(gemm.types[0]);
    if (Draw(0, 2) == 0) gemm.bias = Draw(0, 1) == 0 ? Bias::kRow : Bias::kColumn;
    if (Draw(0, 2) == 0) {
      gemm.activation =
          gemm.types[0] == DataType::kI8 || Draw(0, 1) == 0 ? Activation::kRelu : Activation::kGelu;
    }
    if (gemm.types[0] == DataType::kF32 && Draw(0, 1) == 0)
      gemm.precision = Precision::kTensorFloat32;
    return gemm;
  }

  std::shared_ptr<GuardAllocator> allocator_;
};

class StagingTest : public RepairTest, public testing::WithParamInterface<Strategy> {};

INSTANTIATE_TEST_SUITE_P(Each, StagingTest,
                         testing::Values(Strategy::kStaged, Strategy::kStagedWithRemainder,
                                         Strategy::kFlipped),
                         [](const auto& strategy) { return absl::StrCat(strategy.index); });

TEST_P(StagingTest, SmallAndBatchedProblems) {
  Force(GetParam());
  const uint64_t before = allocations();
  for (int i = 0; i < 80; ++i) {
    GemmCase gemm = i % 2 == 0 ? RandomCase(Draw(129, 150), Draw(1, 9), Draw(1, 20))
                               : RandomCase(Draw(1, 9), Draw(129, 150), Draw(1, 20));
    gemm.batch = Draw(1, 2);
    gemm.shared = static_cast<int>(Draw(0, 2));
    ASSERT_TRUE(GemmMatches(gemm));
  }
  EXPECT_GT(allocations() - before, 20);
}

// Each operand in turn spans several of the copy kernels' tiles and bands.
TEST_P(StagingTest, ProblemsOfManyTiles) {
  Force(GetParam());
  for (int i = 0; i < 12; ++i) {
    std::array<int64_t, 3> size{Draw(1, 2), Draw(130, 150), Draw(280, 300)};
    if (i >= 6) size = {Draw(1, 2), Draw(9, 20), Draw(1030, 1100)};
    std::shuffle(size.begin(), size.end(), random_);
    ASSERT_TRUE(GemmMatches(RandomCase(size[0], size[1], size[2])));
  }
}

TEST_P(StagingTest, GoesPieceByPieceWithinItsLimit) {
  constexpr uint64_t kLimit = 48 << 10;
  Force(GetParam(), kLimit);
  const AllocatorStats before = allocator_->stats();
  EXPECT_TRUE(
      GemmMatches({.types = kBf16, .m = 261, .n = 203, .k = 3, .row_major = 1, .scaling = {2, 3}}));
  EXPECT_TRUE(GemmMatches({.types = kBf16, .m = 131, .n = 31, .k = 3, .shared = 2, .batch = 9}));
  EXPECT_EQ(allocations() - before.allocations, 2);
  EXPECT_LE(allocator_->stats().peak_bytes_in_use, before.bytes_in_use + kLimit + 4096);
}

class RealigningTest : public StagingTest {
 protected:
  void SetUp() override {
    StagingTest::SetUp();
    if (IsSkipped() || HasFailure()) return;
    RequireRealigning(*executor_);
  }

  // With 16-bit inputs, and a bias only where it can be fused.
  GemmCase RealignableCase(int64_t m, int64_t n, int64_t k) {
    GemmCase gemm = RandomCase(m, n, k);
    gemm.types = kRealGemmTypes[Draw(2, 5)];
    gemm.precision = Precision::kFull;
    if (gemm.bias != Bias::kNone)
      gemm.bias = (gemm.row_major & 4) != 0 ? Bias::kRow : Bias::kColumn;
    return gemm;
  }

  // The input that becomes x, as its index in a GemmCase.
  static int IndexOfX(const GemmCase& gemm) {
    return (GetParam() == Strategy::kRealignedA) == ((gemm.row_major & 4) == 0) ? 0 : 1;
  }
};

INSTANTIATE_TEST_SUITE_P(Each, RealigningTest,
                         testing::Values(Strategy::kRealignedA, Strategy::kRealignedB),
                         [](const auto& strategy) { return absl::StrCat(strategy.index); });

// The gaps between lines hold NaNs, which the kernel reads and must not use.
TEST_P(RealigningTest, TakesEveryLayoutAndPhaseWithNoScratch) {
  Force(GetParam());
  const uint64_t before = allocations();
  for (int i = 0; i < 64; ++i) {
    GemmCase gemm = RealignableCase(Draw(8, 24), Draw(8, 24), Draw(8, 70));
    gemm.types = kRealGemmTypes[Draw(1, 2) * 2];
    gemm.row_major = (gemm.row_major & 4) | i % 4;
    gemm.scaling.beta = 0;
    const int x = IndexOfX(gemm);
    const int64_t lengths[] = {(i & 1) != 0 ? gemm.k : gemm.m, (i & 2) != 0 ? gemm.n : gemm.k};
    gemm.padding[x] = (i / 4 - lengths[x]) & 7;
    gemm.padding[1 - x] = -lengths[1 - x] & 7;
    gemm.offset[1 - x] = 0;
    ASSERT_TRUE(GemmMatches(gemm));
  }
  EXPECT_EQ(allocations(), before);
}

TEST_P(RealigningTest, TakesAnyOutputAndEpilogueOverSeveralTiles) {
  Force(GetParam());
  const uint64_t before = allocations();
  for (int i = 0; i < 16; ++i) {
    const int64_t many = Draw(257, 400);
    ASSERT_TRUE(GemmMatches(i % 2 == 0 ? RealignableCase(many, 8, Draw(8, 12))
                                       : RealignableCase(8, many, Draw(8, 12))));
  }
  EXPECT_GT(allocations() - before, 8);
}

TEST_P(RealigningTest, SharesALongSumAmongJobs) {
  Force(GetParam());
  for (int i = 0; i < 4; ++i) {
    const uint64_t before = allocations();
    GemmCase gemm = RealignableCase(8, 8, 8 * Draw(500, 600));
    gemm.types = kBf16;
    gemm.scaling.beta = 0;
    gemm.padding[1 - IndexOfX(gemm)] = gemm.offset[1 - IndexOfX(gemm)] = 0;
    ASSERT_TRUE(GemmMatches(gemm));
    EXPECT_EQ(allocations(), before + 1);
  }
}

TEST_P(RealigningTest, CopiesALargeInputPieceByPiece) {
  constexpr uint64_t kLimit = 48 << 10;
  Force(GetParam(), kLimit);
  const AllocatorStats before = allocator_->stats();
  GemmCase gemm{.types = kBf16, .m = 9, .n = 9, .k = 9, .row_major = 1, .padding = {}};
  (IndexOfX(gemm) == 0 ? gemm.n : gemm.m) = 2400;
  gemm.bias = Bias::kColumn;
  EXPECT_TRUE(GemmMatches(gemm));
  EXPECT_EQ(allocations() - before.allocations, 3);
  EXPECT_LE(allocator_->stats().peak_bytes_in_use, before.bytes_in_use + kLimit + 4096);
}

TEST_F(RepairTest, ANarrowBiasNeedsNoScratch) {
  Force(std::nullopt, 0);
  const uint64_t before = allocations();
  EXPECT_TRUE(GemmMatches({.types = kRealGemmTypes[5],
                           .m = 16,
                           .n = 8,
                           .k = 8,
                           .padding = {},
                           .bias = Bias::kColumn,
                           .bias_type = DataType::kBF16}));
  EXPECT_EQ(allocations(), before);
}

TEST_F(RepairTest, SplitsAtEveryPhaseWithNoScratch) {
  Force(Strategy::kSplit, 0);
  const uint64_t before = allocations();
  for (int i = 0; i < 48; ++i) {
    GemmCase gemm{.types = kRealGemmTypes[Draw(0, 5)],
                  .m = 128 + i % 8,
                  .n = Draw(8, 19),
                  .k = 8,
                  .row_major = 1,
                  .padding = {8, 0, Draw(0, 7)},
                  .offset = {0, 8, Draw(0, 1) * Draw(0, 7)}};
    if (i % 3 == 0) {
      // Only the number of rows is odd, so the parts do not overlap.
      gemm.padding[2] = 8 - i % 8;
      gemm.offset[2] = 0;
      gemm.scaling = {2, 3};
      gemm.bias = Bias::kColumn;
      if (i % 2 == 0) {
        gemm.row_major = 0;
        gemm.padding[0] = gemm.padding[2];
        gemm.shared = 3;
      }
    }
    if (i % 5 == 0) gemm.activation = Activation::kRelu;
    ASSERT_TRUE(GemmMatches(gemm));
  }
  EXPECT_EQ(allocations(), before);
}

TEST_F(RepairTest, TheCheapestRepairOfAnyProblemOrList) {
  Force(std::nullopt);
  // So small a gain makes any repair worth taking.
  CublasPlugin::From(blas_->backend())->policy().least_gain = 0.01;
  const uint64_t before = allocations();
  for (int i = 0; i < 60; ++i) {
    GemmCase gemm = RandomCase(Draw(129, 140), Draw(2, 20), Draw(1, 12));
    gemm.batch = i % 2 == 0 ? 1 : 3;
    gemm.listed = i % 4 == 1;
    ASSERT_TRUE(GemmMatches(gemm));
  }
  EXPECT_GT(allocations() - before, 30);
}

TEST_F(RepairTest, ACrosswiseBiasNeedsNoScratch) {
  Force(std::nullopt, 0);
  const uint64_t before = allocations();
  EXPECT_TRUE(GemmMatches({.types = kBf16,
                           .m = 33,
                           .n = 17,
                           .k = 9,
                           .scaling = {2, 3},
                           .bias = Bias::kRow,
                           .activation = Activation::kGelu}));
  EXPECT_EQ(allocations(), before);
}

TEST_F(RepairTest, WithNoRoomForScratchOnlyACallThatNeedsItFails) {
  Force(Strategy::kStaged);
  std::vector<Buffer<std::byte>> all;
  for (uint64_t bytes = 1 << 20; bytes >= 256; bytes /= 4) {
    for (auto block = allocator_->Allocate<std::byte>(bytes, *stream_); block.ok();
         block = allocator_->Allocate<std::byte>(bytes, *stream_)) {
      all.push_back(*std::move(block));
    }
  }
  const GemmCase optional{kBf16, 33, 17, 9};
  const GemmCase required{kRealGemmTypes[7], 33, 17, 9};
  EXPECT_TRUE(GemmMatches(optional));
  EXPECT_THAT(GemmMatches(required).message(),
              testing::ContainsRegex("RESOURCE_EXHAUSTED.*cannot do without"));
  all.clear();
  EXPECT_TRUE(GemmMatches(required));

  // Smaller repairs go on at once, and that one after a pause.
  const uint64_t before = allocations() + 1;
  EXPECT_TRUE(GemmMatches({kBf16, 3, 3, 3}));
  EXPECT_TRUE(GemmMatches(optional));
  EXPECT_EQ(allocations(), before);
  for (int i = 0; i < 100 && allocations() == before; ++i) ASSERT_TRUE(GemmMatches(optional));
  EXPECT_GT(allocations(), before);
}

}  // namespace
}  // namespace sluice::cuda
