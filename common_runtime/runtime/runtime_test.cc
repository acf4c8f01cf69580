#include "common_runtime/runtime/runtime.h"

#include <malloc.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <fstream>
#include <iostream>
#include <iterator>
#include <limits>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "common_runtime/runtime/runtime_fixture.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/blas.h"
#include "stream_executor/buffer.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/executor.h"
#include "stream_executor/library/memory/stream_order.h"
#include "stream_executor/matrix.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"
#include "stream_executor/stream_point.h"
#include "stream_executor/testing/gate.h"
#include "stream_executor/testing/heap_bytes.h"
#include "stream_executor/testing/scratch_file.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::test {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

constexpr const char* kAllocators[] = {"allocator: PAGED", "allocator: BFC allow_growth: true",
                                       "allocator: BFC", "allocator: ASYNC",
                                       "allocator: PASSTHROUGH"};
// What the real driver takes for itself along the way.
constexpr uint64_t kDriverSlack = 4 * kMiB;

// Otherwise malloc reserves 64 MiB whenever more threads run at once than have before.
[[maybe_unused]] const int kHasOneArena = mallopt(M_ARENA_MAX, 1);

int64_t MappedBytes() {
  int64_t pages = 0;
  EXPECT_TRUE(std::ifstream("/proc/self/statm") >> pages);
  return pages * 4096;
}

TEST_F(RuntimeTest, ListsEveryCardAndHoldsNoMemory) {
  const uint64_t free_before = FreeBytes();
  ASSERT_OK_AND_ASSIGN(const auto runtime, Runtime::Create(*platform_));
  ASSERT_EQ(runtime->devices().size(), *platform_->DeviceCount());
  Device& device = *runtime->devices()[0];
  EXPECT_EQ(device.description().uuid, executor_->description().uuid);
  EXPECT_EQ(device.GetExecutor().value_or(nullptr), executor_);
  ASSERT_OK(device.GetBlas());
  EXPECT_EQ(StatsOf(device).pool_bytes, 0);
  EXPECT_GT(StatsOf(device).address_space_bytes, 0);
  EXPECT_GE(FreeBytes() + kDriverSlack, free_before);
}

TEST_F(RuntimeTest, APoolOfADeviceIsUnderItsLimitUntilItSleeps) {
  ASSERT_OK(Start("experimental { virtual_devices { memory_limit_mb: 16 } }"));
  ASSERT_OK_AND_ASSIGN(const auto pool, device_->CreatePool("weights"));
  ASSERT_OK_AND_ASSIGN(const auto weights, pool->Allocate<std::byte>(16 * kMiB, *stream_));
  EXPECT_ERROR(device_->Allocate<std::byte>(1, *stream_), kResourceExhausted, "limit of 16.00 MiB");
  ASSERT_OK(pool->Sleep());
  EXPECT_OK(device_->Allocate<std::byte>(16 * kMiB, *stream_));
}

TEST_F(RuntimeTest, OnlyThePagedAllocatorHasPools) {
  ASSERT_OK(Start("allocator: PASSTHROUGH"));
  EXPECT_ERROR(device_->CreatePool("weights"), kFailedPrecondition, "PAGED");
}

TEST_F(RuntimeTest, FindsADeviceByIdNameOrUuid) {
  ASSERT_OK(Start("experimental { num_virtual_devices_per_gpu: 2 }"));
  Device* second = runtime_->devices()[1];
  const std::string type(platform_->device_type());
  EXPECT_EQ(runtime_->FindDevice(LogicalDeviceId(1)).value_or(nullptr), second);
  for (const std::string& name :
       {second->name(), "/job:worker/replica:0/task:0/device:" + type + ":1",
        "/job:localhost/" + type + ":1", "/" + absl::AsciiStrToLower(type) + ":1", type + ":1",
        " device:" + type + ":1\n"}) {
    EXPECT_EQ(runtime_->FindDevice(name).value_or(nullptr), second) << name;
  }
  const std::string& uuid = executor_->description().uuid;
  EXPECT_EQ(runtime_->FindDevice(absl::AsciiStrToUpper(uuid)).value_or(nullptr), device_);

  EXPECT_ERROR(runtime_->FindDevice(LogicalDeviceId(-1)), kNotFound, "-1");
  EXPECT_ERROR(runtime_->FindDevice(LogicalDeviceId(2)), kNotFound, second->name());
  for (const std::string& name : {type + ":2", type + ":-1", type + ":4294967296", type + ":1/",
                                  type + ":*", std::string("TPU:0"), std::string(), uuid + "0"}) {
    EXPECT_ERROR(runtime_->FindDevice(name), kNotFound, device_->name()) << name;
  }
}

