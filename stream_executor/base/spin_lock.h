// A lock for the allocator's short sections. Everything else uses Mutex.
#pragma once

#include <atomic>

#include "absl/base/optimization.h"
#include "absl/base/thread_annotations.h"

namespace sluice::internal {

// For sections of a few nanoseconds that one thread nearly always has to itself. It costs one
// atomic exchange, where a mutex costs two.
class ABSL_LOCKABLE SpinLock {
 public:
  void Lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() {
    if (ABSL_PREDICT_FALSE(locked_.exchange(true, std::memory_order_acquire))) LockSlowly();
  }
  void Unlock() ABSL_UNLOCK_FUNCTION() { locked_.store(false, std::memory_order_release); }

  // Clearing this unlocks.
  std::atomic<bool>& flag() { return locked_; }
  // What a waiter does after it has failed this many times.
  static void Pause(int tries);

 private:
  void LockSlowly();

  std::atomic<bool> locked_{false};
};

class ABSL_SCOPED_LOCKABLE SpinLockHolder {
 public:
  explicit SpinLockHolder(SpinLock& lock) ABSL_EXCLUSIVE_LOCK_FUNCTION(lock) : lock_(lock) {
    lock_.Lock();
  }
  SpinLockHolder(const SpinLockHolder&) = delete;
  SpinLockHolder& operator=(const SpinLockHolder&) = delete;
  ~SpinLockHolder() ABSL_UNLOCK_FUNCTION() { lock_.Unlock(); }

 private:
  SpinLock& lock_;
};

}  // namespace sluice::internal
