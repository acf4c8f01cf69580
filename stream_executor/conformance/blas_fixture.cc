#include "stream_executor/conformance/blas_fixture.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "gtest/gtest.h"
#include "stream_executor/blas.h"
#include "stream_executor/blas_options.h"
#include "stream_executor/conformance/test_matrix.h"
#include "stream_executor/data_type.h"
#include "stream_executor/matrix.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::conformance {
namespace {

constexpr float kScales[] = {0.75F, -1.5F};

std::string Describe(const GemmCase& gemm) {
  return absl::StrFormat(
      "%s, %dx%dx%d, row_major %d, adjoint %d, shared %d, padding %s, offset %s, batch %d, listed "
      "%v, beta %g, precision %d, bias %d, activation %d",
      absl::StrJoin(gemm.types, " "), gemm.m, gemm.n, gemm.k, gemm.row_major, gemm.adjoint,
      gemm.shared, absl::StrJoin(gemm.padding, " "), absl::StrJoin(gemm.offset, " "), gemm.batch,
      gemm.listed, gemm.scaling.beta.real(), static_cast<int>(gemm.precision),
      static_cast<int>(gemm.bias), static_cast<int>(gemm.activation));
}

MatrixSpec SpecOf(const GemmCase& gemm, int operand, int64_t rows, int64_t columns) {
  const int bit = 1 << operand;
  if ((gemm.adjoint & bit) != 0) std::swap(rows, columns);
  return {gemm.types[operand],
          rows,
          columns,
          (gemm.row_major & bit) != 0,
          gemm.padding[operand],
          gemm.offset[operand],
          (gemm.shared & bit) != 0 ? 1 : gemm.batch};
}

std::vector<ConstMatrix> InputsOf(const TestMatrix& matrix, bool listed, bool adjoint) {
  std::vector<ConstMatrix> views;
  for (const Matrix& view : listed ? matrix.list() : std::vector{matrix.view()})
    views.push_back(adjoint ? view.Adjoint() : view);
  return views;
}

Expected Activated(Activation activation, Expected sum) {
  const double x = sum.value.real();
  if (activation == Activation::kRelu) sum.value = std::max(x, 0.0);
  if (activation != Activation::kGelu) return sum;
  // A GPU's tanh has about 11 bits.
  return {x * (1 + std::tanh(std::sqrt(2 / M_PI) * (x + 0.044715 * std::pow(x, 3)))) / 2,
          2 * sum.tolerance + 5e-4 * std::abs(x)};
}

double Magnitude(Scalar value) { return std::abs(value.real()) + std::abs(value.imag()); }

}  // namespace

void BlasTest::SetUp() {
  DeviceTest::SetUp();
  if (IsSkipped() || HasFailure()) return;
  auto blas = Blas::Create(*executor_);
  if (MayLackParts() && absl::IsNotFound(blas.status())) {
    GTEST_SKIP() << blas.status().message();
  }
  ASSERT_OK_AND_ASSIGN(blas_, std::move(blas));
}

Scaling BlasTest::ScalingFor(DataType type) {
  if (type == DataType::kI8) return {1, 1};
  return IsComplex(type) ? Scaling{{-0.5, 0.25}, {2, -1}} : Scaling{-0.5, 2};
}

testing::AssertionResult BlasTest::GemmMatches(const GemmCase& gemm) {
  const TestMatrix a = Random(SpecOf(gemm, 0, gemm.m, gemm.k));
  const TestMatrix b = Random(SpecOf(gemm, 1, gemm.k, gemm.n));
  TestMatrix c = Random(SpecOf(gemm, 2, gemm.m, gemm.n));
  const bool is_row = gemm.bias == Bias::kRow;
  const TestMatrix bias = Random({gemm.bias_type.value_or(gemm.types[2]), is_row ? gemm.n : gemm.m,
                                  1, false, 0, gemm.offset[2]});
  std::vector<float> scale_values(64);
  // Each scale is as far from alignment as its matrix.
  const int64_t scale_at[] = {gemm.offset[0], 32 + gemm.offset[1]};
  for (int i = 0; i < 2; ++i) scale_values.at(scale_at[i]) = kScales[i];
  const auto scales = Upload(scale_values);
  const Scalar alpha = gemm.scaling.alpha;
  const Scalar beta = gemm.scaling.beta;
  if (beta == 0.0) c.Poison();

  GemmOptions options{
      .alpha = alpha, .beta = beta, .precision = gemm.precision, .activation = gemm.activation};
  if (gemm.bias != Bias::kNone) options.bias = is_row ? bias.view().Transposed() : bias.view();
  Scalar factor = alpha;
  if (IsFloat8(gemm.types[0])) {
    options.a_scale = *scales.Slice(scale_at[0], 1);
    options.b_scale = *scales.Slice(scale_at[1], 1);
    factor *= kScales[0] * kScales[1];
  }
  const auto left = InputsOf(a, gemm.listed, (gemm.adjoint & 1) != 0);
  const auto right = InputsOf(b, gemm.listed, (gemm.adjoint & 2) != 0);
  const absl::Status status = gemm.listed
                                  ? blas_->GemmBatched(*stream_, left, right, c.list(), options)
                                  : blas_->Gemm(*stream_, left[0], right[0], c.view(), options);
  if (!status.ok()) return testing::AssertionFailure() << status << ": " << Describe(gemm);

  const double epsilon = gemm.precision == Precision::kFull ? SumEpsilon(gemm.types[0]) : 4e-3;
  testing::AssertionResult result = c.Holds([&](int64_t row, int64_t column, int64_t matrix) {
    Expected sum;
    auto add = [&](Scalar term) {
      sum.value += term;
      sum.tolerance += epsilon * Magnitude(term);
    };
    for (int64_t i = 0; i < gemm.k; ++i) {
      add(factor *
          ((gemm.adjoint & 1) != 0 ? std::conj(a.at(i, row, matrix)) : a.at(row, i, matrix)) *
          ((gemm.adjoint & 2) != 0 ? std::conj(b.at(column, i, matrix)) : b.at(i, column, matrix)));
    }
    if (beta != 0.0) add(beta * c.at(row, column, matrix));
    if (SizeOf(gemm.types[2]) == 2 &&
        (gemm.bias != Bias::kNone || gemm.activation != Activation::kNone)) {
      // A plugin may round to c's type before the epilogue too.
      sum.tolerance += RoundingError(gemm.types[2], std::abs(sum.value));
    }
    if (gemm.bias != Bias::kNone) add(bias.at(is_row ? column : row));
    return Activated(gemm.activation, sum);
  });
  return result ? result : result << ": " << Describe(gemm);
}

}  // namespace sluice::conformance
