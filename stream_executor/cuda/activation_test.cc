#include "stream_executor/cuda/activation.h"

#include <string>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/host/host_platform.h"
#include "stream_executor/testing/fake_fixture.h"
#include "stream_executor/testing/log_capture.h"
#include "stream_executor/testing/reset_context.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::cuda {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class ActivationTest : public test::FakeCudaTest {
 protected:
  void SetUp() override {
    FakeCudaTest::SetUp();
    get_current_ = FAKE_CUDA(CtxGetCurrent, 4000);
    set_current_ = FAKE_CUDA(CtxSetCurrent, 4000);
    fake_->ResetCallCounts();
  }

  void TearDown() override {
    EXPECT_OK(SetThreadActivationPolicy(ActivationPolicy::kShared));
    FakeCudaTest::TearDown();
  }

  static CUcontext ContextOf(Executor* executor) {
    return CudaExecutor::From(*executor)->native_context();
  }

  CUcontext Current() const {
    CUcontext context = nullptr;
    EXPECT_EQ(get_current_(&context), CUDA_SUCCESS);
    return context;
  }

  // Plays another library on this thread.
  void ForeignSwitchTo(CUcontext context) {
    EXPECT_EQ(set_current_(context), CUDA_SUCCESS);
    fake_->ResetCallCounts();
  }

  PFN_cuCtxGetCurrent_v4000 get_current_ = nullptr;
  PFN_cuCtxSetCurrent_v4000 set_current_ = nullptr;
};

TEST_F(ActivationTest, ExclusiveMakesNoCallAfterTheFirstScope) {
  ASSERT_OK(SetThreadActivationPolicy(ActivationPolicy::kExclusive));
  EXPECT_OK(ScopedActivation(*first_).status());
  EXPECT_EQ(fake_->CallCount(), 1);
  for (int i = 0; i < 100; ++i) EXPECT_OK(ScopedActivation(*first_).status());
  EXPECT_EQ(fake_->CallCount(), 1);
  EXPECT_OK(stream_->Synchronize());
  EXPECT_EQ(fake_->CallCount(), 1 + fake_->CallCount("cuStreamSynchronize") +
                                    fake_->CallCount("cuCtxGetId") +
                                    fake_->CallCount("cuThreadExchangeStreamCaptureMode"));
  EXPECT_EQ(Current(), ContextOf(first_));
}

TEST_F(ActivationTest, ExclusiveSwitchesBetweenDevicesWithOneCall) {
  ASSERT_OK(SetThreadActivationPolicy(ActivationPolicy::kExclusive));
  for (Executor* executor : {first_, second_, first_}) {
    const ScopedActivation scope(*executor);
    EXPECT_EQ(Current(), ContextOf(executor));
  }
  EXPECT_EQ(fake_->CallCount("cuCtxSetCurrent"), 3);
}

TEST_F(ActivationTest, ExclusiveIsNotFooledByANewContext) {
  ASSERT_OK(SetThreadActivationPolicy(ActivationPolicy::kExclusive));
  EXPECT_OK(stream_->Synchronize());
  ASSERT_OK(Finish());
  fake_.reset();
  SetUp();
  EXPECT_OK(stream_->Synchronize());
}

TEST_F(ActivationTest, NestedScopesMakeNoCall) {
  for (const auto policy : {ActivationPolicy::kShared, ActivationPolicy::kExclusive}) {
    ASSERT_OK(SetThreadActivationPolicy(policy));
    const ScopedActivation outer(*first_);
    fake_->ResetCallCounts();
    {
      const ScopedActivation middle(*CudaExecutor::From(*first_));
      const ScopedActivation inner(*first_);
      EXPECT_OK(inner.status());
    }
    EXPECT_EQ(fake_->CallCount(), 0);
    EXPECT_OK(stream_->Synchronize());
    EXPECT_EQ(fake_->CallCount("cuCtxGetCurrent") + fake_->CallCount("cuCtxSetCurrent"), 0);
  }
}

TEST_F(ActivationTest, ANestedSwitchIsUndone) {
  for (const auto policy :
       {ActivationPolicy::kShared, ActivationPolicy::kVerify, ActivationPolicy::kExclusive}) {
    ASSERT_OK(SetThreadActivationPolicy(policy));
    const ScopedActivation outer(*first_);
    fake_->ResetCallCounts();
    {
      const ScopedActivation middle(*second_);
      EXPECT_EQ(Current(), ContextOf(second_));
      {
        const ScopedActivation inner(*first_);
        EXPECT_EQ(Current(), ContextOf(first_));
      }
      EXPECT_EQ(Current(), ContextOf(second_));
    }
    EXPECT_EQ(Current(), ContextOf(first_));
    EXPECT_EQ(fake_->CallCount("cuCtxSetCurrent"), 4);
  }
}

TEST_F(ActivationTest, SharedOnlyAsksWhenTheContextIsCurrent) {
  ForeignSwitchTo(ContextOf(first_));
  EXPECT_OK(ScopedActivation(*first_).status());
  EXPECT_EQ(fake_->CallCount("cuCtxGetCurrent"), 1);
  EXPECT_EQ(fake_->CallCount(), 1);
}

