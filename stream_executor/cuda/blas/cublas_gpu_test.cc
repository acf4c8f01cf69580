#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <random>
#include <thread>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "cublas_v2.h"
#include "cuda.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/conformance/device_fixture.h"
#include "stream_executor/cuda/blas/cublas.h"
#include "stream_executor/cuda/blas/cublas_plugin.h"
#include "stream_executor/cuda/blas/realigning_requirement.h"
#include "stream_executor/cuda/blas/routing/route.h"
#include "stream_executor/cuda/call.h"
#include "stream_executor/cuda/context.h"
#include "stream_executor/cuda/driver.h"
#include "stream_executor/graph.h"
#include "stream_executor/testing/status_matchers.h"
#include "stream_executor/virtual_memory.h"

namespace sluice::cuda {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

using CublasGpuTest = test::DeviceTest;

TEST_F(CublasGpuTest, TheHandleRunsARoutineThatIsNotWrapped) {
  ASSERT_OK_AND_ASSIGN(const auto blas, Blas::Create(*executor_));
  ASSERT_OK_AND_ASSIGN(CublasHandle* const cublas, GetCublasHandle(*blas, *stream_));
  auto* const saxpy = cublas->Find<decltype(cublasSaxpy_v2)>("cublasSaxpy_v2");
  ASSERT_NE(saxpy, nullptr);
  auto x = Upload<float>({1, 2});
  auto y = Upload<float>({10, 20});
  const float alpha = 3;
  ASSERT_OK(cublas->Run(CUBLAS_DEFAULT_MATH, [&](cublasHandle_t handle) {
    return saxpy(handle, 2, &alpha, x.data(), 1, y.data(), 1);
  }));
  EXPECT_THAT(Download(y), ElementsAre(13, 26));
}

TEST_F(CublasGpuTest, AStreamsFirstCallLeavesAnotherLibrarysCaptureIntact) {
  ASSERT_OK_AND_ASSIGN(const auto blas, Blas::Create(*executor_));
  const auto a = Upload<float>({3});
  const auto c = Upload<float>({0});
  const Context& context = *ContextOwner::ContextOf(*executor_);
  CUstream native = nullptr;
  ASSERT_OK(Call(context, &Driver::StreamCreateWithPriority, &native, CU_STREAM_NON_BLOCKING, 0));
  ASSERT_OK(Call(context, &Driver::StreamBeginCapture, native, CU_STREAM_CAPTURE_MODE_GLOBAL));
  EXPECT_OK(blas->Gemm(*stream_, RowMajor(a, 1, 1), RowMajor(a, 1, 1), RowMajor(c, 1, 1)));
  CUgraph graph = nullptr;
  ASSERT_OK(Call(context, &Driver::StreamEndCapture, native, &graph));
  EXPECT_OK(Call(context, &Driver::GraphDestroy, graph));
  EXPECT_OK(Call(context, &Driver::StreamDestroy, native));
  EXPECT_THAT(Download(c), ElementsAre(9));
}

TEST_F(CublasGpuTest, ACallbacksMathModeDoesNotLeakIntoGemm) {
  constexpr int64_t kSize = 256;
  ASSERT_OK_AND_ASSIGN(const auto blas, Blas::Create(*executor_));
  ASSERT_OK_AND_ASSIGN(CublasHandle* const cublas, GetCublasHandle(*blas, *stream_));
  ASSERT_OK(cublas->Run(CUBLAS_TF32_TENSOR_OP_MATH,
                        [](cublasHandle_t) { return CUBLAS_STATUS_SUCCESS; }));
  auto a = Upload(std::vector<float>(kSize * kSize, 1024.5F));
  auto ones = Upload(std::vector<float>(kSize * kSize, 1));
  auto c = Upload(std::vector<float>(kSize * kSize));
  ASSERT_OK(blas->Gemm(*stream_, RowMajor(a, kSize, kSize), RowMajor(ones, kSize, kSize),
                       RowMajor(c, kSize, kSize)));
  EXPECT_THAT(Download(c), Each(1024.5F * kSize));
}

TEST_F(CublasGpuTest, AStridePastTwoToThe31ArrivesIntact) {
  constexpr int64_t kStride = (int64_t{1} << 31) + 8;
  ASSERT_OK_AND_ASSIGN(const auto blas, Blas::Create(*executor_));
  ASSERT_OK_AND_ASSIGN(const auto a, executor_->Allocate<Half>(kStride + 1));
  ASSERT_OK(stream_->Fill(a, Half(2)));
  ASSERT_OK(stream_->Fill(*a.Slice(kStride, 1), Half(5)));
  auto b = Upload<Half>({Half(3)});
  auto c = Upload<float>({0, 0});
  ASSERT_OK(blas->Gemm(*stream_, RowMajor(a, 2, 1, kStride), RowMajor(b, 1, 1), RowMajor(c, 2, 1)));
  EXPECT_THAT(Download(c), ElementsAre(6, 15));
  ASSERT_OK(stream_->Fill(c, 0));
  ASSERT_OK(blas->Gemm(*stream_, RowMajor(a, 1, 1).Batched(2, kStride), RowMajor(b, 1, 1),
                       RowMajor(c, 1, 1).Batched(2)));
  EXPECT_THAT(Download(c), ElementsAre(6, 15));
}

TEST_F(CublasGpuTest, ADimensionPastTwoToThe31ArrivesIntact) {
  constexpr int64_t kSize = (int64_t{1} << 31) + 8;
  ASSERT_OK_AND_ASSIGN(const auto blas, Blas::Create(*executor_));
  const auto x = executor_->Allocate<float>(kSize);
  const auto y = executor_->Allocate<float>(kSize);
  if (!x.ok() || !y.ok()) GTEST_SKIP() << "the card is too small";
  const auto position = Upload<int64_t>({0});
  const auto three = Upload<float>({3});
  ASSERT_OK(stream_->Fill(*x, 1));
  ASSERT_OK(stream_->Fill(*y, 0));
  ASSERT_OK(stream_->Fill(*x->Slice(kSize - 1, 1), 2));
  ASSERT_OK(blas->Gemm(*stream_, ColumnMajor(*x, kSize, 1), ColumnMajor(three, 1, 1),
                       ColumnMajor(*y, kSize, 1)));
  ASSERT_OK(blas->Axpy(*stream_, 1, *x, *y));
  ASSERT_OK(blas->Iamax(*stream_, *y, position));
  EXPECT_THAT(Download(*y->Slice(kSize - 2, 2)), ElementsAre(4, 8));
  EXPECT_THAT(Download(position), ElementsAre(kSize));
}

TEST_F(CublasGpuTest, AThousandShortLivedThreadsShareTheirStreamsHandles) {
  ASSERT_OK_AND_ASSIGN(const auto blas, Blas::Create(*executor_));
  absl::flat_hash_set<cublasHandle_t> handles;
  for (int i = 0; i < 1000; ++i) {
    std::thread([&] {
      ASSERT_OK_AND_ASSIGN(CublasHandle* const cublas,
                           GetCublasHandle(*blas, i % 2 == 0 ? *stream_ : *other_stream_));
      EXPECT_OK(cublas->Run(CUBLAS_DEFAULT_MATH, [&](cublasHandle_t handle) {
        handles.insert(handle);
        return CUBLAS_STATUS_SUCCESS;
      }));
    }).join();
  }
  EXPECT_EQ(handles.size(), 2);
}

// Small integers, so that every route gives exactly the same float32 sums.
TEST_F(CublasGpuTest, FullSizeRepairsAgreeWithTheDirectCall) {
  ASSERT_OK_AND_ASSIGN(const auto blas, Blas::Create(*executor_));
  std::mt19937 random(1);
  const BFloat16 choices[] = {BFloat16(-1), BFloat16(0), BFloat16(1), BFloat16(2)};
  std::vector<BFloat16> values(50257 * 256);
  for (BFloat16& value : values) value = choices[random() % 4];
  const auto input = Upload(values);
  for (const auto& [m, n, k] :
       {std::array<int64_t, 3>{50257, 515, 256}, {2047, 2047, 2047}, {30522, 5000, 64}}) {
    ASSERT_OK_AND_ASSIGN(const auto output, executor_->Allocate<BFloat16>(m * n));
    std::vector<uint16_t> direct;
    for (const Strategy strategy :
         {Strategy::kDirect, Strategy::kSplit, Strategy::kStaged, Strategy::kStagedWithRemainder,
          Strategy::kFlipped, Strategy::kRealignedA, Strategy::kRealignedB}) {
      CublasPlugin::From(blas->backend())->policy().forced = strategy;
      ASSERT_OK(stream_->Fill(output, BFloat16(NAN)));
      ASSERT_OK(blas->Gemm(*stream_, RowMajor(input, m, k), RowMajor(input, n, k).Transposed(),
                           ColumnMajor(output, m, n)));
      const std::vector<uint16_t> bits = Download(*output.As<uint16_t>());
      if (direct.empty()) direct = bits;
      EXPECT_EQ(std::memcmp(bits.data(), direct.data(), output.size_bytes()), 0)
          << m << ", strategy " << static_cast<int>(strategy);
    }
  }
}

// Its sums are exact, as above.
class RealignedGpuTest : public test::DeviceTest {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    if (IsSkipped() || HasFailure()) return;
    RequireRealigning(*executor_);
    if (IsSkipped() || HasFailure()) return;
    ASSERT_OK_AND_ASSIGN(blas_, Blas::Create(*executor_));
  }

