// The Engine: a TensorAllocator for each card, and what lies between cards and between processes.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common_runtime/interop/per_device.h"
#include "common_runtime/interop/tensors/engine.h"
#include "common_runtime/interop/tensors/named_pool.h"
#include "common_runtime/interop/tensors/tensor_allocator.h"
#include "common_runtime/sharing/descriptor_exchange.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/base/spin_lock.h"
#include "stream_executor/platform.h"

namespace sluice::tensors {

class ProcessEngine final : public Engine {
 public:
  // `platform` is called when a card is first used, so that the process may fork until then.
  explicit ProcessEngine(Platform& (*platform)() = internal::ProcessCudaPlatform)
      : allocators_(platform) {}

  // For each card. Zero is the whole card.
  absl::Status SetLimit(uint64_t bytes);
  // Null if the card is not in use.
  TensorAllocator* FindAllocator(int device) { return allocators_.Find(device); }
  absl::StatusOr<TensorAllocator*> EnsureAllocator(int device);

  // Between these, the thread's tensors and graphs on the card go to a named pool, which it keeps.
  // The latest that it has entered counts.
  static void Enter(int device, NamedPoolId pool);
  static absl::Status Leave(int device, NamedPoolId pool);
  // Zero if there is none.
  static NamedPoolId EnteredPool(int device);

  void Attach(Framework& framework) override { framework_ = &framework; }
  Change Allocate(int device, uint64_t bytes, uint64_t padding_bytes, NativeStream stream,
                  Origin origin) override;
  std::optional<Change> Free(void* address) override;
  bool RecordStream(void* address, int stream_device, NativeStream stream) override;
  std::optional<LiveTensor> Find(const void* address) override;
  void EmptyCache(PoolId pool) override;
  void SetFraction(int device, double fraction) override;
  double GetFraction(int device) override;
  uint64_t GetRoom(int device) override;
  Statistics GetStatistics(int device) override;
  void ResetPeaks(int device) override;
  void ResetSums(int device) override;
  std::vector<Segment> ListSegments(int device) override;
  void RetainPool(int device, PoolId pool, std::shared_ptr<SegmentSource> source) override;
  void BeginRoute(int device, PoolId pool, Filter filter,
                  std::optional<NativeStream> capture) override;
  void EndRoute(int device, PoolId pool) override;
  void ReleasePool(int device, PoolId pool) override;
  int CountPoolUsers(int device, PoolId pool) override;
  void SetPoolLends(int device, PoolId pool, bool lends) override;
  void KeepSegmentsWhole(int device, PoolId pool) override;
  std::vector<void*> ListPoolTensors(int device, PoolId pool) override;
  std::shared_ptr<const Checkpoint> SavePool(int device, PoolId pool) override;
  Restoration RestorePool(int device, const Checkpoint& checkpoint) override;
  void EnablePeerAccess(int device, int owner) override;
  Export ExportTensor(void* address) override;
  std::shared_ptr<void> Import(int device, const std::string& handle) override;

 private:
  // These raise the error, if there is one.
  void Check(const absl::Status& status);
  template <typename T>
  T Check(absl::StatusOr<T> result);
  TensorAllocator& Allocator(int device);

  // Null if there is no such tensor.
  TensorAllocator* OwnerOf(const void* address);
  // Whether `stream` means the same on every thread, and under the card's primary context.
  bool HasFixedMeaning(NativeStream stream);
  absl::StatusOr<internal::DescriptorServer*> EnsureServer();

  Framework* framework_ = nullptr;
  std::atomic<uint64_t> limit_bytes_{0};
  internal::PerDevice<TensorAllocator> allocators_;

  // Each call of EmptyCache counts for every card, also one that is not in use.
  internal::Mutex empties_mutex_;
  int64_t empties_ ABSL_GUARDED_BY(empties_mutex_) = 0;
  absl::flat_hash_map<int, int64_t> empties_at_reset_ ABSL_GUARDED_BY(empties_mutex_);

  // A free does not say which card it is for, and must not wait for the lock of another.
  internal::SpinLock owners_lock_;
  absl::flat_hash_map<const void*, TensorAllocator*> owners_ ABSL_GUARDED_BY(owners_lock_);

  internal::Mutex imports_mutex_;
  // By device and ticket.
  absl::flat_hash_map<std::pair<int, std::string>, std::weak_ptr<void>> imports_
      ABSL_GUARDED_BY(imports_mutex_);

  internal::Mutex server_mutex_;
  std::shared_ptr<internal::DescriptorServer> server_ ABSL_GUARDED_BY(server_mutex_);
};

}  // namespace sluice::tensors