TEST_F(ActivationTest, SharedSurvivesForeignSwitchesAndRestoresWhatItFound) {
  for (CUcontext foreign : {ContextOf(first_), ContextOf(second_), CUcontext{nullptr}}) {
    ForeignSwitchTo(foreign);
    {
      const ScopedActivation scope(*first_);
      EXPECT_EQ(Current(), ContextOf(first_));
    }
    EXPECT_EQ(fake_->CallCount("cuCtxSetCurrent"), foreign == ContextOf(first_) ? 0 : 2);
    EXPECT_OK(stream_->Synchronize());
    EXPECT_EQ(Current(), foreign);
  }
}

TEST_F(ActivationTest, VerifyReportsAChangeInsideAScope) {
  ASSERT_OK(SetThreadActivationPolicy(ActivationPolicy::kVerify));
  const test::LogCapture log;
  {
    const ScopedActivation scope(*first_, {"model.cc", 42});
    EXPECT_OK(stream_->Synchronize());
    ForeignSwitchTo(ContextOf(second_));
    EXPECT_ERROR(ScopedActivation(*first_).status(), kFailedPrecondition, "opened at model.cc:42");
    EXPECT_ERROR(stream_->Synchronize(), kFailedPrecondition, "context changed");
    EXPECT_TRUE(log.lines.empty());
  }
  EXPECT_THAT(log.lines, ElementsAre(HasSubstr("opened at model.cc:42")));
  EXPECT_EQ(Current(), nullptr);
}

TEST_F(ActivationTest, VerifyUndoesAChangeInsideANestedScope) {
  ASSERT_OK(SetThreadActivationPolicy(ActivationPolicy::kVerify));
  const ScopedActivation outer(*first_);
  {
    const ScopedActivation inner(*first_);
    ForeignSwitchTo(nullptr);
  }
  EXPECT_EQ(Current(), ContextOf(first_));
}

TEST_F(ActivationTest, ThePolicyIsPerThreadAndFixedInsideAScope) {
  ASSERT_OK(SetThreadActivationPolicy(ActivationPolicy::kExclusive));
  const ScopedActivation scope(*first_);
  EXPECT_ERROR(SetThreadActivationPolicy(ActivationPolicy::kShared), kFailedPrecondition, "inside");
  std::thread([&] {
    EXPECT_EQ(GetThreadActivationPolicy(), ActivationPolicy::kShared);
    EXPECT_OK(stream_->Synchronize());
    EXPECT_EQ(Current(), nullptr);
  }).join();
}

TEST_F(ActivationTest, AFailedEntryChangesNothing) {
  for (const auto policy : {ActivationPolicy::kShared, ActivationPolicy::kExclusive}) {
    ASSERT_OK(SetThreadActivationPolicy(policy));
    fake_->FailCall("cuCtxSetCurrent", 1, CUDA_ERROR_UNKNOWN);
    EXPECT_ERROR(ScopedActivation(*first_).status(), kInternal, "cuCtxSetCurrent");
    EXPECT_EQ(Current(), nullptr);
    EXPECT_OK(stream_->Synchronize());
  }
}

TEST_F(ActivationTest, AFailedRestoreDoesNotSendLaterWorkToTheWrongDevice) {
  const ScopedActivation outer(*first_);
  fake_->FailCall("cuCtxSetCurrent", 2, CUDA_ERROR_UNKNOWN);
  EXPECT_OK(ScopedActivation(*second_).status());
  const ScopedActivation again(*first_);
  EXPECT_EQ(Current(), ContextOf(first_));
}

TEST_F(ActivationTest, AnEnqueueAsksOnceWhetherTheContextHasBeenReset) {
  ASSERT_OK_AND_ASSIGN(const auto event, first_->CreateEvent());
  ForeignSwitchTo(ContextOf(first_));
  ASSERT_OK(stream_->Record(*event));
  EXPECT_EQ(fake_->CallCount("cuCtxGetId"), 1);
  EXPECT_EQ(fake_->CallCount(), 3);
}

TEST_F(ActivationTest, AWaitForTheEventOfAContextThatHasBeenResetIsRefused) {
  {
    ASSERT_OK_AND_ASSIGN(const auto event, second_->CreateEvent());
    test::ResetContext(*second_);
    EXPECT_ERROR(stream_->WaitFor(*event), kInternal, "cudaDeviceReset");
  }
  EXPECT_EQ(fake_->CallCount("cuStreamWaitEvent"), 0);
  EXPECT_OK(stream_->Synchronize());
  EXPECT_ERROR(Finish(), kFailedPrecondition, "leaked 1 events");
}

TEST_F(ActivationTest, RefusesAnExecutorThatIsNotCudas) {
  const auto host = host::CreatePlatform();
  ASSERT_OK_AND_ASSIGN(Executor* const executor, host->GetExecutor(0));
  EXPECT_ERROR(ScopedActivation(*executor).status(), kInvalidArgument, "this one is Host device 0");
  EXPECT_ERROR(CudaExecutor::From(*executor), kInvalidArgument, "this one is Host device 0");
  EXPECT_EQ(fake_->CallCount(), 0);
}

TEST_F(ActivationTest, RefusesAHostCallback) {
  absl::Status status;
  ASSERT_OK(stream_->AddCallback(
      [&](const absl::Status&) { status = ScopedActivation(*first_).status(); }));
  ASSERT_OK(stream_->Synchronize());
  EXPECT_ERROR(status, kFailedPrecondition, "host callback");
}

}  // namespace
}  // namespace sluice::cuda
