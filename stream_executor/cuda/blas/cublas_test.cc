#include "stream_executor/cuda/blas/cublas.h"

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "cublas_v2.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/cuda/activation.h"
#include "stream_executor/cuda/blas/cublas_library.h"
#include "stream_executor/cuda/blas/cublas_plugin.h"
#include "stream_executor/cuda/blas/matmul_plan.h"
#include "stream_executor/cuda/blas/routing/route.h"
#include "stream_executor/cuda/cuda_executor.h"
#include "stream_executor/cuda/cuda_platform.h"
#include "stream_executor/host/blas/openblas.h"
#include "stream_executor/host/host_platform.h"
#include "stream_executor/library/scratch.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/testing/fake_fixture.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::cuda {
namespace {

class CublasTest : public test::FakeCudaTest {
 protected:
  void SetUp() override {
    FakeCudaTest::SetUp();
    ASSERT_OK_AND_ASSIGN(blas_, Blas::Create(*first_));
    ASSERT_OK_AND_ASSIGN(a_, first_->Allocate<float>(1));
    ASSERT_OK_AND_ASSIGN(c_, first_->Allocate<float>(1));
    ASSERT_OK(stream_->CopyToDevice({3}, a_));
    ASSERT_OK_AND_ASSIGN(handle_, GetCublasHandle(*blas_, *stream_));
  }

  void TearDown() override {
    blas_.reset();
    a_.Reset();
    c_.Reset();
    FakeCudaTest::TearDown();
  }

  absl::Status Square(Stream& stream) {
    SLUICE_RETURN_IF_ERROR(
        blas_->Gemm(stream, RowMajor(a_, 1, 1), RowMajor(a_, 1, 1), RowMajor(c_, 1, 1)));
    float result = 0;
    SLUICE_RETURN_IF_ERROR(stream.CopyToHost(c_, absl::MakeSpan(&result, 1)));
    EXPECT_EQ(result, 9);
    return stream.CopyToDevice({0}, c_);
  }

  void ExpectBound(cublasHandle_t handle, cublasMath_t expected_mode) {
    cudaStream_t stream = nullptr;
    cublasMath_t mode{};
    handle_->Find<decltype(cublasGetStream_v2)>("cublasGetStream_v2")(handle, &stream);
    handle_->Find<decltype(cublasGetMathMode)>("cublasGetMathMode")(handle, &mode);
    EXPECT_EQ(stream, stream_->native_handle());
    EXPECT_EQ(mode, expected_mode);
  }

