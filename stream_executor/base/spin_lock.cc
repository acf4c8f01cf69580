#include "stream_executor/base/spin_lock.h"

#include <atomic>
#include <chrono>
#include <thread>

namespace sluice::internal {

// A waiter soon sleeps: that lets a holder who was preempted run, and when many threads share the
// lock it lets one of them work at full speed.
void SpinLock::LockSlowly() {
  constexpr int kTriesBeforeSleep = 8;
  for (int tries = 0;; ++tries) {
    if (!locked_.load(std::memory_order_relaxed) &&
        !locked_.exchange(true, std::memory_order_acquire)) {
      return;
    }
    if (tries < kTriesBeforeSleep) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds(20));
    }
  }
}

}  // namespace sluice::internal
