// MemoryPool::Sleep and Wake.

#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <fstream>
#include <memory>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "common_runtime/allocator/allocator_fixture.h"
#include "common_runtime/allocator/budget_allocator.h"
#include "common_runtime/allocator/guard_allocator.h"
#include "common_runtime/allocator/memory_pool.h"
#include "common_runtime/allocator/nan_reset_allocator.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/allocator.h"
#include "stream_executor/buffer.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/graph.h"
#include "stream_executor/out_of_memory.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"
#include "stream_executor/testing/gate.h"
#include "stream_executor/testing/sanitizers.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::test {
namespace {

using testing::Each;

// `allocator_` is the pool that sleeps.
class SleepTest : public AllocatorTest {
 protected:
  static constexpr uint64_t kRoom = 16 * kMiB;

  void SetUp() override {
    AllocatorTest::SetUp();
    if (IsSkipped() || HasFailure()) return;
    ASSERT_OK_AND_ASSIGN(other_, CreateMemoryPool(*executor_, {.limit_bytes = kRoom}));
    ASSERT_OK_AND_ASSIGN(pool_, other_->CreateSibling("weights", {.is_long_lived = true}));
    allocator_ = pool_;
  }

  // The first and the last KiB of each 2 MiB.
  static std::vector<DeviceMemory<uint8_t>> Probes(const DeviceMemory<uint8_t>& block) {
    std::vector<DeviceMemory<uint8_t>> probes{*block.Slice(block.size() - kKiB, kKiB)};
    for (uint64_t at = 0; at + kKiB < block.size(); at += 2 * kMiB) {
      probes.push_back(*block.Slice(at, kKiB));
    }
    return probes;
  }
  // Each probe gets its own value, from `value` on.
  void Mark(const DeviceMemory<uint8_t>& block, uint8_t value) {
    for (const auto& probe : Probes(block)) EXPECT_OK(stream_->Fill(probe, value++));
  }
  Buffer<uint8_t> Marked(uint64_t bytes, uint8_t value) {
    Buffer<uint8_t> block = Bytes(bytes);
    Mark(block, value);
    return block;
  }
  void ExpectMarks(const DeviceMemory<uint8_t>& block, uint8_t value) {
    for (const auto& probe : Probes(block)) EXPECT_THAT(Download(probe), Each(value++));
  }
  // Gives every page of the limit to the other pool, which writes over it.
  void UseAllTheRoom() {
    ASSERT_OK_AND_ASSIGN(const auto all, other_->Allocate<uint8_t>(kRoom, *stream_));
    ASSERT_OK(stream_->Fill(all, 0xee));
    ASSERT_OK(stream_->Synchronize());
  }

