// Named pools.

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common_runtime/allocator/memory_pool.h"
#include "common_runtime/interop/tensors/counters.h"
#include "common_runtime/interop/tensors/engine.h"
#include "common_runtime/interop/tensors/named_pool.h"
#include "common_runtime/interop/tensors/tensor_allocator.h"
#include "common_runtime/interop/tensors/tensor_exchange.h"
#include "common_runtime/interop/tensors/tensor_fixture.h"
#include "common_runtime/sharing/descriptor_exchange.h"
#include "cuda.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::tensors {
namespace {

class TensorSleepTest : public TensorTest {
 protected:
  void SetUp() override {
    TensorTest::SetUp();
    ASSERT_OK_AND_ASSIGN(named_, allocator_->CreateNamedPool("weights"));
  }

  absl::StatusOr<Change> Request(uint64_t bytes, CUstream stream, Destination destination) {
    return allocator_->Allocate(bytes, stream, nullptr, 0, destination);
  }
  char* InPool(uint64_t bytes = kPage, CUstream stream = nullptr, bool stays_awake = false) {
    return static_cast<char*>(
        Request(bytes, stream != nullptr ? stream : main_, {named_, stays_awake})->address);
  }
  void BeginGraphInPool() {
    allocator_->BeginRoute(
        kPool, [this](CUstream stream) { return stream == side_; }, side_, named_);
    BeginCapture(side_);
  }
  absl::Status Sleep() { return allocator_->Sleep(named_, Contents::kKeep); }
  absl::Status Wake() { return allocator_->Wake(named_, /*keeps_host_copy=*/false); }
  uint64_t Allocated() { return CurrentTotal(allocator_->GetStatistics().allocated_bytes); }

