// What the conformance suite cannot see from outside: driver calls, failures and resources.

#include <cstdint>
#include <future>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/cuda/activation.h"
#include "stream_executor/cuda/backend/test_support.h"
#include "stream_executor/cuda/test_fatbin.h"
#include "stream_executor/host/host_platform.h"
#include "stream_executor/testing/fake_fixture.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::cuda {
namespace {

using CudaBackendTest = test::FakeCudaTest;

TEST_F(CudaBackendTest, ALaunchIsOneDriverCallBesideActivation) {
  fake_->RegisterKernel("Store", Store);
  ASSERT_OK_AND_ASSIGN(const Module module, first_->LoadModule(TestFatbin()));
  ASSERT_OK_AND_ASSIGN(const auto store, module.GetKernel<int*, int>("Store"));
  ASSERT_OK_AND_ASSIGN(const auto value, first_->Allocate<int>(1));
  fake_->ResetCallCounts();
  ASSERT_OK(stream_->Launch(store, {1, 1}, value, 5));
  EXPECT_EQ(fake_->CallCount() - fake_->CallCount("cuCtxGetCurrent") -
                fake_->CallCount("cuCtxSetCurrent") - fake_->CallCount("cuCtxGetId"),
            1);
  EXPECT_ERROR(stream_->Launch(store, {{1, 70'000}, 1}, value, 5), kInvalidArgument, "1x70000x1");
  EXPECT_ERROR(stream_->Launch(*module.GetKernel<int*>("Store"), {1, 1}, value), kInvalidArgument,
               "no more parameters");
}

TEST_F(CudaBackendTest, ABatchGivesAKernelOnlyTheAdoptedMemoryThatItCanReach) {
  ASSERT_OK_AND_ASSIGN(const auto buffer, first_->Allocate<int>(4));
  std::vector<int> ordinary(2);
  for (int* const source : {buffer.data(), ordinary.data()}) {
    auto adopt = [&](int index) { return DeviceMemory<int>::Adopt(source + index, 1); };
    fake_->ResetCallCounts();
    ASSERT_OK(
        stream_->CopyBatch({{adopt(0), *buffer.Slice(3, 1)}, {adopt(1), *buffer.Slice(2, 1)}}));
    EXPECT_EQ(fake_->CallCount("cuLaunchKernel"), source == buffer.data() ? 1 : 0);
  }
  ASSERT_OK(stream_->Synchronize());
}

TEST_F(CudaBackendTest, AWideFillABlockAndABatchAreOneCallEach) {
  ASSERT_OK_AND_ASSIGN(const auto source, first_->Allocate<double>(1000));
  ASSERT_OK_AND_ASSIGN(const auto target, first_->Allocate<double>(1000));
  std::vector<CopyPart> parts;
  parts.reserve(200);
  for (int i = 0; i < 200; ++i) parts.emplace_back(*source.Slice(i, 1), *target.Slice(2 * i, 1));
  fake_->ResetCallCounts();
  ASSERT_OK(stream_->Fill(source, 0.1));
  ASSERT_OK(stream_->CopyBatch(parts));
  ASSERT_OK(stream_->CopyStrided(StridedView(source, 10), StridedView(target, 4), {3, 10, 10}));
  ASSERT_OK(
      stream_->CopyStrided(StridedView(source, 10, 100), StridedView(target, 4, 40), {3, 5, 10}));
  // Rows and planes change places, so this takes a call for each of the two rows.
  ASSERT_OK(
      stream_->CopyStrided(StridedView(source, 3, 6), StridedView(target, 300, 3), {3, 2, 100}));
  EXPECT_EQ(fake_->CallCount("cuLaunchKernel"), 2);
  EXPECT_EQ(fake_->CallCount("cuMemcpy2DAsync"), 3);
  EXPECT_EQ(fake_->CallCount("cuMemcpy3DAsync"), 1);
  EXPECT_EQ(fake_->CallCount("cuMemcpyAsync"), 0);
}

TEST(CudaKernelTest, OnlyCodeThatCanWaitStartsEarly) {
  const std::pair<FakeCudaOptions, int> starts_early[] = {
      {{}, 1}, {{.kernel_architecture = 80}, 0}, {{.driver_version = 12020}, 0}};
  for (const auto& [options, expected] : starts_early) {
    ASSERT_OK_AND_ASSIGN(const auto fake, FakeCuda::Create(options));
    fake->RegisterKernel(
        "Store", +[](const LaunchConfig& config, int* out) { *out = config.is_dependent ? 1 : 0; });
    ASSERT_OK_AND_ASSIGN(Executor* const executor, fake->platform().GetExecutor(0));
    ASSERT_OK_AND_ASSIGN(const auto stream, executor->CreateStream());
    ASSERT_OK_AND_ASSIGN(const auto kernel,
                         executor->LoadModule(TestFatbin())->GetKernel<int*>("Store"));
    ASSERT_OK_AND_ASSIGN(const auto out, executor->Allocate<int>(1));
    ASSERT_OK(stream->Launch(kernel, LaunchConfig(1, 1).Dependent(), out));
    int seen = -1;
    ASSERT_OK(stream->CopyToHost(out, {&seen, 1}));
    EXPECT_EQ(seen, expected);
  }
}

TEST_F(CudaBackendTest, AModuleAndItsKernelsShareTheirNativeHandles) {
  fake_->RegisterKernel("Store", Store);
  ASSERT_OK_AND_ASSIGN(const Module module, first_->LoadModule(TestFatbin()));
  ASSERT_OK_AND_ASSIGN(const auto store, module.GetKernel<decltype(Store)>("Store"));
  const ScopedActivation scope(*first_);
  CUfunction function = nullptr;
  ASSERT_EQ(FAKE_CUDA(ModuleGetFunction, 2000)(
                &function, static_cast<CUmodule>(module.native_handle()), "Store"),
            CUDA_SUCCESS);
  EXPECT_EQ(function, store.native_handle());
  EXPECT_EQ(Kernel<>().native_handle(), nullptr);
}

TEST_F(CudaBackendTest, AVariableOfAnotherSizeIsRefused) {
  static int32_t three[3];
  int32_t four[4];
  fake_->RegisterGlobal("three", three);
  ASSERT_OK_AND_ASSIGN(const Module module, first_->LoadModule(TestFatbin()));
  EXPECT_EQ(module.GetGlobal<const int32_t>("three").value().size(), 3);
  EXPECT_ERROR(module.GetGlobal<double>("three"), kInvalidArgument,
               "12 bytes, which are not whole");
  EXPECT_ERROR(module.GetGlobal("three", four), kInvalidArgument, "12 bytes, not 16");
}

TEST_F(CudaBackendTest, ADroppedBufferGoesBackOnceItsWorkIsDone) {
  ASSERT_OK_AND_ASSIGN(auto buffer, first_->Allocate<int>(1, MemoryKind::kPinned));
  ASSERT_OK_AND_ASSIGN(auto hold, fake_->HoldStream(*stream_));
  ASSERT_OK(stream_->Fill(buffer, 1));
  buffer.Reset();
  ASSERT_OK_AND_ASSIGN(const auto other, first_->Allocate<int>(1));
  EXPECT_EQ(fake_->resources().allocations, 2);
  hold.Release();
  ASSERT_OK(stream_->Synchronize());
  EXPECT_EQ(fake_->resources().allocations, 1);
}

TEST_F(CudaBackendTest, ABufferThatAnotherDeviceUsesIsKeptForIt) {
  ASSERT_OK_AND_ASSIGN(auto there, second_->Allocate<int>(1));
  ASSERT_OK_AND_ASSIGN(const auto here, first_->Allocate<int>(1));
  ASSERT_OK_AND_ASSIGN(auto hold, fake_->HoldStream(*stream_));
  ASSERT_OK(stream_->Copy(there, here));
  there.Reset();
  ASSERT_OK(second_->Synchronize());
  EXPECT_EQ(fake_->resources().allocations, 2);
}

TEST_F(CudaBackendTest, RequestsWaitForDroppedBuffersOnlyIfThoseMakeRoom) {
  const uint64_t most = first_->description().memory_bytes / 4 * 3;
  ASSERT_OK_AND_ASSIGN(auto buffer, first_->Allocate<char>(most));
  ASSERT_OK_AND_ASSIGN(auto hold, fake_->HoldStream(*stream_));
  ASSERT_OK(stream_->RecordUse(buffer));
  buffer.Reset();
  EXPECT_ERROR(first_->Allocate<char>(2 * most), kResourceExhausted, "free of") << "without a wait";

  auto allocate = [&] { EXPECT_OK(first_->Allocate<char>(most / 2)); };
  std::thread threads[] = {std::thread(allocate), std::thread(allocate)};
  while (fake_->CallCount("cuEventSynchronize") < 2) std::this_thread::yield();
  hold.Release();
  for (std::thread& thread : threads) thread.join();
}

TEST_F(CudaBackendTest, ShortLivedStreamsLeaveNothingBehind) {
  for (int i = 0; i < 200; ++i) {
    ASSERT_OK_AND_ASSIGN(auto stream, first_->CreateStream());
    ASSERT_OK_AND_ASSIGN(auto hold, fake_->HoldStream(*stream));
    stream.reset();
    hold.Release();
    ASSERT_OK(first_->Synchronize());
  }
  EXPECT_EQ(fake_->resources().streams, 1);
  EXPECT_LE(fake_->resources().events, 2);
}

TEST_F(CudaBackendTest, TakingAPointIsFreeAndPollingAStalledStreamRecordsFewEvents) {
  ASSERT_OK_AND_ASSIGN(auto hold, fake_->HoldStream(*stream_));
  fake_->ResetCallCounts();
  StreamPoint point = stream_->Now();
  EXPECT_EQ(fake_->CallCount(), 0);
  for (int i = 0; i < 1000; ++i) {
    point = stream_->Now();
    EXPECT_FALSE(point.HasPassed());
  }
  EXPECT_LE(fake_->CallCount("cuEventRecord"), 8);
  hold.Release();
  while (!point.HasPassed()) std::this_thread::yield();
}

TEST_F(CudaBackendTest, ManyStreamsAreAllTrackedAsUsers) {
  ASSERT_OK_AND_ASSIGN(auto buffer, first_->Allocate<int>(1));
  std::vector<std::unique_ptr<Stream>> streams(70);
  for (auto& stream : streams) {
    ASSERT_OK_AND_ASSIGN(stream, first_->CreateStream());
    ASSERT_OK(stream->RecordUse(buffer));
  }
  ASSERT_OK_AND_ASSIGN(auto hold, fake_->HoldStream(*streams.back()));
  buffer.Reset();
  ASSERT_OK_AND_ASSIGN(const auto other, first_->Allocate<int>(1));  // Frees what it can.
  EXPECT_EQ(fake_->resources().allocations, 2);
}

TEST_F(CudaBackendTest, AfterAFaultCallbacksGetTheErrorAndDestructorsReturn) {
  ASSERT_OK_AND_ASSIGN(auto buffer, first_->Allocate<int>(1));
  ASSERT_OK_AND_ASSIGN(auto hold, fake_->HoldStream(*stream_));
  ASSERT_OK(stream_->Fill(buffer, 1));
  std::promise<absl::Status> result;
  ASSERT_OK(stream_->AddCallback([&](const absl::Status& status) { result.set_value(status); }));
  ASSERT_OK(fake_->FailDevice(0, CUDA_ERROR_ILLEGAL_ADDRESS));
  hold.Release();
  EXPECT_ERROR(result.get_future().get(), kInternal, "700");
  EXPECT_ERROR(stream_->Synchronize(), kInternal, "CUDA_ERROR_ILLEGAL_ADDRESS");
  EXPECT_ERROR(first_->Allocate<int>(1), kInternal, "CUDA_ERROR_ILLEGAL_ADDRESS");
  EXPECT_OK(second_->Allocate<int>(1));
}

TEST_F(CudaBackendTest, AFailedCreationLeaksNothing) {
  fake_->FailCall("cuStreamGetPriority", 1, CUDA_ERROR_UNKNOWN);
  EXPECT_ERROR(first_->CreateStream(), kInternal, "cuStreamGetPriority");
  fake_->FailCall("cuEventCreate", 2, CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_ERROR(first_->CreateTimer(), kResourceExhausted, "cuEventCreate");
  const auto captured = std::make_shared<int>();
  fake_->FailCall("cuStreamAddCallback", 1, CUDA_ERROR_UNKNOWN);
  EXPECT_ERROR(stream_->AddCallback([captured](const absl::Status&) {}), kInternal, "AddCallback");
  EXPECT_EQ(captured.use_count(), 1);
  EXPECT_EQ(fake_->resources().streams, 1);
  EXPECT_EQ(fake_->resources().events, 0);
}

TEST_F(CudaBackendTest, AdoptsTheLegacyStreamButNotThePerThreadOne) {
  ASSERT_OK_AND_ASSIGN(const auto legacy, first_->AdoptStream(nullptr));
  EXPECT_OK(legacy->WaitFor(*stream_));
  EXPECT_OK(legacy->Synchronize());
  EXPECT_ERROR(first_->AdoptStream(CU_STREAM_PER_THREAD), kInvalidArgument, "per-thread");
}

TEST_F(CudaBackendTest, RefusesAnotherPlatformsObjects) {
  const auto platform = host::CreatePlatform();
  ASSERT_OK_AND_ASSIGN(Executor* const host, platform->GetExecutor(0));
  ASSERT_OK_AND_ASSIGN(const auto buffer, host->Allocate<int>(1));
  ASSERT_OK_AND_ASSIGN(const auto event, host->CreateEvent());
  ASSERT_OK_AND_ASSIGN(const auto stream, host->CreateStream());
  EXPECT_ERROR(stream_->Fill(buffer, 0), kInvalidArgument, "another platform");
  EXPECT_ERROR(stream_->WaitFor(*event), kInvalidArgument, "another platform");
  EXPECT_ERROR(stream_->WaitFor(*stream), kInvalidArgument, "another platform");
  EXPECT_ERROR(first_->EnablePeerAccess(*host), kFailedPrecondition, "Host device 0");
}

}  // namespace
}  // namespace sluice::cuda
