#include "common_runtime/allocator/growable_buffer.h"

#include <cstdint>
#include <memory>
#include <thread>
#include <utility>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "common_runtime/allocator/allocator_fixture.h"
#include "common_runtime/allocator/memory_pool.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/graph.h"
#include "stream_executor/stream.h"
#include "stream_executor/testing/gate.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::test {
namespace {

using testing::Each;

class GrowableBufferTest : public AllocatorTest {
 protected:
  static constexpr uint64_t kRoom = 16 * kMiB;

  void SetUp() override {
    AllocatorTest::SetUp();
    if (IsSkipped() || HasFailure()) return;
    ASSERT_OK_AND_ASSIGN(pool_, CreateMemoryPool(*executor_, {.limit_bytes = kRoom}));
    allocator_ = pool_;
    ASSERT_OK_AND_ASSIGN(cache_, pool_->AllocateGrowable<uint8_t>(kGiB, *stream_, {.tag = "kv"}));
  }

  DeviceMemory<uint8_t> At(uint64_t offset) const { return *cache_.whole().Slice(offset, kKiB); }

  std::shared_ptr<MemoryPool> pool_;
  GrowableBuffer<uint8_t> cache_;
};

TEST_F(GrowableBufferTest, ItGrowsInPlaceAndCountsOnlyItsSize) {
  EXPECT_EQ(cache_.capacity(), kGiB);
  EXPECT_EQ(pool_->stats().pool_bytes, 0);
  const void* const address = cache_.whole().data();
  for (uint64_t mib = 1; mib <= 9; ++mib) {
    ASSERT_OK(cache_.Resize(mib * kMiB, *stream_));
    ASSERT_OK(stream_->Fill(At(mib * kMiB - kKiB), mib));
  }
  EXPECT_EQ(cache_.view().data(), address);
  EXPECT_EQ(cache_.view().size(), 9 * kMiB);
  EXPECT_EQ(pool_->stats().bytes_in_use, 9 * kMiB);
  EXPECT_EQ(pool_->stats().pool_bytes, 10 * kMiB);
  EXPECT_EQ(pool_->FindBlock(At(kMiB).data()).value_or(MemoryPool::Block()).owner, "kv");
  for (uint64_t mib = 1; mib <= 9; ++mib) EXPECT_THAT(Download(At(mib * kMiB - kKiB)), Each(mib));
}

TEST_F(GrowableBufferTest, ItKeepsToTheLimitAndTakesThePoolsFreePages) {
  Bytes(kRoom);
  ASSERT_OK(cache_.Resize(kRoom, *stream_));
  ASSERT_OK(stream_->Fill(At(0), 1));
  EXPECT_ERROR(cache_.Resize(kRoom + 1, *stream_), kResourceExhausted, "kv");
  EXPECT_ERROR(cache_.Resize(kGiB + 1, *stream_), kOutOfRange, "capacity");
  EXPECT_EQ(Refusal(1).bytes_in_use, kRoom);
  EXPECT_EQ(cache_.size(), kRoom);
  EXPECT_THAT(Download(At(0)), Each(1));
  EXPECT_EQ(pool_->source_stats().peak_held_bytes, kRoom);

  ASSERT_OK(cache_.Resize(2 * kMiB, *stream_));
  EXPECT_EQ(Bytes(14 * kMiB).size(), 14 * kMiB);
  cache_ = {};
  EXPECT_EQ(Bytes(kRoom).size(), kRoom);
}

TEST_F(GrowableBufferTest, WhatIsCutOffStaysUntilItsWorkHasFinished) {
  ASSERT_OK(cache_.Resize(kRoom, *stream_));
  ASSERT_OK(stream_->Fill(At(kRoom - kKiB), 1));
  ASSERT_OK(stream_->Synchronize());
  gate_ = std::make_unique<Gate>(*other_stream_);
  ASSERT_OK(other_stream_->Copy(At(kRoom - kKiB), witness_));
  ASSERT_OK(cache_.Resize(0, *stream_));
  EXPECT_ERROR(pool_->Allocate<uint8_t>(kRoom, *stream_, {.wait_for_frees = absl::Milliseconds(1)}),
               kResourceExhausted, "pending");
  std::thread asking([&] { EXPECT_OK(stream_->Fill(Bytes(kRoom), 2)); });
  ExpectTheReaderSawOnes();
  asking.join();
}

TEST_F(GrowableBufferTest, NewElementsAreOrderedAfterTheUsesOfThoseThatWereCutOff) {
  ASSERT_OK(cache_.Resize(kKiB, *stream_));
  ASSERT_OK(stream_->Fill(At(0), 1));
  ASSERT_OK(stream_->Synchronize());
  gate_ = std::make_unique<Gate>(*other_stream_);
  ASSERT_OK(other_stream_->Copy(At(0), witness_));
  ASSERT_OK(cache_.Resize(0, *stream_));
  ASSERT_OK(cache_.Resize(kKiB, *stream_));
  ASSERT_OK(stream_->Fill(At(0), 2));
  ExpectTheReaderSawOnes();
}

TEST_F(GrowableBufferTest, GrowingAgainKeepsWhatAnEarlierShrinkWasToRelease) {
  ASSERT_OK(cache_.Resize(8 * kMiB, *stream_));
  Gate gate(*stream_);
  ASSERT_OK(cache_.Resize(0, *stream_));
  ASSERT_OK(cache_.Resize(6 * kMiB, *stream_));
  ASSERT_OK(stream_->Fill(At(5 * kMiB), 3));
  gate.Open();
  ASSERT_OK(executor_->Synchronize());
  EXPECT_THAT(Download(At(5 * kMiB)), Each(3));
  EXPECT_EQ(pool_->source_stats().held_bytes, 6 * kMiB);
}

TEST_F(GrowableBufferTest, AUsePastItsSizeIsAStatusAndAGraphStaysValid) {
  EXPECT_ERROR(stream_->Fill(At(0), 1), kOutOfRange, "size");
  ASSERT_OK(cache_.Resize(4 * kMiB, *stream_));
  ASSERT_OK_AND_ASSIGN(auto graph, Graph::Capture(*stream_, [&] {
                         EXPECT_ERROR(cache_.Resize(6 * kMiB, *stream_), kFailedPrecondition,
                                      "captur");
                         return stream_->Copy(At(3 * kMiB), witness_);
                       }));
  ASSERT_OK(cache_.Resize(kMiB, *stream_));
  ASSERT_OK(executor_->Synchronize());
  EXPECT_ERROR(graph->Launch(*stream_), kOutOfRange, "size");
  ASSERT_OK(cache_.Resize(12 * kMiB, *stream_));
  ASSERT_OK(stream_->Fill(At(3 * kMiB), 7));
  ASSERT_OK(graph->Launch(*stream_));
  EXPECT_THAT(Download(witness_), Each(7));
}

TEST_F(GrowableBufferTest, ItSleepsWithItsPool) {
  ASSERT_OK(cache_.Resize(5 * kMiB, *stream_));
  ASSERT_OK(stream_->Fill(At(0), 1));
  ASSERT_OK(pool_->Sleep());
  EXPECT_EQ(pool_->source_stats().held_bytes, 0);
  EXPECT_ERROR(cache_.Resize(6 * kMiB, *stream_), kFailedPrecondition, "asleep");
  ASSERT_OK(cache_.Resize(kMiB, *stream_));
  ASSERT_OK(pool_->Wake());
  EXPECT_THAT(Download(At(0)), Each(1));
  ASSERT_OK(executor_->Synchronize());
  EXPECT_EQ(pool_->source_stats().held_bytes, 2 * kMiB);
}

TEST_F(GrowableBufferTest, ItOutlivesItsPoolsHandleAndItsViewsGoStale) {
  pool_.reset();
  allocator_.reset();
  GrowableBuffer<uint8_t> moved = std::move(cache_);
  ASSERT_OK(moved.Resize(kKiB, *stream_));
  const DeviceMemory<uint8_t> view = moved.view();
  EXPECT_OK(stream_->Fill(view, 1));
  moved = {};
  StopCheckingRaces();
  EXPECT_ERROR(stream_->Fill(view, 1), kFailedPrecondition, "freed");
}

}  // namespace
}  // namespace sluice::test