TEST_F(RuntimeTest, EachVirtualDeviceHasItsOwnLimitWithEveryAllocator) {
  for (const char* allocator : kAllocators) {
    SCOPED_TRACE(allocator);
    ASSERT_OK(Start(absl::StrCat(
        allocator, " experimental { virtual_devices { memory_limit_mb: [16, 64] } }")));
    Device& large = *runtime_->devices()[1];
    ASSERT_OK_AND_ASSIGN(auto all, device_->Allocate<std::byte>(16 * kMiB, *stream_));
    EXPECT_ERROR(device_->Allocate<std::byte>(1, *stream_), kResourceExhausted,
                 "limit of 16.00 MiB");
    EXPECT_ERROR(large.Allocate<std::byte>(64 * kMiB + 1, *stream_), kResourceExhausted,
                 "limit of 64.00 MiB");
    EXPECT_OK(large.Allocate<std::byte>(64 * kMiB, *stream_));
    all.Reset();
    ASSERT_OK(executor_->Synchronize());
    EXPECT_OK(device_->Allocate<std::byte>(1, *stream_));
  }
}

TEST_F(RuntimeTest, AVirtualDevicesStreamsHaveItsPriority) {
  ASSERT_OK(
      Start("experimental { virtual_devices { memory_limit_mb: [8, 8] priority: [0, -2] } }"));
  Device& urgent = *runtime_->devices()[1];
  EXPECT_EQ(device_->CreateStream().value()->priority(), 0);
  EXPECT_EQ(urgent.CreateStream().value()->priority(), -2);
  EXPECT_EQ(urgent.CreateStream({.priority = -1}).value()->priority(), -3);
  EXPECT_LT(urgent.CreateStream({.priority = std::numeric_limits<int>::min()}).value()->priority(),
            0);
  EXPECT_EQ(urgent.GetDefaultContext().value()->stream().priority(), -2);
}

TEST_F(RuntimeTest, LimitsComeFromTheFractionOrFromWhatIsFree) {
  const auto total = static_cast<double>(executor_->description().memory_bytes);
  ASSERT_OK(Start("per_process_gpu_memory_fraction: 0.25"));
  EXPECT_NEAR(StatsOf(*device_).limit_bytes, total / 4, 2 * kMiB);
  ASSERT_OK(Start(
      "per_process_gpu_memory_fraction: 0.5 experimental { num_virtual_devices_per_gpu: 4 }"));
  EXPECT_NEAR(StatsOf(*runtime_->devices()[3]).limit_bytes, total / 8, 2 * kMiB);

  ASSERT_OK_AND_ASSIGN(const auto taken, executor_->Allocate<std::byte>(256 * kMiB));
  ASSERT_OK(Start("allocator: BFC headroom_mb: 100"));
  EXPECT_NEAR(StatsOf(*device_).limit_bytes, FreeBytes() - 100 * kMiB, kDriverSlack);
  ASSERT_OK(Start("headroom_mb: 100 experimental { num_virtual_devices_per_gpu: 2 }"));
  const uint64_t half = (FreeBytes() - 100 * kMiB) / 2;
  ASSERT_OK(device_->Allocate<std::byte>(64 * kMiB, *stream_));
  for (Device* device : runtime_->devices())
    EXPECT_NEAR(StatsOf(*device).limit_bytes, half, kDriverSlack);
  // Even all of the card means no more unified memory than is free.
  ASSERT_OK(Start("per_process_gpu_memory_fraction: 1 experimental { use_unified_memory: true }"));
  EXPECT_NEAR(StatsOf(*device_).limit_bytes, FreeBytes(), kDriverSlack);
  EXPECT_EQ(device_->Allocate<float>(1, *stream_).value().kind(), MemoryKind::kUnified);
}

