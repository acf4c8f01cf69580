// What every allocator promises.

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "common_runtime/allocator/every_allocator_fixture.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/allocation_listener.h"
#include "stream_executor/allocator.h"
#include "stream_executor/buffer.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/observer.h"
#include "stream_executor/out_of_memory.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::test {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Ge;
using ::testing::Le;

TEST_P(EveryAllocatorTest, StartsEmptyAndTrimsBackToNothing) {
  EXPECT_EQ(allocator_->stats().pool_bytes, 0);
  {
    const auto block = Bytes(3 * kMiB + 1);
    ASSERT_OK(stream_->Fill(block, 7));
    EXPECT_THAT(Download(*block.Slice(3 * kMiB - kKiB, kKiB + 1)), Each(7));
    const AllocatorStats stats = allocator_->stats();
    EXPECT_EQ(stats.allocations, 1);
    EXPECT_EQ(stats.limit_bytes, kLimit);
    EXPECT_THAT(stats.bytes_in_use, AllOf(Ge(block.size()), Le(stats.pool_bytes)));
    EXPECT_EQ(stats.largest_allocation_bytes, stats.bytes_in_use);
  }
  EXPECT_EQ(BytesInUseWhenIdle(), 0);
  ASSERT_OK(allocator_->Trim());
  EXPECT_EQ(allocator_->stats().pool_bytes, 0);
  EXPECT_GT(allocator_->stats().peak_bytes_in_use, 3 * kMiB);
  EXPECT_GT(allocator_->stats().peak_pool_bytes, 3 * kMiB);
}

TEST_P(EveryAllocatorTest, HonoursAlignment) {
  std::vector<Buffer<uint8_t>> blocks;
  for (uint64_t alignment = 1; alignment <= 4 * kMiB; alignment *= 4) {
    ASSERT_OK_AND_ASSIGN(blocks.emplace_back(),
                         allocator_->Allocate<uint8_t>(300, *stream_, {.alignment = alignment}));
    EXPECT_EQ(
        reinterpret_cast<uintptr_t>(blocks.back().data()) % std::max(alignment, kDefaultAlignment),
        0);
    ASSERT_OK(stream_->Fill(blocks.back(), 1));
  }
  blocks.clear();
  EXPECT_EQ(BytesInUseWhenIdle(), 0);
}

TEST_P(EveryAllocatorTest, BadCallsAreReportedAndChangeNothing) {
  const auto kept = Bytes(kKiB);
  ASSERT_OK(stream_->Fill(kept, 3));
  const uint64_t in_use = allocator_->stats().bytes_in_use;
  for (const uint64_t bytes : {UINT64_MAX, UINT64_MAX - 255, UINT64_MAX - 4 * kMiB,
                               uint64_t{1} << 57, uint64_t{1} << 46}) {
    EXPECT_ERROR(allocator_->AllocateRaw(bytes, *stream_), kResourceExhausted,
                 "larger than the limit");
    EXPECT_ERROR(allocator_->Allocate<uint8_t>(bytes, *stream_), kResourceExhausted, "verdict");
  }
  EXPECT_ERROR(allocator_->Allocate<double>(UINT64_MAX / 8 + 2, *stream_), kInvalidArgument,
               "overflow");
  for (const uint64_t alignment : {0, 48, 768}) {
    EXPECT_ERROR(allocator_->AllocateRaw(1, *stream_, {alignment}), kInvalidArgument,
                 "power of two");
    EXPECT_ERROR(allocator_->Allocate<char>(1, *stream_, {alignment}), kInvalidArgument,
                 "power of two");
  }
  for (const int shift : {45, 57, 63}) {
    EXPECT_ERROR(allocator_->AllocateRaw(1, *stream_, {uint64_t{1} << shift}), kResourceExhausted,
                 "limit");
  }
  EXPECT_EQ(allocator_->AllocateRaw(0, *stream_).value_or(&gate_), nullptr);
  EXPECT_TRUE(Bytes(0).empty());
  EXPECT_OK(allocator_->DeallocateRaw(nullptr, *stream_));

  ASSERT_OK_AND_ASSIGN(void* const raw, allocator_->AllocateRaw(kKiB, *stream_));
  for (void* foreign : {static_cast<void*>(witness_.data()), static_cast<void*>(kept.data()),
                        static_cast<void*>(static_cast<char*>(raw) + 256)}) {
    EXPECT_ERROR(allocator_->DeallocateRaw(foreign, *stream_), kInvalidArgument, "no live block");
  }
  EXPECT_OK(allocator_->DeallocateRaw(raw, *other_stream_));
  EXPECT_ERROR(allocator_->DeallocateRaw(raw, *stream_), kInvalidArgument, "freed already");
  EXPECT_ERROR(allocator_->DeallocateRaw(raw, *other_stream_), kInvalidArgument, "freed already");

  EXPECT_EQ(BytesInUseWhenIdle(), in_use);
  ASSERT_OK(stream_->Fill(Bytes(kKiB), 4));
  EXPECT_THAT(Download(kept), Each(3));
}