  std::unique_ptr<Blas> blas_;
  Buffer<float> a_;
  Buffer<float> c_;
  CublasHandle* handle_ = nullptr;
};

TEST_F(CublasTest, SetsAHandleUpOnceForItsStream) {
  EXPECT_EQ(fake_->CallCount("cublasCreate"), 0);
  for (int i = 0; i < 5; ++i) ASSERT_OK(Square(*stream_));
  EXPECT_EQ(fake_->CallCount("cublasCreate"), 1);
  EXPECT_EQ(fake_->CallCount("cublasSetStream"), 1);
  EXPECT_EQ(fake_->CallCount("cublasSetMathMode"), 1);
}

TEST_F(CublasTest, ANewStreamTakesOverTheHandleOfAFinishedOne) {
  std::vector<std::unique_ptr<Stream>> decoys;  // So that native handles differ.
  for (int i = 0; i < 20; ++i) {
    ASSERT_OK_AND_ASSIGN(auto stream, first_->CreateStream());
    ASSERT_OK(Square(*stream));
    stream.reset();
    ASSERT_OK_AND_ASSIGN(decoys.emplace_back(), second_->CreateStream());
  }
  EXPECT_EQ(fake_->resources().cublas_handles, 1);
}

TEST_F(CublasTest, RunsCallbacksOneAtATimeEachInItsOwnMode) {
  std::atomic<int> inside = 0;
  std::vector<std::thread> threads;
  for (const cublasMath_t mode :
       {CUBLAS_DEFAULT_MATH, CUBLAS_TF32_TENSOR_OP_MATH, CUBLAS_PEDANTIC_MATH}) {
    threads.emplace_back([&, mode] {
      for (int i = 0; i < 100; ++i) {
        EXPECT_OK(handle_->Run(mode, [&](cublasHandle_t handle) {
          EXPECT_EQ(++inside, 1);
          std::this_thread::yield();
          ExpectBound(handle, mode);
          --inside;
          return CUBLAS_STATUS_SUCCESS;
        }));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
}

TEST_F(CublasTest, UndoesWhatACallbackChanges) {
  const auto set_current = FAKE_CUDA(CtxSetCurrent, 4000);
  const auto get_current = FAKE_CUDA(CtxGetCurrent, 4000);
  CUcontext ours = CudaExecutor::From(*first_)->native_context();
  set_current(ours);
  EXPECT_ERROR(handle_->Run(CUBLAS_DEFAULT_MATH,
                            [&](cublasHandle_t handle) {
                              handle_->Find<decltype(cublasSetStream_v2)>("cublasSetStream_v2")(
                                  handle, nullptr);
                              handle_->Find<decltype(cublasSetMathMode)>("cublasSetMathMode")(
                                  handle, CUBLAS_PEDANTIC_MATH);
                              handle_->Find<decltype(cublasSetPointerMode_v2)>(
                                  "cublasSetPointerMode_v2")(handle, CUBLAS_POINTER_MODE_DEVICE);
                              set_current(nullptr);
                              return CUBLAS_STATUS_NOT_SUPPORTED;
                            }),
               kUnimplemented, "CUBLAS_STATUS_NOT_SUPPORTED");

  CUcontext current = nullptr;
  get_current(&current);
  EXPECT_EQ(current, ours);
  EXPECT_OK(handle_->Run(CUBLAS_DEFAULT_MATH, [&](cublasHandle_t handle) {
    ExpectBound(handle, CUBLAS_DEFAULT_MATH);
    return CUBLAS_STATUS_SUCCESS;
  }));
  EXPECT_OK(Square(*stream_));
}

TEST_F(CublasTest, EachFailureIsAStatusAndALaterCallWorks) {
  for (const char* function :
       {"cuMemAlloc", "cublasCreate", "cublasSetStream", "cublasSetWorkspace",
        "cublasSetPointerMode", "cublasSetMathMode", "cublasLtMatmulDescCreate",
        "cublasLtMatrixLayoutCreate", "cublasLtMatmulPreferenceCreate",
        "cublasLtMatmulAlgoGetHeuristic", "cublasLtMatmul"}) {
    fake_->FailCall(function, 1, CUDA_ERROR_INVALID_VALUE);
    EXPECT_ERROR(Square(*stream_), kInvalidArgument, function);
  }
  EXPECT_OK(Square(*stream_));
}

TEST_F(CublasTest, RunningOutOfMemoryIsTriedAgainOnlyWhereThatIsHarmless) {
  fake_->FailCall("cublasLtMatmul", 1, CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_OK(Square(*stream_));
  fake_->FailCall("cublasXtrsm", 1, CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_ERROR(blas_->Trsm(*stream_, RowMajor(a_, 1, 1), Triangle::kLower, RowMajor(c_, 1, 1)),
               kResourceExhausted, "partly written");
  EXPECT_EQ(fake_->CallCount("cublasXtrsm"), 1);
  // With memory to spare, a failure is not blamed on it.
  fake_->FailCall("cublasLtMatmul", 1, CUDA_ERROR_UNKNOWN);
  EXPECT_ERROR(Square(*stream_), kInternal, "EXECUTION_FAILED");
}

TEST_F(CublasTest, AThousandShortLivedThreadsShareTheirStreamsHandles) {
  ASSERT_OK_AND_ASSIGN(const auto other, first_->CreateStream());
  for (int i = 0; i < 1000; ++i)
    std::thread([&] { EXPECT_OK(Square(i % 2 == 0 ? *stream_ : *other)); }).join();
  EXPECT_EQ(fake_->CallCount("cublasCreate"), 2);
}

TEST_F(CublasTest, PlansAreKeptByAlignmentAndTheOldestGoFirst) {
  ASSERT_OK_AND_ASSIGN(const auto wide, first_->Allocate<float>(8));
  ASSERT_OK(stream_->Fill(wide, 1));
  auto plans_made_by = [&](int offset, int64_t stride) {
    fake_->ResetCallCounts();
    EXPECT_OK(blas_->Gemm(*stream_, RowMajor(*wide.Slice(offset, 1), 1, 1, stride),
                          RowMajor(a_, 1, 1), RowMajor(c_, 1, 1)));
    return fake_->CallCount("cublasLtMatmulAlgoGetHeuristic");
  };
  EXPECT_EQ(plans_made_by(0, 1), 1);
  EXPECT_EQ(plans_made_by(4, 1), 0);
  EXPECT_EQ(plans_made_by(1, 1), 1);
  for (int64_t stride = 2; stride < 1500; ++stride) {
    ASSERT_EQ(plans_made_by(0, stride), 1);
    ASSERT_EQ(plans_made_by(0, 1), 0);
  }
  EXPECT_EQ(plans_made_by(1, 1), 1);
  EXPECT_EQ(fake_->resources().cublas_descriptors, 4 * PlanCache::kCapacity);
}

TEST_F(CublasTest, WhatCublasLtCannotPlanGoesToCublas) {
  fake_->FailCall("cublasLtMatmulAlgoGetHeuristic", 1, CUDA_ERROR_NOT_SUPPORTED);
  for (int i = 0; i < 3; ++i) EXPECT_OK(Square(*stream_));
  EXPECT_EQ(fake_->CallCount("cublasLtMatmulAlgoGetHeuristic"), 1);
  EXPECT_EQ(fake_->CallCount("cublasGemmEx"), 3);
  EXPECT_OK(blas_->Gemm(*stream_, RowMajor(a_, 1, 1, int64_t{1} << 32), RowMajor(a_, 1, 1),
                        RowMajor(c_, 1, 1)));
  EXPECT_EQ(fake_->CallCount("cublasGemmEx"), 4);
}

TEST_F(CublasTest, RepairsALargeVocabularyProjectionByItself) {
  ASSERT_OK(blas_->WarmUp(*stream_));
  ASSERT_OK_AND_ASSIGN(const auto input, first_->Allocate<Half>(1 << 26));
  ASSERT_OK_AND_ASSIGN(const auto output, first_->Allocate<Half>(1 << 29));
  // Only the calls are counted: a capture does not run their work.
  auto calls = [&](int64_t m, int64_t n, int64_t k) {
    auto* const native = static_cast<CUstream>(stream_->native_handle());
    const ScopedActivation scope(*first_);
    fake_->ResetCallCounts();
    EXPECT_EQ(FAKE_CUDA(StreamBeginCapture, 10010)(native, CU_STREAM_CAPTURE_MODE_RELAXED),
              CUDA_SUCCESS);
    EXPECT_OK(blas_->Gemm(*stream_, RowMajor(input, m, k), ColumnMajor(input, k, n),
                          ColumnMajor(output, m, n)));
    CUgraph graph = nullptr;
    EXPECT_EQ(FAKE_CUDA(StreamEndCapture, 10000)(native, &graph), CUDA_SUCCESS);
    FAKE_CUDA(GraphDestroy, 10000)(graph);
    return std::array{fake_->CallCount("cublasLtMatmul"),
                      fake_->CallCount("cuLaunchKernel") + fake_->CallCount("cuLaunchKernelEx")};
  };
  EXPECT_THAT(calls(4096, 4096, 4096), testing::ElementsAre(1, 0));
  CublasPlugin::From(blas_->backend())->policy().scratch_limit_bytes = 0;
  EXPECT_THAT(calls(50257, 8192, 768), testing::ElementsAre(0, 1));
  // As on a card that is not a Hopper.
  CublasPlugin::From(blas_->backend())->policy().clusters = 0;
  EXPECT_THAT(calls(50257, 8192, 768), testing::ElementsAre(2, 0));
}

// As under CUDA_FORCE_PTX_JIT, which finds none of the Hopper kernels.
TEST_F(CublasTest, WithoutTheRealigningKernelAProductTakesAnotherRoute) {
  CublasPlugin::From(blas_->backend())->policy().forced = Strategy::kRealignedB;
  ASSERT_OK_AND_ASSIGN(const auto ones, first_->Allocate<Half>(64));
  ASSERT_OK_AND_ASSIGN(const auto c, first_->Allocate<Half>(81));
  ASSERT_OK(stream_->Fill(ones, Half(1)));
  // The first six are those of every card.
  fake_->FailCall("cuModuleGetFunction", 7, CUDA_ERROR_NOT_FOUND);
  ASSERT_OK(
      blas_->Gemm(*stream_, RowMajor(ones, 8, 8), RowMajor(ones, 8, 8), RowMajor(c, 8, 8, 9)));
  EXPECT_EQ(fake_->CallCount("cublasLtMatmul"), 1);
  Half corner;
  ASSERT_OK(stream_->CopyToHost(*c.Slice(70, 1), {&corner, 1}));
  EXPECT_EQ(static_cast<float>(corner), 8);
}

TEST_F(CublasTest, WithNoAllocatorScratchIsOneBlockThatGrows) {
  CublasPlugin::From(blas_->backend())->policy().forced = Strategy::kStaged;
  ASSERT_OK(blas_->WarmUp(*stream_));
  ASSERT_OK_AND_ASSIGN(const auto input, first_->Allocate<float>(1 << 18));
  ASSERT_OK_AND_ASSIGN(const auto output, first_->Allocate<float>(1 << 18));
  auto allocations_by = [&](int64_t n) {
    fake_->ResetCallCounts();
    EXPECT_OK(blas_->Gemm(*stream_, ColumnMajor(a_, 1, 1), ColumnMajor(input, 1, n),
                          ColumnMajor(output, 1, n)));
    return fake_->CallCount("cuMemAlloc");
  };
  EXPECT_EQ(allocations_by(3), 0);
  EXPECT_EQ(allocations_by(70001), 1);
  EXPECT_EQ(allocations_by(70003), 0);
  EXPECT_EQ(allocations_by(3), 0);
}

TEST_F(CublasTest, NarrowSumsAreForTheCallThatAsks) {
  // The first half of the terms come to 257, which bf16 lacks, and the second to -256.
  auto sum = [&](auto zero, auto output_zero, Precision precision) {
    using T = decltype(zero);
    std::vector<T> terms(32, zero);
    terms[0] = T(256);
    terms[1] = T(1);
    terms[16] = T(-256);
    const auto a = first_->Allocate<T>(32).value();
    const auto ones = first_->Allocate<T>(32).value();
    const auto c = first_->Allocate<decltype(output_zero)>(1).value();
    EXPECT_OK(stream_->CopyToDevice(terms, a));
    EXPECT_OK(stream_->Fill(ones, T(1)));
    EXPECT_OK(blas_->Gemm(*stream_, RowMajor(a, 1, 32), ColumnMajor(ones, 32, 1), RowMajor(c, 1, 1),
                          {.precision = precision}));
    EXPECT_OK(stream_->CopyToHost(c, absl::MakeSpan(&output_zero, 1)));
    return static_cast<float>(output_zero);
  };
  for (const Precision precision :
       {Precision::kNarrowSums, Precision::kFull, Precision::kNarrowSums}) {
    const float expected = precision == Precision::kFull ? 1 : 0;
    EXPECT_EQ(sum(BFloat16(0), BFloat16(0), precision), expected);
    EXPECT_EQ(sum(Float8E4M3(0), 0.0F, precision), expected);
  }
}

TEST_F(CublasTest, ASplitThatFailsAfterItsFirstPartSaysSo) {
  CublasPlugin::From(blas_->backend())->policy().forced = Strategy::kSplit;
  ASSERT_OK_AND_ASSIGN(const auto input, first_->Allocate<float>(1024));
  ASSERT_OK_AND_ASSIGN(const auto output, first_->Allocate<float>(1024));
  auto multiply = [&](int failing_call) {
    fake_->FailCall("cublasLtMatmul", failing_call, CUDA_ERROR_INVALID_VALUE);
    return blas_->Gemm(*stream_, RowMajor(input, 129, 4), ColumnMajor(input, 4, 2),
                       ColumnMajor(output, 129, 2, 132), {.beta = 1});
  };
  EXPECT_THAT(multiply(1).message(), testing::AllOf(testing::HasSubstr("cublasLtMatmul"),
                                                    testing::Not(testing::HasSubstr("partly"))));
  EXPECT_ERROR(multiply(2), kInvalidArgument, "partly written");
}

TEST_F(CublasTest, AListOfSeparateBuffersTakesOneKernelInEitherOrder) {
  ASSERT_OK_AND_ASSIGN(const auto other, first_->Allocate<float>(1));
  const Matrix a = RowMajor(a_, 1, 1);
  ASSERT_OK(blas_->GemmBatched(*stream_, {a}, {a}, {RowMajor(c_, 1, 1), RowMajor(other, 1, 1)}));
  ASSERT_OK(blas_->GemmBatched(*stream_, {a}, {a}, {RowMajor(other, 1, 1), RowMajor(c_, 1, 1)}));
  EXPECT_EQ(fake_->CallCount("cublasGemmBatchedEx"), 2);
}

TEST_F(CublasTest, ThreadsOnOneStreamKeepTheirScratch) {
  library::ScratchSource source(*first_, /*allocator=*/nullptr, "scratch");
  for (int round = 0; round < 3; ++round) {
    fake_->ResetCallCounts();
    ASSERT_OK_AND_ASSIGN(const auto one, source.Take(1, *stream_));
    ASSERT_OK_AND_ASSIGN(const auto another, source.Take(1, *stream_));
    EXPECT_NE(one.data(), another.data());
    EXPECT_EQ(fake_->CallCount("cuMemAlloc"), round == 0 ? 2 : 0);
  }
}

TEST_F(CublasTest, MayBeDestroyedInAHostCallback) {
  ASSERT_OK(Square(*stream_));
  ASSERT_OK(stream_->AddCallback([blas = std::move(blas_)](const absl::Status&) {}));
  ASSERT_OK(stream_->Synchronize());
  EXPECT_EQ(fake_->resources().cublas_handles, 0);
}

TEST_F(CublasTest, RefusesAnotherDeviceOrPlatform) {
  ASSERT_OK_AND_ASSIGN(const auto elsewhere, second_->CreateStream());
  EXPECT_ERROR(Square(*elsewhere), kInvalidArgument, "another device");
  EXPECT_ERROR(GetCublasHandle(*blas_, *elsewhere), kInvalidArgument, "different devices");

  const auto host = host::CreatePlatform();
  EXPECT_ERROR(RegisterCublas(*host), kInvalidArgument, "not Host");
  EXPECT_ERROR(host::RegisterOpenBlas(fake_->platform()), kInvalidArgument, "not CUDA");
  ASSERT_OK(host::RegisterOpenBlas(*host));
  ASSERT_OK_AND_ASSIGN(const auto open_blas, Blas::Create(**host->GetExecutor(0)));
  EXPECT_ERROR(GetCublasHandle(*open_blas, *stream_), kInvalidArgument, "not cuBLAS");
}

TEST_F(CublasTest, AMissingPluginNamesItsTarget) {
  EXPECT_ERROR(CreatePlatform()->plugins().Create<BlasBackend>(*first_, {}), kNotFound,
               "@sluice//stream_executor/cuda/blas");
}

TEST(CublasLibraryTest, NamesAMissingSymbol) {
  EXPECT_ERROR(CublasLibrary::Load({"an empty library", [](const char*) { return nullptr; }}),
               kFailedPrecondition, "cublasCreate_v2");
}

}  // namespace
}  // namespace sluice::cuda