TEST_F(RuntimeTest, TheHeadroomStaysFree) {
  const uint64_t headroom_mb = FreeBytes() / kMiB - 128;
  for (const char* allocator : kAllocators) {
    SCOPED_TRACE(allocator);
    ASSERT_OK(Start(absl::StrCat(allocator, " headroom_mb: ", headroom_mb)));
    EXPECT_ERROR(device_->Allocate<std::byte>(192 * kMiB, *stream_), kResourceExhausted, "limit");
    EXPECT_OK(device_->Allocate<std::byte>(64 * kMiB, *stream_));
  }
}

TEST_F(RuntimeTest, ADeviceThatCouldNotStartTriesAgain) {
  const uint64_t headroom_mb = FreeBytes() / kMiB - 64;
  ASSERT_OK(Start(absl::StrCat("allocator: BFC headroom_mb: ", headroom_mb)));
  ASSERT_OK_AND_ASSIGN(auto taken, executor_->Allocate<std::byte>(128 * kMiB));
  EXPECT_ERROR(device_->Allocate<float>(1, *stream_), kResourceExhausted, "headroom_mb");
  taken.Reset();
  EXPECT_OK(device_->Allocate<float>(1, *stream_));
}

TEST_F(RuntimeTest, DebugWrappersStackOnTheAllocator) {
  StopCheckingRaces();  // It reads new memory.
  ASSERT_OK(Start());
  EXPECT_ERROR(device_->CheckGuards(), kFailedPrecondition, "guard: true");
  ASSERT_OK(Start("debug { guard: true nan_reset: true verify_context: true }"));
  ASSERT_OK_AND_ASSIGN(const auto x, device_->Allocate<float>(64, *stream_));
  EXPECT_THAT(Download(x), Each(testing::IsNan()));
  EXPECT_OK(device_->CheckGuards());
  ASSERT_OK(stream_->Fill(DeviceMemory<float>::Adopt(x.data(), 65), 1));
  EXPECT_ERROR(device_->CheckGuards(), kDataLoss, "runtime_test.cc");
}

TEST_F(RuntimeTest, ARefusalWritesASnapshotIfTheOptionsNameAFile) {
  const std::string path = testing::TempDir() + "runtime.snapshot";
  ASSERT_OK(Start(absl::StrCat("experimental { virtual_devices { memory_limit_mb: 4 } } ",
                               "debug { snapshot_path: '", path, "' }")));
  EXPECT_EQ(&runtime_->default_device(), runtime_->devices()[0]);
  ASSERT_OK_AND_ASSIGN(const auto x, device_->Allocate<char>(100, *stream_, {.tag = "weights"}));
  EXPECT_ERROR(device_->Allocate<char>(4 * kMiB, *stream_), kResourceExhausted, "runtime.snapshot");
  EXPECT_THAT(ReadFile(path), testing::HasSubstr("\nowner 1 weights\n"));
}

TEST_F(RuntimeTest, VirtualDevicesShareOnePinnedLimit) {
  ASSERT_OK(Start("experimental { gpu_host_mem_limit_in_mb: 8 num_virtual_devices_per_gpu: 2 }"));
  ASSERT_OK_AND_ASSIGN(const auto first, device_->GetPinnedAllocator());
  ASSERT_OK_AND_ASSIGN(const auto second, runtime_->devices()[1]->GetPinnedAllocator());
  ASSERT_OK_AND_ASSIGN(const auto most, first->Allocate<std::byte>(6 * kMiB, *stream_));
  EXPECT_EQ(most.kind(), MemoryKind::kPinned);
  EXPECT_ERROR(second->Allocate<std::byte>(4 * kMiB, *stream_), kResourceExhausted,
               "limit of 8.00 MiB");
}

