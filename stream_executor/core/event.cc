#include "stream_executor/event.h"

#include <atomic>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "stream_executor/backend.h"
#include "stream_executor/base/deadline.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/base/unique_id.h"
#include "stream_executor/core/device/device_link.h"
#include "stream_executor/core/event_core.h"
#include "stream_executor/core/order/reclaimer.h"
#include "stream_executor/core/order/stream_errors.h"
#include "stream_executor/observer.h"
#include "stream_executor/source_location.h"
#include "stream_executor/status_macros.h"

namespace sluice {
namespace internal {

EventCore::EventCore(DeviceLink& device, Reclaimer& reclaimer,
                     std::unique_ptr<EventBackend> backend)
    : Event(EventId{NextId<Event>()}),
      device_(device),
      reclaimer_(reclaimer),
      backend_(std::move(backend)) {}

EventCore::~EventCore() {
  if (LeakIfForked(backend_)) return;
  device_.observers().NotifyOfDestruction("~Event", {}, id());
  reclaimer_.RunOutsideCallback([backend = std::move(backend_)]() mutable { backend.reset(); });
}

void EventCore::NoteRecord(Prerequisites prerequisites, GraphId capture) {
  const MutexLock lock(mutex_);
  prerequisites_ = std::move(prerequisites);
  captured_in_.store(capture, std::memory_order_relaxed);
}

absl::Status EventCore::CheckUsable(const char* name) const {
  SLUICE_RETURN_IF_ERROR(device_.CheckUsable(name));
  if (captured_in() == GraphId{}) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      name, ": the event was last recorded in a capture, and means nothing outside that"));
}

void EventCore::Notify(OperationKind kind, const char* name, SourceLocation location) const {
  if (!device_.observers().active()) return;
  Operation operation{kind, name, location};
  operation.event = id();
  device_.observers().Notify(operation);
}

Prerequisites EventCore::prerequisites() const {
  const MutexLock lock(mutex_);
  return prerequisites_;
}

}  // namespace internal

absl::StatusOr<bool> Event::IsComplete(SourceLocation location) const {
  const internal::EventCore& core = internal::CoreOf(*this);
  SLUICE_RETURN_IF_ERROR(core.CheckUsable("Event::IsComplete"));
  core.Notify(OperationKind::kBeginSynchronize, "IsComplete", location);
  const internal::Prerequisites awaited = core.prerequisites();
  SLUICE_ASSIGN_OR_RETURN(const bool complete, core.backend().IsComplete());
  if (!complete) return false;
  core.Notify(OperationKind::kSynchronizeEvent, "IsComplete", location);
  SLUICE_RETURN_IF_ERROR(awaited.Check());
  return true;
}

absl::Status Event::Synchronize(SourceLocation location) const {
  const internal::EventCore& core = internal::CoreOf(*this);
  SLUICE_RETURN_IF_ERROR(core.CheckUsable("Event::Synchronize"));
  core.Notify(OperationKind::kBeginSynchronize, "Synchronize", location);
  const internal::Prerequisites awaited = core.prerequisites();
  SLUICE_RETURN_IF_ERROR(core.backend().Synchronize());
  core.Notify(OperationKind::kSynchronizeEvent, "Synchronize", location);
  return awaited.Check();
}

absl::Status Event::Synchronize(absl::Time deadline, SourceLocation location) const {
  if (deadline == absl::InfiniteFuture()) return Synchronize(location);
  const internal::EventCore& core = internal::CoreOf(*this);
  SLUICE_RETURN_IF_ERROR(core.CheckUsable("Event::Synchronize"));
  core.Notify(OperationKind::kBeginSynchronize, "Synchronize", location);
  internal::Prerequisites awaited;
  SLUICE_RETURN_IF_ERROR(internal::PollUntil(internal::Deadline(deadline), [&] {
    awaited = core.prerequisites();
    return core.backend().IsComplete();
  }));
  core.Notify(OperationKind::kSynchronizeEvent, "Synchronize", location);
  return awaited.CheckAfterTimedWait();
}

}  // namespace sluice