TEST_P(EveryAllocatorTest, ExplainsARefusalAndServesTheNextRequest) {
  ASSERT_OK_AND_ASSIGN(auto held, allocator_->Allocate<uint8_t>(32 * kMiB, *stream_,
                                                                {.tag = std::string("kv cache")}));
  const OutOfMemoryReport report = Refusal(40 * kMiB);
  EXPECT_EQ(report.cause, OutOfMemoryCause::kLimit);
  EXPECT_THAT(report.requested_bytes, AllOf(Ge(40 * kMiB), Le(40 * kMiB + kKiB)));
  EXPECT_EQ(report.bytes_in_use, allocator_->stats().bytes_in_use);
  EXPECT_EQ(report.limit_bytes, kLimit);
  ASSERT_EQ(report.top_owners.size(), 1);
  EXPECT_EQ(report.top_owners[0].tag, "kv cache");

  EXPECT_FALSE(Bytes(kMiB).empty());
  held.Reset();
  ASSERT_OK(executor_->Synchronize());
  EXPECT_FALSE(Bytes(40 * kMiB).empty());
}

TEST_P(EveryAllocatorTest, WaitsForAnotherThreadsFreeIfAsked) {
  std::thread holder([block = Bytes(40 * kMiB)]() mutable {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    block.Reset();
  });
  EXPECT_OK(
      allocator_->Allocate<uint8_t>(40 * kMiB, *stream_, {.wait_for_frees = absl::Minutes(1)}));
  holder.join();
  EXPECT_ERROR(
      allocator_->AllocateRaw(2 * kLimit, *stream_, {.wait_for_frees = absl::InfiniteDuration()}),
      kResourceExhausted, "limit");
}

TEST_P(EveryAllocatorTest, AStalledStreamsCopyIsIntactAfterAFreeAndReuseOnAnother) {
  FreeUnderAStalledReader(*other_stream_);
  std::vector<Buffer<uint8_t>> next;
  for (int i = 0; i < 4; ++i) ASSERT_OK(stream_->Fill(next.emplace_back(Bytes(kKiB)), 2));
  ExpectTheReaderSawOnes();
}

TEST_P(EveryAllocatorTest, ARecycledBlocksFirstUseElsewhereWaitsForItsEarlierUser) {
  FreeUnderAStalledReader(*stream_);
  const auto next = Bytes(kKiB);
  ASSERT_OK(other_stream_->Fill(next, 2));
  ExpectTheReaderSawOnes();
  EXPECT_THAT(Download(next), Each(2));
}

TEST_P(EveryAllocatorTest, AnUnusedRawBlockFreedElsewhereStillWaitsForItsEarlierUser) {
  FreeUnderAStalledReader(*stream_);
  ASSERT_OK_AND_ASSIGN(void* const unused, allocator_->AllocateRaw(kKiB, *stream_));
  ASSERT_OK(allocator_->DeallocateRaw(unused, *other_stream_));
  const auto next = Bytes(kKiB, other_stream_.get());
  ASSERT_OK(other_stream_->Fill(next, 2));
  ExpectTheReaderSawOnes();
  EXPECT_THAT(Download(next), Each(2));
}