TEST_F(RuntimeTest, TwoRuntimesHaveTheirOwnMapsAndLimits) {
  const int last = *platform_->DeviceCount() - 1;
  ASSERT_OK(Start("experimental { virtual_devices { memory_limit_mb: [4, 8] } }"));
  ASSERT_OK_AND_ASSIGN(const auto other,
                       RuntimeFrom(*platform_, absl::StrCat("visible_device_list: '", last, "'")));
  EXPECT_EQ(*runtime_->ids().ToPlatformId(platform_->device_type(), LogicalDeviceId(1)),
            PlatformDeviceId(0));
  EXPECT_EQ(other->devices()[0]->platform_id(), PlatformDeviceId(last));
  EXPECT_ERROR(other->FindDevice(LogicalDeviceId(1)), kNotFound, "");
  EXPECT_ERROR(device_->Allocate<std::byte>(16 * kMiB, *stream_), kResourceExhausted, "");
  runtime_.reset();
  ASSERT_OK_AND_ASSIGN(const auto stream, other->devices()[0]->CreateStream());
  EXPECT_OK(other->devices()[0]->Allocate<std::byte>(16 * kMiB, *stream));
}

// Uses every part of a device.
absl::Status Serve(Device& device) {
  SLUICE_ASSIGN_OR_RETURN(const LaunchContext* context, device.GetDefaultContext());
  Stream& stream = context->stream();
  SLUICE_RETURN_IF_ERROR(context->GetScratch().status());
  SLUICE_ASSIGN_OR_RETURN(const auto pinned_allocator, device.GetPinnedAllocator());
  SLUICE_ASSIGN_OR_RETURN(const auto result, pinned_allocator->Allocate<float>(4, stream));
  SLUICE_ASSIGN_OR_RETURN(const auto a, device.Allocate<float>(4, stream));
  SLUICE_ASSIGN_OR_RETURN(const auto c, device.Allocate<float>(4, stream));
  SLUICE_ASSIGN_OR_RETURN(Blas * blas, context->GetBlas());
  SLUICE_RETURN_IF_ERROR(stream.Fill(a, 3));
  SLUICE_RETURN_IF_ERROR(
      blas->Gemm(stream, RowMajor(a, 2, 2), RowMajor(a, 2, 2), RowMajor(c, 2, 2)));
  SLUICE_RETURN_IF_ERROR(stream.Copy(c, result));
  SLUICE_RETURN_IF_ERROR(stream.Synchronize());
  EXPECT_THAT(*result.HostSpan(), Each(18));
  return absl::OkStatus();
}

TEST_F(RuntimeTest, AHundredRuntimesLeaveMemoryFlat) {
  StopCheckingRaces();  // The checker's records would count as growth.
  const int cards = std::min(platform_->DeviceCount().value(), 4);
  std::string layout = "visible_device_list: '0";
  for (int card = 1; card < cards; ++card) absl::StrAppend(&layout, ",", card);
  layout += "' experimental { virtual_devices { memory_limit_mb: [128, 64] } ";
  for (int card = 1; card < cards; ++card) layout += "virtual_devices { memory_limit_mb: 64 } ";
  auto cycle = [&](int times) {
    for (int i = 0; i < times; ++i) {
      const char* allocator = kAllocators[i % std::size(kAllocators)];
      ASSERT_OK_AND_ASSIGN(runtime_,
                           RuntimeFrom(*platform_, absl::StrCat(layout, "} ", allocator)));
      for (Device* device : runtime_->devices()) ASSERT_OK(Serve(*device));
      runtime_.reset();
    }
    // A stream-ordered free may still be running when the last Runtime ends.
    for (int card = 0; card < cards; ++card)
      ASSERT_OK(platform_->GetExecutor(card).value()->Synchronize());
  };
  cycle(20);  // Libraries load, and caches fill.
  const uint64_t free_before = FreeBytes();
  const int64_t mapped_before = MappedBytes();
  // Threads that are still ending hold some of the heap too. A leak shows in every round.
  constexpr int64_t kMostGrowth = 32 << 10;
  int64_t heap_growth = kMostGrowth;
  for (int round = 0; round < 3 && heap_growth >= kMostGrowth; ++round) {
    const int64_t heap_before = HeapBytes();
    cycle(100);
    heap_growth = HeapBytes() - heap_before;
  }
  std::cout << "growth: device " << static_cast<int64_t>(free_before - FreeBytes()) << " B, heap "
            << heap_growth << " B, addresses " << MappedBytes() - mapped_before << " B\n";
  EXPECT_GE(FreeBytes(), free_before);
  EXPECT_LT(heap_growth, kMostGrowth);
  // Streams' threads that are still ending hold their stacks, and sanitizers map more for each.
  if (__sanitizer_get_current_allocated_bytes == nullptr) {
    EXPECT_LT(MappedBytes() - mapped_before, int64_t{256} << 20);
  }
}

