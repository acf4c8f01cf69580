#include "stream_executor/host/host_platform.h"

#include <cstdint>

#include "absl/status/status.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/blas.h"
#include "stream_executor/host/blas/openblas.h"
#include "stream_executor/testing/gate.h"
#include "stream_executor/testing/heap_bytes.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::host {
namespace {

TEST(HostPlatformTest, HasAnyNumberOfDevices) {
  const auto platform = CreatePlatform({.device_count = 1'000'000});
  ASSERT_OK_AND_ASSIGN(Executor* const last, platform->GetExecutor(999'999));
  EXPECT_EQ(last->description().uuid, "CPU-999999");
  EXPECT_GT(last->description().memory_bytes, 0);
  EXPECT_ERROR(CreatePlatform({.device_count = -1})->GetExecutor(0), kInvalidArgument, "negative");
}

TEST(HostPlatformTest, ADeviceMayBeLargerThanTheMachine) {
  constexpr uint64_t kBytes = uint64_t{80} << 30;
  const auto platform = CreatePlatform({.memory_bytes = kBytes});
  ASSERT_OK_AND_ASSIGN(Executor* const executor, platform->GetExecutor(0));
  ASSERT_OK_AND_ASSIGN(const auto all, executor->Allocate<char>(kBytes));
  EXPECT_ERROR(executor->Allocate<char>(1), kResourceExhausted, "0 B free of 80.00 GiB");
  EXPECT_OK(executor->Allocate<char>(1, MemoryKind::kPinned));
}

TEST(HostPlatformTest, RefusesToFreeARegionTwice) {
  const auto platform = CreatePlatform();
  ASSERT_OK_AND_ASSIGN(Executor* const executor, platform->GetExecutor(0));
  ASSERT_OK_AND_ASSIGN(void* const region, executor->AllocateRegion(MemoryKind::kDevice, 8));
  EXPECT_OK(executor->FreeRegion(MemoryKind::kDevice, region, 8));
  EXPECT_ERROR(executor->FreeRegion(MemoryKind::kDevice, region, 8), kInvalidArgument, "no such");
}

TEST(HostPlatformTest, RefusesALaunchThatAGpuWould) {
  const auto platform = CreatePlatform();
  ASSERT_OK_AND_ASSIGN(Executor* const executor, platform->GetExecutor(0));
  ASSERT_OK_AND_ASSIGN(const auto stream, executor->CreateStream());
  ASSERT_OK_AND_ASSIGN(const auto kernel, executor->LoadModule("")->GetKernel("Empty", +[] {}));
  EXPECT_OK(stream->Launch(kernel, {{1, 65'535}, {1, 1, 64}}));
  EXPECT_ERROR(stream->Launch(kernel, {{1, 65'536}, 1}), kInvalidArgument, "x65535x65535");
  EXPECT_ERROR(stream->Launch(kernel, {1, {1, 1, 65}}), kInvalidArgument, "1024x1024x64");
  EXPECT_ERROR(stream->Launch(kernel, {1, 1, 1 << 20}), kInvalidArgument, "at most 232448");
}

TEST(HostPlatformTest, ModulesDoNotPileUpBesideAStalledStream) {
  const auto platform = CreatePlatform();
  ASSERT_OK_AND_ASSIGN(Executor* const executor, platform->GetExecutor(0));
  ASSERT_OK_AND_ASSIGN(const auto stream, executor->CreateStream());
  ASSERT_OK_AND_ASSIGN(const auto stalled, executor->CreateStream());
  const test::Gate gate(*stalled);
  const int64_t before = test::HeapBytes();
  for (int i = 0; i < 2000; ++i) {
    ASSERT_OK_AND_ASSIGN(const auto kernel, executor->LoadModule("")->GetKernel("Empty", +[] {}));
    ASSERT_OK(stream->Launch(kernel, {1, 1}));
    ASSERT_OK(stream->Synchronize());
  }
  EXPECT_LT(test::HeapBytes() - before, 64 << 10);
}

TEST(HostPlatformTest, AMissingBlasPluginNamesItsTarget) {
  const auto platform = CreatePlatform();
  EXPECT_ERROR(Blas::Create(**platform->GetExecutor(0)), kNotFound, "//stream_executor/host/blas");
}

TEST(HostPlatformTest, OpenBlasRefusesAStrideThatItWouldTruncate) {
  const auto platform = CreatePlatform();
  ASSERT_OK(RegisterOpenBlas(*platform));
  ASSERT_OK_AND_ASSIGN(Executor* const executor, platform->GetExecutor(0));
  ASSERT_OK_AND_ASSIGN(const auto blas, Blas::Create(*executor));
  ASSERT_OK_AND_ASSIGN(const auto stream, executor->CreateStream());
  ASSERT_OK_AND_ASSIGN(const auto a, executor->Allocate<float>(1));
  ASSERT_OK_AND_ASSIGN(const auto c, executor->Allocate<float>(1));
  EXPECT_ERROR(blas->Gemm(*stream, RowMajor(a, 1, 1, int64_t{1} << 31), RowMajor(a, 1, 1),
                          RowMajor(c, 1, 1)),
               kInvalidArgument, "below 2^31");
}

}  // namespace
}  // namespace sluice::host
