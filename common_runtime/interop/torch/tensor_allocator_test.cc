#include "common_runtime/interop/torch/tensor_allocator.h"

#include <atomic>
#include <cstdint>
#include <fstream>
#include <future>
#include <memory>
#include <random>
#include <sstream>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "common_runtime/interop/native_stream_fixture.h"
#include "cuda.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/testing/fake_fixture.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::torch {
namespace {

constexpr uint64_t kPage = 2 << 20;
constexpr uint64_t kLimit = 4 * kPage;

class TensorAllocatorTest : public test::NativeStreamTest {
 protected:
  void SetUp() override {
    NativeStreamTest::SetUp();
    ASSERT_OK_AND_ASSIGN(
        allocator_,
        TensorAllocator::Create(*first_, {.limit_bytes = kLimit, .largest_page_bytes = kPage}));
    main_ = Create();
    side_ = Create();
  }
  void TearDown() override {
    for (CUstream stream : streams_) allocator_->native().ForgetStream(stream);
    DestroyStreams();
    allocator_.reset();
    NativeStreamTest::TearDown();
  }

  void* Allocate(uint64_t bytes = kPage) { return allocator_->Allocate(bytes, main_).value(); }
  AllocatorStats Stats() { return allocator_->native().pool().stats(); }

  // Frees `block`, which `side_` is recorded on, under new work of that stream.
  void ExpectFreeWaitsForTheSideStream(void* block) {
    std::promise<void> release = Stall(side_);
    ASSERT_OK(allocator_->Free(block, main_));
    EXPECT_NE(Allocate(), block);
    release.set_value();
    ASSERT_EQ(FAKE_CUDA(StreamSynchronize, 2000)(side_), CUDA_SUCCESS);
    ASSERT_OK(allocator_->EmptyCache());
    EXPECT_EQ(Stats().pool_bytes, kPage);
  }

  // Runs `call` while a stream that the allocator is never told of reads `block`, and expects the
  // call to wait for that read. Another thread runs `meanwhile` during the wait.
  void ExpectAWaitForAnUnseenReader(
      void* block, absl::FunctionRef<void()> call, absl::FunctionRef<void()> meanwhile = [] {}) {
    CUstream unseen = Create();
    std::promise<void> release = Stall(unseen);
    ASSERT_EQ(FAKE_CUDA(MemsetD8Async, 3020)(reinterpret_cast<CUdeviceptr>(block), 1, 1, unseen),
              CUDA_SUCCESS);
    fake_->ResetCallCounts();
    std::atomic<bool> has_returned{false};
    std::thread releaser([&] {
      while (!has_returned && DeviceWaits() == 0) std::this_thread::yield();
      EXPECT_FALSE(has_returned);
      meanwhile();
      release.set_value();
    });
    call();
    EXPECT_EQ(FAKE_CUDA(StreamQuery, 2000)(unseen), CUDA_SUCCESS);
    has_returned = true;
    releaser.join();
  }
  int64_t DeviceWaits() { return fake_->CallCount("cuMemFreeHost"); }

  // A block that was allocated in a capture on `side_`, whose graph is gone.
  void* OutputOfADestroyedGraph(uint64_t bytes) {
    EXPECT_OK(allocator_->BeginCapture());
    BeginCapture(side_);
    void* const output = allocator_->Allocate(bytes, side_).value();
    EXPECT_EQ(FAKE_CUDA(GraphDestroy, 10000)(EndCapture(side_)), CUDA_SUCCESS);
    EXPECT_OK(allocator_->EndCapture());
    return output;
  }

