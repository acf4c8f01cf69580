#include <cstdint>
#include <functional>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "common_runtime/interop/tensors/engine.h"
#include "common_runtime/interop/tensors/private_pool.h"
#include "common_runtime/interop/tensors/tensor_fixture.h"
#include "cuda.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/buffer.h"
#include "stream_executor/executor.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::tensors {
namespace {

using ::testing::UnorderedElementsAre;

using GraphPoolTest = TensorTest;

TEST_F(GraphPoolTest, APoolKeepsItsMemoryUntilItsLastGraphAndTensorAreGone) {
  BeginGraph();
  void* const scratch = Allocate(kPage, side_);
  void* const output = Allocate(kPage, side_);
  Free(scratch);
  EndGraph();
  BeginGraph();
  EXPECT_EQ(Allocate(kPage, side_), scratch);
  Free(scratch);
  EndGraph();
  ASSERT_OK(allocator_->ReleasePool(kPool));
  EXPECT_EQ(ReservedAfterEmptying(), 2 * kPage);
  EXPECT_EQ(Allocate(3 * kPage, side_), nullptr);
  ASSERT_OK(allocator_->ReleasePool(kPool));
  EXPECT_ERROR(allocator_->ReleasePool(kPool), kFailedPrecondition, "already");
  EXPECT_EQ(ReservedAfterEmptying(), kPage);
  Free(output);
  EXPECT_EQ(ReservedAfterEmptying(), 0);
  EXPECT_ERROR(allocator_->ReleasePool(kPool), kNotFound, "(1, 0)");
}

TEST_F(GraphPoolTest, AReleasedPoolsMemoryGoesToNoStreamAndNoGraphUntilAllWorkIsDone) {
  for (const bool is_for_graph : {false, true}) {
    BeginGraph();
    void* const output = Allocate(kLimit, side_);
    EndGraph();
    ASSERT_OK(allocator_->ReleasePool(kPool));
    Free(output);
    if (is_for_graph) RouteAllTo({2, 0});
    ExpectAWaitForAnUnseenReader(output, [&] { Free(Allocate(kLimit, side_)); });
  }
}

TEST_F(GraphPoolTest, GrowingRequestsAreStitchedFromTheEarlierOnes) {
  BeginGraph();
  for (uint64_t pages = 1; pages <= 4; ++pages) Free(Allocate(pages * kPage, side_));
  EndGraph();
  EXPECT_EQ(Reserved(), kLimit);
}

TEST_F(GraphPoolTest, ACaptureIsNotGivenAnInputThatIsDroppedInIt) {
  for (const bool is_dropped_elsewhere : {false, true}) {
    void* const input = Allocate(3 * kPage);
    BeginGraph();
    is_dropped_elsewhere ? std::thread([&] { Free(input); }).join() : Free(input);
    Free(Allocate(1));
    EXPECT_EQ(Allocate(3 * kPage, side_), nullptr);
    // As for a conditional node.
    ASSERT_OK(allocator_->EndRoute(kPool));
    allocator_->BeginRoute(kPool, [](CUstream) { return true; }, side_);
    EXPECT_EQ(Allocate(3 * kPage, side_), nullptr);
    EndGraph();
    EXPECT_EQ(Active(), 0);
  }
}

TEST_F(GraphPoolTest, ACaptureIsNotGivenTheOutputOfADestroyedGraphThatIsDroppedInIt) {
  BeginGraph();
  void* const input = Allocate(kLimit, side_);
  EndGraph();
  ASSERT_OK(allocator_->ReleasePool(kPool));
  BeginGraph({2, 0});
  Free(input);
  EXPECT_EQ(Allocate(kLimit, side_), nullptr);
  EndGraph({2, 0});
}

TEST_F(GraphPoolTest, AThreadOutsideACaptureGoesOnReusingItsMemory) {
  BeginGraph();
  std::thread([&] {
    for (int i = 0; i < 10; ++i) Free(Allocate(kLimit));
  }).join();
  EndGraph();
  EXPECT_EQ(Active(), 0);
}

TEST_F(GraphPoolTest, ARecordedTensorIsNotReusedWithinItsCapture) {
  BeginGraph();
  void* const block = Allocate(kPage, side_);
  Record(block, main_);
  Free(block);
  EXPECT_NE(Allocate(kPage, side_), block);
  EndGraph();
  ASSERT_OK(allocator_->EmptyCache());
  EXPECT_EQ(Active(), kPage);
}

TEST_F(GraphPoolTest, AFailedCaptureLeavesNothingAndItsFilterIsNotCalledAgain) {
  for (const bool allocates : {true, false}) {
    bool is_graph_gone = false;
    allocator_->BeginRoute(
        kPool,
        [&](CUstream) {
          EXPECT_FALSE(is_graph_gone);
          return true;
        },
        side_);
    BeginCapture(side_);
    if (allocates) Free(Allocate(kLimit, side_));
    StopCapturing();
    is_graph_gone = true;
    BeginGraph({2, 0});
    Free(Allocate(1));
    EndGraph({2, 0});
    ASSERT_OK(allocator_->ReleasePool({2, 0}));
    EXPECT_EQ(ReservedAfterEmptying(), 0);
  }
}

TEST_F(GraphPoolTest, AFailedCaptureDropsOnlyItsOwnUserEvenIfItIsEndedLate) {
  BeginGraph();
  Free(Allocate(kPage, side_));
  EndGraph();
  BeginGraph();
  StopCapturing();
  EXPECT_EQ(ReservedAfterEmptying(), kPage);
  StopRoutingTo(kPool);
  EXPECT_EQ(ReservedAfterEmptying(), kPage);
  EXPECT_ERROR(allocator_->EndRoute(kPool), kFailedPrecondition, "not currently recording");
  ASSERT_OK(allocator_->ReleasePool(kPool));
  EXPECT_EQ(ReservedAfterEmptying(), 0);
}

TEST_F(GraphPoolTest, AnotherThreadDoesNotTakeACaptureThatIsBeginningOrEndingForFailed) {
  auto empty_elsewhere = [&] { std::thread([&] { EXPECT_OK(allocator_->EmptyCache()); }).join(); };
  allocator_->BeginRoute(kPool, [](CUstream) { return true; }, side_);
  empty_elsewhere();
  BeginCapture(side_);
  Free(Allocate(kPage, side_));
  StopCapturing();
  empty_elsewhere();
  ASSERT_OK(allocator_->EndRoute(kPool));
  EXPECT_EQ(ReservedAfterEmptying(), kPage);
}

TEST_F(GraphPoolTest, ACheckpointBringsBackItsTensorsStitchedOnesToo) {
  RouteAllTo(kPool);
  void* const blocks[] = {Allocate(), Allocate(), Allocate()};
  Free(blocks[0]);
  Free(blocks[2]);
  void* const stitched = Allocate(2 * kPage);
  ASSERT_OK_AND_ASSIGN(const auto checkpoint, allocator_->SavePool(kPool));
  Free(stitched);
  Free(blocks[1]);
  void* const later = Allocate(3 * kPage);
  Record(later, side_);

  ASSERT_OK_AND_ASSIGN(const Restoration restoration, allocator_->RestorePool(*checkpoint));
  EXPECT_THAT(restoration.freed, UnorderedElementsAre(later));
  EXPECT_THAT(restoration.revived, UnorderedElementsAre(stitched, blocks[1]));
  EXPECT_THAT(allocator_->ListPoolTensors(kPool), UnorderedElementsAre(stitched, blocks[1]));
  EXPECT_EQ(Allocate(2 * kPage), nullptr);

  for (void* address : restoration.revived) Free(address);
  StopRoutingTo(kPool);
  EXPECT_EQ(ReservedAfterEmptying(), 0);
  RouteAllTo(kPool);
  EXPECT_ERROR(allocator_->RestorePool(*checkpoint), kFailedPrecondition, "released");
}

TEST_F(GraphPoolTest, AnOutputThatOutlivesItsGraphKeepsLittleOfTheTemporaryBeforeIt) {
  SetLimit(0);
  BeginGraph();
  Free(Allocate(64 * kPage, side_));
  void* const output = Allocate(kPage, side_);
  EndGraph();
  EXPECT_EQ(Reserved(), 64 * kPage);
  ASSERT_OK(allocator_->ReleasePool(kPool));
  EXPECT_EQ(ReservedAfterEmptying(), 4 * kPage);
  Free(output);
  EXPECT_EQ(ReservedAfterEmptying(), 0);
  EXPECT_THAT(allocator_->GetStatistics().reserved_bytes_by_pool, testing::IsEmpty());
}

TEST_F(GraphPoolTest, ACaptureIsNotGivenAnInputWhosePoolIsReleasedInIt) {
  BeginGraph();
  void* const input = Allocate(kLimit, side_);
  EndGraph();
  BeginGraph({2, 0});
  Free(input);
  ASSERT_OK(allocator_->ReleasePool(kPool));
  EXPECT_EQ(Allocate(kLimit, side_), nullptr);
  EndGraph({2, 0});
  EXPECT_EQ(ReservedAfterEmptying(), 0);
}

TEST_F(GraphPoolTest, TheCapturingThreadReusesItsMemoryOnOtherStreams) {
  BeginGraph();
  for (int i = 0; i < 10; ++i) Free(Allocate(kLimit));
  EXPECT_EQ(Allocate(kLimit, side_), nullptr);
  EndGraph();
  EXPECT_EQ(Active(), 0);
}

TEST_F(GraphPoolTest, ARuinedCaptureThatIsNeverEndedHoldsUpNoFree) {
  BeginGraph();
  EXPECT_NE(FAKE_CUDA(StreamSynchronize, 2000)(side_), CUDA_SUCCESS);
  for (uint64_t pages = 1; pages <= 4; ++pages) Free(Allocate(pages * kPage));
  EXPECT_EQ(Active(), 0);
  CUgraph graph = nullptr;
  EXPECT_NE(FAKE_CUDA(StreamEndCapture, 10000)(side_, &graph), CUDA_SUCCESS);
  allocator_.reset();
  DestroyStreams();
  EXPECT_THAT(Finish().message(), testing::HasSubstr("cuStreamSynchronize"));
}

TEST_F(GraphPoolTest, NoStreamGetsAnEventFromWhenACaptureIsAnnouncedUntilItEnds) {
  void* const block = Allocate();
  Record(block, side_);
  allocator_->BeginRoute(kPool, [this](CUstream stream) { return stream == side_; }, side_);
  fake_->ResetCallCounts();
  std::thread([&] {
    Free(block);
    Free(Allocate());
  }).join();
  EXPECT_EQ(fake_->CallCount("cuEventRecord"), 0);
  BeginCapture(side_);
  EndGraph();
  EXPECT_EQ(ReservedAfterEmptying(), 0);
}

class CountingSource final : public SegmentSource {
 public:
  explicit CountingSource(Executor& executor) : executor_(executor) {}

