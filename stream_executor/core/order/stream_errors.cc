#include "stream_executor/core/order/stream_errors.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/base/outcomes.h"
#include "stream_executor/observer.h"

namespace sluice::internal {

void StreamErrors::AddCommunicator(const std::shared_ptr<Outcomes>& outcomes) {
  const MutexLock lock(mutex_);
  for (const std::shared_ptr<Outcomes>& earlier : communicators_.Live()) {
    earlier->recovery().NoteCreated(outcomes->recovery());
  }
  communicators_.Add(outcomes);
}

Prerequisites StreamErrors::Of(StreamId stream) {
  if (is_empty_) return {};
  const MutexLock lock(mutex_);
  Prune();
  const auto found = streams_.find(stream);
  return found != streams_.end() ? found->second.prerequisites : Prerequisites();
}

void StreamErrors::Add(StreamId stream, const Prerequisites& prerequisites) {
  if (prerequisites.empty()) return;
  const MutexLock lock(mutex_);
  Entry& entry = streams_[stream];
  entry.prerequisites.Add(prerequisites);
  entry.is_closed = false;
  Prune();
}

void StreamErrors::Remove(StreamId stream, const Prerequisites& prerequisites) {
  if (prerequisites.empty()) return;
  const MutexLock lock(mutex_);
  streams_[stream].prerequisites.Remove(prerequisites);
  Prune();
}

void StreamErrors::Close(StreamId stream) {
  if (is_empty_) return;
  const MutexLock lock(mutex_);
  streams_[stream].is_closed = true;
  Prune();
}

Prerequisites StreamErrors::OfEveryStream() {
  if (is_empty_) return {};
  const MutexLock lock(mutex_);
  Prune();
  Prerequisites all;
  for (const auto& [stream, entry] : streams_) all.Add(entry.prerequisites);
  return all;
}

void StreamErrors::Settle(const Prerequisites& prerequisites, bool have_succeeded) {
  if (prerequisites.empty()) return;
  const MutexLock lock(mutex_);
  for (auto& [stream, entry] : streams_) {
    if (have_succeeded || entry.is_closed) entry.prerequisites.Remove(prerequisites);
  }
  Prune();
}

void StreamErrors::Prune() {
  for (auto& [stream, entry] : streams_) entry.prerequisites.Prune();
  absl::erase_if(streams_, [](const auto& stream) { return stream.second.prerequisites.empty(); });
  is_empty_ = streams_.empty();
}

namespace {

template <typename T, typename Predicate>
void EraseIf(std::vector<T>& values, Predicate predicate) {
  values.erase(std::remove_if(values.begin(), values.end(), predicate), values.end());
}

}  // namespace

Prerequisites::Prerequisites(std::shared_ptr<Outcomes> outcomes, uint64_t operation)
    : entries_{{std::move(outcomes), operation}} {}

absl::Status Prerequisites::Entry::status() const {
  // In this order, since the operation may be noted a success just before a later one fails.
  const absl::Status failure = outcomes->failure().status();
  return outcomes->IsKnownToHaveSucceeded(operation) ? absl::OkStatus()
                                                     : WithContext(outcomes->context(), failure);
}

absl::Status Prerequisites::status() const {
  absl::Status first;
  for (const Entry& entry : entries_) first.Update(entry.status());
  return first;
}

absl::Status Prerequisites::Check() const {
  absl::Status first;
  for (const Entry& entry : entries_) {
    if (!entry.outcomes->IsKnownToHaveSucceeded(entry.operation)) entry.outcomes->CatchUp();
    const absl::Status failure = entry.status();
    if (!failure.ok()) entry.outcomes->recovery().NoteReported();
    first.Update(failure);
  }
  return first;
}

absl::Status Prerequisites::CheckAfterTimedWait() const {
  const absl::Status status = Check();
  return absl::IsDeadlineExceeded(status) ? absl::AbortedError(status.message()) : status;
}

void Prerequisites::NoteStreamUsedBy(Outcomes& user) const {
  for (const Entry& entry : entries_) entry.outcomes->recovery().NoteStreamUsedBy(user.recovery());
}

void Prerequisites::Add(const Prerequisites& others) {
  for (const Entry& other : others.entries_) {
    const auto known = absl::c_find_if(
        entries_, [&](const Entry& entry) { return entry.outcomes == other.outcomes; });
    if (known == entries_.end()) {
      entries_.push_back(other);
    } else {
      known->operation = std::max(known->operation, other.operation);
    }
  }
}

void Prerequisites::Remove(const Prerequisites& others) {
  for (const Entry& other : others.entries_) {
    EraseIf(entries_, [&](const Entry& entry) {
      return entry.outcomes == other.outcomes && entry.operation <= other.operation;
    });
  }
}

void Prerequisites::Prune() {
  EraseIf(entries_, [](const Entry& entry) {
    return entry.outcomes->IsKnownToHaveSucceeded(entry.operation) ||
           entry.outcomes->recovery().is_complete();
  });
}

}  // namespace sluice::internal
