#include "stream_executor/core/order/reclaimer.h"

#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/functional/function_ref.h"
#include "stream_executor/base/caller.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/core/order/timeline.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/stream_point.h"

namespace sluice::internal {
namespace {

bool HasPassed(StreamPoint point) { return point.HasPassed(); }

int SideOf(MemoryKind kind) { return kind == MemoryKind::kPinned ? 1 : 0; }

uintptr_t ToKey(const void* type) { return reinterpret_cast<uintptr_t>(type); }

// The timeline and position of a use that is not known to have passed, or zeros.
std::pair<uintptr_t, uint64_t> BlockerOf(const StreamPoints& uses) {
  for (const StreamPoint use : uses) {
    if (!use.IsKnownToHavePassed()) return {ToKey(TimelineOf(use)), PositionOf(use)};
  }
  return {};
}

StreamPoint ToPoint(std::pair<uintptr_t, uint64_t> blocker) {
  return PointOn(reinterpret_cast<Timeline*>(blocker.first), blocker.second);
}

}  // namespace

void Reclaimer::RunOutsideCallback(Task task) {
  if (!InHostCallback()) return std::move(task)();
  MutexLock lock(mutex_);
  deferred_.push_back(std::move(task));
  has_deferred_ = true;
}

void Reclaimer::RunAfter(StreamPoints last_uses, uint64_t bytes, Task task, MemoryKind kind) {
  const Key blocker = BlockerOf(last_uses);
  const uint64_t card_bytes = kind == MemoryKind::kDevice ? bytes : 0;
  awaited_card_bytes_ += card_bytes;
  Add(after_uses_, blocker,
      {std::move(last_uses), bytes, bytes == 0, std::move(task), nullptr, card_bytes});
}

void Reclaimer::Retire(StreamPoints last_uses, uint64_t bytes, Task task) {
  Add(retired_, {}, {std::move(last_uses), bytes, bytes == 0, std::move(task), nullptr});
}

void Reclaimer::KeepSpare(std::unique_ptr<Spare> spare, SpareLabel label) {
  Add(spares_, {ToKey(label.type), label.bytes},
      {std::move(label.last_uses), label.bytes, label.ruins_captures, nullptr, std::move(spare)});
}

void Reclaimer::Add(Queue& queue, Key key, Pending pending) {
  pending_bytes_ += pending.bytes;
  {
    MutexLock lock(mutex_);
    queue.entries.emplace(key, std::move(pending));
    queue.has_entries = true;
  }
  if (!InHostCallback()) Poll();
}

std::unique_ptr<Spare> Reclaimer::TakeUntypedSpare(const void* type, uint64_t least_bytes,
                                                   uint64_t most_bytes) {
  MutexLock lock(mutex_);
  const auto fit = spares_.entries.lower_bound({ToKey(type), least_bytes});
  if (fit == spares_.entries.end() || fit->first > Key{ToKey(type), most_bytes}) return nullptr;
  pending_bytes_ -= fit->second.bytes;
  return std::move(spares_.entries.extract(fit).mapped().spare);
}

uint64_t Reclaimer::SpareBytes(const void* type) {
  uint64_t bytes = 0;
  MutexLock lock(mutex_);
  for (auto it = spares_.entries.lower_bound({ToKey(type), 0});
       it != spares_.entries.end() && it->first.first == ToKey(type); ++it) {
    bytes += it->second.bytes;
  }
  return bytes;
}

void Reclaimer::Poll() {
  RunDeferred();
  RunUnblocked();
  if ((retired_.has_entries || spares_.has_entries) && timelines_.AllIdle()) {
    ReleaseIf(retired_, HasPassed);
    ReleaseIf(spares_, HasPassed);
  }
}

void Reclaimer::ReleaseRetired() {
  RunDeferred();
  RunUnblocked();
  ReleaseIf(retired_, HasPassed);
}

void Reclaimer::ReleasePassed() {
  ReleaseRetired();
  ReleaseIf(spares_, HasPassed);
}

void Reclaimer::ReleaseSpares(const void* type) {
  ReleaseIf(spares_, HasPassed, [&](Entries& entries) {
    Entries taken;
    auto it = entries.lower_bound({ToKey(type), 0});
    while (it != entries.end() && it->first.first == ToKey(type))
      taken.insert(entries.extract(it++));
    return taken;
  });
}

void Reclaimer::ReleaseMemory() {
  RunDeferred();
  StreamPoints uses;
  {
    MutexLock lock(mutex_);
    while (releasing_ > 0) lock.Wait(released_);
    for (const Queue* queue : {&after_uses_, &retired_, &spares_}) {
      for (const auto& [key, pending] : queue->entries) {
        if (pending.bytes == 0) continue;
        uses.insert(uses.end(), pending.last_uses.begin(), pending.last_uses.end());
      }
    }
  }
  // If a wait fails, its memory stays pending.
  for (const StreamPoint use : uses) use.Wait().IgnoreError();
  // Another thread may have taken the tasks before their uses passed, and be putting them back.
  AwaitOtherReleases();
  ReleaseRetired();
  // Another thread may also be running the tasks, and those can make spares.
  AwaitOtherReleases();
  ReleaseIf(spares_, HasPassed);
  AwaitOtherReleases();
}

void Reclaimer::BeginRelease(MemoryKind kind) {
  MutexLock lock(mutex_);
  ++allocators_releasing_[SideOf(kind)];
}

void Reclaimer::EndRelease(MemoryKind kind, uint64_t bytes) {
  released_bytes_ += bytes;
  MutexLock lock(mutex_);
  if (--allocators_releasing_[SideOf(kind)] == 0) released_.notify_all();
}

void Reclaimer::AwaitAllocatorsReleases(MemoryKind kind) {
  MutexLock lock(mutex_);
  while (allocators_releasing_[SideOf(kind)] > 0) lock.Wait(released_);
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
  bool had_any = has_deferred_;
  RunDeferred();
  for (Queue* queue : {&after_uses_, &retired_, &spares_}) {
    had_any |= ReleaseIf(*queue, [](StreamPoint) { return true; });
  }
  return had_any;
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

void Reclaimer::RunUnblocked() {
  if (!after_uses_.has_entries) return;
  StreamPoints latest_blockers;
  {
    MutexLock lock(mutex_);
    const Entries& entries = after_uses_.entries;
    for (auto it = entries.begin(); it != entries.end();) {
      it = entries.upper_bound({it->first.first, UINT64_MAX});
      latest_blockers.push_back(ToPoint(std::prev(it)->first));
    }
  }
  for (const StreamPoint blocker : latest_blockers) blocker.HasPassed();
  ReleaseIf(after_uses_, HasPassed, [](Entries& entries) {
    Entries unblocked;
    for (auto it = entries.begin(); it != entries.end();) {
      if (ToPoint(it->first).IsKnownToHavePassed()) {
        unblocked.insert(entries.extract(it++));
      } else {
        it = entries.upper_bound({it->first.first, UINT64_MAX});
      }
    }
    return unblocked;
  });
}

bool Reclaimer::ReleaseIf(Queue& queue, IsOver is_over) {
  return ReleaseIf(queue, is_over, [](Entries& entries) { return std::exchange(entries, {}); });
}

bool Reclaimer::ReleaseIf(Queue& queue, IsOver is_over, absl::FunctionRef<Entries(Entries&)> take) {
  if (!queue.has_entries) return false;
  Entries candidates;
  {
    MutexLock lock(mutex_);
    candidates = take(queue.entries);
    queue.has_entries = !queue.entries.empty();
    ++releasing_;
  }
  bool released = false;
  while (!candidates.empty()) {
    auto node = candidates.extract(candidates.begin());
    Pending& candidate = node.mapped();
    if ((!candidate.ruins_captures || captures_ == 0) &&
        absl::c_all_of(candidate.last_uses, is_over)) {
      if (candidate.task != nullptr) std::exchange(candidate.task, nullptr)();
      candidate.spare.reset();
      released_bytes_ += candidate.bytes;
      pending_bytes_ -= candidate.bytes;
      awaited_card_bytes_ -= candidate.awaited_card_bytes;
      released = true;
    } else {
      if (&queue == &after_uses_) node.key() = BlockerOf(candidate.last_uses);
      MutexLock lock(mutex_);
      queue.entries.insert(std::move(node));
      queue.has_entries = true;
    }
  }
  MutexLock lock(mutex_);
  if (--releasing_ == 0) released_.notify_all();
  return released;
}

}  // namespace sluice::internal