  NamedPoolId named_ = 0;
};

TEST_F(TensorSleepTest, AnAddressNamesItsPool) {
  const auto inside = reinterpret_cast<uint64_t>(InPool());
  const auto outside = reinterpret_cast<uint64_t>(Allocate(kPage));
  ASSERT_OK(Sleep());
  EXPECT_EQ(allocator_->NamedPoolAt(inside + kPage - 1), named_);
  for (const uint64_t other : {outside, inside - 1, inside + kPage, uint64_t{0}, ~uint64_t{0}}) {
    EXPECT_EQ(allocator_->NamedPoolAt(other), 0);
  }
}

TEST_F(TensorSleepTest, TwoPoolsTakeTurnsAndASleepingOneCountsForNothing) {
  char* const weights = InPool(3 * kPage);
  weights[3 * kPage - 1] = 7;
  EXPECT_EQ(Allocate(2 * kPage), nullptr);
  ASSERT_OK(Sleep());
  EXPECT_TRUE(allocator_->IsAsleep(named_));
  EXPECT_EQ(Reserved() + Allocated() + Active(), 0);
  EXPECT_EQ(allocator_->GetAllocatorStats().sleeping_bytes, 3 * kPage);
  EXPECT_EQ(allocator_->GetRoom().value(), kLimit);
  EXPECT_ERROR(Request(1, main_, {named_}), kFailedPrecondition, "asleep");

  void* const rival = Allocate(kLimit);
  EXPECT_ERROR(Wake(), kResourceExhausted, "weights");
  EXPECT_EQ(Reserved(), kLimit);
  Free(rival);
  ASSERT_OK(Wake());
  EXPECT_EQ(weights[3 * kPage - 1], 7);
  EXPECT_EQ(Allocated(), 3 * kPage);
  EXPECT_EQ(allocator_->GetRoom().value(), kPage);
  EXPECT_EQ(allocator_->GetAllocatorStats().peak_pool_bytes, kLimit);
  Free(weights);
  EXPECT_EQ(ReservedAfterEmptying() + Allocated() + Active(), 0);
}

TEST_F(TensorSleepTest, SleepWaitsForAStreamThatItWasNeverToldOf) {
  ExpectAWaitForAnUnseenReader(InPool(), [&] { EXPECT_OK(Sleep()); });
}

TEST_F(TensorSleepTest, AStitchedTensorCanBeFreedInItsSleep) {
  char* const tensors[] = {InPool(), InPool(), InPool(), InPool()};
  Free(tensors[0]);
  Free(tensors[2]);
  char* const stitched = InPool(2 * kPage);
  tensors[3][0] = 3;
  ASSERT_OK(Sleep());
  Free(stitched);
  EXPECT_EQ(Reserved() + Allocated() + Active(), 0);
  ASSERT_OK(Wake());
  EXPECT_EQ(tensors[3][0], 3);
  EXPECT_EQ(Reserved(), 2 * kPage);
  EXPECT_EQ(Active(), 2 * kPage);
}

TEST_F(TensorSleepTest, AReleasedPoolGoesWithItsLastTensor) {
  for (const bool is_asleep : {false, true}) {
    char* const tensor = InPool();
    ASSERT_OK(is_asleep ? Sleep() : absl::OkStatus());
    allocator_->ReleaseNamedPool(named_);
    Free(tensor);
    EXPECT_EQ(Reserved() + allocator_->GetAllocatorStats().host_copy_bytes, 0);
    EXPECT_THAT(allocator_->ListSegments(), testing::IsEmpty());
    ASSERT_OK_AND_ASSIGN(named_, allocator_->CreateNamedPool("next"));
  }
}

TEST_F(TensorSleepTest, AGraphSleepsButWhatALibraryKeepsDoesNot) {
  char* const eager_workspace = InPool(kPage, main_, /*stays_awake=*/true);
  BeginGraphInPool();
  char* const output = InPool(kPage, side_);
  char* const workspace = InPool(kPage, side_, /*stays_awake=*/true);
  EXPECT_ERROR(Sleep(), kFailedPrecondition, "being captured");
  EndGraph();
  output[0] = 5;
  ASSERT_OK(Sleep());
  EXPECT_EQ(Allocated(), 2 * kPage);
  eager_workspace[0] = workspace[0] = 1;
  ASSERT_OK(Wake());
  EXPECT_EQ(output[0], 5);

  // The graph still writes to its workspace.
  for (void* tensor : {eager_workspace, workspace, output}) Free(tensor);
  EXPECT_EQ(ReservedAfterEmptying(), 2 * kPage);
  allocator_->ReleaseNamedPool(named_);
  ASSERT_OK(allocator_->ReleasePool(kPool));
  EXPECT_EQ(ReservedAfterEmptying(), 0);
}

TEST_F(TensorSleepTest, GraphsThatShareMemoryMustShareTheirPool) {
  BeginGraphInPool();
  InPool(kPage, side_);
  EndGraph();
  BeginGraph();
  EXPECT_ERROR(Request(1, side_, {}), kFailedPrecondition, "was captured in the pool 'weights'");
  EndGraph();
  ASSERT_OK(Sleep());
  BeginGraphInPool();
  EXPECT_ERROR(Request(1, side_, {named_}), kFailedPrecondition, "asleep");
  EndGraph();
}

TEST_F(TensorSleepTest, ItDoesNotSleepUnderAReceiver) {
  ASSERT_OK_AND_ASSIGN(const auto server, internal::DescriptorServer::Start());
  VirtualMemory& memory = *first_->GetVirtualMemory().value();
  char* const tensor = InPool();
  ASSERT_OK_AND_ASSIGN(const Export sent, allocator_->ExportTensor(tensor, *server));
  for (char round = 1; round <= 2; ++round) {
    tensor[0] = round;
    ASSERT_OK_AND_ASSIGN(auto received, ReceivePages(sent.ticket, memory));
    EXPECT_EQ(static_cast<char*>(received.get())[sent.offset], round);
    EXPECT_ERROR(Sleep(), kFailedPrecondition, "another process still has");
    received.reset();
    ASSERT_OK(Sleep());
    EXPECT_ERROR(ReceivePages(sent.ticket, memory), kFailedPrecondition, "asleep");
    EXPECT_ERROR(allocator_->ExportTensor(tensor, *server), kFailedPrecondition, "asleep");
    ASSERT_OK(Wake());
  }
}

}  // namespace
}  // namespace sluice::tensors
