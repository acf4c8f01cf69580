#include "stream_executor/core/memory/event_sink.h"

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/cord.h"
#include "absl/strings/string_view.h"
#include "stream_executor/allocation_listener.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/core/order/timeline.h"
#include "stream_executor/stream_point.h"

namespace sluice::internal {

void EventSink::Add(std::shared_ptr<AllocationListener> listener) {
  const MutexLock lock(mutex_);
  for (const Subscription& known : *list_) {
    if (known.listener == listener) return;
  }
  auto list = std::make_shared<List>(*list_);
  list->push_back({std::move(listener), next_id_});
  list_ = std::move(list);
  active_ = true;
}

void EventSink::Remove(const AllocationListener& listener) {
  std::shared_ptr<const List> old;  // A listener's destructor runs after the lock is released.
  const MutexLock lock(mutex_);
  auto list = std::make_shared<List>();
  for (const Subscription& known : *list_) {
    if (known.listener.get() != &listener) list->push_back(known);
  }
  old = std::exchange(list_, std::move(list));
  if (!list_->empty()) return;
  active_ = false;
  reported_.clear();
  streams_.clear();
}

uint32_t EventSink::NumberOf(const Timeline& stream) {
  return streams_.try_emplace(stream.identity(), streams_.size()).first->second;
}

void EventSink::Tell(const List& list, void (AllocationListener::*method)(const AllocationEvent&),
                     const AllocationEvent& event) {
  for (const auto& [listener, first_id] : list) {
    if (event.id < first_id) continue;
    AllocationEvent own = event;
    own.id -= first_id;
    (*listener.*method)(own);
  }
}

void EventSink::NoteAllocation(AllocationEvent event, const Timeline& stream) {
  std::shared_ptr<const List> list;
  {
    const MutexLock lock(mutex_);
    if (list_->empty()) return;
    list = list_;
    event.id = next_id_++;
    event.stream = NumberOf(stream);
    reported_[event.address] = {event.id, event.bytes, event.stream};
  }
  Tell(*list, &AllocationListener::OnAllocate, event);
}

void EventSink::NoteFree(void* address, const StreamPoints& last_uses, uint64_t held_bytes) {
  std::shared_ptr<const List> list;
  AllocationEvent event;
  {
    const MutexLock lock(mutex_);
    const auto entry = reported_.extract(address);
    if (entry.empty()) return;
    list = list_;
    const Reported& block = entry.mapped();
    event = {block.id, address, block.bytes, block.stream, held_bytes};
    for (const StreamPoint use : last_uses) {
      const Timeline* const user = TimelineOf(use);
      if (user != nullptr && NumberOf(*user) != block.stream) event.stream = NumberOf(*user);
    }
  }
  Tell(*list, &AllocationListener::OnFree, event);
}

absl::Status EventSink::NoteRefusal(const AllocationEvent& event, const absl::Status& error) {
  std::shared_ptr<const List> list;
  {
    const MutexLock lock(mutex_);
    list = list_;
  }
  std::string message(error.message());
  for (const Subscription& each : *list) message += each.listener->OnRefusal(event, error);
  absl::Status longer(error.code(), message);
  error.ForEachPayload(
      [&](absl::string_view type, const absl::Cord& payload) { longer.SetPayload(type, payload); });
  return longer;
}

}  // namespace sluice::internal
