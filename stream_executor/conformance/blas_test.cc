// What every BLAS plugin promises, apart from its arithmetic.

#include "stream_executor/blas.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <thread>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/conformance/blas_fixture.h"
#include "stream_executor/matrix.h"
#include "stream_executor/testing/gate.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::conformance {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

class BlasConformance : public BlasTest {
 protected:
  Buffer<float> Identity(int64_t size) {
    std::vector<float> values(size * size);
    for (int64_t i = 0; i < size; ++i) values[i * size + i] = 1;
    return Upload(values);
  }

  std::vector<std::unique_ptr<Stream>> FourStreams() {
    std::vector<std::unique_ptr<Stream>> streams(4);
    for (auto& stream : streams) stream = executor_->CreateStream().value();
    return streams;
  }
};

TEST_F(BlasConformance, Float32StaysExactAfterATensorFloat32Call) {
  constexpr int64_t kSize = 512;
  const auto identity = Identity(kSize);
  const auto a = Upload(std::vector<float>(kSize * kSize, 1024.5F));
  const auto c = Upload(std::vector<float>(kSize * kSize, NAN));
  auto extremes = [&](const GemmOptions& options) {
    EXPECT_OK(blas_->Gemm(*stream_, RowMajor(a, kSize, kSize), RowMajor(identity, kSize, kSize),
                          RowMajor(c, kSize, kSize), options));
    const std::vector<float> values = Download(c);
    EXPECT_TRUE(absl::c_none_of(values, [](float value) { return std::isnan(value); }));
    return std::array{*absl::c_min_element(values), *absl::c_max_element(values)};
  };
  EXPECT_THAT(extremes({.precision = Precision::kTensorFloat32}),
              Each(testing::FloatNear(1024.5F, 0.5F)));
  EXPECT_THAT(extremes({}), Each(1024.5F));
}