  std::shared_ptr<MemoryPool> other_;
  std::shared_ptr<MemoryPool> pool_;
};

TEST_F(SleepTest, ItHoldsNothingAndWakesWithItsContents) {
  const auto small = Marked(kKiB, 1);
  const auto large = Marked(9 * kMiB, 10);
  ASSERT_OK(pool_->Sleep());
  EXPECT_TRUE(pool_->is_asleep());
  EXPECT_EQ(pool_->source_stats().held_bytes, 0);
  const AllocatorStats asleep = pool_->stats();
  EXPECT_EQ(asleep.pool_bytes, 0);
  EXPECT_EQ(asleep.sleeping_bytes, 9 * kMiB + kKiB);
  EXPECT_GE(asleep.host_copy_bytes, asleep.sleeping_bytes);
  UseAllTheRoom();

  ASSERT_OK(pool_->Wake());
  EXPECT_FALSE(pool_->is_asleep());
  EXPECT_EQ(pool_->stats().sleeping_bytes, 0);
  EXPECT_EQ(pool_->stats().host_copy_bytes, 0);
  EXPECT_LE(pool_->source_stats().peak_held_bytes, kRoom);
  ExpectMarks(small, 1);
  ExpectMarks(large, 10);
}

TEST_F(SleepTest, DiscardingTakesNoHostMemory) {
  const auto cache = Marked(4 * kMiB, 1);
  ASSERT_OK(pool_->Sleep({Contents::kDiscard}));
  EXPECT_EQ(pool_->stats().host_copy_bytes, 0);
  ASSERT_OK(pool_->Wake());
  Mark(cache, 5);
  ExpectMarks(cache, 5);
}

TEST_F(SleepTest, SleepingOrWakingTwiceDoesNothing) {
  ASSERT_OK(pool_->Sleep());
  ASSERT_OK(pool_->Wake());
  const auto block = Marked(kMiB, 1);
  ASSERT_OK(pool_->Wake());
  ASSERT_OK(pool_->Sleep());
  ASSERT_OK(pool_->Sleep({Contents::kDiscard}));
  ASSERT_OK(pool_->Wake());
  ExpectMarks(block, 1);
  Mark(block, 7);
  ASSERT_OK(pool_->Wake());
  ExpectMarks(block, 7);
}

TEST_F(SleepTest, AStitchedBlockWakesAtItsAddress) {
  std::vector<Buffer<uint8_t>> pages(8);
  for (int i = 0; i < 8; ++i) pages[i] = Marked(2 * kMiB, 10 * i);
  for (int i = 0; i < 8; i += 2) pages[i].Reset();
  const auto stitched = Marked(8 * kMiB, 100);
  ASSERT_GT(pool_->stats().moved_bytes, 0);
  ASSERT_OK(pool_->Sleep());
  EXPECT_EQ(pool_->stats().host_copy_bytes, kRoom);
  UseAllTheRoom();
  ASSERT_OK(pool_->Wake());
  ExpectMarks(stitched, 100);
  for (int i = 1; i < 8; i += 2) ExpectMarks(pages[i], 10 * i);
}

TEST_F(SleepTest, UsingASleepingBlockIsAStatus) {
  const auto block = Marked(kKiB, 1);
  ASSERT_OK_AND_ASSIGN(void* const raw, pool_->AllocateRaw(kKiB, *stream_));
  ASSERT_OK(pool_->Sleep());
  constexpr char kAsleep[] = "the pool 'weights'";
  std::vector<uint8_t> host(kKiB);
  EXPECT_ERROR(stream_->Fill(block, 2), kFailedPrecondition, kAsleep);
  EXPECT_ERROR(other_stream_->Copy(block, witness_), kFailedPrecondition, kAsleep);
  EXPECT_ERROR(stream_->CopyToDevice(host, block), kFailedPrecondition, kAsleep);
  EXPECT_ERROR(stream_->CopyStrided(StridedView(block, 2), StridedView(witness_, 1), {1, 2}),
               kFailedPrecondition, kAsleep);
  EXPECT_ERROR(stream_->CopyBatch({{witness_, block}}), kFailedPrecondition, kAsleep);
  EXPECT_ERROR(stream_->Fill(DeviceMemory<uint8_t>::Adopt(static_cast<uint8_t*>(raw), kKiB), 2),
               kFailedPrecondition, kAsleep);
  EXPECT_ERROR(pool_->Allocate<uint8_t>(1, *stream_), kFailedPrecondition, "asleep");
  EXPECT_ERROR(pool_->AllocateApart<uint8_t>(1, *stream_), kFailedPrecondition, "asleep");
  EXPECT_OK(pool_->DeallocateRaw(raw, *stream_));
  EXPECT_OK(stream_->Fill(witness_, 3));
  ASSERT_OK(pool_->Wake());
  ExpectMarks(block, 1);
}

TEST_F(SleepTest, AGraphIsRefusedWhileItsMemorySleepsAndThenWorksAgain) {
  const auto weights = Marked(kKiB, 4);
  ASSERT_OK_AND_ASSIGN(const auto scratch, other_->CreateSibling("graphs"));
  ASSERT_OK_AND_ASSIGN(auto graph, Graph::Capture(*stream_, [&]() -> absl::Status {
                         SLUICE_ASSIGN_OR_RETURN(const auto temporary,
                                                 scratch->Allocate<uint8_t>(kKiB, *stream_));
                         SLUICE_RETURN_IF_ERROR(stream_->Copy(weights, temporary));
                         return stream_->Copy(temporary, witness_);
                       }));
  ASSERT_OK(pool_->Sleep());
  EXPECT_ERROR(graph->Launch(*stream_), kFailedPrecondition, "'weights'");
  ASSERT_OK(scratch->Sleep({Contents::kDiscard}));
  UseAllTheRoom();
  ASSERT_OK(pool_->Wake());
  EXPECT_ERROR(graph->Launch(*stream_), kFailedPrecondition, "'graphs'");
  ASSERT_OK(scratch->Wake());
  ASSERT_OK(graph->Launch(*stream_));
  EXPECT_THAT(Download(witness_), Each(4));
}

TEST_F(SleepTest, WhatIsFreedInItsSleepNeedsNoRoomToWake) {
  const auto kept = Marked(2 * kMiB, 1);
  Buffer<uint8_t> dropped = Marked(12 * kMiB, 2);
  ASSERT_OK(pool_->Sleep());
  dropped.Reset();
  EXPECT_EQ(pool_->stats().sleeping_bytes, 2 * kMiB);
  ASSERT_OK_AND_ASSIGN(const auto most, other_->Allocate<uint8_t>(12 * kMiB, *stream_));
  ASSERT_OK(pool_->Wake());
  ExpectMarks(kept, 1);
}

TEST_F(SleepTest, AWakeThatDoesNotFitLosesNothing) {
  const auto block = Marked(12 * kMiB, 1);
  ASSERT_OK(pool_->Sleep());
  ASSERT_OK_AND_ASSIGN(auto rival, other_->Allocate<uint8_t>(8 * kMiB, *stream_));
  const absl::Status refused = pool_->Wake();
  EXPECT_ERROR(refused, kResourceExhausted, "weights");
  EXPECT_EQ(GetOutOfMemoryReport(refused).value_or(OutOfMemoryReport()).requested_bytes, 12 * kMiB);
  EXPECT_TRUE(pool_->is_asleep());
  EXPECT_EQ(pool_->source_stats().held_bytes, 8 * kMiB);
  rival.Reset();
  ASSERT_OK(pool_->Wake());
  ExpectMarks(block, 1);
}

TEST_F(SleepTest, ASleepThatFindsNoHostMemoryLosesNothing) {
  if (kUnderAsan || kUnderTsan) GTEST_SKIP() << "a sanitizer cannot run without new addresses";
  const auto block = Marked(12 * kMiB, 1);
  ASSERT_OK(stream_->Synchronize());
  rlimit usual{};
  ASSERT_EQ(getrlimit(RLIMIT_AS, &usual), 0);
  uint64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  const rlimit low{pages * getpagesize() + 4 * kMiB, usual.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_AS, &low), 0);
  const absl::Status refused = pool_->Sleep();
  ASSERT_EQ(setrlimit(RLIMIT_AS, &usual), 0);
  EXPECT_ERROR(refused, kResourceExhausted, "weights");
  EXPECT_FALSE(pool_->is_asleep());
  ExpectMarks(block, 1);
  EXPECT_EQ(Bytes(kKiB).size(), kKiB);
  EXPECT_OK(pool_->Sleep());
}

