// A lock for the allocator's fast path. Everything else uses Mutex.
#pragma once

#include <atomic>
#include <type_traits>

#include "absl/base/attributes.h"
#include "absl/base/optimization.h"
#include "absl/base/thread_annotations.h"

namespace sluice::internal {

// For sections of a few nanoseconds that one thread nearly always has to itself. It costs one
// atomic exchange, where a mutex costs two, and that is a third of an allocation's time.
class ABSL_LOCKABLE SpinLock {
 public:
  void Lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() {
    if (ABSL_PREDICT_FALSE(locked_.exchange(true, std::memory_order_acquire))) LockSlowly();
  }
  void Unlock() ABSL_UNLOCK_FUNCTION() { locked_.store(false, std::memory_order_release); }

  // Calls `work` under the lock if that is free, and otherwise gives an empty result. Unlike Lock,
  // this makes no call, so its caller may need no stack frame.
  template <typename Work>
  ABSL_ATTRIBUTE_ALWAYS_INLINE std::invoke_result_t<Work> RunIfFree(Work work)
      ABSL_NO_THREAD_SAFETY_ANALYSIS {
    if (ABSL_PREDICT_FALSE(locked_.exchange(true, std::memory_order_acquire))) return {};
    const auto result = work();
    Unlock();
    return result;
  }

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