  // A prime number of small integers, over and over.
  void FillWithIntegers(const DeviceMemory<Half>& memory) {
    std::vector<Half> values(100'003);
    for (Half& value : values) value = Half(static_cast<float>(random_() % 3) - 1);
    for (uint64_t start = 0; start < memory.size(); start += values.size()) {
      values.resize(std::min<uint64_t>(values.size(), memory.size() - start));
      ASSERT_OK(stream_->CopyToDevice(values, *memory.Slice(start, values.size())));
    }
  }

  // It leaves elements around c, which must stay as they are.
  template <typename Output>
  void ExpectAgreement(const Matrix& a, const Matrix& b, int64_t m, int64_t n,
                       const GemmOptions& options = {}) {
    ASSERT_OK_AND_ASSIGN(const auto around, executor_->Allocate<Output>(m * n + 16));
    const Matrix c = ColumnMajor(*around.Slice(random_() % 8, m * n), m, n);
    std::vector<uint16_t> direct;
    for (const Strategy strategy :
         {Strategy::kDirect, Strategy::kRealignedA, Strategy::kRealignedB}) {
      CublasPlugin::From(blas_->backend())->policy().forced = strategy;
      ASSERT_OK(stream_->Fill(around, Output(2.0F)));
      ASSERT_OK(blas_->Gemm(*stream_, a, b, c, options));
      const std::vector<uint16_t> bits = Download(*around.template As<uint16_t>());
      if (direct.empty()) direct = bits;
      EXPECT_EQ(std::memcmp(bits.data(), direct.data(), around.size_bytes()), 0)
          << m << " x " << n << ", strategy " << static_cast<int>(strategy);
    }
  }

  static Matrix View(const DeviceMemory<Half>& memory, int64_t rows, int64_t columns,
                     bool is_row_major) {
    return is_row_major ? RowMajor(memory, rows, columns) : ColumnMajor(memory, rows, columns);
  }

  std::unique_ptr<Blas> blas_;
  std::mt19937 random_{1};
};

TEST_F(RealignedGpuTest, ManyWavesAgreeWithTheDirectCallUnderEverySchedule) {
  ASSERT_OK_AND_ASSIGN(const auto input, executor_->Allocate<Half>(32'000'000));
  FillWithIntegers(input);
  auto input_view = [&](int64_t rows, int64_t columns, bool is_row_major) {
    return View(*input.Slice(random_() % 8, rows * columns), rows, columns, is_row_major);
  };
  for (int i = 0; i < 40; ++i) {
    std::array<int64_t, 3> size{300, 1000, i % 8 < 4 ? 4000 : 12000};
    for (int64_t& each : size) each += static_cast<int64_t>(random_() % each);
    if (size[2] > 8000) size[1] = std::min<int64_t>(size[1], 1300);
    std::shuffle(size.begin(), size.end(), random_);
    const auto [m, n, k] = size;
    const Matrix a = input_view(m, k, (i & 1) != 0);
    const Matrix b = input_view(k, n, (i & 2) != 0);
    GemmOptions options;
    if (i % 3 == 0) options.bias = input_view(m, 1, false);
    if (i % 5 < 2) options.beta = 1;
    if (i % 5 == 1 || i % 5 == 2) {
      ExpectAgreement<float>(a, b, m, n, options);
    } else {
      ExpectAgreement<Half>(a, b, m, n, options);
    }
  }
}

// The kernel reads in aligned words, so one too many would fault here.
TEST_F(RealignedGpuTest, InputsMayTouchUnmappedAddresses) {
  ASSERT_OK_AND_ASSIGN(VirtualMemory* const memory, executor_->GetVirtualMemory());
  const uint64_t bytes = memory->granularity();
  ASSERT_OK_AND_ASSIGN(void* const reserved, memory->Reserve(3 * bytes));
  ASSERT_OK_AND_ASSIGN(const PhysicalPage page, memory->CreatePage(bytes));
  const uint64_t size = bytes / sizeof(Half);
  const auto input = DeviceMemory<Half>::Adopt(static_cast<Half*>(reserved) + size, size);
  ASSERT_OK(memory->Map(input.data(), {page}));
  FillWithIntegers(input);
  for (int i = 0; i < 64; ++i) {
    std::array<int64_t, 3> extents{};
    for (int64_t& each : extents) each = 8 + static_cast<int64_t>(random_() % 300);
    const auto [m, n, k] = extents;
    auto at_an_edge = [&](int64_t count, bool is_last) {
      return *input.Slice(is_last ? size - count : 0, count);
    };
    ExpectAgreement<Half>(View(at_an_edge(m * k, (i & 4) != 0), m, k, (i & 1) != 0),
                          View(at_an_edge(k * n, (i & 8) != 0), k, n, (i & 2) != 0), m, n);
  }
  ASSERT_OK(memory->Unmap(input.data(), bytes));
  EXPECT_OK(memory->ReleasePage(page));
  EXPECT_OK(memory->Unreserve(reserved, 3 * bytes));
}

TEST_F(RealignedGpuTest, TheLongestStrideWorks) {
  constexpr int64_t kStride = (int64_t{1} << 30) - 1;
  constexpr int64_t kLines = 9;
  constexpr int64_t kLength = 301;
  const auto spread = executor_->Allocate<Half>((kLines - 1) * kStride + kLength);
  if (absl::IsResourceExhausted(spread.status())) GTEST_SKIP() << "it needs 16 GiB of the card";
  ASSERT_OK(spread);
  for (int64_t line = 0; line < kLines; ++line)
    FillWithIntegers(*spread->Slice(line * kStride, kLength));
  ASSERT_OK_AND_ASSIGN(const auto packed, executor_->Allocate<Half>(kLength * kLength));
  FillWithIntegers(packed);
  const Matrix a = RowMajor(*spread, kLines, kLength, kStride);
  ExpectAgreement<Half>(a, RowMajor(packed, kLength, kLength), kLines, kLength);
  ExpectAgreement<Half>(a.Transposed(), RowMajor(packed, kLines, kLength), kLength, kLength);
}

// Long sums, which cuBLAS splits through the workspace, on streams that overlap.
TEST_F(CublasGpuTest, AHundredRunsOnFourStreamsAreBitIdentical) {
  constexpr int64_t kSize = 128;
  ASSERT_OK_AND_ASSIGN(const auto blas, Blas::Create(*executor_));
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  std::vector<BFloat16> values(kSize << 16);
  for (BFloat16& value : values) value = BFloat16(normal(random));
  const auto input = Upload(values);
  std::array<std::unique_ptr<Stream>, 4> streams;
  for (auto& stream : streams) stream = executor_->CreateStream().value();
  ASSERT_OK_AND_ASSIGN(const auto results, executor_->Allocate<float>(100 * kSize * kSize));
  for (const int64_t k : {65536, 65535}) {
    ASSERT_OK(stream_->Fill(results, NAN));
    ASSERT_OK(stream_->Synchronize());
    for (int run = 0; run < 100; ++run) {
      ASSERT_OK(
          blas->Gemm(*streams[run % 4], RowMajor(input, kSize, k), RowMajor(input, k, kSize),
                     RowMajor(*results.Slice(run * kSize * kSize, kSize * kSize), kSize, kSize)));
    }
    ASSERT_OK(executor_->Synchronize());
    const std::vector<uint32_t> bits = Download(*results.As<uint32_t>());
    EXPECT_TRUE(std::equal(bits.begin() + kSize * kSize, bits.end(), bits.begin())) << k;
    double first = 0;
    for (int64_t i = 0; i < k; ++i)
      first += static_cast<float>(values[i]) * static_cast<float>(values[i * kSize]);
    EXPECT_NEAR(Download(results)[0], first, 0.05);
  }
}

// With a plan that needs a workspace, and with repairs.
TEST_F(CublasGpuTest, AGraphGivesTheBitsOfAnEagerCall) {
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  std::vector<BFloat16> values(1 << 23);
  for (BFloat16& value : values) value = BFloat16(normal(random));
  const auto input = Upload(values);
  ASSERT_OK_AND_ASSIGN(const auto blas, Blas::Create(*executor_));
  for (const auto& shape :
       {std::array<int64_t, 3>{128, 128, 65536}, {2047, 2047, 2047}, {30522, 256, 256}}) {
    const int64_t m = shape[0];
    const int64_t n = shape[1];
    const int64_t k = shape[2];
    ASSERT_OK_AND_ASSIGN(const auto output, executor_->Allocate<BFloat16>(m * n));
    auto multiply = [&] {
      return blas->Gemm(*stream_, RowMajor(input, m, k), ColumnMajor(input, k, n),
                        ColumnMajor(output, m, n));
    };
    ASSERT_OK_AND_ASSIGN(const auto graph, Graph::Capture(*stream_, multiply));
    EXPECT_LT(graph->allocated_bytes(), 32 << 20);
    ASSERT_OK(multiply());
    const std::vector<uint16_t> eager = Download(*output.As<uint16_t>());
    ASSERT_OK(stream_->Fill(output, BFloat16(NAN)));
    ASSERT_OK(graph->Launch(*stream_));
    EXPECT_TRUE(Download(*output.As<uint16_t>()) == eager) << m;
  }
}

// cuBLAS reads the variable once, so this needs a new process.
TEST_F(CublasGpuTest, Float32IsExactEvenIfTheEnvironmentAsksForTensorFloat32) {
  constexpr int64_t kSize = 512;
  auto is_exact = [&] {
    const auto blas = Blas::Create(*executor_).value();
    const auto a = Upload(std::vector<float>(kSize * kSize, 1024.25F));
    std::vector<float> values(kSize * kSize);
    for (int64_t i = 0; i < kSize; ++i) values[i * kSize + i] = 1;
    const auto one = Upload(values);
    const auto c = Upload(values);
    auto square = [&](const auto& memory) { return RowMajor(memory, kSize, kSize); };
    auto holds = [&](const absl::Status& status, float value) {
      return status.ok() && Download(c)[(kSize - 1) * kSize] == value;
    };
    return holds(blas->Gemm(*stream_, square(a), square(one), square(c)), 1024.25F) &&
           holds(blas->Gemm(*stream_, square(a), square(one), square(c),
                            {.activation = Activation::kRelu}),
                 1024.25F) &&
           holds(blas->Trsm(*stream_, square(one), Triangle::kLower, square(c)), 1024.25F) &&
           holds(stream_->Fill(c, 1 + 0x1p-12F), 1 + 0x1p-12F) &&
           blas->Syrk(*stream_, square(c), square(a), Triangle::kLower).ok() &&
           Download(a)[0] > kSize + 0.2F;
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  setenv("NVIDIA_TF32_OVERRIDE", "1", /*overwrite=*/1);
  EXPECT_EXIT(std::_Exit(is_exact() ? 0 : 1), testing::ExitedWithCode(0), "");
  unsetenv("NVIDIA_TF32_OVERRIDE");
}

// Emulated, this product gives NaNs.
TEST_F(CublasGpuTest, TheEnvironmentDoesNotTurnOnEmulation) {
  using Complex = std::complex<double>;
  auto is_right = [&] {
    const std::unique_ptr<Blas> blas = Blas::Create(*executor_).value();
    // `count` lines of `length` ones, `stride` apart, with NaNs between them.
    auto lines = [&](size_t count, size_t length, size_t stride) {
      std::vector<Complex> values(count * stride, Complex(std::nan(""), std::nan("")));
      for (size_t i = 0; i < count; ++i) std::fill_n(&values[i * stride], length, 1);
      return Upload(values);
    };
    const auto a = lines(37, 23, 26);
    const auto x = lines(23, 1, 2);
    const auto y = lines(37, 1, 3);
    const ConstMatrix adjoint = ColumnMajor(a, 23, 37, 26).Adjoint();
    return blas->Gemv(*stream_, adjoint, Strided(x, 23, 2), Strided(y, 37, 3)).ok() &&
           Download(y)[0] == 23.0;
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  setenv("CUBLAS_EMULATE_DOUBLE_PRECISION", "1", /*overwrite=*/1);
  setenv("CUBLAS_EMULATION_STRATEGY", "eager", /*overwrite=*/1);
  EXPECT_EXIT(std::_Exit(is_right() ? 0 : 1), testing::ExitedWithCode(0), "");
  unsetenv("CUBLAS_EMULATE_DOUBLE_PRECISION");
  unsetenv("CUBLAS_EMULATION_STRATEGY");
}

TEST_F(CublasGpuTest, TensorFloat32DoesRound) {
  constexpr int64_t kSize = 256;
  if (executor_->description().compute_capability.major < 8) GTEST_SKIP() << "the card has no TF32";
  ASSERT_OK_AND_ASSIGN(const auto blas, Blas::Create(*executor_));
  const auto a = Upload(std::vector<float>(kSize * kSize, 1024.25F));
  const auto ones = Upload(std::vector<float>(kSize * kSize, 1));
  const auto c = Upload(std::vector<float>(kSize * kSize));
  ASSERT_OK(blas->Gemm(*stream_, RowMajor(a, kSize, kSize), RowMajor(ones, kSize, kSize),
                       RowMajor(c, kSize, kSize), {.precision = Precision::kTensorFloat32}));
  EXPECT_THAT(Download(c), Each(1024 * kSize));
}

}  // namespace
}  // namespace sluice::cuda