TEST_F(SleepTest, ItWaitsForTheWorkThatUsesThePool) {
  const auto block = Marked(kKiB, 1);
  ASSERT_OK(stream_->Synchronize());
  Gate gate(*other_stream_);
  ASSERT_OK(other_stream_->Fill(block, 9));
  std::atomic<bool> has_slept{false};
  std::thread sleeper([&] {
    EXPECT_OK(pool_->Sleep());
    has_slept = true;
  });
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  EXPECT_FALSE(has_slept);
  gate.Open();
  sleeper.join();
  ASSERT_OK(pool_->Wake());
  EXPECT_THAT(Download(block), Each(9));
}

TEST_F(SleepTest, ItDoesNotWaitForOtherStreams) {
  const auto block = Marked(6 * kMiB, 1);
  ASSERT_OK(stream_->Synchronize());
  const Gate gate(*other_stream_);
  ASSERT_OK(other_stream_->Fill(witness_, 2));
  for (const bool keeps_host_copy : {false, true, false}) {
    ASSERT_OK(pool_->Sleep());
    ASSERT_OK(pool_->Wake({keeps_host_copy}));
  }
  ExpectStalled(*other_stream_);
}

TEST_F(SleepTest, ItDoesNotWaitForAStreamThatIsMadeAfterItsLoaderHasGone) {
  ASSERT_OK_AND_ASSIGN(auto stream, executor_->CreateStream());
  const auto block = Bytes(kKiB, stream.get());
  ASSERT_OK(stream->Fill(block, 1));
  ASSERT_OK(stream->Synchronize());
  stream.reset();
  ASSERT_OK(executor_->Synchronize());
  ASSERT_OK_AND_ASSIGN(stream, executor_->CreateStream());
  const Gate gate(*stream);
  ASSERT_OK(pool_->Sleep());
  ExpectStalled(*stream);
}

