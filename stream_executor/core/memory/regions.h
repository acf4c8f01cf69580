// Plain memory from the driver, for Executor::Allocate and for allocators that have no pages. A
// region is one such allocation.
#pragma once

#include <cstdint>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/core/device/device_link.h"
#include "stream_executor/core/order/reclaimer.h"
#include "stream_executor/memory_kind.h"

namespace sluice::internal {

// A device's plain regions of memory. The driver waits for the whole device when it frees one, so a
// region that a destructor lets go of becomes a spare: it serves a later request of about its size,
// or goes back to the driver when the device is idle or its memory is needed. Thread-safe.
class Regions {
 public:
  // An exact fit lets a sanitizer see where the region ends.
  enum class Fit : uint8_t { kClose, kExact };

  Regions(DeviceLink& device, Reclaimer& reclaimer) : device_(device), reclaimer_(reclaimer) {}

  // A spare, or else a new region. If no spare fits and they have come to much memory, they first
  // go back to the driver, which waits for the device.
  absl::StatusOr<void*> Allocate(MemoryKind kind, uint64_t bytes, Fit fit = Fit::kClose);

  // Free and Recycle take a region that no pending work uses, with the size that was asked for.
  absl::Status Free(MemoryKind kind, void* address, uint64_t bytes);
  // Makes the region a spare. `on_gone` is called once it has been reused or freed.
  void Recycle(MemoryKind kind, void* address, uint64_t bytes,
               absl::AnyInvocable<void() &&> on_gone = nullptr);

  uint64_t SpareBytes(MemoryKind kind);

 private:
  // Null if none fits.
  void* TakeSpare(MemoryKind kind, uint64_t bytes, Fit fit);
  absl::StatusOr<void*> TakeFromDriver(MemoryKind kind, uint64_t bytes, Fit fit);

  void NoteSize(void* address, uint64_t asked_bytes, uint64_t true_bytes);
  uint64_t TakeTrueSize(void* address, uint64_t asked_bytes);

  DeviceLink& device_;
  Reclaimer& reclaimer_;
  Mutex mutex_;
  // The sizes of the regions that are larger than was asked for.
  absl::flat_hash_map<void*, uint64_t> true_sizes_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sluice::internal
