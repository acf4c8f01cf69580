#include "common_runtime/interop/native_allocator.h"

#include <chrono>
#include <cstdint>
#include <future>
#include <memory>
#include <random>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "common_runtime/allocator/memory_pool.h"
#include "common_runtime/interop/native_stream_fixture.h"
#include "cuda.h"
#include "gtest/gtest.h"
#include "stream_executor/library/memory/stream_order.h"
#include "stream_executor/testing/fake_fixture.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::internal {
namespace {

constexpr uint64_t kPage = 2 << 20;

// The parameter says whether to use the announced calls, and make the announcements.
class NativeAllocatorTest : public test::NativeStreamTest,
                            public testing::WithParamInterface<bool> {
 protected:
  void SetUp() override {
    NativeStreamTest::SetUp();
    ASSERT_OK_AND_ASSIGN(allocator_, NativeAllocator::Create(*first_));
  }

  void TearDown() override {
    DestroyStreams();
    allocator_.reset();
    NativeStreamTest::TearDown();
  }

  void Destroy(CUstream stream) override {
    if (GetParam()) allocator_->ForgetStream(stream);
    NativeStreamTest::Destroy(stream);
  }

  void* Allocate(CUstream stream, uint64_t bytes = kPage) {
    const auto address = GetParam() ? allocator_->AllocateAnnounced(bytes, stream)
                                    : allocator_->Allocate(bytes, stream);
    EXPECT_OK(address);
    return address.value_or(nullptr);
  }
  absl::Status Free(void* address, CUstream stream) {
    return GetParam() ? allocator_->FreeAnnounced(address, stream)
                      : allocator_->Free(address, stream);
  }

  void BeginCapture(CUstream stream) override {
    if (GetParam()) {
      ASSERT_OK(allocator_->BeginCapture());
    }
    NativeStreamTest::BeginCapture(stream);
  }
  CUgraph EndCapture(CUstream stream) override {
    CUgraph graph = NativeStreamTest::EndCapture(stream);
    if (GetParam()) {
      EXPECT_OK(allocator_->EndCapture());
    }
    return graph;
  }

  uint64_t BytesInUse() { return allocator_->pool().stats().bytes_in_use; }

  std::unique_ptr<NativeAllocator> allocator_;
};

TEST_P(NativeAllocatorTest, ABusyBlockGoesToItsOwnStreamAtOnceAndToAnotherLater) {
  CUstream other = Create();
  for (CUstream stream : {Create(), CUstream{nullptr}, CU_STREAM_PER_THREAD}) {
    ASSERT_OK(allocator_->pool().Trim());
    void* const block = Allocate(stream);
    std::promise<void> release = Stall(stream);
    ASSERT_OK(Free(block, stream));
    EXPECT_EQ(Allocate(stream), block);
    ASSERT_OK(Free(block, stream));
    EXPECT_NE(Allocate(other), block);
    release.set_value();
    ASSERT_EQ(FAKE_CUDA(StreamSynchronize, 2000)(stream), CUDA_SUCCESS);
    EXPECT_EQ(Allocate(other), block);
  }
}

TEST_P(NativeAllocatorTest, ASiblingSleepsAfterTheStreamsWork) {
  ASSERT_OK_AND_ASSIGN(const auto weights, allocator_->CreateSibling("weights"));
  CUstream stream = Create();
  ASSERT_OK_AND_ASSIGN(void* const block, weights->Allocate(kPage, stream));
  BeginCapture(stream);
  EXPECT_ERROR(weights->Sleep(Contents::kKeep, stream), kFailedPrecondition, "capturing");
  EXPECT_EQ(FAKE_CUDA(GraphDestroy, 10000)(EndCapture(stream)), CUDA_SUCCESS);

  std::promise<void> release = Stall(stream);
  ASSERT_EQ(FAKE_CUDA(MemsetD8Async, 3020)(reinterpret_cast<CUdeviceptr>(block), 4, 1, stream),
            CUDA_SUCCESS);
  std::thread sleeper([&] { EXPECT_OK(weights->Sleep(Contents::kKeep, stream)); });
  std::this_thread::sleep_for(std::chrono::milliseconds(10));
  release.set_value();
  sleeper.join();
  EXPECT_EQ(allocator_->pool().source_stats().held_bytes, 0);
  ASSERT_OK(weights->pool().Wake());
  EXPECT_EQ(*static_cast<char*>(block), 4);
  EXPECT_OK(weights->Free(block, stream));
}

TEST_P(NativeAllocatorTest, EachThreadsDefaultStreamIsItsOwn) {
  void* const block = Allocate(CU_STREAM_PER_THREAD);
  const std::promise<void> release = Stall(CU_STREAM_PER_THREAD);
  ASSERT_OK(Free(block, CU_STREAM_PER_THREAD));
  std::thread([&] { EXPECT_NE(Allocate(CU_STREAM_PER_THREAD), block); }).join();
}

TEST_P(NativeAllocatorTest, ANewStreamWithAnOldHandleGetsNoBusyBlock) {
  CUstream old = Create();
  void* const block = Allocate(old);
  std::promise<void> release = Stall(old);
  ASSERT_OK(Free(block, old));
  Destroy(old);
  ASSERT_OK(allocator_->pool().Trim());
  ASSERT_EQ(Create(), old);
  EXPECT_NE(Allocate(old), block);
  release.set_value();
  ASSERT_OK(first_->Synchronize());
  EXPECT_EQ(Allocate(old), block);
}

// The wait is the last thing that the second stream is given, so only a mark after it covers it.
TEST_P(NativeAllocatorTest, ABlockTakenBehindAWaitStaysBusyForAThirdStream) {
  ASSERT_OK_AND_ASSIGN(const auto ballast,
                       first_->Allocate<char>(first_->GetMemoryInfo()->free_bytes - kPage));
  CUstream stalled = Create();
  void* const block = Allocate(stalled);
  const std::promise<void> release = Stall(stalled);
  ASSERT_OK(Free(block, stalled));
  for (CUstream stream : {Create(), Create()}) {
    EXPECT_EQ(Allocate(stream), block);
    EXPECT_EQ(FAKE_CUDA(StreamQuery, 2000)(stream), CUDA_ERROR_NOT_READY);
    ASSERT_OK(Free(block, stream));
  }
}

TEST_P(NativeAllocatorTest, AGraphKeepsWhatWasAllocatedOrFreedDuringItsCapture) {
  CUstream stream = Create();
  CUstream other = Create();
  void* const earlier = Allocate(stream);
  ASSERT_OK(Free(Allocate(stream), stream));

  BeginCapture(stream);
  void* const temporary = Allocate(stream);
  void* const output = Allocate(stream);
  ASSERT_OK(Free(temporary, stream));
  ASSERT_OK(Free(earlier, stream));
  EXPECT_ERROR(Free(earlier, stream), kInvalidArgument, "freed already");
  std::thread([&] {
    EXPECT_OK(Free(Allocate(other, 3 * kPage), other));
    EXPECT_OK(allocator_->pool().Trim());
  }).join();
  CUgraph graph = EndCapture(stream);

  ASSERT_OK(Free(output, stream));
  EXPECT_ERROR(Free(output, stream), kInvalidArgument, "freed already");
  EXPECT_EQ(BytesInUse(), 3 * kPage);
  ASSERT_EQ(FAKE_CUDA(GraphDestroy, 10000)(graph), CUDA_SUCCESS);
  EXPECT_EQ(BytesInUse(), 0);
  ASSERT_OK(allocator_->pool().Trim());
  EXPECT_EQ(allocator_->pool().stats().pool_bytes, 0);
}

TEST_P(NativeAllocatorTest, ACaptureReusesWhatItsStreamHasFreed) {
  CUstream stream = Create();
  BeginCapture(stream);
  void* cache = Allocate(stream);
  constexpr uint64_t kSteps = 40;
  for (uint64_t pages = 2; pages <= kSteps; ++pages) {
    ASSERT_OK(Free(std::exchange(cache, Allocate(stream, pages * kPage)), stream));
  }
  CUgraph graph = EndCapture(stream);
  EXPECT_EQ(allocator_->pool().stats().bytes_in_use, (2 * kSteps - 1) * kPage);
  ASSERT_OK(Free(cache, stream));
  ASSERT_EQ(FAKE_CUDA(GraphDestroy, 10000)(graph), CUDA_SUCCESS);
  EXPECT_EQ(allocator_->pool().stats().bytes_in_use, 0);
}

TEST_P(NativeAllocatorTest, ABlockFreedInACaptureStillWaitsForTheWorkBeforeIt) {
  CUstream stream = Create();
  CUstream other = Create();
  void* const block = Allocate(stream);
  const std::promise<void> release = Stall(stream);
  BeginCapture(stream);
  ASSERT_OK(Free(block, stream));
  ASSERT_EQ(FAKE_CUDA(GraphDestroy, 10000)(EndCapture(stream)), CUDA_SUCCESS);
  EXPECT_NE(Allocate(other), block);
  Allocate(stream, 3 * kPage);
  EXPECT_NE(Allocate(other), block);
  EXPECT_EQ(BytesInUse(), 5 * kPage);
}

TEST_P(NativeAllocatorTest, AFreeInAnUnknownStreamsCaptureIsNotCreditedToItsSuccessor) {
  void* const block = Allocate(Create());
  CUstream old = Create();
  const std::promise<void> release = Stall(old);
  BeginCapture(old);
  ASSERT_OK(Free(block, old));
  ASSERT_EQ(FAKE_CUDA(GraphDestroy, 10000)(EndCapture(old)), CUDA_SUCCESS);
  Destroy(old);
  ASSERT_EQ(Create(), old);
  EXPECT_NE(Allocate(old), block);
  EXPECT_NE(Allocate(old), block);
}

TEST_P(NativeAllocatorTest, BlocksFreedInCapturesOfStreamsThatAreGoneComeBack) {
  CUstream lasting = Create();
  auto free_in_a_capture = [&](bool was_named_before) {
    CUstream stream = Create();
    void* const block = Allocate(was_named_before ? stream : lasting, 16 * kPage);
    BeginCapture(stream);
    ASSERT_OK(Free(block, stream));
    ASSERT_EQ(FAKE_CUDA(GraphDestroy, 10000)(EndCapture(stream)), CUDA_SUCCESS);
    Destroy(stream);
  };
  for (int i = 0; i < 20; ++i) free_in_a_capture(i % 2 == 0);
  EXPECT_EQ(BytesInUse(), 0);
  EXPECT_LE(allocator_->pool().stats().peak_pool_bytes, 48 * kPage);
  ASSERT_OK(allocator_->pool().Trim());
  EXPECT_EQ(allocator_->pool().stats().pool_bytes, 0);

  // A request that has nothing else gets the block.
  ASSERT_OK_AND_ASSIGN(const auto ballast,
                       first_->Allocate<char>(first_->GetMemoryInfo()->free_bytes - 16 * kPage));
  for (int i = 0; i < 3; ++i) free_in_a_capture(/*was_named_before=*/false);
}

TEST_P(NativeAllocatorTest, ManyLiveStreamsAreNotAdoptedAgainAndAgain) {
  for (int i = 0; i < 100; ++i) Create();
  for (int round = 0; round < 3; ++round) {
    fake_->ResetCallCounts();
    for (CUstream stream : streams_) ASSERT_OK(Free(Allocate(stream), stream));
  }
  EXPECT_EQ(fake_->CallCount("cuStreamGetCtx"), 0);
}

TEST_P(NativeAllocatorTest, ShortLivedStreamsDoNotPileUp) {
  for (int i = 0; i < 200; ++i) {
    CUstream stream = Create();  // Left open, so that each has a handle of its own.
    ASSERT_OK(Free(Allocate(stream), stream));
    ASSERT_EQ(FAKE_CUDA(StreamSynchronize, 2000)(stream), CUDA_SUCCESS);
    if (GetParam()) allocator_->ForgetStream(stream);
  }
  EXPECT_LT(PointsOfEveryStream(*first_).size(), 70);
  EXPECT_LT(allocator_->pool().stats().peak_pool_bytes, 70 * kPage);
}

TEST_P(NativeAllocatorTest, ThreadsShareStreamsAndBothPairs) {
  CUstream streams[] = {Create(), Create()};
  std::vector<std::thread> threads(4);
  for (uint32_t t = 0; t < threads.size(); ++t) {
    threads[t] = std::thread([&, t] {
      std::mt19937 random(t);
      for (int i = 0; i < 200; ++i) {
        void* const block = Allocate(streams[random() % 2], 1 + random() % kPage);
        EXPECT_OK(i % 4 == 0 ? allocator_->Free(block, streams[0])
                             : Free(block, streams[random() % 2]));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(BytesInUse(), 0);
}

TEST_P(NativeAllocatorTest, MistakesAreReported) {
  int foreign = 0;
  EXPECT_ERROR(Free(&foreign, Create()), kInvalidArgument, "no live block");
  EXPECT_ERROR(allocator_->EndCapture(), kFailedPrecondition, "no capture");
  ASSERT_OK_AND_ASSIGN(const auto elsewhere, second_->CreateStream());
  EXPECT_ERROR(allocator_->AllocateAnnounced(1, static_cast<CUstream>(elsewhere->native_handle())),
               kInvalidArgument, "another device");
}

INSTANTIATE_TEST_SUITE_P(, NativeAllocatorTest, testing::Bool(), [](const auto& announced) {
  return announced.param ? "Announced" : "AnyStream";
});

}  // namespace
}  // namespace sluice::internal
