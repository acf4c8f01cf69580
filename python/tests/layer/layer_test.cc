// Calls a layer as PyTorch does, through one release's libc10 and libc10_cuda. Its argument is the
// engine's library: the wheel's on a GPU, or the one over the fake driver.

#include <dlfcn.h>

#include <cstddef>
#include <cstdint>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "c10/core/CachingDeviceAllocator.h"
#include "c10/core/StorageImpl.h"
#include "c10/cuda/CUDACachingAllocator.h"
#include "c10/cuda/CUDAFunctions.h"
#include "c10/cuda/CUDAGuard.h"
#include "c10/cuda/CUDAStream.h"
#include "common_runtime/interop/tensors/engine.h"
#include "common_runtime/interop/torch/layer/install.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

// libtorch_cuda would call this.
namespace c10::cuda::_internal {
void setHasPrimaryContext(bool (*function)(DeviceIndex));
}  // namespace c10::cuda::_internal

namespace {

namespace caching = c10::cuda::CUDACachingAllocator;
using caching::TraceEntry;
using sluice::torch::sluice_torch_mark_hidden_storages;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

constexpr size_t kMiB = 1 << 20;
constexpr c10::MempoolId_t kPool{0, 1};

void* engine_library = nullptr;

template <typename Function>
Function* Find(const char* name) {
  return reinterpret_cast<Function*>(dlsym(engine_library, name));
}

c10::DataPtr Allocate(size_t bytes) { return c10::GetAllocator(c10::kCUDA)->allocate(bytes); }

std::shared_ptr<c10::GatheredContext> Gather() { return std::make_shared<c10::GatheredContext>(); }

class LayerTest : public testing::Test {
 protected:
  void TearDown() override {
    caching::recordHistory(false, nullptr, 1, caching::RecordContext::NEVER, true, {});
    caching::emptyCache();
    EXPECT_THAT(caching::snapshot().segments, testing::IsEmpty());
  }
};

TEST_F(LayerTest, BothRegistriesHaveItAndItCounts) {
  EXPECT_EQ(caching::name(), "sluice");
  c10::DeviceAllocator& accelerator = *c10::getDeviceAllocator(c10::kCUDA);
  accelerator.resetPeakStats(0);
  Allocate(8 * kMiB);
  const c10::DataPtr tensor = Allocate(1);
  EXPECT_EQ(tensor.get_deleter(), caching::get()->raw_deleter());
  const caching::DeviceStats stats = caching::getDeviceStats(0);
  EXPECT_EQ(stats.allocated_bytes[0].current, 512);
  EXPECT_EQ(stats.allocated_bytes[0].peak, 8 * kMiB);
  EXPECT_EQ(stats.max_split_size, -1);
  EXPECT_THAT([] { caching::getDeviceStats(100); },
              ThrowsMessage<c10::Error>(HasSubstr("Invalid device")));
}

TEST_F(LayerTest, AStorageRaisesItsErrorUntilThatIsTakenBack) {
  using sluice::torch::sluice_torch_set_storage_error;
  const auto storage = c10::make_intrusive<c10::StorageImpl>(
      c10::StorageImpl::use_byte_size_t(), kMiB, c10::GetAllocator(c10::kCUDA), false);
  const void* const address = storage->data();
  sluice_torch_set_storage_error(storage.get(), "asleep", true);
  for (const bool is_set : {true, false}) {
    sluice_torch_set_storage_error(storage.get(), "another error", is_set);
  }
  EXPECT_THAT([&] { storage->data(); }, ThrowsMessage<c10::Error>(HasSubstr("asleep")));
  EXPECT_THAT([&] { storage->mutable_data(); }, ThrowsMessage<c10::Error>(HasSubstr("asleep")));
  EXPECT_EQ(sluice::torch::sluice_torch_storage_address(storage.get()), address);
  sluice_torch_set_storage_error(storage.get(), "asleep", false);
  EXPECT_EQ(storage->mutable_data(), address);
  EXPECT_EQ(caching::getDeviceStats(0).allocated_bytes[0].current, kMiB);
}

TEST_F(LayerTest, ASnapshotHasBlocksStacksAndHistory) {
  caching::recordHistory(true, Gather, 3, caching::RecordContext::ALL, true, {"free_completed"});
  caching::setUserMetadata("step 1");
  Allocate(100);
  const c10::DataPtr tensor = Allocate(1000);
  const caching::SnapshotInfo snapshot = caching::snapshot();
  ASSERT_EQ(snapshot.segments.size(), 1);
  const caching::BlockInfo& block = snapshot.segments[0].blocks[0];
  EXPECT_EQ(block.requested_size, 1000);
  EXPECT_NE(block.context_when_allocated, nullptr);
  EXPECT_EQ(caching::getBaseAllocation(tensor.get(), nullptr), tensor.get());
  auto is = [](TraceEntry::Action action) {
    return AllOf(testing::Field(&TraceEntry::action_, action),
                 testing::Field(&TraceEntry::user_metadata_, "step 1"));
  };
  EXPECT_THAT(
      snapshot.device_traces[0],
      ElementsAre(is(TraceEntry::ALLOC), is(TraceEntry::FREE_REQUESTED), is(TraceEntry::ALLOC)));
#if SLUICE_TORCH_VERSION >= 214
  EXPECT_EQ(caching::getContextForPointer(tensor.get()), block.context_when_allocated);
  caching::annotateMemory(tensor.get(), "weights");
  EXPECT_EQ(caching::snapshot().device_traces[0].back().user_metadata_, "weights");
  EXPECT_THAT([&] { caching::allocateWithAddress(1, tensor.get()); },
              ThrowsMessage<c10::Error>(HasSubstr("without Sluice")));
#endif
}

TEST_F(LayerTest, RunningOutTellsObserversAndNamesOwners) {
  static size_t observed = 0;
  caching::attachOutOfMemoryObserver(
      [](int64_t, size_t bytes, size_t, size_t) { observed = bytes; });
  caching::recordHistory(true, Gather, 1, caching::RecordContext::STATE, true, {});
  caching::setMemoryFraction(0.01, 0);
  EXPECT_THAT(
      [] { Allocate(4096 * kMiB); },
      ThrowsMessage<c10::OutOfMemoryError>(AllOf(
          HasSubstr("CUDA out of memory. Tried to allocate 4.00 GiB"), HasSubstr("train.py:7"))));
  EXPECT_EQ(observed, 4096 * kMiB);
  caching::setMemoryFraction(1, 0);
}

TEST_F(LayerTest, APoolTellsTrackersOfItsSegmentsAndPassesOnTheirErrors) {
  static std::vector<TraceEntry::Action> actions;
  static bool refuses = false;
  caching::attachAllocatorTraceTracker([](const TraceEntry& entry) {
    if (entry.action_ != TraceEntry::SEGMENT_ALLOC && entry.action_ != TraceEntry::SEGMENT_FREE)
      return;
    actions.push_back(entry.action_);
    if (refuses) throw std::runtime_error("cannot register");
  });
  caching::createOrIncrefPool(0, kPool, nullptr);
  caching::beginAllocateToPool(0, kPool, [](cudaStream_t) { return true; });
  EXPECT_EQ(caching::getPoolUseCount(0, kPool), 2);
  Allocate(kMiB);
  refuses = true;
  EXPECT_THROW(Allocate(64 * kMiB), std::runtime_error);
  refuses = false;
  caching::endAllocateToPool(0, kPool);
  EXPECT_EQ(caching::snapshot(kPool).segments.size(), 2);
  caching::releasePool(0, kPool);
  caching::releasePool(0, kPool);
  caching::emptyCache(kPool);
  EXPECT_THAT(actions, ElementsAre(TraceEntry::SEGMENT_ALLOC, TraceEntry::SEGMENT_ALLOC,
                                   TraceEntry::SEGMENT_FREE, TraceEntry::SEGMENT_FREE));
}

TEST_F(LayerTest, ACheckpointGivesBackItsTensors) {
  caching::beginAllocateToPool(0, kPool, [](cudaStream_t) { return true; });
  c10::DataPtr tensor = Allocate(kMiB);
  void* const address = tensor.get();
  caching::endAllocateToPool(0, kPool);
  const auto state = caching::getCheckpointState(0, kPool);
  tensor.clear();
  EXPECT_FALSE(caching::checkPoolLiveAllocations(0, kPool, {address}));
  const caching::CheckpointDelta delta = caching::setCheckpointPoolState(0, state);
  EXPECT_EQ(delta.dataptrs_allocd.at(0).get(), address);
  EXPECT_TRUE(caching::checkPoolLiveAllocations(0, kPool, {address}));
  caching::releasePool(0, kPool);
}

TEST_F(LayerTest, AHandleOpensUntilItsTensorIsFreed) {
  c10::DataPtr tensor = Allocate(3 * kMiB);
  const std::string handle = caching::shareIpcHandle(tensor.get()).handle;
  std::shared_ptr<void> mapping = caching::getIpcDevPtr(handle);
  EXPECT_NE(mapping, nullptr);
  EXPECT_EQ(caching::getIpcDevPtr(handle), mapping);
  mapping.reset();
  tensor.clear();
  EXPECT_THAT([&] { caching::getIpcDevPtr(handle); },
              ThrowsMessage<c10::Error>(AllOf(HasSubstr("Sluice"), HasSubstr("freed"))));
}

// These need the fake.
using SleepingPoolTest = LayerTest;
using TwoCardTest = LayerTest;

// libc10 makes it, so that the release's own compiler has decided what is on the stack.
c10::intrusive_ptr<c10::StorageImpl> NewStorage(int64_t bytes) {
  return c10::make_storage_impl({}, bytes, {}, c10::GetAllocator(c10::kCUDA), true,
                                c10::Device(c10::kCUDA, 0));
}

void InNewPool(void (*block)(uint64_t pool)) {
  EXPECT_TRUE(Find<bool(decltype(block))>("sluice_fake_in_new_pool")(block));
}

bool IsUsable(const c10::intrusive_ptr<c10::StorageImpl>& storage) try {
  return storage->data() != nullptr;
} catch (const c10::Error&) {
  return false;
}

TEST_F(SleepingPoolTest, OnlyItsOwnStoragesAreMarkedAndOthersMarksStay) {
  InNewPool([](uint64_t pool) {
    static c10::intrusive_ptr<c10::StorageImpl> of_another_pool;
    InNewPool([](uint64_t) { of_another_pool = NewStorage(kMiB); });
    NewStorage(kMiB);
    const auto large = NewStorage(8 * kMiB);
    const auto small = NewStorage(1);
    const auto stale = NewStorage(1);
    const c10::DataPtr without_storage = Allocate(1);
    sluice::torch::sluice_torch_set_storage_error(stale.get(), "overwritten", true);
    for (const bool is_asleep : {true, false, true, false}) {
      sluice_torch_mark_hidden_storages(0, pool, is_asleep);
      EXPECT_NE(IsUsable(large), is_asleep);
      EXPECT_NE(IsUsable(small), is_asleep);
      EXPECT_FALSE(IsUsable(stale));
      EXPECT_TRUE(IsUsable(of_another_pool));
    }
    of_another_pool.reset();
  });
}

TEST_F(SleepingPoolTest, AnotherThreadMayFreeStoragesWhileTheyAreMarked) {
  InNewPool([](uint64_t pool) {
    for (int round = 0; round < 2000; ++round) {
      std::vector<c10::intrusive_ptr<c10::StorageImpl>> doomed(16);
      for (auto& storage : doomed) storage = NewStorage(1);
      std::thread freeing([&] { doomed.clear(); });
      for (const bool is_asleep : {true, false})
        sluice_torch_mark_hidden_storages(0, pool, is_asleep);
      freeing.join();
    }
    EXPECT_EQ(caching::getDeviceStats(0).allocated_bytes[0].current, 0);
  });
}

TEST_F(TwoCardTest, PeerAccessCoversPresentAndLaterPagesInOneDirection) {
  const auto can_write = Find<bool(int, void*)>("sluice_fake_can_write");
  const c10::DataPtr earlier = Allocate(kMiB);
  EXPECT_FALSE(can_write(1, earlier.get()));
  caching::enablePeerAccess(1, 0);
  EXPECT_TRUE(can_write(1, earlier.get()));
  EXPECT_TRUE(can_write(1, Allocate(64 * kMiB).get()));
  const c10::cuda::CUDAGuard second(1);
  EXPECT_FALSE(can_write(0, Allocate(kMiB).get()));
}

TEST_F(TwoCardTest, ACopyWithNoPeerAccessTakesThePeerForm) {
  const c10::DataPtr source = Allocate(1);
  const c10::cuda::CUDAGuard second(1);
  const c10::DataPtr copy = Allocate(1);
  EXPECT_EQ(copy.device().index(), 1);
  EXPECT_EQ(caching::getDeviceStats(1).allocated_bytes[0].current, 512);
  *static_cast<char*>(source.get()) = 7;
  ASSERT_EQ(caching::memcpyAsync(copy.get(), 1, source.get(), 0, 1, nullptr, false), cudaSuccess);
  EXPECT_EQ(*static_cast<char*>(copy.get()), 7);
}

TEST_F(TwoCardTest, ARecordHoldsATensorForAnotherCardsStream) {
  c10::DataPtr tensor = Allocate(2 * kMiB);
  void* const address = tensor.get();
  auto* const stream = static_cast<cudaStream_t>(Find<void*(int)>("sluice_fake_stall")(1));
  caching::recordStream(tensor, c10::cuda::getStreamFromExternal(stream, 1));
  tensor.clear();
  const c10::DataPtr other = Allocate(2 * kMiB);
  EXPECT_NE(other.get(), address);
  ASSERT_TRUE(Find<bool()>("sluice_fake_finish_stall")());
  EXPECT_EQ(Allocate(2 * kMiB).get(), address);
}

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  engine_library = argc == 2 ? dlopen(argv[1], RTLD_NOW) : nullptr;
  if (engine_library == nullptr) {
    std::cerr << "Usage: layer_test ENGINE_LIBRARY\n";
    return 2;
  }
  if (Find<void()>("sluice_fake_stall") == nullptr) GTEST_FLAG_SET(filter, "LayerTest.*");
  c10::cuda::_internal::setHasPrimaryContext([](c10::DeviceIndex) { return true; });
  auto find_owners = [](int, void* owners, sluice::torch::AddOwner add) {
    add(owners, "train.py:7", 1, 1);
  };
  auto* const engine = Find<sluice::tensors::Engine*()>("sluice_torch_engine")();
  if (const char* error = sluice::torch::sluice_torch_install(engine, find_owners)) {
    std::cerr << error << '\n';
    return 1;
  }
  caching::init(c10::cuda::device_count());
  return RUN_ALL_TESTS();
}
