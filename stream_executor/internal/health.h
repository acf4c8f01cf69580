#pragma once

#include <pthread.h>

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "absl/base/optimization.h"
#include "absl/base/thread_annotations.h"
#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "stream_executor/internal/mutex.h"

namespace sluice::internal {

// Whether `status` is, or wraps, one that Health gave.
bool IsDeviceFailure(const absl::Status& status);

// Whether a device has failed for good, and why. Thread-safe, and makes no driver call.
class Health {
 public:
  using Callback = absl::AnyInvocable<void(const absl::Status&) &&>;

  Health() = default;
  Health(const Health&) = delete;
  Health& operator=(const Health&) = delete;
  ~Health() { Close(); }

  bool has_failed() const {
    return ABSL_PREDICT_FALSE(has_failed_.load(std::memory_order_acquire));
  }
  absl::Status status() const { return has_failed() ? Failure() : absl::OkStatus(); }

  // Keeps the first cause, since later ones are its consequences, and returns status(). The caller
  // may hold any lock, so the callbacks get a thread of their own.
  absl::Status Fail(absl::string_view cause);

  // Runs it at once if the device has failed already.
  void AddCallback(Callback callback);
  // Waits for the callbacks if they have started, and drops them if not.
  void Close();

 private:
  absl::Status Failure() const;

  std::atomic<bool> has_failed_{false};
  // Constant once `has_failed_` is set. Not a Status, whose copies share a reference count that
  // ThreadSanitizer cannot see when Abseil is a prebuilt library.
  std::string cause_;

  Mutex mutex_;
  std::vector<Callback> callbacks_ ABSL_GUARDED_BY(mutex_);
  std::optional<pthread_t> thread_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sluice::internal