TEST_P(EveryAllocatorTest, ARawBlockOutlastsTheUsesThatAreRecorded) {
  ASSERT_OK_AND_ASSIGN(void* const raw, allocator_->AllocateRaw(kKiB, *stream_));
  const auto view = DeviceMemory<uint8_t>::Adopt(static_cast<uint8_t*>(raw), kKiB);
  ASSERT_OK(stream_->Fill(view, 1));
  ASSERT_OK(stream_->Synchronize());
  // The use may come after its record.
  ASSERT_OK(allocator_->RecordRawUse(raw, *other_stream_));
  gate_ = std::make_unique<Gate>(*other_stream_);
  ASSERT_OK(other_stream_->Copy(view, witness_));
  ASSERT_OK(allocator_->DeallocateRaw(raw, *stream_));
  EXPECT_ERROR(allocator_->DeallocateRaw(raw, *stream_), kInvalidArgument, "freed already");
  EXPECT_ERROR(allocator_->RecordRawUse(raw, *stream_), kInvalidArgument, "freed already");
  auto next = Bytes(kKiB);
  EXPECT_ERROR(allocator_->RecordRawUse(next.data(), *stream_), kInvalidArgument, "Buffer's");
  ASSERT_OK(stream_->Fill(next, 2));
  ExpectTheReaderSawOnes();
  next.Reset();
  EXPECT_EQ(BytesInUseWhenIdle(), 0);
}

TEST_P(EveryAllocatorTest, ARawBlockWithARecordedUseGoesWithItToo) {
  ASSERT_OK_AND_ASSIGN(void* const raw, allocator_->AllocateRaw(kKiB, *stream_));
  ASSERT_OK(allocator_->RecordRawUse(raw, *other_stream_));
  const std::weak_ptr<Allocator> itself = allocator_->weak_from_this();
  allocator_.reset();
  EXPECT_TRUE(itself.expired());
}

TEST_P(EveryAllocatorTest, AListenerHearsOfTheBlocksThatComeAfterIt) {
  // The kind, id, bytes, stream and tag of each event.
  using Heard = std::tuple<char, uint64_t, uint64_t, uint32_t, std::string>;
  struct Log : AllocationListener {
    void OnAllocate(const AllocationEvent& event) override { Note('a', event); }
    void OnFree(const AllocationEvent& event) override { Note('f', event); }
    std::string OnRefusal(const AllocationEvent& event, const absl::Status&) override {
      Note('r', event);
      return "\nheard";
    }
    void Note(char kind, const AllocationEvent& event) {
      heard.emplace_back(kind, event.id, event.bytes, event.stream, event.tag);
    }
    std::vector<Heard> heard;
  };
  const auto early = std::make_shared<Log>();
  const auto late = std::make_shared<Log>();
  auto unheard = Bytes(10);
  Bytes(kMiB / 2);  // So that the requests below are routine.
  ASSERT_OK(allocator_->AddListener(early));
  ASSERT_OK(allocator_->AddListener(early));
  ASSERT_OK_AND_ASSIGN(auto buffer, allocator_->Allocate<uint8_t>(100, *stream_, {.tag = "x"}));
  ASSERT_OK(allocator_->AddListener(late));
  ASSERT_OK_AND_ASSIGN(void* const raw, allocator_->AllocateRaw(200, *stream_));
  ASSERT_OK_AND_ASSIGN(void* const used, allocator_->AllocateRaw(300, *stream_));
  ASSERT_OK(allocator_->RecordRawUse(used, *other_stream_));
  unheard.Reset();
  buffer.Reset();
  ASSERT_OK(allocator_->DeallocateRaw(raw, *stream_));
  ASSERT_OK(allocator_->RemoveListener(*early));
  ASSERT_OK(allocator_->DeallocateRaw(used, *stream_));
  const absl::Status refusal = allocator_->Allocate<uint8_t>(2 * kLimit, *stream_).status();
  EXPECT_THAT(refusal.message(), testing::EndsWith("\nheard"));
  EXPECT_TRUE(GetOutOfMemoryReport(refusal).has_value());
  auto survivor = Bytes(400);
  allocator_.reset();
  survivor.Reset();

  EXPECT_THAT(early->heard,
              testing::ElementsAre(Heard('a', 0, 100, 0, "x"), Heard('a', 1, 200, 0, ""),
                                   Heard('a', 2, 300, 0, ""), Heard('f', 0, 100, 0, ""),
                                   Heard('f', 1, 200, 0, "")));
  EXPECT_THAT(late->heard,
              testing::ElementsAre(Heard('a', 0, 200, 0, ""), Heard('a', 1, 300, 0, ""),
                                   Heard('f', 0, 200, 0, ""), Heard('f', 1, 300, 1, ""),
                                   Heard('r', 0, 2 * kLimit, 0, ""), Heard('a', 2, 400, 0, ""),
                                   Heard('f', 2, 400, 0, "")));
}

