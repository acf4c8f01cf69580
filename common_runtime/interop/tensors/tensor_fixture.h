#pragma once

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <future>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "common_runtime/interop/native_stream_fixture.h"
#include "common_runtime/interop/tensors/counters.h"
#include "common_runtime/interop/tensors/engine.h"
#include "common_runtime/interop/tensors/tensor_allocator.h"
#include "cuda.h"
#include "gtest/gtest.h"
#include "stream_executor/testing/fake_fixture.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::tensors {

inline constexpr uint64_t kPage = 2 << 20;
inline constexpr uint64_t kLimit = 4 * kPage;
inline constexpr PoolId kPool{1, 0};

struct RecordingFramework final : Framework {
  void OnEvent(const Event& event) override { events.push_back(event); }
  void FreeUnusedTensors() override {}
  bool StaysAwake(uint64_t /*bytes*/) override { return false; }
  double FirstFraction() override { return first_fraction; }
  std::vector<Owner> FindOwners(int /*device*/) override { return owners; }
  [[noreturn]] void Raise(const Failure& /*failure*/) override { std::abort(); }

  std::vector<Event> events;
  std::vector<Owner> owners;
  double first_fraction = 1;
};

// Plays PyTorch, on a card with a limit of four pages.
class TensorTest : public test::NativeStreamTest {
 protected:
  void SetUp() override {
    NativeStreamTest::SetUp();
    SetLimit(kLimit);
    main_ = Create();
    side_ = Create();
  }
  void TearDown() override {
    allocator_.reset();
    DestroyStreams();
    NativeStreamTest::TearDown();
  }

  void SetLimit(uint64_t bytes) {
    ASSERT_OK_AND_ASSIGN(allocator_, TensorAllocator::Create(*first_, framework_, bytes));
  }

  // Null if it does not fit.
  void* Allocate(uint64_t bytes, CUstream stream) {
    const absl::StatusOr<Change> change = allocator_->Allocate(bytes, stream, nullptr);
    EXPECT_TRUE(change.ok() || absl::IsResourceExhausted(change.status())) << change.status();
    return change.value_or(Change()).address;
  }
  void* Allocate(uint64_t bytes = kPage) { return Allocate(bytes, main_); }
  void Free(void* address) { EXPECT_TRUE(allocator_->Free(address).has_value()); }
  void Record(void* address, CUstream stream) {
    EXPECT_TRUE(allocator_->RecordStream(address, {first_, stream}));
  }

  uint64_t Reserved() { return CurrentTotal(allocator_->GetStatistics().reserved_bytes); }
  uint64_t Active() { return CurrentTotal(allocator_->GetStatistics().active_bytes); }
  uint64_t ReservedAfterEmptying() {
    EXPECT_OK(allocator_->EmptyCache());
    return Reserved();
  }
  int64_t DeviceWaits() { return fake_->CallCount("cuMemFreeHost"); }

  // These capture on `side_`. The graph itself is dropped, since only its pool matters.
  void BeginGraph(PoolId pool = kPool) {
    allocator_->BeginRoute(pool, [this](CUstream stream) { return stream == side_; }, side_);
    BeginCapture(side_);
  }
  void StopCapturing() {
    EXPECT_EQ(FAKE_CUDA(GraphDestroy, 10000)(EndCapture(side_)), CUDA_SUCCESS);
  }
  void EndGraph(PoolId pool = kPool) {
    StopCapturing();
    EXPECT_OK(allocator_->EndRoute(pool));
  }
  void RouteAllTo(PoolId pool) {
    allocator_->BeginRoute(pool, [](CUstream) { return true; }, std::nullopt);
  }
  void StopRoutingTo(PoolId pool) {
    EXPECT_OK(allocator_->EndRoute(pool));
    EXPECT_OK(allocator_->ReleasePool(pool));
  }

  // Runs `call` while a stream that the allocator is never told of reads `block`, and expects the
  // call to wait for that read.
  void ExpectAWaitForAnUnseenReader(void* block, absl::FunctionRef<void()> call) {
    CUstream unseen = Create();
    std::promise<void> release = Stall(unseen);
    ASSERT_EQ(FAKE_CUDA(MemsetD8Async, 3020)(reinterpret_cast<CUdeviceptr>(block), 1, 1, unseen),
              CUDA_SUCCESS);
    fake_->ResetCallCounts();
    std::atomic<bool> has_returned{false};
    std::thread releaser([&] {
      while (!has_returned && DeviceWaits() == 0) std::this_thread::yield();
      EXPECT_FALSE(has_returned);
      release.set_value();
    });
    call();
    EXPECT_EQ(FAKE_CUDA(StreamQuery, 2000)(unseen), CUDA_SUCCESS);
    has_returned = true;
    releaser.join();
  }

  RecordingFramework framework_;
  std::unique_ptr<TensorAllocator> allocator_;
  CUstream main_ = nullptr;
  CUstream side_ = nullptr;
};

}  // namespace sluice::tensors