TEST_F(BlasConformance, SixteenThreadsOnFourStreamsKeepTheirStreamAndMode) {
  constexpr int64_t kSize = 32;
  const auto identity = Identity(kSize);
  const auto streams = FourStreams();
  std::vector<std::thread> threads;
  threads.reserve(16);
  for (int t = 0; t < 16; ++t) {
    threads.emplace_back([&, t] {
      Stream& stream = *streams[t % 4];
      const bool exact = t / 4 % 2 == 0;
      ASSERT_OK_AND_ASSIGN(const auto a, executor_->Allocate<float>(kSize * kSize));
      ASSERT_OK_AND_ASSIGN(const auto c, executor_->Allocate<float>(kSize * kSize));
      ASSERT_OK_AND_ASSIGN(const auto sum, executor_->Allocate<float>(1));
      for (int round = 0; round < 8; ++round) {
        const float value = 1024.5F + static_cast<float>(16 * round + t);
        ASSERT_OK(stream.Fill(a, value));
        ASSERT_OK(blas_->Gemm(stream, RowMajor(a, kSize, kSize), RowMajor(identity, kSize, kSize),
                              RowMajor(c, kSize, kSize),
                              {.precision = exact ? Precision::kFull : Precision::kTensorFloat32}));
        // One takes its result in device memory, and the other its scalar from the host.
        ASSERT_OK(blas_->Asum(stream, c, sum));
        ASSERT_OK(blas_->Scal(stream, 1.0 / (kSize * kSize), sum));
        EXPECT_NEAR(Download(sum, &stream)[0], value, exact ? 0 : 0.5);
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
}

TEST_F(BlasConformance, AHundredRunsOnFourStreamsAreBitIdentical) {
  const TestMatrix a = Random({DataType::kF32, 3, 500});
  const TestMatrix b = Random({DataType::kF32, 500, 3});
  const auto streams = FourStreams();
  const auto results = Upload(std::vector<float>(900, NAN));
  ASSERT_OK(stream_->Synchronize());
  for (int run = 0; run < 100; ++run) {
    ASSERT_OK(blas_->Gemm(*streams[run % 4], a.view(), b.view(),
                          RowMajor(*results.Slice(run * 9, 9), 3, 3)));
  }
  ASSERT_OK(executor_->Synchronize());
  const std::vector<uint32_t> bits = Download(*results.As<uint32_t>());
  EXPECT_TRUE(std::equal(bits.begin() + 9, bits.end(), bits.begin()));
  Scalar first = 0;
  for (int64_t i = 0; i < 500; ++i) first += a.at(0, i) * b.at(i, 0);
  EXPECT_NEAR(Download(results)[0], first.real(), 1e-3);
}

TEST_F(BlasConformance, IsStreamOrderedAndMayBeDestroyedWithWorkPending) {
  auto a = Upload<float>({0});
  auto c = Upload<float>({0});
  auto square = [&] {
    return blas_->Gemm(*stream_, RowMajor(a, 1, 1), RowMajor(a, 1, 1), RowMajor(c, 1, 1));
  };
  ASSERT_OK(blas_->WarmUp(*stream_));
  ASSERT_OK(square());  // A first call may load code, which waits for the device.
  test::Gate gate(*stream_);
  ASSERT_OK(stream_->Fill(a, 3));
  ASSERT_OK(square());
  blas_.reset();
  a.Reset();
  gate.Open();
  EXPECT_THAT(Download(c), ElementsAre(9));
}

TEST_F(BlasConformance, PartsOfOneBufferMayInterleave) {
  // Rows of (x, y, x * y, untouched): a batch of 1 x 1 products, and then two strided vectors.
  const auto table = Upload<float>({2, 3, 0, 7, 4, 5, 0, 7});
  auto from = [&](int column) { return *table.Slice(column, 8 - column); };
  auto cells = [&](int column) { return RowMajor(from(column), 1, 1).Batched(2, 4); };
  ASSERT_OK(blas_->Gemm(*stream_, cells(0), cells(1), cells(2)));
  ASSERT_OK(blas_->Axpy(*stream_, 10, Strided(from(0), 2, 4), Strided(from(1), 2, 4)));
  EXPECT_THAT(Download(table), ElementsAre(2, 23, 6, 7, 4, 45, 20, 7));
}

TEST_F(BlasConformance, PartsOfOneBufferMayInterleaveWithUnrelatedStrides) {
  const auto values = Upload<float>({1, 0, 0, 0, 2, 0, 0, 0, 3, 0, 0, 0, 0, 0, 0});
  auto every_sixth = [&](int first) { return Strided(*values.Slice(first, 13), 3, 6); };
  ASSERT_OK(blas_->Copy(*stream_, Strided(values, 3, 4), every_sixth(1)));
  EXPECT_THAT(Download(values), ElementsAre(1, 1, 0, 0, 2, 0, 0, 2, 3, 0, 0, 0, 0, 3, 0));
  EXPECT_ERROR(blas_->Copy(*stream_, Strided(values, 3, 4), every_sixth(2)), kInvalidArgument,
               "y overlaps x");
}

TEST_F(BlasConformance, ABadGemmNamesTheOperandAndWritesNothing) {
  StopCheckingRaces();  // It uses a stale view.
  auto x = Upload(std::vector<float>(6, 1));
  const auto bytes = Upload(std::vector<std::byte>(96));
  const auto out = Upload(std::vector<float>(16, 7));
  const Matrix a = RowMajor(x, 2, 3);
  const Matrix b = RowMajor(x, 3, 2);
  const Matrix c = RowMajor(out, 2, 2);
  auto as = [&](DataType type, Matrix matrix) {
    matrix.type = type;
    if (matrix.memory.data() != c.memory.data()) matrix.memory = bytes;
    return matrix;
  };
  constexpr int64_t kHuge = std::numeric_limits<int64_t>::max();
  auto gemm = [&](const Matrix& left, const Matrix& right, const Matrix& result,
                  const GemmOptions& options = {}) {
    return blas_->Gemm(*stream_, left, right, result, options);
  };
  auto typed = [&](DataType input, DataType output, const GemmOptions& options = {}) {
    return gemm(as(input, a), as(input, b), as(output, c), options);
  };
  EXPECT_ERROR(gemm(a, a, c), kInvalidArgument, "as many columns as b has rows");
  EXPECT_ERROR(gemm(a, b, RowMajor(out, 1, 2)), kInvalidArgument, "c (1 x 2, f32)");
  EXPECT_ERROR(gemm(a, as(DataType::kF16, b), c), kInvalidArgument, "same type");
  EXPECT_ERROR(typed(DataType::kF32, DataType::kF16), kInvalidArgument, "c needs the type");
  EXPECT_ERROR(typed(DataType::kI8, DataType::kF32), kInvalidArgument, "c needs the type i32");
  EXPECT_ERROR(typed(DataType::kF8E5M2, DataType::kF32), kInvalidArgument, "both be f8e5m2");
  EXPECT_ERROR(typed(DataType::kI8, DataType::kI32, {.alpha = 2}), kInvalidArgument, "0 or 1");
  EXPECT_ERROR(typed(DataType::kC64, DataType::kC64, {.activation = Activation::kRelu}),
               kInvalidArgument, "complex");
  EXPECT_ERROR(gemm(as(DataType::kC64, a), as(DataType::kC64, b).Adjoint().Transposed(),
                    as(DataType::kC64, c)),
               kInvalidArgument, "output's layout: b");
  EXPECT_ERROR(gemm(a, b, c, {.beta = {0, 1}}), kInvalidArgument, "beta is complex");
  EXPECT_ERROR(gemm(a, b, c, {.a_scale = *x.Slice(0, 1)}), kInvalidArgument, "a_scale");
  EXPECT_ERROR(typed(DataType::kF8E4M3, DataType::kF32, {.b_scale = DeviceMemory<float>()}),
               kInvalidArgument, "b_scale needs one element");
  EXPECT_ERROR(gemm(a, b, c, {.bias = RowMajor(x, 1, 3)}), kInvalidArgument, "bias (1 x 3");
  EXPECT_ERROR(
      typed(DataType::kF16, DataType::kF16, {.bias = as(DataType::kBF16, RowMajor(x, 1, 2))}),
      kInvalidArgument, "bias needs c's type");
  EXPECT_ERROR(gemm(a, b, c, {.bias = RowMajor(x, 2, 1, 2)}), kInvalidArgument, "contiguous");
  EXPECT_ERROR(gemm(a, b, c, {.bias = RowMajor(out, 1, 2)}), kInvalidArgument, "c overlaps bias");
  EXPECT_ERROR(gemm(RowMajor(x, 2, 3, 4), b, c), kOutOfRange, "a (2 x 3, f32) spans 7");
  EXPECT_ERROR(gemm(a, RowMajor(x, 3, 2, 1), c), kInvalidArgument,
               "b (3 x 2, f32) needs a leading");
  EXPECT_ERROR(gemm(RowMajor(x, -2, 3), b, c), kInvalidArgument, "negative");
  EXPECT_ERROR(gemm(RowMajor(x, kHuge, kHuge).Batched(kHuge), b, c), kOutOfRange, "holds 6");
  EXPECT_ERROR(gemm(a, b, RowMajor(x, 2, 2)), kInvalidArgument, "c overlaps a");
  EXPECT_ERROR(gemm(a, b, c.Batched(5)), kOutOfRange, "c (5 of 2 x 2, f32) spans 20");
  EXPECT_ERROR(gemm(a, b, c.Batched(2, 3)), kInvalidArgument, "its matrices overlap");
  EXPECT_ERROR(gemm(a.Batched(2, 0), b, c.Batched(3)), kInvalidArgument, "a has 2 matrices");

  const Matrix d = RowMajor(*out.Slice(4, 4), 2, 2);
  EXPECT_ERROR(blas_->GemmBatched(*stream_, {a}, {b}, {c, d, c}), kInvalidArgument,
               "c overlaps another c");
  EXPECT_ERROR(blas_->GemmBatched(
                   *stream_, {a, a, a, RowMajor(*out.Slice(10, 6), 2, 3)}, {b, b, b, b},
                   {c, d, RowMajor(*out.Slice(8, 4), 2, 2), as(DataType::kF32, RowMajor(x, 2, 2))}),
               kInvalidArgument, "c overlaps a");
  EXPECT_ERROR(blas_->GemmBatched(*stream_, {a}, {b}, {c, d.Transposed()}), kInvalidArgument,
               "c[1] (2 x 2, f32) differs");
  EXPECT_ERROR(blas_->GemmBatched(*stream_, {a}, {}, {c}), kInvalidArgument, "b has 0 matrices");
  x.Reset();
  EXPECT_ERROR(gemm(a, b, c), kFailedPrecondition, "a: the view is stale");
  EXPECT_THAT(Download(out), Each(7));
}

TEST_F(BlasConformance, OtherBadCallsNameTheOperandAndWriteNothing) {
  const auto x = Upload(std::vector<float>(4, 1));
  const auto wide = Upload(std::vector<double>(4));
  const auto half = Upload(std::vector<Half>(4));
  const auto complex = Upload(std::vector<std::complex<float>>(4));
  const auto out = Upload(std::vector<float>(4, 7));
  const Matrix square = RowMajor(out, 2, 2);
  Stream& on = *stream_;
  EXPECT_ERROR(blas_->Axpy(on, 1, *x.Slice(0, 3), out), kInvalidArgument, "same size: x (3, f32)");
  EXPECT_ERROR(blas_->Axpy(on, 1, wide, out), kInvalidArgument, "x (4, f64), y (4, f32)");
  EXPECT_ERROR(blas_->Axpy(on, 1, out, out), kInvalidArgument, "y overlaps x");
  EXPECT_ERROR(blas_->Axpy(on, {0, 1}, x, out), kInvalidArgument, "alpha is complex");
  EXPECT_ERROR(blas_->Scal(on, 2, half), kInvalidArgument, "x (4, f16)");
  EXPECT_ERROR(blas_->Scal(on, 2, Strided(out, 3, 2)), kOutOfRange, "x (3, f32) spans 5");
  EXPECT_ERROR(blas_->Copy(on, Strided(x, 4, -1), out), kInvalidArgument, "stride of at least 1");
  EXPECT_ERROR(blas_->Copy(on, Conjugated(*complex.Slice(0, 2)), *complex.Slice(2, 2)),
               kInvalidArgument, "cannot conjugate x");
  EXPECT_ERROR(blas_->Dot(on, x, out, out), kInvalidArgument, "result overlaps y");
  EXPECT_ERROR(blas_->Nrm2(on, wide, out), kInvalidArgument, "result needs the type f64");
  EXPECT_ERROR(blas_->Asum(on, x, *out.Slice(0, 0)), kOutOfRange, "result needs room");
  EXPECT_ERROR(blas_->Gemv(on, RowMajor(x, 2, 2), x, out), kInvalidArgument, "each column of a");
  EXPECT_ERROR(blas_->Gemv(on, RowMajor(half, 1, 4), x, *out.Slice(0, 1)), kInvalidArgument,
               "a and x need one type");
  EXPECT_ERROR(blas_->Ger(on, 1, x, x, square), kInvalidArgument, "each row of a");
  EXPECT_ERROR(blas_->Syrk(on, RowMajor(x, 4, 1), square, Triangle::kLower), kInvalidArgument,
               "c needs to be square");
  EXPECT_ERROR(blas_->Trsm(on, RowMajor(x, 1, 1), Triangle::kLower, square), kInvalidArgument,
               "a needs to be square");
  EXPECT_ERROR(blas_->Trsm(on, square, Triangle::kLower, square), kInvalidArgument, "b overlaps a");
  EXPECT_THAT(Download(out), Each(7));
}

TEST_F(BlasConformance, AStridePastTwoToThe31ArrivesIntactOrIsRefused) {
  constexpr int64_t kStride = (int64_t{1} << 31) + 16;
  const auto a = executor_->Allocate<int8_t>(kStride + 1);
  if (absl::IsResourceExhausted(a.status())) GTEST_SKIP() << "the device is too small";
  ASSERT_OK(a);
  ASSERT_OK(stream_->Fill(*a->Slice(0, 1), 2));
  ASSERT_OK(stream_->Fill(*a->Slice(kStride, 1), 5));
  const auto b = Upload<int8_t>({3});
  const auto c = Upload<int32_t>({0, 0});
  const absl::Status status =
      blas_->Gemm(*stream_, RowMajor(*a, 2, 1, kStride), RowMajor(b, 1, 1), RowMajor(c, 2, 1));
  if (!status.ok()) {
    EXPECT_ERROR(status, kInvalidArgument, "2^31");
  }
  EXPECT_THAT(Download(c), status.ok() ? ElementsAre(6, 15) : ElementsAre(0, 0));

  ASSERT_OK(stream_->Fill(c, 0));
  ASSERT_OK(blas_->Gemm(*stream_, RowMajor(*a, 1, 1).Batched(2, kStride), RowMajor(b, 1, 1),
                        RowMajor(c, 1, 1).Batched(2)));
  EXPECT_THAT(Download(c), ElementsAre(6, 15));
}

}  // namespace
}  // namespace sluice::conformance
