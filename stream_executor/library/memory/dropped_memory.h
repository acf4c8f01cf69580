// How Sluice's own allocators give memory back without waiting, and get at what others have given
// back. Dropped memory is memory that has no owner any more, but that the driver does not have yet:
// work may still be using it, or freeing it would wait for the whole device.
#pragma once

#include <cstdint>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "stream_executor/executor.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/stream_point.h"

namespace sluice::internal {

// A handle on one device's dropped memory. It is cheap to copy, thread-safe, and valid as long as
// the executor is.
class DroppedMemory {
 public:
  using Task = absl::AnyInvocable<void() &&>;

  explicit DroppedMemory(Executor& executor) : parts_(CoreOf(executor)) {}

  // Dropping. These are safe in a destructor and in a host callback. `task` frees `bytes`, and runs
  // within some later call on the device.

  // Runs `task` once `last_uses` have passed. It must wait for nothing else.
  void ReleaseAfter(StreamPoints last_uses, uint64_t bytes, Task task,
                    MemoryKind kind = MemoryKind::kDevice) const;
  // For a task that waits for the whole device. It runs when that is idle, or the memory is needed.
  void ReleaseWhenIdle(uint64_t bytes, Task task) const;
  // Keeps a region from Executor::AllocateRegion, which no pending work uses, for a later request
  // of about its size. `on_gone` is called once it has been reused or freed.
  void Recycle(MemoryKind kind, void* address, uint64_t bytes, Task on_gone = nullptr) const;

  // Releasing, from the cheapest call to the dearest. In a host callback, RunDeferred and Poll do
  // nothing, and no other may be called.

  // Makes the frees that host callbacks had to put off.
  void RunDeferred() const;
  // Also releases what can go without waiting for a stream.
  void Poll() const;
  // Releases all that no pending work uses, although the driver may then wait for the device.
  void ReleasePassed() const;

  // See Reclaimer: an allocator calls these around giving the driver memory of its own.
  void BeginRelease(MemoryKind kind) const;
  void EndRelease(MemoryKind kind, uint64_t bytes) const;

  // The size of the regions that Recycle is keeping.
  uint64_t RecycledBytes(MemoryKind kind) const;

  // As Executor::AllocateRegion, but never larger than `bytes`, so that a sanitizer sees its end.
  absl::StatusOr<void*> AllocateExactRegion(MemoryKind kind, uint64_t bytes) const;
  // Tells observers of memory that goes back to the driver by another way than those above.
  void NotifyOfRelease(const void* address, uint64_t bytes) const;

 private:
  ExecutorCore& parts_;
};

}  // namespace sluice::internal
