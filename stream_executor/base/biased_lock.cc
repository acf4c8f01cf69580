#include "stream_executor/base/biased_lock.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <thread>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "stream_executor/base/spin_lock.h"

namespace sluice::internal {
namespace {

constexpr uint32_t kLongestStreakForFavour = uint32_t{1} << 20;
// This bounds the memory of a lock that passes from thread to thread.
constexpr int kMostSeats = 64;

std::atomic<bool> favours_are_enabled{false};

bool Membarrier(int command) { return syscall(SYS_membarrier, command, 0, 0) == 0; }

}  // namespace

void BiasedLock::EnableFavours() {
  static const bool is_registered = favours_are_enabled =
      Membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
  static_cast<void>(is_registered);
}

std::atomic<bool>& BiasedLock::LockUnfavoured() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  shared_.Lock();
  if (Seat* const seat = favoured_.load(std::memory_order_relaxed); seat != &nobody_) {
    EndFavour(*seat);
  }
  streak_ = std::exchange(latest_thread_, ThisThread()) == ThisThread() ? streak_ + 1 : 0;
  if (streak_ == streak_for_favour_ && favours_are_enabled) {
    favoured_.store(SeatOfThisThread(), std::memory_order_release);
  }
  return shared_.flag();
}

void BiasedLock::EndFavour(Seat& seat) {
  favoured_ = &nobody_;
  if (!Membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) {
    // A sandbox has forbidden the call since it was registered. A store needs far less time than
    // this to reach the other processors.
    favours_are_enabled = false;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  for (int tries = 0; seat.is_inside.load(std::memory_order_acquire); ++tries) {
    SpinLock::Pause(tries);
  }
  streak_for_favour_ = std::min(2 * streak_for_favour_, kLongestStreakForFavour);
}

BiasedLock::Seat* BiasedLock::SeatOfThisThread() {
  int seats = 0;
  for (Seat& seat : seats_) {
    if (seat.thread == ThisThread()) return &seat;
    if (++seats == kMostSeats) return &nobody_;
  }
  Seat& seat = seats_.emplace_front();
  seat.thread = ThisThread();
  return &seat;
}

}  // namespace sluice::internal
