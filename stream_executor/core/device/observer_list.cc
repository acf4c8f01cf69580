#include "stream_executor/core/device/observer_list.h"

#include <cstdint>
#include <memory>
#include <utility>

#include "absl/algorithm/container.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/observer.h"

namespace sluice::internal {

void ObserverList::Add(std::shared_ptr<Observer> observer) {
  MutexLock lock(mutex_);
  if (observer == nullptr || absl::c_linear_search(*list_, observer)) return;
  auto list = std::make_shared<List>(*list_);
  list->push_back(std::move(observer));
  list_ = std::move(list);
  active_ = true;
}

void ObserverList::Remove(const Observer& observer) {
  std::shared_ptr<const List> old;  // Destroyed after the lock is released: it may own buffers.
  MutexLock lock(mutex_);
  auto list = std::make_shared<List>();
  for (const std::shared_ptr<Observer>& other : *list_) {
    if (other.get() != &observer) list->push_back(other);
  }
  active_ = !list->empty();
  if (list->empty()) provenances_.clear();
  old = std::exchange(list_, std::move(list));
}

void ObserverList::Clear() {
  std::shared_ptr<const List> old = std::make_shared<List>();
  MutexLock lock(mutex_);
  active_ = false;
  provenances_.clear();
  list_.swap(old);
}

void ObserverList::Notify(const Operation& operation) {
  std::shared_ptr<const List> list;
  {
    MutexLock lock(mutex_);
    list = list_;
  }
  for (const std::shared_ptr<Observer>& observer : *list) observer->OnOperation(operation);
}

void ObserverList::NoteProvenance(const Slot& slot, Provenance provenance) {
  if (!active()) return;
  MutexLock lock(mutex_);
  if (!list_->empty()) provenances_[&slot] = provenance;
}

void ObserverList::NotifyOfBuffer(const Slot& slot, const BlockDescription& block,
                                  Provenance provenance) {
  if (!active()) return;
  NoteProvenance(slot, provenance);
  NotifyOfBlock(OperationKind::kAllocate, "Allocate", block, provenance);
}

void ObserverList::NotifyOfFree(const Slot& slot, const BlockDescription& block) {
  if (!active()) return;
  Provenance provenance;
  {
    MutexLock lock(mutex_);
    if (const auto entry = provenances_.extract(&slot)) provenance = entry.mapped();
  }
  NotifyOfBlock(OperationKind::kFree, "~Buffer", block, provenance);
}

void ObserverList::NotifyOfBlock(OperationKind kind, const char* name,
                                 const BlockDescription& block, Provenance provenance) {
  const MemoryAccess range{block.address, block.bytes, Access::kReadWrite, block.kind,
                           Custody::kBuffer};
  Operation operation{kind, name, provenance.location, provenance.stream};
  operation.accesses = {&range, 1};
  Notify(operation);
}

void ObserverList::NotifyOfRelease(const void* address, uint64_t bytes) {
  if (!active()) return;
  const MemoryAccess range{address, bytes};
  Notify({.kind = OperationKind::kRelease, .name = "Release", .accesses = {&range, 1}});
}

void ObserverList::NotifyOfDestruction(const char* name, StreamId stream, EventId event,
                                       GraphId graph) {
  if (!active()) return;
  Notify({.kind = OperationKind::kDestroy,
          .name = name,
          .stream = stream,
          .event = event,
          .graph = graph});
}

StreamId ObserverList::NameNativeStream(const void* handle, StreamId id, bool is_new) {
  MutexLock lock(mutex_);
  StreamId& first = native_streams_[handle];
  if (is_new || first == StreamId{}) first = id;
  return first;
}

void ObserverList::ForgetNativeStream(const void* handle, StreamId id) {
  {
    MutexLock lock(mutex_);
    native_streams_.erase(handle);
  }
  NotifyOfDestruction("~Stream", id);
}

}  // namespace sluice::internal