class UnloadingTest : public RuntimeTest {
 protected:
  // Calls `reload`, which replaces one model by the next, until caches have filled, and then checks
  // that further calls take nothing.
  void ExpectFlat(absl::FunctionRef<absl::Status()> reload) {
    constexpr int kCycles = 12;
    for (int i = 0; i < 3; ++i) ASSERT_OK(reload());
    const uint64_t free_before = FreeBytes();
    const int64_t heap_before = HeapBytes();
    const int64_t mapped_before = MappedBytes();
    for (int i = 0; i < kCycles; ++i) ASSERT_OK(reload());
    EXPECT_GE(FreeBytes(), free_before);
    EXPECT_LT(HeapBytes() - heap_before, 32 << 10);
    if (__sanitizer_get_current_allocated_bytes == nullptr) {
      EXPECT_LT(MappedBytes() - mapped_before, int64_t{256} << 20);
    }
  }

  // Replaces `runtime_`, and uses the new one.
  absl::Status Reload(absl::string_view options) {
    runtime_.reset();
    // Some allocators free in stream order. Until that has run, the next model takes more memory.
    for (const StreamPoint point : internal::PointsOfEveryStream(*executor_)) {
      if (!point.IsOnSameStreamAs(other_stream_->Now())) SLUICE_RETURN_IF_ERROR(point.Wait());
    }
    SLUICE_RETURN_IF_ERROR(Start(options));
    return Serve(*device_);
  }

  static std::vector<std::string> EveryAllocator() {
    const std::string limit = " experimental { virtual_devices { memory_limit_mb: 64 } ";
    std::vector<std::string> all = {"", "debug { guard: true nan_reset: true }",
                                    limit + "use_unified_memory: true }",
                                    "allocator: BFC" + limit + "use_unified_memory: true }"};
    for (const char* allocator : kAllocators) all.push_back(absl::StrCat(allocator, limit, "}"));
    return all;
  }
};

TEST_F(UnloadingTest, IsFlatBesideAStalledStream) {
  StopCheckingRaces();  // The checker's records would count as growth.
  for (const std::string& options : EveryAllocator()) {
    SCOPED_TRACE(options);
    ASSERT_OK(Reload(options));  // A first use of cuBLAS may wait for the device.
    const Gate gate(*other_stream_);
    ExpectFlat([&] { return Reload(options); });
  }
}

TEST_F(UnloadingTest, IsFlatWhenEachModelLeavesWorkOnAStreamThatIsNeverIdle) {
  StopCheckingRaces();
  for (const char* allocator : kAllocators) {
    SCOPED_TRACE(allocator);
    const std::string options =
        absl::StrCat(allocator, " experimental { virtual_devices { memory_limit_mb: 64 } }");
    ASSERT_OK(Reload(options));
    auto gate = std::make_unique<Gate>(*other_stream_);
    ExpectFlat([&]() -> absl::Status {
      SLUICE_RETURN_IF_ERROR(Start(options));
      SLUICE_RETURN_IF_ERROR(device_->Allocate<std::byte>(8 * kMiB, *other_stream_).status());
      runtime_.reset();
      const StreamPoint unloaded = other_stream_->Now();
      EXPECT_FALSE(unloaded.HasPassed());
      // The next gate closes before this one opens.
      gate = std::make_unique<Gate>(*other_stream_);
      return unloaded.Wait();
    });
  }
}

