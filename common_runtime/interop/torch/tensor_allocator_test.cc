#include "common_runtime/interop/torch/tensor_allocator.h"

#include <cstdint>
#include <fstream>
#include <future>
#include <memory>
#include <sstream>
#include <string>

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
  // A stream that is first met in a capture cannot be identified, and keeps the block for good.
  ASSERT_OK(allocator_->Free(allocator_->Allocate(1, side_).value(), side_));
  void* const block = Allocate();
  ASSERT_OK(allocator_->BeginCapture());
  BeginCapture(side_);
  ASSERT_OK(allocator_->RecordStream(block, side_));
  ASSERT_OK(allocator_->Free(block, main_));
  CUgraph graph = EndCapture(side_);
  ASSERT_OK(allocator_->EndCapture());
  ASSERT_OK(allocator_->Free(allocator_->Allocate(1, side_).value(), side_));
  EXPECT_EQ(Stats().bytes_in_use, kPage);
  ASSERT_EQ(FAKE_CUDA(GraphDestroy, 10000)(graph), CUDA_SUCCESS);
  EXPECT_EQ(Stats().bytes_in_use, 0);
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

TEST_F(TensorAllocatorTest, ATraceHasTheBlocksThatWereAllocatedWhileItRan) {
  const std::string path = testing::TempDir() + "/tensors.csv";
  Recorder& recorder = allocator_->recorder();
  void* const earlier = Allocate(1);
  EXPECT_FALSE(recorder.Start(path + "/no/such/folder").ok());
  ASSERT_OK(recorder.Start(path));
  EXPECT_TRUE(absl::IsFailedPrecondition(recorder.Start(path)));
  void* const first = Allocate(100);
  void* const second = Allocate(200);
  ASSERT_OK(allocator_->RecordStream(first, side_));
  ASSERT_OK(allocator_->Free(earlier, main_));
  ASSERT_OK(allocator_->Free(first, main_));
  ASSERT_OK(recorder.Stop());
  ASSERT_OK(allocator_->Free(second, main_));
  EXPECT_TRUE(absl::IsFailedPrecondition(recorder.Stop()));

  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  EXPECT_EQ(text.str(), "op,id,bytes,stream\nalloc,0,100,0\nalloc,1,200,0\nfree,0,100,1\n");
}

}  // namespace
}  // namespace sluice::torch
