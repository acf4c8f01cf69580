// Whether the calling thread may use a driver. It may not in a host callback or in a forked child.
#pragma once

#include <atomic>

#include "absl/base/optimization.h"
#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "stream_executor/base/fork.h"

namespace sluice::internal {

// Marks the calling thread as running a host callback, where a driver call could deadlock.
class HostCallbackScope {
 public:
  HostCallbackScope() {
    if (!has_been_entered_.load(std::memory_order_relaxed)) has_been_entered_ = true;
    ++depth_;
  }
  ~HostCallbackScope() { --depth_; }
  HostCallbackScope(const HostCallbackScope&) = delete;
  HostCallbackScope& operator=(const HostCallbackScope&) = delete;

 private:
  friend bool InHostCallback();

  // In a shared library, reading a thread-local variable takes a call. This spares most of those.
  static inline std::atomic<bool> has_been_entered_{false};
  static inline thread_local int depth_ = 0;
};

inline bool InHostCallback() {
  return ABSL_PREDICT_FALSE(HostCallbackScope::has_been_entered_.load(std::memory_order_relaxed)) &&
         ABSL_PREDICT_FALSE(HostCallbackScope::depth_ > 0);
}

absl::Status CallerError(absl::string_view operation);

inline bool MayCallDriver() { return !InHostCallback() && !InForkedChild(); }

// The first step of each entry point: refuses a host callback and a forked child.
inline absl::Status CheckCaller(absl::string_view operation) {
  return MayCallDriver() ? absl::OkStatus() : CallerError(operation);
}

}  // namespace sluice::internal
