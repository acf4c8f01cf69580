#include "common_runtime/interop/tensors/tensor_allocator.h"

#include <cstdint>
#include <future>
#include <memory>
#include <random>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "common_runtime/interop/tensors/engine.h"
#include "common_runtime/interop/tensors/tensor_exchange.h"
#include "common_runtime/interop/tensors/tensor_fixture.h"
#include "common_runtime/sharing/descriptor_exchange.h"
#include "cuda.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/testing/status_matchers.h"
#include "stream_executor/virtual_memory.h"

namespace sluice::tensors {
namespace {

using TensorAllocatorTest = TensorTest;

TEST_F(TensorAllocatorTest, ReuseOnOneStreamIsAtOnceAndMakesNoDriverCall) {
  void* const block = Allocate();
  const std::promise<void> release = Stall(main_);
  fake_->ResetCallCounts();
  for (int i = 0; i < 10; ++i) {
    Record(block, main_);
    Free(block);
    ASSERT_EQ(Allocate(), block);
  }
  EXPECT_EQ(fake_->CallCount(), 0);
}

TEST_F(TensorAllocatorTest, AnotherStreamGetsABlockOnlyAfterAllOfTheDevicesWork) {
  void* const block = Allocate(2 * kPage);
  Free(block);
  EXPECT_NE(Allocate(2 * kPage, side_), block);
  EXPECT_EQ(DeviceWaits(), 0);
  ExpectAWaitForAnUnseenReader(block, [&] { EXPECT_EQ(Allocate(2 * kPage, side_), block); });
}

TEST_F(TensorAllocatorTest, EachThreadsOwnDefaultStreamIsAnotherStream) {
  void* const block = Allocate(kPage, CU_STREAM_PER_THREAD);
  Free(block);
  std::thread([&] { EXPECT_NE(Allocate(kPage, CU_STREAM_PER_THREAD), block); }).join();
}

TEST_F(TensorAllocatorTest, EmptyCacheUnmapsOnlyAfterAllOfTheDevicesWork) {
  void* const block = Allocate();
  Free(block);
  ExpectAWaitForAnUnseenReader(block, [&] { EXPECT_EQ(ReservedAfterEmptying(), 0); });
}

TEST_F(TensorAllocatorTest, AHopelessRequestDoesNotWait) {
  void* const freed = Allocate();
  Allocate(2 * kPage);
  Free(freed);
  for (const uint64_t bytes : {3 * kPage, UINT64_MAX}) EXPECT_EQ(Allocate(bytes, side_), nullptr);
  EXPECT_EQ(DeviceWaits(), 0);
}

TEST_F(TensorAllocatorTest, ASecondFreeAndAnotherLibrarysMemoryAreRefused) {
  void* const block = Allocate();
  Record(block, side_);
  Free(block);
  int other = 0;
  for (void* address : {block, static_cast<void*>(&other)}) {
    EXPECT_FALSE(allocator_->Free(address).has_value());
    EXPECT_FALSE(allocator_->RecordStream(address, {first_, side_}));
  }
}

TEST_F(TensorAllocatorTest, AnotherLibrarysCaptureStaysWhole) {
  CUstream foreign = Create();
  void* const block = Allocate(kLimit);
  BeginCapture(foreign);
  Record(block, foreign);
  Free(block);
  Free(Allocate(kLimit, foreign));
  EXPECT_EQ(ReservedAfterEmptying(), 0);
  EXPECT_EQ(FAKE_CUDA(GraphDestroy, 10000)(EndCapture(foreign)), CUDA_SUCCESS);
}

TEST_F(TensorAllocatorTest, AStreamMayBeDestroyedBeforeItsOwnTensorsAndAfterItsRecordedOnes) {
  CUstream external = Create();
  void* const own = Allocate(kPage, external);
  void* const recorded = Allocate();
  Record(recorded, external);
  Free(recorded);
  Destroy(external);
  Free(own);
  EXPECT_EQ(ReservedAfterEmptying(), 0);
}

TEST_F(TensorAllocatorTest, EachStreamGrowsIntoItsOwnHoles) {
  SetLimit(0);
  for (uint64_t bytes = kPage; bytes <= 10 * kPage; bytes += kPage) {
    for (CUstream stream : {main_, side_}) Free(Allocate(bytes, stream));
  }
  EXPECT_EQ(Reserved(), 20 * kPage);
  EXPECT_EQ(allocator_->GetAllocatorStats().moved_bytes, 0);
}

TEST_F(TensorAllocatorTest, ARecordCoversTheWorkThatItsStreamHasAtTheFree) {
  void* const block = Allocate();
  Record(block, side_);
  Record(block, side_);
  std::promise<void> release = Stall(side_);
  Free(block);
  EXPECT_NE(Allocate(), block);
  EXPECT_EQ(Active(), 2 * kPage);
  release.set_value();
  ASSERT_EQ(FAKE_CUDA(StreamSynchronize, 2000)(side_), CUDA_SUCCESS);
  const std::promise<void> later_work = Stall(side_);
  EXPECT_EQ(Allocate(), block);
}

TEST_F(TensorAllocatorTest, ARequestThatNeedsARecordedBlockWaitsForItsStream) {
  void* const block = Allocate(kLimit);
  Record(block, side_);
  std::promise<void> release = Stall(side_);
  Free(block);
  std::thread releaser([&] {
    while (fake_->CallCount("cuEventSynchronize") == 0) std::this_thread::yield();
    release.set_value();
  });
  EXPECT_EQ(Allocate(kLimit), block);
  releaser.join();
}

TEST_F(TensorAllocatorTest, AUseThatTakesNoEventEndsOnlyAfterAWaitForTheDevice) {
  for (const bool is_markable : {false, true}) {
    void* const block = Allocate(kLimit);
    ASSERT_TRUE(allocator_->RecordStream(block, {first_, side_, is_markable}));
    if (is_markable) fake_->FailCall("cuEventRecord", 1, CUDA_ERROR_INVALID_HANDLE);
    Free(block);
    ExpectAWaitForAnUnseenReader(block, [&] { EXPECT_EQ(Allocate(kLimit), block); });
    Free(block);
  }
}

TEST_F(TensorAllocatorTest, UsesThatTakeNoEventDoNotPileUp) {
  SetLimit(0);
  for (int i = 0; i < 100; ++i) {
    void* const block = Allocate(4 * kPage);
    ASSERT_TRUE(allocator_->RecordStream(block, {first_, side_, /*is_markable=*/false}));
    Free(block);
  }
  EXPECT_LE(Reserved(), 40 * kPage);
}

TEST_F(TensorAllocatorTest, BusyHolesServeARequestWithoutAWait) {
  void* const blocks[] = {Allocate(), Allocate(), Allocate(), Allocate()};
  const std::promise<void> release = Stall(main_);
  Free(blocks[0]);
  Free(blocks[2]);
  EXPECT_NE(Allocate(2 * kPage), nullptr);
  EXPECT_EQ(Allocate(1), nullptr);
}

// Any stream may still be reading through a view, so none is unmapped before the device has been
// waited for. They must not pile up for that.
TEST_F(TensorAllocatorTest, ViewsAreUnmappedOnlyAfterAWaitForTheDeviceAndDoNotPileUp) {
  constexpr uint64_t kRoom = 64 * kPage;
  SetLimit(kRoom);
  std::vector<void*> blocks(8);
  std::mt19937 random(1);
  while (allocator_->GetAllocatorStats().moved_bytes < 60 * kRoom) {
    void*& block = blocks[random() % blocks.size()];
    if (block != nullptr) Free(block);
    block = Allocate((1 + random() % 15) * kPage);
    ASSERT_TRUE(DeviceWaits() > 0 || fake_->CallCount("cuMemUnmap") == 0);
  }
  EXPECT_GT(DeviceWaits(), 0);
  EXPECT_LE(allocator_->GetAllocatorStats().address_space_bytes, 32 * kRoom);
}

TEST_F(TensorAllocatorTest, TheLimitIsTheLesserOfTheFractionAndTheInstalledOne) {
  const auto card_bytes = static_cast<double>(first_->description().memory_bytes);
  Free(Allocate(kLimit));
  ASSERT_OK(allocator_->SetFraction(kPage / card_bytes));
  EXPECT_LE(Reserved(), kPage);
  EXPECT_EQ(allocator_->GetRoom().value(), kPage);
  EXPECT_EQ(Allocate(2 * kPage), nullptr);
  ASSERT_OK(allocator_->SetFraction(0));
  EXPECT_EQ(Allocate(1), nullptr);
  ASSERT_OK(allocator_->SetFraction(1));
  EXPECT_EQ(Allocate(kLimit + 1), nullptr);
  EXPECT_NE(Allocate(kLimit), nullptr);
  EXPECT_ERROR(allocator_->SetFraction(1.5), kInvalidArgument, "from 0 to 1");
}

TEST_F(TensorAllocatorTest, AnExportedTensorCanBeImportedUntilItIsFreed) {
  ASSERT_OK_AND_ASSIGN(const auto server, internal::DescriptorServer::Start());
  VirtualMemory& memory = *first_->GetVirtualMemory().value();
  void* const blocks[] = {Allocate(), Allocate(), Allocate(), Allocate(1000), Allocate(1000)};
  Free(blocks[0]);
  Free(blocks[2]);
  void* const stitched = Allocate(2 * kPage);
  for (const auto& [block, last] : {std::pair(stitched, 2 * kPage - 1), {blocks[4], 999}}) {
    static_cast<char*>(block)[last] = 7;
    ASSERT_OK_AND_ASSIGN(const Export exported, allocator_->ExportTensor(block, *server));
    EXPECT_EQ(allocator_->ExportTensor(block, *server).value().ticket, exported.ticket);
    ASSERT_OK_AND_ASSIGN(const auto pages, ReceivePages(exported.ticket, memory));
    EXPECT_EQ(static_cast<char*>(pages.get())[exported.offset + last], 7);
    Free(block);
    EXPECT_ERROR(ReceivePages(exported.ticket, memory), kNotFound, "freed");
  }
}

}  // namespace
}  // namespace sluice::tensors
