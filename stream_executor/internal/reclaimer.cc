#include "stream_executor/internal/reclaimer.h"

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/functional/function_ref.h"
#include "stream_executor/internal/caller.h"
#include "stream_executor/internal/mutex.h"
#include "stream_executor/stream_point.h"

namespace sluice::internal {
namespace {

bool HasPassed(StreamPoint point) { return point.HasPassed(); }

}  // namespace

void Reclaimer::RunOutsideCallback(Task task) {
  if (!InHostCallback()) return std::move(task)();
  MutexLock lock(mutex_);
  deferred_.push_back(std::move(task));
  has_deferred_ = true;
}

void Reclaimer::Retire(StreamPoints last_uses, uint64_t bytes, Task task) {
  pending_bytes_ += bytes;
  {
    MutexLock lock(mutex_);
    retired_.push_back({std::move(last_uses), bytes, std::move(task)});
    has_retired_ = true;
  }
  if (!InHostCallback()) Poll();
}

void Reclaimer::Poll() {
  RunDeferred();
  if (has_retired_ && timelines_.AllIdle()) ReleaseIf(HasPassed);
}

void Reclaimer::ReleasePassed() {
  RunDeferred();
  if (has_retired_) ReleaseIf(HasPassed);
}

void Reclaimer::ReleaseMemory() {
  RunDeferred();
  StreamPoints uses;
  {
    MutexLock lock(mutex_);
    while (releasing_ > 0) lock.Wait(released_);
    for (const Retired& retired : retired_) {
      if (retired.bytes == 0) continue;
      uses.insert(uses.end(), retired.last_uses.begin(), retired.last_uses.end());
    }
  }
  // If a wait fails, its task stays retired.
  for (const StreamPoint use : uses) use.Wait().IgnoreError();
  // Another thread may have taken the tasks before their uses passed, and be putting them back.
  AwaitOtherReleases();
  ReleaseIf(HasPassed);
  AwaitOtherReleases();
}

void Reclaimer::AwaitOtherReleases() {
  MutexLock lock(mutex_);
  while (releasing_ > 0) lock.Wait(released_);
}

void Reclaimer::BeginCapture() {
  ++captures_;
  AwaitOtherReleases();
}

void Reclaimer::EndCapture() {
  --captures_;
  Poll();
}

bool Reclaimer::Drain() {
  const bool had_deferred = has_deferred_;
  RunDeferred();
  return ReleaseIf([](StreamPoint) { return true; }) || had_deferred;
}

void Reclaimer::RunDeferredSlow() {
  std::vector<Task> tasks;
  {
    MutexLock lock(mutex_);
    tasks.swap(deferred_);
    has_deferred_ = false;
  }
  for (Task& task : tasks) std::exchange(task, nullptr)();
}

bool Reclaimer::ReleaseIf(absl::FunctionRef<bool(StreamPoint)> is_over) {
  std::vector<Retired> candidates;
  {
    MutexLock lock(mutex_);
    candidates.swap(retired_);
    has_retired_ = false;
    ++releasing_;
  }
  bool released = false;
  for (Retired& candidate : candidates) {
    if ((candidate.bytes > 0 || captures_ == 0) && absl::c_all_of(candidate.last_uses, is_over)) {
      std::exchange(candidate.task, nullptr)();
      released_bytes_ += candidate.bytes;
      pending_bytes_ -= candidate.bytes;
      released = true;
    } else {
      MutexLock lock(mutex_);
      retired_.push_back(std::move(candidate));
      has_retired_ = true;
    }
  }
  MutexLock lock(mutex_);
  if (--releasing_ == 0) released_.notify_all();
  return released;
}

}  // namespace sluice::internal
