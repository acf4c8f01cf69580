#include "stream_executor/checker/race_checker.h"

#include <memory>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/log/absl_log.h"
#include "stream_executor/checker/analysis.h"
#include "stream_executor/checker/finding.h"
#include "stream_executor/executor.h"
#include "stream_executor/internal/fork.h"
#include "stream_executor/internal/mutex.h"
#include "stream_executor/observer.h"

namespace sluice {

using internal::MutexLock;

struct RaceChecker::State {
  explicit State(const RaceCheckerOptions& given) : options(given) {}

  void Collect() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    for (Finding& finding : analysis->reports().TakeNew()) {
      if (findings.size() >= options.max_findings) return;
      if (options.log) ABSL_LOG(ERROR) << "race checker: " << finding.message;
      findings.push_back(std::move(finding));
    }
  }

  void StopWatching();

  const RaceCheckerOptions options;
  internal::Mutex mutex;
  std::unique_ptr<checker::Analysis> analysis ABSL_GUARDED_BY(mutex) =
      std::make_unique<checker::Analysis>();
  std::vector<Finding> findings ABSL_GUARDED_BY(mutex);
  // Each is owned by its executor, and so says whether that still exists.
  std::vector<std::weak_ptr<Listener>> listeners ABSL_GUARDED_BY(mutex);
};

class RaceChecker::Listener final : public Observer {
 public:
  Listener(std::shared_ptr<State> state, Executor& executor)
      : state_(std::move(state)), executor_(executor) {}

  Executor& executor() const { return executor_; }

  void OnOperation(const Operation& operation) override {
    MutexLock lock(state_->mutex);
    if (is_stopped_) return;
    state_->analysis->Apply(operation, &executor_);
    state_->Collect();
  }

  // Calls that are under way on other threads are dropped too.
  void Stop() {
    executor_.RemoveObserver(*this);
    MutexLock lock(state_->mutex);
    is_stopped_ = true;
  }

 private:
  const std::shared_ptr<State> state_;
  Executor& executor_;
  bool is_stopped_ ABSL_GUARDED_BY(state_->mutex) = false;
};

void RaceChecker::State::StopWatching() {
  std::vector<std::weak_ptr<Listener>> stopping;
  {
    MutexLock lock(mutex);
    stopping.swap(listeners);
  }
  for (const std::weak_ptr<Listener>& each : stopping) {
    if (const std::shared_ptr<Listener> listener = each.lock()) listener->Stop();
  }
}

RaceChecker::RaceChecker(const RaceCheckerOptions& options)
    : state_(internal::ShareUnlessForked<State>(options)) {}

RaceChecker::~RaceChecker() {
  if (!internal::InForkedChild()) state_->StopWatching();
}

void RaceChecker::Watch(Executor& executor) {
  if (internal::InForkedChild()) return;
  MutexLock lock(state_->mutex);
  for (const std::weak_ptr<Listener>& each : state_->listeners) {
    const std::shared_ptr<Listener> listener = each.lock();
    if (listener != nullptr && &listener->executor() == &executor) return;
  }
  const auto listener = std::make_shared<Listener>(state_, executor);
  state_->listeners.push_back(listener);
  executor.AddObserver(listener);
}

void RaceChecker::Finish() {
  if (internal::InForkedChild()) return;
  state_->StopWatching();
  MutexLock lock(state_->mutex);
  state_->analysis->FindLeaks();
  state_->Collect();
  // It would miss the waits until the next Watch.
  state_->analysis = std::make_unique<checker::Analysis>();
}

std::vector<Finding> RaceChecker::findings() const {
  if (internal::InForkedChild()) return {};
  MutexLock lock(state_->mutex);
  return state_->findings;
}

std::vector<Finding> RaceChecker::TakeFindings() {
  if (internal::InForkedChild()) return {};
  MutexLock lock(state_->mutex);
  state_->analysis->reports().ForgetReported();
  return std::exchange(state_->findings, {});
}

}  // namespace sluice
