// The fake must catch the mistakes that it promises to, so these tests make them.

#include "stream_executor/cuda/fake/fake_cuda.h"

#include <thread>

#include "absl/status/status.h"
#include "cuda.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/cuda/activation.h"
#include "stream_executor/testing/fake_fixture.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::cuda {
namespace {

class FakeTest : public test::FakeCudaTest {
 protected:
  CUstream native() const { return static_cast<CUstream>(stream_->native_handle()); }
};

TEST_F(FakeTest, OnlyOneExistsAtATime) {
  EXPECT_ERROR(FakeCuda::Create(), kFailedPrecondition, "one at a time");
}

TEST_F(FakeTest, ContextsArePerThreadAndTheWrongOneIsAnError) {
  const auto query = FAKE_CUDA(StreamQuery, 2000);
  {
    const ScopedActivation right(*first_);
    EXPECT_EQ(query(native()), CUDA_SUCCESS);
    std::thread([&] { EXPECT_EQ(query(native()), CUDA_ERROR_INVALID_CONTEXT); }).join();
    const ScopedActivation wrong(*second_);
    EXPECT_EQ(query(native()), CUDA_ERROR_INVALID_CONTEXT);
  }
  EXPECT_ERROR(
      Finish(), kFailedPrecondition,
      "cuStreamQuery: no context is current\ncuStreamQuery: the handle belongs to another");
}

TEST_F(FakeTest, RejectsACallFromAHostCallback) {
  const auto get_count = FAKE_CUDA(DeviceGetCount, 2000);
  ASSERT_OK(stream_->AddCallback([&](const absl::Status&) {
    int count = 0;
    EXPECT_EQ(get_count(&count), CUDA_ERROR_NOT_PERMITTED);
  }));
  EXPECT_ERROR(Finish(), kFailedPrecondition, "cuDeviceGetCount: called from a host callback");
}

TEST_F(FakeTest, RefusesADeadHandleAndThenReusesIt) {
  ASSERT_OK_AND_ASSIGN(auto stream, first_->CreateStream());
  auto* const handle = static_cast<CUstream>(stream->native_handle());
  stream.reset();
  {
    const ScopedActivation scope(*first_);
    EXPECT_EQ(FAKE_CUDA(StreamQuery, 2000)(handle), CUDA_ERROR_INVALID_HANDLE);
  }
  EXPECT_EQ(first_->CreateStream().value()->native_handle(), handle);
  EXPECT_ERROR(Finish(), kFailedPrecondition, "not live");
}

TEST_F(FakeTest, ChecksMemoryRangesAndReportsLeaks) {
  {
    const ScopedActivation scope(*first_);
    CUdeviceptr memory = 0;
    ASSERT_EQ(FAKE_CUDA(MemAlloc, 3020)(&memory, 16), CUDA_SUCCESS);
    const auto memset = FAKE_CUDA(MemsetD32Async, 3020);
    EXPECT_EQ(memset(memory, 0, 4, native()), CUDA_SUCCESS);
    EXPECT_EQ(memset(memory, 0, 5, native()), CUDA_ERROR_INVALID_VALUE);
    EXPECT_EQ(memset(memory + 1, 0, 1, native()), CUDA_ERROR_INVALID_VALUE);
    EXPECT_EQ(FAKE_CUDA(MemcpyAsync, 4000)(memory + 12, memory, 8, native()),
              CUDA_ERROR_INVALID_VALUE);
    EXPECT_EQ(FAKE_CUDA(MemFree, 3020)(memory + 4), CUDA_ERROR_INVALID_VALUE);
    EXPECT_EQ(FAKE_CUDA(MemFreeHost, 2000)(reinterpret_cast<void*>(memory)),
              CUDA_ERROR_INVALID_VALUE);
  }
  EXPECT_ERROR(Finish(), kFailedPrecondition, "leaked 1 allocations");
}

TEST_F(FakeTest, RefusesACopyFromFreedMemory) {
  const auto dangling = DeviceMemory<int>::Adopt(first_->Allocate<int>(1)->data(), 1);
  int value = 0;
  EXPECT_ERROR(stream_->CopyToHost(dangling, {&value, 1}), kInvalidArgument, "cuMemcpyAsync");
  EXPECT_ERROR(Finish(), kFailedPrecondition, "has been freed");
}

TEST_F(FakeTest, HoldsAndReleasesAStream) {
  ASSERT_OK_AND_ASSIGN(const auto value, first_->Allocate<int>(1));
  ASSERT_OK(stream_->CopyToDevice({1}, value));
  ASSERT_OK_AND_ASSIGN(auto hold, fake_->HoldStream(*stream_));
  ASSERT_OK(stream_->Fill(value, 2));
  EXPECT_FALSE(stream_->IsIdle().value_or(true));
  EXPECT_EQ(*value.data(), 1);
  hold.Release();
  ASSERT_OK(stream_->Synchronize());
  EXPECT_EQ(*value.data(), 2);
}

TEST_F(FakeTest, FailsTheNthCallOnly) {
  fake_->ResetCallCounts();
  fake_->FailCall("cuStreamSynchronize", 2, CUDA_ERROR_UNKNOWN);
  EXPECT_OK(stream_->Synchronize());
  EXPECT_ERROR(stream_->Synchronize(), kInternal, "CUDA_ERROR_UNKNOWN (999)");
  EXPECT_OK(stream_->Synchronize());
  EXPECT_EQ(fake_->CallCount("cuStreamSynchronize"), 3);
  fake_->FailCall("", 1, CUDA_ERROR_UNKNOWN);
  EXPECT_ERROR(stream_->Synchronize(), kInternal, "cuCtxGetId");
}

TEST_F(FakeTest, AFatalCodeFailsOneDeviceForGoodAndCleanUpStillFrees) {
  {
    const ScopedActivation scope(*first_);
    CUdeviceptr memory = 0;
    ASSERT_EQ(FAKE_CUDA(MemAlloc, 3020)(&memory, 8), CUDA_SUCCESS);
    fake_->FailCall("", 1, CUDA_ERROR_ILLEGAL_ADDRESS);
    CUcontext context = nullptr;
    EXPECT_EQ(FAKE_CUDA(CtxGetCurrent, 4000)(&context), CUDA_SUCCESS);
    EXPECT_EQ(FAKE_CUDA(StreamQuery, 2000)(native()), CUDA_ERROR_ILLEGAL_ADDRESS);
    EXPECT_EQ(FAKE_CUDA(MemFree, 3020)(memory), CUDA_ERROR_ILLEGAL_ADDRESS);
  }
  EXPECT_EQ(fake_->resources().allocations, 0);
  EXPECT_ERROR(first_->CheckHealth(), kInternal, "ILLEGAL_ADDRESS");
  EXPECT_OK(second_->CheckHealth());
}

TEST_F(FakeTest, AProbeThatFailsIsReportedAndNotKept) {
  fake_->FailCall("cuMemGetInfo", 1, CUDA_ERROR_UNKNOWN);
  EXPECT_ERROR(first_->CheckHealth(), kInternal, "CUDA_ERROR_UNKNOWN");
  EXPECT_OK(first_->CheckHealth());
}

TEST_F(FakeTest, AResetFailsTheDeviceAndItsOldHandlesAreLeftAlone) {
  CUcontext context = nullptr;
  ASSERT_EQ(FAKE_CUDA(DevicePrimaryCtxRelease, 11000)(0), CUDA_SUCCESS);
  ASSERT_EQ(FAKE_CUDA(DevicePrimaryCtxRetain, 7000)(&context, 0), CUDA_SUCCESS);
  fake_->ResetCallCounts();
  EXPECT_ERROR(stream_->Synchronize(), kInternal, "cudaDeviceReset");
  EXPECT_ERROR(Finish(), kFailedPrecondition, "leaked 1 streams");
  EXPECT_EQ(fake_->CallCount("cuStreamSynchronize") + fake_->CallCount("cuStreamDestroy"), 0);
}

TEST_F(FakeTest, GivesNoFunctionUnderAVersionWithAnotherSignature) {
  EXPECT_NE(fake_->Find<void*>("cuStreamGetCtx", 9020), nullptr);
  EXPECT_EQ(fake_->Find<void*>("cuStreamGetCtx", 12050), nullptr);
}

}  // namespace
}  // namespace sluice::cuda