TEST_F(SleepTest, ARawBlockCanBeFreedInACaptureMeanwhile) {
  ASSERT_OK_AND_ASSIGN(void* const raw, pool_->AllocateRaw(kKiB, *stream_));
  ASSERT_OK(pool_->Sleep());
  EXPECT_OK(Graph::Capture(*stream_, [&] { return pool_->DeallocateRaw(raw, *stream_); }));
  ASSERT_OK(executor_->Synchronize());
  EXPECT_EQ(pool_->stats().bytes_in_use, 0);
}

TEST_F(SleepTest, DiscardedGuardsAreNoDamage) {
  ASSERT_OK_AND_ASSIGN(const auto guard, CreateGuardAllocator(pool_));
  allocator_ = guard;
  const auto block = Marked(kKiB, 1);
  ASSERT_OK(pool_->Sleep({Contents::kDiscard}));
  ASSERT_OK(pool_->Wake());
  EXPECT_OK(guard->Check());
}

TEST_F(SleepTest, AnUnchangedPoolIsNotCopiedAgain) {
  const auto block = Marked(4 * kMiB, 1);
  ASSERT_OK(pool_->Sleep({Contents::kUnchanged}));
  ASSERT_OK(pool_->Wake({.keeps_host_copy = true}));
  EXPECT_EQ(pool_->stats().host_copy_bytes, 4 * kMiB);
  // Breaking the promise shows which copy is used.
  Mark(block, 20);
  ASSERT_OK(pool_->Sleep({Contents::kUnchanged}));
  ASSERT_OK(pool_->Wake({.keeps_host_copy = true}));
  ExpectMarks(block, 1);

  Mark(block, 30);
  ASSERT_OK(pool_->Sleep());
  ASSERT_OK(pool_->Wake({.keeps_host_copy = true}));
  ExpectMarks(block, 30);

  const auto added = Marked(2 * kMiB, 40);
  ASSERT_OK(pool_->Sleep({Contents::kUnchanged}));
  ASSERT_OK(pool_->Wake());
  ExpectMarks(added, 40);
  ExpectMarks(block, 30);
  EXPECT_EQ(pool_->stats().host_copy_bytes, 0);
}

TEST_F(SleepTest, AnAdaptorsBlocksSleepAndCanBeFreedMeanwhile) {
  ASSERT_OK_AND_ASSIGN(allocator_, CreateBudgetAllocator(allocator_, {"model", kRoom}));
  ASSERT_OK_AND_ASSIGN(allocator_, CreateNanResetAllocator(allocator_));
  ASSERT_OK_AND_ASSIGN(allocator_, CreateGuardAllocator(allocator_));
  const auto kept = Marked(kKiB, 1);
  Buffer<uint8_t> dropped = Marked(kKiB, 2);
  ASSERT_OK(pool_->Sleep());
  EXPECT_ERROR(stream_->Fill(kept, 3), kFailedPrecondition, "weights");
  dropped.Reset();
  ASSERT_OK(executor_->Synchronize());
  ASSERT_OK(pool_->Wake());
  ExpectMarks(kept, 1);
}

TEST_F(SleepTest, APoolMayBeDestroyedInItsSleep) {
  Buffer<uint8_t> block = Marked(4 * kMiB, 1);
  ASSERT_OK(pool_->Sleep());
  pool_.reset();
  allocator_.reset();
  EXPECT_ERROR(stream_->Fill(block, 2), kFailedPrecondition, "weights");
  block.Reset();
  UseAllTheRoom();
}

TEST_F(SleepTest, AUseThatRacesWithSleepIsRefusedOrKept) {
  const auto block = Marked(kKiB, 0);
  ASSERT_OK(stream_->Synchronize());
  std::atomic<bool> is_done{false};
  std::atomic<int> refusals{0};
  std::atomic<int> fills{0};
  std::thread user([&] {
    while (!is_done) {
      const absl::Status status = other_stream_->Fill(block, fills + 1);
      EXPECT_TRUE(status.ok() || absl::IsFailedPrecondition(status)) << status;
      ++(status.ok() ? fills : refusals);
      EXPECT_OK(other_stream_->Synchronize());
    }
  });
  for (int round = 0; round < 20; ++round) {
    for (const int before = fills; fills == before;) std::this_thread::yield();
    EXPECT_OK(pool_->Sleep());
    for (const int before = refusals; refusals == before;) std::this_thread::yield();
    EXPECT_OK(pool_->Wake());
  }
  is_done = true;
  user.join();
  EXPECT_THAT(Download(block, other_stream_.get()), Each(static_cast<uint8_t>(fills)));
}

}  // namespace
}  // namespace sluice::test
