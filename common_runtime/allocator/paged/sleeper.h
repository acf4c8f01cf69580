// Puts one pool to sleep, and wakes it.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common_runtime/allocator/memory_pool.h"
#include "common_runtime/allocator/paged/host_copy.h"
#include "common_runtime/allocator/paged/pool_memory.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/core/executor_core.h"
#include "stream_executor/source_location.h"

namespace sluice::internal {

// Sleep takes these steps, and undoes them if any but the last fails:
//
//  1. The pool refuses requests, and streams refuse its addresses.
//  2. The host waits for the work that those streams have been given already.
//  3. The free pages go back to the driver for good.
//  4. The rest are copied to the host.
//  5. The page table gives them up.
//
// The pool has pages. Thread-safe.
class Sleeper {
 public:
  explicit Sleeper(PoolMemory& memory)
      : memory_(memory), parts_(CoreOf(memory.backing().executor())) {}

  absl::Status Sleep(const SleepOptions& options, SourceLocation location);
  // One attempt, with the errors of Allocator::DoAllocate. It sets `needed_bytes`.
  absl::Status TryWake(const WakeOptions& options, uint64_t& needed_bytes);

  // Keeps the pool from sleeping for as long as the result lives. It fails if it is asleep.
  absl::StatusOr<std::shared_ptr<void>> KeepAwake();

  uint64_t host_copy_bytes() const { return host_copy_bytes_; }

 private:
  void Reopen();
  absl::Status AwaitUses();
  absl::Status Evict(const SleepOptions& options) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  PoolMemory& memory_;
  ExecutorCore& parts_;
  std::atomic<uint64_t> host_copy_bytes_{0};

  Mutex mutex_;
  HostCopy copy_ ABSL_GUARDED_BY(mutex_){parts_};
  // The pool's count of allocations when the copy was last right.
  std::optional<uint64_t> allocations_at_copy_ ABSL_GUARDED_BY(mutex_);
  std::weak_ptr<void> kept_awake_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sluice::internal
