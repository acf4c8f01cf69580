// A lock for the allocator's fast path, which one thread nearly always has to itself.
//
// An atomic exchange is a third of an allocation's time. So a thread that has taken the lock many
// times in a row is *favoured*, and from then on takes it with a plain store. Any other thread
// takes a spin lock, and first ends the favour. That costs a system call, so each time the next
// favour takes twice as long to earn.
//
// The favoured thread says that it is inside, and then checks that it is still favoured. The other
// thread ends the favour, and then checks whether the first is inside. One of them must see the
// other's store, which takes a barrier on both sides. membarrier(2) lets the second pay for both.
#pragma once

#include <pthread.h>

#include <atomic>
#include <cstdint>
#include <forward_list>
#include <type_traits>

#include "absl/base/attributes.h"
#include "absl/base/optimization.h"
#include "absl/base/thread_annotations.h"
#include "stream_executor/base/spin_lock.h"

namespace sluice::internal {

class ABSL_LOCKABLE BiasedLock {
 public:
  // Without this call, or on a system that refuses it, no thread is favoured. The first call may
  // take milliseconds.
  static void EnableFavours();

  BiasedLock() = default;
  BiasedLock(const BiasedLock&) = delete;
  BiasedLock& operator=(const BiasedLock&) = delete;

  bool favours_this_thread() const { return favoured_.load()->thread == ThisThread(); }

  // Calls `work` under the lock if this thread is favoured, and otherwise gives an empty result.
  template <typename Work>
  ABSL_ATTRIBUTE_ALWAYS_INLINE std::invoke_result_t<Work> RunIfFavoured(Work work)
      ABSL_NO_THREAD_SAFETY_ANALYSIS {
    std::atomic<bool>* const flag = TryLockAsFavoured();
    if (ABSL_PREDICT_FALSE(flag == nullptr)) return {};
    const auto result = work();
    flag->store(false, std::memory_order_release);
    return result;
  }

 private:
  friend class BiasedLockHolder;

  // Each thread that has been favoured has its own, because it may still write there afterwards.
  struct Seat {
    const void* thread = nullptr;
    std::atomic<bool> is_inside{false};
  };

  static const void* ThisThread() {
#if defined(__clang__) || __GNUC__ >= 11
    return __builtin_thread_pointer();
#else
    return reinterpret_cast<const void*>(pthread_self());
#endif
  }

  // These return the flag that unlocks when it is cleared. The first gives null unless this thread
  // is favoured.
  std::atomic<bool>* TryLockAsFavoured() {
    Seat* const seat = favoured_.load(std::memory_order_acquire);
    if (ABSL_PREDICT_FALSE(seat->thread != ThisThread())) return nullptr;
    // This load orders the thread after an earlier one that had the same address.
    static_cast<void>(seat->is_inside.load(std::memory_order_acquire));
    seat->is_inside.store(true, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (ABSL_PREDICT_TRUE(favoured_.load(std::memory_order_acquire) == seat))
      return &seat->is_inside;
    seat->is_inside.store(false, std::memory_order_release);
    return nullptr;
  }
  std::atomic<bool>& Lock() {
    std::atomic<bool>* const flag = TryLockAsFavoured();
    return flag != nullptr ? *flag : LockUnfavoured();
  }
  std::atomic<bool>& LockUnfavoured();
  void EndFavour(Seat& seat);
  Seat* SeatOfThisThread();

  Seat nobody_;
  std::atomic<Seat*> favoured_{&nobody_};
  // It guards the rest, and changes to `favoured_`.
  SpinLock shared_;
  const void* latest_thread_ = nullptr;
  uint32_t streak_ = 0;
  uint32_t streak_for_favour_ = 256;
  std::forward_list<Seat> seats_;
};

class ABSL_SCOPED_LOCKABLE BiasedLockHolder {
 public:
  explicit BiasedLockHolder(BiasedLock& lock) ABSL_EXCLUSIVE_LOCK_FUNCTION(lock)
      : is_held_(lock.Lock()) {}
  BiasedLockHolder(const BiasedLockHolder&) = delete;
  BiasedLockHolder& operator=(const BiasedLockHolder&) = delete;
  ~BiasedLockHolder() ABSL_UNLOCK_FUNCTION() { is_held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool>& is_held_;
};

}  // namespace sluice::internal
