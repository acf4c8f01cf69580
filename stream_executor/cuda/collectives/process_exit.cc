#include "stream_executor/cuda/collectives/process_exit.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "stream_executor/base/deadline.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/cuda/collectives/watchdog.h"

namespace sluice::cuda::nccl {
namespace {

using Watchdogs = std::vector<std::shared_ptr<Watchdog>>;

class Registry {
 public:
  static Registry& Get() {
    static absl::NoDestructor<Registry> registry;
    return *registry;
  }

  void Add(const std::shared_ptr<Watchdog>& watchdog) {
    const internal::MutexLock lock(mutex_);
    watchdogs_.erase(std::remove_if(watchdogs_.begin(), watchdogs_.end(),
                                    [](const auto& known) { return known.expired(); }),
                     watchdogs_.end());
    watchdogs_.push_back(watchdog);
  }

  Watchdogs TakeLiving() {
    Watchdogs living;
    if (getpid() != process_) return living;  // A forked child has none of their threads.
    const internal::MutexLock lock(mutex_);
    for (const std::weak_ptr<Watchdog>& known : std::exchange(watchdogs_, {})) {
      if (auto watchdog = known.lock()) living.push_back(std::move(watchdog));
    }
    return living;
  }

 private:
  const pid_t process_ = getpid();
  internal::Mutex mutex_;
  std::vector<std::weak_ptr<Watchdog>> watchdogs_ ABSL_GUARDED_BY(mutex_);
};

void AwaitAll(const Watchdogs& watchdogs, absl::Duration limit) {
  const internal::Deadline deadline(limit);
  for (const auto& watchdog : watchdogs) watchdog->AwaitEndUntil(deadline);
}

void Abort(Watchdog& watchdog) {
  watchdog.Fail(absl::AbortedError("the process is exiting")).IgnoreError();
}

}  // namespace

// Each step is taken by all before any is waited for, because one's end may wait for another's.
void EndAll(absl::Duration grace) {
  Watchdogs watchdogs = Registry::Get().TakeLiving();
  for (const auto& watchdog : watchdogs) watchdog->Close();
  AwaitAll(watchdogs, grace);
  // Each is asked once: one whose peers catch up during the wait still needs its orderly end.
  const auto senders = std::partition(watchdogs.begin(), watchdogs.end(), [](const auto& watchdog) {
    return !watchdog->pending().may_hold_sent_data();
  });
  // A stuck kernel of one that has nothing to deliver would hold up the others' ends.
  for (auto other = watchdogs.begin(); other != senders; ++other) Abort(**other);
  // The timeouts run side by side, and a short one's abort must not wait for a longer one.
  std::sort(senders, watchdogs.end(), [](const auto& a, const auto& b) {
    return a->operation_timeout() < b->operation_timeout();
  });
  const internal::Deadline start(absl::ZeroDuration());
  for (auto sender = senders; sender != watchdogs.end(); ++sender) {
    (*sender)->AwaitDeliveryUntil(start.Later((*sender)->operation_timeout()));
    Abort(**sender);
  }
  AwaitAll(watchdogs, grace);
}

void EndAtExit(const std::shared_ptr<Watchdog>& watchdog) {
  Registry::Get().Add(watchdog);
  // Each time, because a later join may have reached a part of NCCL that the earlier ones did not.
  static_cast<void>(std::atexit([] { EndAll(); }));
}

}  // namespace sluice::cuda::nccl