TEST_P(EveryAllocatorTest, AStreamAfterADestroyedOneGetsNoBusyBlock) {
  FreeUnderAStalledReader(*stream_);
  stream_.reset();
  ASSERT_OK_AND_ASSIGN(stream_, executor_->CreateStream());
  const auto next = Bytes(kKiB);
  ASSERT_OK(stream_->Fill(next, 2));
  ExpectTheReaderSawOnes();
}

TEST_P(EveryAllocatorTest, TrimAndDestructionLeaveBusyMemoryAlone) {
  FreeUnderAStalledReader(*other_stream_);
  ASSERT_OK(allocator_->Trim());
  allocator_.reset();
  ExpectTheReaderSawOnes();
}

TEST_P(EveryAllocatorTest, ABufferMayBeDroppedOnAnyThreadOrInACallback) {
  const auto first = Bytes(kKiB);
  const uint64_t in_use = allocator_->stats().bytes_in_use;
  std::thread([block = Bytes(kKiB)]() mutable { block.Reset(); }).join();
  ASSERT_OK_AND_ASSIGN(void* const raw, allocator_->AllocateRaw(kKiB, *stream_));
  ASSERT_OK(
      stream_->AddCallback([&, block = Bytes(kKiB), large = Bytes(5 * kMiB)](const absl::Status&) {
        EXPECT_OK(allocator_->DeallocateRaw(raw, *stream_));
        EXPECT_ERROR(allocator_->AllocateRaw(1, *stream_), kFailedPrecondition, "host callback");
        EXPECT_GE(allocator_->stats().allocations, 5);
      }));
  EXPECT_EQ(BytesInUseWhenIdle(), in_use);
}

// On the fake, the fixture also fails this if any memory is not given back.
TEST_P(EveryAllocatorTest, BuffersOutliveItAndRawBlocksGoWithIt) {
  StopCheckingRaces();  // It uses a stale view.
  ASSERT_OK(allocator_->AllocateRaw(kKiB, *stream_));
  auto early = Bytes(3 * kMiB);
  early.Reset();
  auto survivor = Bytes(kKiB);
  const DeviceMemory<uint8_t> view = survivor;
  ASSERT_OK(stream_->AddCallback([last = std::move(allocator_)](const absl::Status&) {}));
  ASSERT_OK(executor_->Synchronize());
  ASSERT_OK(stream_->Fill(survivor, 5));
  EXPECT_THAT(Download(survivor), Each(5));
  ASSERT_OK(stream_->AddCallback([last = std::move(survivor)](const absl::Status&) {}));
  ASSERT_OK(executor_->Synchronize());
  EXPECT_ERROR(stream_->Fill(view, 6), kFailedPrecondition, "stale");
}

TEST_P(EveryAllocatorTest, AnObserverHearsOfEachBlockOnce) {
  struct Listener : Observer {
    void OnOperation(const Operation& operation) override {
      if (operation.kind == OperationKind::kRelease) return;
      for (const MemoryAccess& range : operation.accesses) {
        heard.emplace_back(operation.kind, range.bytes);
      }
    }
    std::vector<std::pair<OperationKind, uint64_t>> heard;
  };
  const auto first = Bytes(kKiB);
  auto earlier = Bytes(100);
  ASSERT_OK_AND_ASSIGN(void* const raw, allocator_->AllocateRaw(200, *stream_));
  const auto listener = std::make_shared<Listener>();
  executor_->AddObserver(listener);
  Bytes(300);
  earlier.Reset();
  ASSERT_OK(allocator_->DeallocateRaw(raw, *stream_));
  executor_->RemoveObserver(*listener);
  using Heard = std::pair<OperationKind, uint64_t>;
  EXPECT_THAT(listener->heard,
              ElementsAre(Heard(OperationKind::kAllocate, 300), Heard(OperationKind::kFree, 300),
                          Heard(OperationKind::kFree, 100), Heard(OperationKind::kFree, 200)));
}

}  // namespace
}  // namespace sluice::test