  std::unique_ptr<TensorAllocator> allocator_;
  CUstream main_ = nullptr;
  CUstream side_ = nullptr;
};

TEST_F(TensorAllocatorTest, WithNoRecordABlockIsReusedAtOnce) {
  void* const block = Allocate();
  const std::promise<void> release = Stall(side_);
  ASSERT_OK(allocator_->Free(block, main_));
  EXPECT_EQ(Allocate(), block);
}

TEST_F(TensorAllocatorTest, ReuseOnOneStreamMakesNoDriverCall) {
  void* const block = Allocate();
  ASSERT_OK(allocator_->Free(block, main_));
  fake_->ResetCallCounts();
  for (int i = 0; i < 10; ++i) {
    ASSERT_EQ(Allocate(), block);
    ASSERT_OK(allocator_->Free(block, main_));
  }
  EXPECT_EQ(fake_->CallCount(), 0);
}

TEST_F(TensorAllocatorTest, AnotherStreamGetsABlockOnlyAfterAllOfTheDevicesWork) {
  void* const block = Allocate(2 * kPage);
  ASSERT_OK(allocator_->Free(block, main_));
  EXPECT_NE(allocator_->Allocate(2 * kPage, side_).value(), block);
  EXPECT_EQ(DeviceWaits(), 0);
  ExpectAWaitForAnUnseenReader(
      block, [&] { EXPECT_EQ(allocator_->Allocate(2 * kPage, side_).value(), block); });
}

TEST_F(TensorAllocatorTest, AFreeDuringTheWaitDoesNotMakeItsNeighboursBusyAgain) {
  for (const bool is_for_empty_cache : {true, false}) {
    void* const block = Allocate(3 * kPage);
    void* const above = Allocate();
    ASSERT_OK(allocator_->Free(block, main_));
    auto need_the_block = [&] {
      if (is_for_empty_cache) {
        EXPECT_OK(allocator_->EmptyCache());
        EXPECT_EQ(Stats().pool_bytes, kPage);
      } else {
        EXPECT_OK(allocator_->Allocate(3 * kPage, side_));
      }
    };
    ExpectAWaitForAnUnseenReader(block, need_the_block,
                                 [&] { EXPECT_OK(allocator_->Free(above, main_)); });
    ASSERT_OK(allocator_->EmptyCache());
  }
}

TEST_F(TensorAllocatorTest, ARecordedBlockAndOneThatIsFreedDuringACaptureStayOnTheirStream) {
  void* const recorded = Allocate();
  void* const other = Allocate();
  ASSERT_OK(allocator_->RecordStream(recorded, side_));
  ASSERT_OK(allocator_->Free(recorded, main_));
  ASSERT_OK(allocator_->BeginCapture());
  ASSERT_OK(allocator_->Free(other, main_));
  ASSERT_OK(allocator_->Free(Allocate(2 * kPage), main_));
  ASSERT_OK(allocator_->EndCapture());
  EXPECT_THAT(allocator_->Allocate(kPage, side_).value(),
              testing::Not(testing::AnyOf(recorded, other)));
}

TEST_F(TensorAllocatorTest, EmptyCacheUnmapsOnlyAfterAllOfTheDevicesWork) {
  void* const block = Allocate();
  ASSERT_OK(allocator_->Free(block, main_));
  ExpectAWaitForAnUnseenReader(block, [&] { EXPECT_OK(allocator_->EmptyCache()); });
  EXPECT_EQ(Stats().pool_bytes, 0);
}

TEST_F(TensorAllocatorTest, AGraphsOutputGoesToNoStreamAndNoGraphUntilAllWorkIsDone) {
  void* const output = OutputOfADestroyedGraph(kPage);
  ASSERT_OK(allocator_->Free(output, side_));
  EXPECT_NE(Allocate(), output);
  EXPECT_NE(allocator_->Allocate(kPage, side_).value(), output);
  EXPECT_NE(OutputOfADestroyedGraph(kPage), output);
  ExpectAWaitForAnUnseenReader(output, [&] { EXPECT_EQ(Allocate(), output); });
}

TEST_F(TensorAllocatorTest, AHopelessRequestDoesNotWait) {
  void* const freed = Allocate();
  Allocate(2 * kPage);
  ASSERT_OK(allocator_->Free(freed, main_));
  EXPECT_TRUE(absl::IsResourceExhausted(allocator_->Allocate(3 * kPage, side_).status()));
  EXPECT_EQ(DeviceWaits(), 0);
}

TEST_F(TensorAllocatorTest, WaitingForTheDeviceLeavesAnotherLibrarysCaptureWhole) {
  CUstream foreign = Create();
  ASSERT_OK(allocator_->Free(Allocate(kLimit), main_));
  BeginCapture(foreign);
  ASSERT_OK(allocator_->Free(allocator_->Allocate(kLimit, side_).value(), side_));
  ASSERT_OK(allocator_->EmptyCache());
  EXPECT_EQ(DeviceWaits(), 2);
  EXPECT_EQ(FAKE_CUDA(GraphDestroy, 10000)(EndCapture(foreign)), CUDA_SUCCESS);
}

TEST_F(TensorAllocatorTest, AStreamMayBeDestroyedOnceItsTensorsAreGone) {
  CUstream external = Create();
  void* const recorded = Allocate();
  ASSERT_OK(allocator_->RecordStream(recorded, external));
  ASSERT_OK(allocator_->Free(recorded, main_));
  ASSERT_OK(allocator_->Free(allocator_->Allocate(kPage, external).value(), external));
  Destroy(external);
  ASSERT_OK(allocator_->EmptyCache());
  EXPECT_EQ(Stats().pool_bytes, 0);
}

TEST_F(TensorAllocatorTest, EachStreamGrowsIntoItsOwnHoles) {
  ASSERT_OK_AND_ASSIGN(allocator_, TensorAllocator::Create(*first_));
  for (uint64_t bytes = kPage; bytes <= 10 * kPage; bytes += kPage) {
    for (CUstream stream : {main_, side_}) {
      ASSERT_OK(allocator_->Free(allocator_->Allocate(bytes, stream).value(), stream));
    }
  }
  EXPECT_EQ(Stats().peak_pool_bytes, 20 * kPage);
  EXPECT_EQ(Stats().moved_bytes, 0);
}

TEST_F(TensorAllocatorTest, ARecordOfItsOwnStreamDoesNotDelayABlock) {
  void* const block = Allocate();
  const std::promise<void> release = Stall(main_);
  ASSERT_OK(allocator_->RecordStream(block, main_));
  ASSERT_OK(allocator_->Free(block, main_));
  EXPECT_EQ(Allocate(), block);
}

TEST_F(TensorAllocatorTest, ARecordCoversWorkThatIsEnqueuedAfterIt) {
  void* const block = Allocate();
  ASSERT_OK(allocator_->RecordStream(block, side_));
  ASSERT_OK(allocator_->RecordStream(block, side_));
  ExpectFreeWaitsForTheSideStream(block);
}

TEST_F(TensorAllocatorTest, ARecordHoldsDuringAndAfterACaptureOnAnotherStream) {
  for (const bool has_ended : {true, false}) {
    void* const block = Allocate();
    const uint64_t others = Stats().bytes_in_use - kPage;
    ASSERT_OK(allocator_->RecordStream(block, side_));
    ASSERT_OK(allocator_->BeginCapture());
    if (has_ended) {
      ASSERT_OK(allocator_->EndCapture());
    }
    const std::promise<void> release = Stall(side_);
    ASSERT_OK(allocator_->Free(block, main_));
    EXPECT_NE(Allocate(), block);
    EXPECT_EQ(Stats().bytes_in_use, others + kPage);
  }
}

TEST_F(TensorAllocatorTest, ABlockThatACapturingStreamIsRecordedOnStaysWithTheGraph) {
  void* const block = Allocate();
  ASSERT_OK(allocator_->BeginCapture());
  BeginCapture(side_);
  ASSERT_OK(allocator_->RecordStream(block, side_));
  ASSERT_OK(allocator_->Free(block, main_));
  CUgraph graph = EndCapture(side_);
  ASSERT_OK(allocator_->EndCapture());
  EXPECT_EQ(Stats().bytes_in_use, kPage);
  ASSERT_EQ(FAKE_CUDA(GraphDestroy, 10000)(graph), CUDA_SUCCESS);
  ASSERT_OK(allocator_->EmptyCache());
  EXPECT_EQ(Stats().pool_bytes, 0);
}

TEST_F(TensorAllocatorTest, ACaptureIsNotGivenAnOlderBlockThatIsFreedInIt) {
  void* const input = Allocate();
  ASSERT_OK(allocator_->BeginCapture());
  BeginCapture(side_);
  ASSERT_OK(allocator_->Free(input, main_));
  for (int i = 0; i < 3; ++i) EXPECT_NE(allocator_->Allocate(kPage, side_).value(), input);
  EXPECT_TRUE(absl::IsResourceExhausted(allocator_->Allocate(kPage, side_).status()));
  ASSERT_EQ(FAKE_CUDA(GraphDestroy, 10000)(EndCapture(side_)), CUDA_SUCCESS);
  ASSERT_OK(allocator_->EndCapture());
  EXPECT_EQ(Stats().bytes_in_use, 3 * kPage);
}

TEST_F(TensorAllocatorTest, AThreadOutsideACaptureGoesOnReusingItsMemory) {
  ASSERT_OK(allocator_->BeginCapture());
  for (int i = 0; i < 10; ++i) ASSERT_OK(allocator_->Free(Allocate(kLimit), main_));
  ASSERT_OK(allocator_->EndCapture());
  EXPECT_EQ(Stats().bytes_in_use, 0);
}

TEST_F(TensorAllocatorTest, RecordStreamRefusesOthersMemoryAndAnotherDevicesStream) {
  int other = 0;
  EXPECT_TRUE(absl::IsNotFound(allocator_->RecordStream(&other, side_)));
  void* const block = Allocate();
  ASSERT_OK_AND_ASSIGN(const auto elsewhere, second_->CreateStream());
  EXPECT_THAT(
      allocator_->RecordStream(block, static_cast<CUstream>(elsewhere->native_handle())).message(),
      testing::HasSubstr("another device"));
  EXPECT_OK(allocator_->Free(block, main_));
  EXPECT_EQ(Stats().bytes_in_use, 0);
}

TEST_F(TensorAllocatorTest, BusyHolesServeARequestWithoutAWait) {
  void* const blocks[] = {Allocate(), Allocate(), Allocate(), Allocate()};
  const std::promise<void> release = Stall(main_);
  ASSERT_OK(allocator_->Free(blocks[0], main_));
  ASSERT_OK(allocator_->Free(blocks[2], main_));
  EXPECT_OK(allocator_->Allocate(2 * kPage, main_));
  EXPECT_TRUE(absl::IsResourceExhausted(allocator_->Allocate(1, main_).status()));
}

// Any stream may still be reading through a view, so none is unmapped before the device has been
// waited for. They must not pile up for that.
TEST_F(TensorAllocatorTest, ViewsAreUnmappedOnlyAfterAWaitForTheDeviceAndDoNotPileUp) {
  constexpr uint64_t kRoom = 64 * kPage;
  ASSERT_OK_AND_ASSIGN(allocator_, TensorAllocator::Create(*first_, {.limit_bytes = kRoom}));
  std::vector<void*> blocks(8);
  std::mt19937 random(1);
  while (Stats().moved_bytes < 60 * kRoom) {
    void*& block = blocks[random() % blocks.size()];
    if (block != nullptr) {
      ASSERT_OK(allocator_->Free(block, main_));
    }
    block = allocator_->Allocate((1 + random() % 15) * kPage, main_).value_or(nullptr);
    ASSERT_TRUE(DeviceWaits() > 0 || fake_->CallCount("cuMemUnmap") == 0);
  }
  EXPECT_GT(DeviceWaits(), 0);
  EXPECT_LE(Stats().address_space_bytes, 32 * kRoom);
}

TEST_F(TensorAllocatorTest, ATraceHasTheBlocksThatWereAllocatedWhileItRan) {
  const std::string path = testing::TempDir() + "/tensors.csv";
  void* const earlier = Allocate(1);
  EXPECT_FALSE(allocator_->StartTrace(path + "/no/such/folder").ok());
  ASSERT_OK(allocator_->StartTrace(path));
  EXPECT_TRUE(absl::IsFailedPrecondition(allocator_->StartTrace(path)));
  void* const first = Allocate(100);
  void* const second = Allocate(200);
  ASSERT_OK(allocator_->RecordStream(first, side_));
  ASSERT_OK(allocator_->Free(earlier, main_));
  ASSERT_OK(allocator_->Free(first, main_));
  ASSERT_OK(allocator_->StopTrace());
  ASSERT_OK(allocator_->Free(second, main_));
  EXPECT_TRUE(absl::IsFailedPrecondition(allocator_->StopTrace()));

  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  EXPECT_EQ(text.str(), "op,id,bytes,stream\nalloc,0,100,0\nalloc,1,200,0\nfree,0,100,1\n");
}

}  // namespace
}  // namespace sluice::torch