TEST_F(UnloadingTest, AModelThatTakesAllTheRoomCanFollowAnotherBesideAStalledStream) {
  const std::string options =
      absl::StrCat("allocator: BFC headroom_mb: ", FreeBytes() / kMiB - 128);
  ASSERT_OK(Start(options));
  ASSERT_OK(device_->Allocate<std::byte>(100 * kMiB, *stream_));
  const Gate gate(*other_stream_);
  for (int i = 0; i < 3; ++i) {
    ASSERT_OK(Start(options));
    EXPECT_OK(device_->Allocate<std::byte>(100 * kMiB, *stream_));
  }
}

TEST_F(UnloadingTest, TheExecutorsBuffersAreReusedEvenIfTheirSizesCreepUp) {
  StopCheckingRaces();
  const uint64_t free_at_first = FreeBytes();
  Gate gate(*other_stream_);
  uint64_t bytes = 8 * kMiB;
  ExpectFlat([&] { return executor_->Allocate<std::byte>(bytes += 4096).status(); });
  gate.Open();
  ASSERT_OK(executor_->Synchronize());
  EXPECT_GE(FreeBytes(), free_at_first);
}

TEST_F(UnloadingTest, ARegionIsNotReusedUnderPendingWork) {
  const std::string options =
      "allocator: BFC experimental { virtual_devices { memory_limit_mb: 8 } }";
  ASSERT_OK(Start(options));
  ASSERT_OK_AND_ASSIGN(auto first, device_->Allocate<int32_t>(1, *stream_));
  const void* address = first.data();
  ASSERT_OK(other_stream_->WaitFor(*stream_));
  const Gate gate(*other_stream_);
  ASSERT_OK(other_stream_->Fill(first, 0));
  first.Reset();
  ASSERT_OK(Start(options));
  EXPECT_NE(device_->Allocate<int32_t>(1, *stream_).value().data(), address);
}

TEST_F(RuntimeTest, MemoryGoesBackWhileTheCardIsBusyForOthers) {
  ASSERT_OK(Start());
  ASSERT_OK(device_->Allocate<std::byte>(256 * kMiB, *stream_));
  ASSERT_OK(stream_->Synchronize());
  const uint64_t free_before = FreeBytes();
  const Gate gate(*other_stream_);
  runtime_.reset();
  EXPECT_GE(FreeBytes(), free_before + 256 * kMiB);
}

TEST_F(RuntimeTest, ABufferAndAStreamOutliveTheirRuntimeWithWorkPending) {
  for (const char* options : {kAllocators[0], kAllocators[1], kAllocators[3], kAllocators[4],
                              "debug { guard: true nan_reset: true }"}) {
    SCOPED_TRACE(options);
    ASSERT_OK(Start(options));
    ASSERT_OK_AND_ASSIGN(const auto stream, device_->CreateStream());
    ASSERT_OK_AND_ASSIGN(auto kept, device_->Allocate<int32_t>(2, *stream));
    ASSERT_OK_AND_ASSIGN(auto dropped, device_->Allocate<int32_t>(16 * kMiB, *stream));
    Gate gate(*stream);
    ASSERT_OK(stream->Fill(*dropped.Slice(0, 2), 7));
    ASSERT_OK(stream->Copy(*dropped.Slice(0, 2), kept));
    dropped.Reset();
    runtime_.reset();
    gate.Open();
    EXPECT_THAT(Download(kept, stream.get()), ElementsAre(7, 7));

    const uint64_t free_before = FreeBytes();
    kept.Reset();
    ASSERT_OK(executor_->Synchronize());
    EXPECT_GT(FreeBytes(), free_before);
  }
}