  void* Allocate(uint64_t bytes) override {
    if (meanwhile != nullptr) std::exchange(meanwhile, nullptr)();
    if (is_full) return nullptr;
    Buffer<char> segment = executor_.Allocate<char>(bytes).value();
    void* const address = segment.data();
    segments[address] = std::move(segment);
    return address;
  }
  void Free(void* address) override { EXPECT_EQ(segments.erase(address), 1); }

  absl::flat_hash_map<void*, Buffer<char>> segments;
  std::function<void()> meanwhile;
  bool is_full = false;

 private:
  Executor& executor_;
};

using MemPoolTest = TensorTest;

TEST_F(MemPoolTest, ItsAllocatorSuppliesEachSegmentAndMayCallBack) {
  auto source = std::make_shared<CountingSource>(*first_);
  source->meanwhile = [this, older = Allocate()] { Free(older); };
  allocator_->RetainPool(kPool, source);
  RouteAllTo(kPool);
  void* const blocks[] = {Allocate(kPage / 2), Allocate(kPage / 2), Allocate(kPage / 2)};
  EXPECT_EQ(source->segments.size(), 2);
  source->is_full = true;
  EXPECT_EQ(Allocate(1), nullptr);
  StopRoutingTo(kPool);
  ASSERT_OK(allocator_->ReleasePool(kPool));
  Free(blocks[0]);
  Free(blocks[1]);
  ExpectAWaitForAnUnseenReader(blocks[0], [&] { EXPECT_OK(allocator_->EmptyCache(kPool)); });
  EXPECT_THAT(source->segments, testing::ElementsAre(testing::Key(blocks[2])));
  Free(blocks[2]);
  EXPECT_NE(Allocate(kLimit), nullptr);
  EXPECT_EQ(source.use_count(), 1);
}

TEST_F(MemPoolTest, ItsSegmentsShareTheLimitAndAreLentOnlyIfAsked) {
  Free(Allocate(kLimit));
  allocator_->RetainPool(kPool, nullptr);
  ASSERT_OK(
      allocator_->WithPool(kPool, [](PrivatePool& pool) { pool.keeps_segments_whole = true; }));
  RouteAllTo(kPool);
  void* const block = Allocate(3 * kPage);
  EXPECT_EQ(Allocate(2 * kPage), nullptr);
  Free(block);
  StopRoutingTo(kPool);
  EXPECT_EQ(Allocate(2 * kPage), nullptr);
  ASSERT_OK(allocator_->WithPool(kPool, [](PrivatePool& pool) { pool.lends = true; }));
  EXPECT_EQ(Allocate(2 * kPage), block);
  EXPECT_EQ(Active(), 3 * kPage);
}

TEST_F(MemPoolTest, WithNoAllocatorItHoldsOnlyTheLargestOfGrowingRequests) {
  SetLimit(0);
  for (const bool is_for_graph : {false, true}) {
    allocator_->RetainPool(kPool, nullptr);
    is_for_graph ? BeginGraph() : RouteAllTo(kPool);
    for (uint64_t pages = 16; pages <= 64; pages += 16) Free(Allocate(pages * kPage, side_));
    EXPECT_EQ(Reserved(), 64 * kPage);
    if (is_for_graph) StopCapturing();
    StopRoutingTo(kPool);
    ASSERT_OK(allocator_->ReleasePool(kPool));
    EXPECT_EQ(ReservedAfterEmptying(), 0);
  }
}

TEST_F(MemPoolTest, TheFreePartOfASegmentCountsAsSplit) {
  allocator_->RetainPool(kPool, nullptr);
  RouteAllTo(kPool);
  void* const block = Allocate(512);
  EXPECT_EQ(CurrentTotal(allocator_->GetStatistics().split_hole_bytes), kPage - 512);
  Free(block);
  EXPECT_EQ(CurrentTotal(allocator_->GetStatistics().split_holes), 0);
}

TEST_F(MemPoolTest, TheLatestRouteComesFirst) {
  RouteAllTo(kPool);
  RouteAllTo({2, 0});
  EXPECT_EQ(allocator_->Find(Allocate())->pool, PoolId(2, 0));
  StopRoutingTo({2, 0});
  EXPECT_EQ(allocator_->Find(static_cast<char*>(Allocate()) + 1)->pool, kPool);
}

}  // namespace
}  // namespace sluice::tensors
