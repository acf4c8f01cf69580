// How much a graph holds of the paged allocator's memory, alone and in a pool that it shares.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <random>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "common_runtime/allocator/allocator_fixture.h"
#include "common_runtime/allocator/budget_allocator.h"
#include "common_runtime/allocator/paged_allocator.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/buffer.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/graph.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"
#include "stream_executor/testing/gate.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::test {
namespace {

class PagedGraphTest : public AllocatorTest {
 protected:
  void SetUp() override {
    AllocatorTest::SetUp();
    if (IsSkipped() || HasFailure()) return;
    ASSERT_OK_AND_ASSIGN(allocator_, CreatePagedAllocator(*executor_));
  }

  // The first byte of each MiB and the last of the block, which reach every page.
  static std::vector<DeviceMemory<uint8_t>> Probes(const DeviceMemory<uint8_t>& block) {
    std::vector<DeviceMemory<uint8_t>> probes;
    for (uint64_t at = 0; at + 1 < block.size(); at += kMiB) probes.push_back(*block.Slice(at, 1));
    probes.push_back(*block.Slice(block.size() - 1, 1));
    return probes;
  }

  // Layers of a model, whose temporaries grow with `rows`. `output` ends up full of `value`.
  absl::Status Forward(uint64_t rows, uint8_t value, Buffer<uint8_t>& output) {
    Buffer<uint8_t> state = Bytes(rows * 300 * kKiB);
    SLUICE_RETURN_IF_ERROR(stream_->Fill(*state.Slice(0, kKiB), value));
    for (int layer = 0; layer < 3; ++layer) {
      for (const uint64_t bytes :
           {rows * 900 * kKiB, rows * rows * 50 * kKiB, rows * 1200 * kKiB, rows * 300 * kKiB}) {
        Buffer<uint8_t> next = Bytes(bytes);
        SLUICE_RETURN_IF_ERROR(stream_->Copy(*state.Slice(0, kKiB), *next.Slice(0, kKiB)));
        state = std::move(next);
      }
    }
    output = Bytes(kKiB);
    return stream_->Copy(*state.Slice(0, kKiB), output);
  }
};

TEST_F(PagedGraphTest, AGrowingBufferHoldsAboutItsEagerPeak) {
  constexpr uint64_t kSteps = 96;
  for (const uint64_t warm_bytes : {uint64_t{1}, kGiB}) {
    Bytes(warm_bytes);  // Leaves pages that are larger than the first requests.
    ASSERT_OK_AND_ASSIGN(allocator_, CreateBudgetAllocator(allocator_, {"model", 2 * kGiB}));
    Buffer<uint8_t> cache;
    ASSERT_OK_AND_ASSIGN(
        const auto graph, Graph::Capture(*stream_, [&]() -> absl::Status {
          for (uint64_t step = 1; step <= kSteps; ++step) {
            Buffer<uint8_t> next = Bytes(step * kMiB);
            for (uint64_t at = 0; at < cache.size(); at += kMiB) {
              SLUICE_RETURN_IF_ERROR(stream_->Copy(*cache.Slice(at, 1), *next.Slice(at, 1)));
            }
            SLUICE_RETURN_IF_ERROR(stream_->Fill(*next.Slice(cache.size(), 1), step));
            cache = std::move(next);
          }
          return absl::OkStatus();
        }));
    EXPECT_LE(graph->allocated_bytes(), (2 * kSteps - 1) * kMiB * 11 / 10 + 8 * kMiB);
    EXPECT_EQ(allocator_->stats().bytes_in_use, graph->allocated_bytes());
    ASSERT_OK(allocator_->Trim());
    ASSERT_OK(graph->Launch(*stream_));
    for (uint64_t step = 1; step <= kSteps; ++step) {
      ASSERT_THAT(Download(*cache.Slice((step - 1) * kMiB, 1)), testing::Each(step));
    }
  }
}

TEST_F(PagedGraphTest, RawBlocksAreSplitAndJoinedInACaptureToo) {
  constexpr uint64_t kSteps = 32;
  void* block = nullptr;
  auto first_bytes = [](void* address) {
    return DeviceMemory<uint8_t>::Adopt(static_cast<uint8_t*>(address), kKiB);
  };
  ASSERT_OK_AND_ASSIGN(
      auto graph, Graph::Capture(*stream_, [&]() -> absl::Status {
        for (uint64_t step = 1; step <= kSteps; ++step) {
          SLUICE_ASSIGN_OR_RETURN(void* const next, allocator_->AllocateRaw(step * kMiB, *stream_));
          SLUICE_RETURN_IF_ERROR(step == 1 ? stream_->Fill(first_bytes(next), 7)
                                           : stream_->Copy(first_bytes(block), first_bytes(next)));
          SLUICE_RETURN_IF_ERROR(allocator_->DeallocateRaw(std::exchange(block, next), *stream_));
        }
        return absl::OkStatus();
      }));
  EXPECT_LE(allocator_->stats().bytes_in_use, (2 * kSteps - 1) * kMiB * 11 / 10 + 2 * kMiB);
  ASSERT_OK(graph->Launch(*stream_));
  graph.reset();
  EXPECT_THAT(Download(first_bytes(block)), testing::Each(7));
  ASSERT_OK(allocator_->DeallocateRaw(block, *stream_));
  ASSERT_OK(executor_->Synchronize());
  EXPECT_EQ(allocator_->stats().bytes_in_use, 0);
}

TEST_F(PagedGraphTest, ARawBlockThatAForkUsesIsNotReusedBeforeTheJoin) {
  ASSERT_OK(Graph::Capture(*stream_, [&]() -> absl::Status {
    SLUICE_ASSIGN_OR_RETURN(void* const block, allocator_->AllocateRaw(kKiB, *stream_));
    SLUICE_RETURN_IF_ERROR(other_stream_->WaitFor(*stream_));
    SLUICE_RETURN_IF_ERROR(allocator_->RecordRawUse(block, *other_stream_));
    // This place in the fork comes after the record, and before the use.
    SLUICE_RETURN_IF_ERROR(stream_->WaitFor(*other_stream_));
    SLUICE_RETURN_IF_ERROR(
        other_stream_->Fill(DeviceMemory<uint8_t>::Adopt(static_cast<uint8_t*>(block), kKiB), 1));
    SLUICE_RETURN_IF_ERROR(allocator_->DeallocateRaw(block, *stream_));
    const auto next = Bytes(kKiB);
    EXPECT_NE(next.data(), block);
    return stream_->WaitFor(*other_stream_);
  }));
}

TEST_F(PagedGraphTest, BucketsThatShareAPoolHoldAboutTheLargest) {
  constexpr uint64_t kBuckets = 30;
  {
    Buffer<uint8_t> output;
    ASSERT_OK(Forward(kBuckets, 0, output));
  }
  const uint64_t largest = allocator_->stats().peak_bytes_in_use;
  for (const bool ascending : {true, false}) {
    const std::shared_ptr<GraphPool> pool = GraphPool::Create(*executor_);
    std::vector<Buffer<uint8_t>> outputs(kBuckets);
    std::vector<std::unique_ptr<Graph>> graphs(kBuckets);
    for (uint64_t i = 0; i < kBuckets; ++i) {
      const uint64_t rows = ascending ? i + 1 : kBuckets - i;
      ASSERT_OK_AND_ASSIGN(
          graphs[i],
          Graph::Capture(*stream_, [&] { return Forward(rows, i, outputs[i]); }, {pool}));
    }
    EXPECT_LE(pool->allocated_bytes(), largest * 11 / 10 + kBuckets * kKiB);
    for (uint64_t i = 0; i < kBuckets; ++i) {
      ASSERT_OK(graphs[i]->Launch(*stream_));
      ASSERT_THAT(Download(outputs[i]), testing::Each(i));
    }
  }
  ASSERT_OK(executor_->Synchronize());
  ASSERT_OK(allocator_->Trim());
  EXPECT_EQ(allocator_->stats().pool_bytes, 0);
}

TEST_F(PagedGraphTest, LaunchesOfOnePoolTakeTurnsOnAnyStreams) {
  const std::shared_ptr<GraphPool> pool = GraphPool::Create(*executor_);
  const void* address = nullptr;
  ASSERT_OK_AND_ASSIGN(const auto reader,
                       Graph::Capture(*stream_,
                                      [&] {
                                        const auto block = Bytes(kKiB);
                                        address = block.data();
                                        SLUICE_RETURN_IF_ERROR(stream_->Fill(block, 1));
                                        return stream_->Copy(block, witness_);
                                      },
                                      {pool}));
  const auto written = Upload(std::vector<uint8_t>(kKiB));
  ASSERT_OK_AND_ASSIGN(const auto writer,
                       Graph::Capture(*stream_,
                                      [&] {
                                        const auto block = Bytes(kKiB);
                                        EXPECT_EQ(block.data(), address);
                                        SLUICE_RETURN_IF_ERROR(stream_->Fill(block, 2));
                                        return stream_->Copy(witness_, written);
                                      },
                                      {pool}));

  gate_ = std::make_unique<Gate>(*stream_);
  ASSERT_OK(reader->Launch(*stream_));
  ASSERT_OK(writer->Launch(*other_stream_));
  ExpectTheReaderSawOnes();
  EXPECT_THAT(Download(written), testing::Each(1));
}

TEST_F(PagedGraphTest, ALaterGraphWaitsForTheReadersOfADroppedOutput) {
  const std::shared_ptr<GraphPool> pool = GraphPool::Create(*executor_);
  Buffer<uint8_t> output;
  ASSERT_OK_AND_ASSIGN(
      const auto first,
      Graph::Capture(*stream_, [&] { return stream_->Fill(output = Bytes(kKiB), 1); }, {pool}));
  ASSERT_OK(first->Launch(*stream_));
  ASSERT_OK(stream_->Synchronize());
  gate_ = std::make_unique<Gate>(*other_stream_);
  ASSERT_OK(other_stream_->Copy(output, witness_));
  output.Reset();

  ASSERT_OK_AND_ASSIGN(
      const auto second,
      Graph::Capture(*stream_, [&] { return stream_->Fill(Bytes(kKiB), 2); }, {pool}));
  EXPECT_EQ(second->allocated_bytes(), 0);
  ASSERT_OK(second->Launch(*stream_));
  ExpectTheReaderSawOnes();
}

TEST_F(PagedGraphTest, APoolServesOneCaptureAtATime) {
  const std::shared_ptr<GraphPool> pool = GraphPool::Create(*executor_);
  auto nothing = [] { return absl::OkStatus(); };
  EXPECT_ERROR(
      Graph::Capture(*stream_,
                     [&] { return Graph::Capture(*other_stream_, nothing, {pool}).status(); },
                     {pool}),
      kFailedPrecondition, "same GraphPool");
  EXPECT_OK(Graph::Capture(*other_stream_, nothing, {pool}));
}

TEST_F(PagedGraphTest, ADestroyedGraphsMemoryServesTheNextRequestAtOnce) {
  ASSERT_OK(allocator_->SetLimit(16 * kMiB));
  ASSERT_OK_AND_ASSIGN(auto graph, Graph::Capture(*stream_, [&] {
                         const auto block = Bytes(16 * kMiB);
                         SLUICE_RETURN_IF_ERROR(stream_->Fill(*block.Slice(0, kKiB), 1));
                         return stream_->Copy(*block.Slice(0, kKiB), witness_);
                       }));
  gate_ = std::make_unique<Gate>(*other_stream_);
  ASSERT_OK(graph->Launch(*other_stream_));
  graph.reset();
  ASSERT_OK(stream_->Fill(*Bytes(16 * kMiB).Slice(0, kKiB), 2));
  ExpectTheReaderSawOnes();
  EXPECT_EQ(allocator_->stats().refusals, 0);
}

TEST_F(PagedGraphTest, SmallAndLargeBlocksReuseEachOthersMemory) {
  auto small = [&] {
    std::vector<Buffer<uint8_t>> blocks(128);
    for (auto& block : blocks) block = Bytes(512 * kKiB);
  };
  for (const bool small_first : {false, true}) {
    ASSERT_OK_AND_ASSIGN(const auto graph, Graph::Capture(*stream_, [&] {
                           if (small_first) small();
                           Bytes(64 * kMiB);
                           small();
                           return absl::OkStatus();
                         }));
    EXPECT_LE(graph->allocated_bytes(), 64 * kMiB * 11 / 10);
  }
}

TEST_F(PagedGraphTest, EverySizeAroundTheBorderOfSmallAndLargeIsServed) {
  for (const uint64_t bytes : {kMiB - 256, kMiB - 255, kMiB - 4, kMiB, kMiB + 1}) {
    EXPECT_OK(Graph::Capture(*stream_, [&] { return stream_->Fill(Bytes(bytes), 1); }));
  }
}

TEST_F(PagedGraphTest, WhatFitsEagerlyAtTheLimitFitsInACapture) {
  ASSERT_OK(allocator_->SetLimit(6 * kMiB));
  const auto low = Bytes(kMiB);
  auto middle = Bytes(4 * kMiB);
  const auto high = Bytes(kMiB);
  middle.Reset();
  EXPECT_OK(Graph::Capture(*stream_, [&] { return stream_->Fill(Bytes(4 * kMiB), 1); }));
  EXPECT_EQ(allocator_->stats().refusals, 0);
}

TEST_F(PagedGraphTest, AStitchedOutputKeepsItsAddressForAnotherDevicesCopy) {
  Executor* const second = SecondDevice();
  if (second == nullptr) GTEST_SKIP() << "the platform has one device";
  ASSERT_OK_AND_ASSIGN(const auto reader, second->CreateStream());
  Buffer<uint8_t> output;
  ASSERT_OK_AND_ASSIGN(auto graph, Graph::Capture(*stream_, [&] {
                         auto first = Bytes(8 * kMiB);
                         const auto between = Bytes(2 * kMiB);
                         first.Reset();
                         output = Bytes(12 * kMiB);
                         return stream_->Fill(*output.Slice(0, kKiB), 1);
                       }));
  ASSERT_GT(allocator_->stats().moved_bytes, 0);
  ASSERT_OK(graph->Launch(*stream_));
  ASSERT_OK(stream_->Synchronize());
  gate_ = std::make_unique<Gate>(*reader);
  ASSERT_OK(reader->Copy(*output.Slice(0, kKiB), witness_));
  graph.reset();
  output.Reset();
  ASSERT_OK(allocator_->Trim());
  ASSERT_OK(stream_->WaitFor(*reader));  // For the witness.
  ExpectTheReaderSawOnes();
}

// Each block is stamped when it is allocated, and copied out just before it is freed. Any two live
// blocks that shared a page would show each other's stamp.
TEST_F(PagedGraphTest, RandomBlocksOnForkedStreamsNeverOverlap) {
  constexpr int kBlocks = 120;
  constexpr uint64_t kMostProbes = 16;
  std::mt19937 random(1);
  const std::shared_ptr<GraphPool> pool = GraphPool::Create(*executor_);
  for (int round = 0; round < 3; ++round) {
    const auto seen = Upload(std::vector<uint8_t>(kBlocks * kMostProbes));
    std::vector<uint8_t> expected(seen.size());
    struct Stamped {
      Buffer<uint8_t> block;
      Stream* stream = nullptr;
      int number = 0;
    };
    auto retire = [&](Stamped old) -> absl::Status {
      if (old.stream == nullptr) return absl::OkStatus();
      uint64_t at = old.number * kMostProbes;
      for (const auto& probe : Probes(old.block)) {
        expected[at] = old.number + 1;
        SLUICE_RETURN_IF_ERROR(old.stream->Copy(probe, *seen.Slice(at++, 1)));
      }
      return absl::OkStatus();
    };
    auto body = [&]() -> absl::Status {
      Stream* const streams[] = {stream_.get(), other_stream_.get()};
      SLUICE_RETURN_IF_ERROR(streams[1]->WaitFor(*streams[0]));
      std::vector<Stamped> live(8);
      for (int number = 0; number < kBlocks; ++number) {
        const size_t side = random() % 2;
        if (random() % 4 == 0) SLUICE_RETURN_IF_ERROR(streams[side]->WaitFor(*streams[1 - side]));
        Stamped& place = live[random() % live.size()];
        SLUICE_RETURN_IF_ERROR(retire(std::move(place)));
        place = {Bytes(1 + random() % (14 * kMiB), streams[side]), streams[side], number};
        for (const auto& probe : Probes(place.block)) {
          SLUICE_RETURN_IF_ERROR(place.stream->Fill(probe, number + 1));
        }
      }
      for (Stamped& each : live) SLUICE_RETURN_IF_ERROR(retire(std::move(each)));
      return streams[0]->WaitFor(*streams[1]);
    };
    ASSERT_OK_AND_ASSIGN(const auto graph, Graph::Capture(*stream_, body, {pool}));
    ASSERT_OK(graph->Launch(*stream_));
    ASSERT_EQ(Download(seen), expected);
  }
  EXPECT_GT(allocator_->stats().moved_bytes, 0);
}

}  // namespace
}  // namespace sluice::test
