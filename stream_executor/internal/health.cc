#include "stream_executor/internal/health.h"

#include <pthread.h>

#include <atomic>
#include <optional>
#include <utility>
#include <vector>

#include "absl/memory/memory.h"
#include "absl/status/status.h"
#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "stream_executor/internal/caller.h"
#include "stream_executor/internal/mutex.h"

namespace sluice::internal {
namespace {

constexpr absl::string_view kFailurePayload = "sluice/device_failure";

struct Announcement {
  static void* Run(void* data) {
    const auto self = absl::WrapUnique(static_cast<Announcement*>(data));
    for (Health::Callback& callback : self->callbacks)
      std::exchange(callback, nullptr)(self->failure);
    return nullptr;
  }

  std::vector<Health::Callback> callbacks;
  absl::Status failure;
};

}  // namespace

bool IsDeviceFailure(const absl::Status& status) {
  return status.GetPayload(kFailurePayload).has_value();
}

absl::Status Health::Failure() const {
  absl::Status failure = absl::InternalError(absl::StrCat("the device has failed: ", cause_));
  failure.SetPayload(kFailurePayload, absl::Cord());
  return failure;
}

absl::Status Health::Fail(absl::string_view cause) {
  Announcement* announcement = nullptr;
  {
    MutexLock lock(mutex_);
    if (has_failed()) return Failure();
    cause_ = cause;
    has_failed_.store(true, std::memory_order_release);
    if (callbacks_.empty()) return Failure();
    announcement = new Announcement{std::exchange(callbacks_, {}), Failure()};
    if (pthread_t thread{};
        pthread_create(&thread, nullptr, Announcement::Run, announcement) == 0) {
      thread_ = thread;
      return Failure();
    }
  }
  // With no thread to be had, they run here, where the caller's locks are kept out of their reach.
  const HostCallbackScope scope;
  Announcement::Run(announcement);
  return Failure();
}

void Health::AddCallback(Callback callback) {
  {
    MutexLock lock(mutex_);
    if (!has_failed()) return callbacks_.push_back(std::move(callback));
  }
  std::move(callback)(Failure());
}

void Health::Close() {
  std::vector<Callback> dropped;
  std::optional<pthread_t> thread;
  {
    MutexLock lock(mutex_);
    dropped.swap(callbacks_);
    thread.swap(thread_);
  }
  if (!thread.has_value()) return;
  // A callback may be what destroys the platform.
  if (pthread_equal(*thread, pthread_self()) != 0) {
    pthread_detach(*thread);
  } else {
    pthread_join(*thread, nullptr);
  }
}

}  // namespace sluice::internal
