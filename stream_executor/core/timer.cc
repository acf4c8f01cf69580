#include "stream_executor/timer.h"

#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "stream_executor/core/event_core.h"
#include "stream_executor/core/graph/capture.h"
#include "stream_executor/core/stream_core.h"
#include "stream_executor/event.h"
#include "stream_executor/observer.h"
#include "stream_executor/source_location.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"

namespace sluice {

absl::Status Timer::End::Record(const char* name, Stream& stream, SourceLocation location) {
  internal::StreamCore& core = internal::CoreOf(stream);
  internal::DeviceLink& device = core.device();
  // Stream::Record refuses another device's event.
  if ((!stream.is_capturing() && !is_captured) || &internal::CoreOf(*event).device() != &device) {
    return stream.Record(*event, location);
  }
  SLUICE_RETURN_IF_ERROR(device.CheckUsable(name));
  SLUICE_ASSIGN_OR_RETURN(internal::Capture* const capture, core.capture());
  // A graph records its event at every launch, so it shares that with no other use of the timer.
  SLUICE_ASSIGN_OR_RETURN(auto backend, device.backend().CreateEvent(/*timing=*/true));
  auto fresh =
      std::make_shared<internal::EventCore>(device, core.parts().reclaimer, std::move(backend));
  if (capture == nullptr) {
    SLUICE_RETURN_IF_ERROR(stream.Record(*fresh, location));
  } else {
    SLUICE_RETURN_IF_ERROR(
        core.Explain(name, capture->AddTimestamp(core.timeline(), fresh, fresh->backend())));
    fresh->NoteRecord({}, capture->id());
    core.Notify({.kind = OperationKind::kTimestamp,
                 .name = name,
                 .location = location,
                 .event = fresh->id()});
  }
  event = std::move(fresh);
  is_captured = capture != nullptr;
  return absl::OkStatus();
}

absl::Status Timer::Start(Stream& stream, SourceLocation location) {
  SLUICE_RETURN_IF_ERROR(start_.Record("Timer::Start", stream, location));
  state_ = State::kStarted;
  return absl::OkStatus();
}

absl::Status Timer::Stop(Stream& stream, SourceLocation location) {
  if (state_ == State::kNew) return absl::FailedPreconditionError("the timer was not started");
  SLUICE_RETURN_IF_ERROR(stop_.Record("Timer::Stop", stream, location));
  state_ = State::kStopped;
  return absl::OkStatus();
}

absl::StatusOr<absl::Duration> Timer::Elapsed(SourceLocation location) {
  if (state_ != State::kStopped) return absl::FailedPreconditionError("the timer was not stopped");
  const internal::EventCore& start = internal::CoreOf(*start_.event);
  const internal::EventCore& stop = internal::CoreOf(*stop_.event);
  if (start.captured_in() != GraphId{} || stop.captured_in() != GraphId{}) {
    return absl::FailedPreconditionError("the timer is in a graph that has not been launched");
  }
  SLUICE_RETURN_IF_ERROR(start.Synchronize(location));
  SLUICE_RETURN_IF_ERROR(stop.Synchronize(location));
  return stop.backend().TimeSince(start.backend());
}

}  // namespace sluice