TEST_F(RuntimeTest, AHostCallbackMayDestroyItButNotStartADevice) {
  ASSERT_OK(Start("experimental { num_virtual_devices_per_gpu: 2 }"));
  ASSERT_OK(Serve(*device_));
  const uint64_t free_before = FreeBytes() + StatsOf(*device_).pool_bytes;
  absl::Status in_callback;
  ASSERT_OK(stream_->AddCallback([&, runtime = std::move(runtime_)](const absl::Status&) {
    in_callback = runtime->devices()[1]->GetAllocator().status();
  }));
  ASSERT_OK(executor_->Synchronize());
  EXPECT_ERROR(in_callback, kFailedPrecondition, "host callback");
  EXPECT_GE(FreeBytes(), free_before);
}

TEST_F(RuntimeTest, CopiesPagedMemoryBetweenAllItsDevices) {
  ASSERT_OK_AND_ASSIGN(const auto runtime,
                       RuntimeFrom(*platform_, "experimental { num_virtual_devices_per_gpu: 2 }"));
  std::vector<int32_t> values(kMiB);  // Several pages.
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<int32_t>(i);
  Buffer<int32_t> previous = Upload(values);
  Stream* previous_stream = stream_.get();
  for (Device* device : runtime->devices()) {
    Stream& stream = device->GetDefaultContext().value()->stream();
    ASSERT_OK_AND_ASSIGN(auto next, device->Allocate<int32_t>(values.size(), stream));
    ASSERT_OK(stream.WaitFor(*previous_stream));
    ASSERT_OK(stream.Copy(previous, next));
    previous = std::move(next);
    previous_stream = &stream;
  }
  EXPECT_TRUE(Download(previous, previous_stream) == values);
}

// One card is enough to run the driver's own call for copies between cards.
TEST_F(RuntimeTest, TheBackEndsCopyAcrossDevicesTakesEveryAllocatorsMemory) {
  for (const char* allocator : {"allocator: PAGED", "allocator: ASYNC", "allocator: PASSTHROUGH"}) {
    ASSERT_OK(Start(allocator));
    ASSERT_OK_AND_ASSIGN(const auto from, device_->Allocate<int32_t>(kMiB, *stream_));
    ASSERT_OK_AND_ASSIGN(const auto to, device_->Allocate<int32_t>(kMiB, *stream_));
    ASSERT_OK(stream_->Fill(from, 5));
    ASSERT_OK(stream_->Fill(to, 0));
    ASSERT_OK(stream_->backend().CopyAcrossDevices(to.data(), executor_->backend(), from.data(),
                                                   executor_->backend(), from.size_bytes()));
    EXPECT_TRUE(Download(to) == std::vector<int32_t>(kMiB, 5)) << allocator;
  }
}

TEST_F(RuntimeTest, RuntimesShareARaceCheckerWhichTheLastFinishes) {
  StopCheckingRaces();
  ASSERT_OK(Start());
  EXPECT_EQ(runtime_->race_checker(), nullptr);
  ASSERT_OK(Start("debug { race_checker: true }"));
  const std::shared_ptr<const RaceChecker> checker = runtime_->race_checker();
  ASSERT_OK_AND_ASSIGN(auto second, test::RuntimeFrom(*platform_, "debug { race_checker: true }"));
  EXPECT_EQ(second->race_checker(), checker);
  ASSERT_OK_AND_ASSIGN(const auto kept, device_->Allocate<int>(1, *stream_, {.tag = "kept"}));
  ASSERT_OK(device_->GetBlas().value()->WarmUp(*stream_));
  ASSERT_OK(device_->GetDefaultContext().value()->GetScratch());
  second.reset();
  EXPECT_THAT(checker->findings(), testing::IsEmpty());
  runtime_.reset();
  EXPECT_THAT(checker->findings(),
              testing::ElementsAre(testing::Field(
                  &Finding::message, testing::StartsWith("leak of the buffer 'kept'"))));
}

}  // namespace
}  // namespace sluice::test
