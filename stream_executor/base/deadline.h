// Timeouts, and a wait with a timeout for things that can only be polled.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"

namespace sluice::internal {

// A timeout that starts at construction and may be infinite. Setting the clock does not move it.
class Deadline {
 public:
  explicit Deadline(absl::Duration timeout) : timeout_(timeout) {}
  explicit Deadline(absl::Time time) : Deadline(time - absl::Now()) {}

  Deadline Later(absl::Duration extra) const {
    Deadline later = *this;
    later.timeout_ += extra;
    return later;
  }
  bool HasPassed() const { return Remaining() <= absl::ZeroDuration(); }
  // For a loop around a timed wait. It is capped, because a huge wait overflows the clock.
  std::chrono::nanoseconds NextWait() const {
    return absl::ToChronoNanoseconds(std::min(Remaining(), absl::Hours(1)));
  }

 private:
  using Clock = std::chrono::steady_clock;

  absl::Duration Remaining() const { return timeout_ - absl::FromChrono(Clock::now() - start_); }

  absl::Duration timeout_;
  Clock::time_point start_ = Clock::now();
};

// Asks `is_done` until it says yes or fails, and at least once. DeadlineExceeded if it still says
// no after the deadline. Drivers have no timed wait, so this stands in for one: it is late by at
// most an eighth of the wait or a millisecond, whichever is less, and what the system adds to a
// sleep.
absl::Status PollUntil(const Deadline& deadline, absl::FunctionRef<absl::StatusOr<bool>()> is_done);

// Whether a count that may wrap around has come to `least`.
inline bool HasReached(uint32_t count, uint32_t least) {
  return static_cast<int32_t>(count - least) >= 0;
}

// Polls until it has.
inline void AwaitCount(const std::atomic<uint32_t>& count, uint32_t least) {
  PollUntil(Deadline(absl::InfiniteDuration()), [&] {
    return HasReached(count, least);
  }).IgnoreError();
}

}  // namespace sluice::internal
