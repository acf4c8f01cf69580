#include "stream_executor/stream.h"

#include <atomic>
#include <cstddef>
#include <memory>
#include <string>
#include <utility>

#include "absl/base/attributes.h"
#include "absl/base/optimization.h"
#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "stream_executor/backend.h"
#include "stream_executor/base/deadline.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/core/device/device_link.h"
#include "stream_executor/core/event_core.h"
#include "stream_executor/core/executor_core.h"
#include "stream_executor/core/graph/capture.h"
#include "stream_executor/core/loaded_kernel.h"
#include "stream_executor/core/order/stream_errors.h"
#include "stream_executor/core/order/timeline.h"
#include "stream_executor/core/stream_core.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/event.h"
#include "stream_executor/launch_config.h"
#include "stream_executor/observer.h"
#include "stream_executor/source_location.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream_point.h"

namespace sluice {
namespace {

using internal::Capture;
using internal::CoreOf;
using internal::Coverage;
using internal::Operand;
using internal::OperandSpan;
using internal::Prerequisites;
using internal::Reach;
using internal::StreamCore;
using internal::Timeline;
using SharedKernel = std::shared_ptr<const internal::LoadedKernel>;

absl::Status OutsideCaptureError() {
  return absl::FailedPreconditionError(
      "a capturing stream can wait only for work in its own capture. Wait before it begins.");
}

// Makes `task` do nothing where it follows a collective that has failed.
absl::AnyInvocable<void()> SkipAfterFailure(StreamCore& core, absl::AnyInvocable<void()> task) {
  if (Capture* const capture = core.capture().value_or(nullptr)) {
    std::shared_ptr<std::atomic<bool>>& skips = capture->skips_tasks();
    if (skips == nullptr) skips = std::make_shared<std::atomic<bool>>(false);
    return [skips, task = std::move(task)]() mutable {
      if (!*skips) task();
    };
  }
  Prerequisites awaited = core.prerequisites();
  if (awaited.empty()) return task;
  return [awaited = std::move(awaited), task = std::move(task)]() mutable {
    if (awaited.status().ok()) task();
  };
}

ABSL_ATTRIBUTE_ALWAYS_INLINE inline bool IsRoutineLaunch(const StreamCore& core,
                                                         const internal::LoadedKernel* kernel,
                                                         const LaunchConfig& config,
                                                         OperandSpan operands) {
  if (ABSL_PREDICT_FALSE(kernel == nullptr || &kernel->executor != &core.parts() ||
                         !core.device().IsRoutine() || !kernel->IsRoutine(config) ||
                         core.is_capturing() || core.parts().slots.territories().has_sleepers())) {
    return false;
  }
  for (const Operand& operand : operands) {
    if (ABSL_PREDICT_FALSE(!core.IsPrepared(operand))) return false;
  }
  return true;
}

ABSL_ATTRIBUTE_NOINLINE absl::Status LaunchWithChecks(StreamCore& core, const SharedKernel& kernel,
                                                      const LaunchConfig& config, void** arguments,
                                                      OperandSpan operands) {
  if (kernel == nullptr) {
    return core.Explain("Launch", absl::InvalidArgumentError("the kernel is empty"));
  }
  const absl::string_view name = kernel->name;
  if (&kernel->executor != &core.parts()) {
    return core.Explain(name, absl::InvalidArgumentError(absl::StrCat(
                                  "the kernel was loaded on ", kernel->executor.device.label())));
  }
  SLUICE_RETURN_IF_ERROR(core.device().CheckUsable(name));
  SLUICE_RETURN_IF_ERROR(core.Explain(name, kernel->CheckLaunch(config)));
  SLUICE_RETURN_IF_ERROR(
      core.Prepare(name, config.location, operands, Reach::kPeers, Coverage::kPartial));
  SLUICE_RETURN_IF_ERROR(
      core.Explain(name, core.backend().Launch(*kernel->backend, config, arguments)));
  SLUICE_RETURN_IF_ERROR(core.KeepIfCapturing(kernel));
  core.Notify({.kind = OperationKind::kLaunch,
               .name = name,
               .location = config.location,
               .is_dependent = config.is_dependent},
              operands);
  return absl::OkStatus();
}

}  // namespace

const std::string& Stream::name() const { return CoreOf(*this).given_name(); }

StreamPoint Stream::Now() const {
  Timeline& timeline = CoreOf(*this).timeline();
  return internal::PointOn(&timeline, timeline.Now());
}

// The driver's launch evicts this code from the cache each time, so its cost is the lines that it
// touches. The routine case is one run of tests, and the rest is out of line.
absl::Status Stream::LaunchUntyped(const SharedKernel& kernel, const LaunchConfig& config,
                                   void** arguments, OperandSpan operands) {
  StreamCore& core = CoreOf(*this);
  const Timeline::Call call(core.timeline());
  if (ABSL_PREDICT_FALSE(!IsRoutineLaunch(core, kernel.get(), config, operands))) {
    return LaunchWithChecks(core, kernel, config, arguments, operands);
  }
  absl::Status status = backend_.Launch(*kernel->backend, config, arguments);
  if (ABSL_PREDICT_FALSE(!status.ok())) status = core.Explain(kernel->name, status);
  return status;
}

absl::Status Stream::FillUntyped(const Operand& destination, absl::Span<const std::byte> pattern,
                                 SourceLocation location) {
  StreamCore& core = CoreOf(*this);
  const Timeline::Call call(core.timeline());
  SLUICE_RETURN_IF_ERROR(core.Prepare("Fill", location, {&destination, 1}, Reach::kPeers));
  if (destination.range.bytes == 0) return absl::OkStatus();
  const auto fill =
      destination.origin.slot != nullptr ? &StreamBackend::FillBuffer : &StreamBackend::Fill;
  SLUICE_RETURN_IF_ERROR(core.Explain(
      "Fill",
      (backend_.*fill)(const_cast<void*>(destination.range.address), destination.origin.kind,
                       pattern, destination.range.bytes / pattern.size())));
  core.Notify(OperationKind::kFill, "Fill", location, {&destination, 1});
  return absl::OkStatus();
}

absl::Status Stream::RecordUseUntyped(const Operand& view, SourceLocation location) {
  StreamCore& core = CoreOf(*this);
  SLUICE_RETURN_IF_ERROR(
      core.Prepare("RecordUse", location, {&view, 1}, Reach::kAnyDevice, Coverage::kPartial));
  core.Notify(OperationKind::kExternalUse, "RecordUse", location, {&view, 1});
  return absl::OkStatus();
}

absl::Status Stream::AddCallback(absl::AnyInvocable<void(const absl::Status&) &&> callback,
                                 SourceLocation location) {
  StreamCore& core = CoreOf(*this);
  SLUICE_RETURN_IF_ERROR(core.RefuseInCapture("AddCallback"));
  if (callback == nullptr) return absl::InvalidArgumentError("AddCallback: the callback is empty");
  if (Prerequisites awaited = core.prerequisites(); !awaited.empty()) {
    callback = [awaited = std::move(awaited),
                inner = std::move(callback)](const absl::Status& status) mutable {
      std::move(inner)(status.ok() ? awaited.status() : status);
    };
  }
  // Observers hear first, because the callback may own this Stream and destroy it at once.
  core.Notify(OperationKind::kCallback, "AddCallback", location);
  return internal::WithContext("AddCallback", core.EnqueueCallback(std::move(callback)));
}

absl::Status Stream::AddHostTask(absl::AnyInvocable<void()> task, SourceLocation location) {
  StreamCore& core = CoreOf(*this);
  SLUICE_RETURN_IF_ERROR(core.device().CheckUsable("AddHostTask"));
  if (task == nullptr) return absl::InvalidArgumentError("AddHostTask: the task is empty");
  core.Notify(OperationKind::kCallback, "AddHostTask", location);
  return internal::WithContext("AddHostTask",
                               core.EnqueueHostTask(SkipAfterFailure(core, std::move(task))));
}

absl::Status Stream::Record(Event& event, SourceLocation location) {
  StreamCore& core = CoreOf(*this);
  internal::EventCore& target = CoreOf(event);
  SLUICE_RETURN_IF_ERROR(core.device().CheckUsable("Record"));
  if (&target.device() != &core.device()) {
    return core.Explain("Record", absl::InvalidArgumentError(absl::StrCat(
                                      "the event belongs to ", target.device().label())));
  }
  SLUICE_ASSIGN_OR_RETURN(Capture* const capture, core.capture());
  Prerequisites recorded = core.prerequisites();
  SLUICE_RETURN_IF_ERROR(core.Explain("Record", capture != nullptr
                                                    ? capture->Record(core.timeline(), event.id())
                                                    : backend_.Record(target.backend())));
  target.NoteRecord(std::move(recorded), capture != nullptr ? capture->id() : GraphId{});
  core.Notify({.kind = OperationKind::kRecordEvent,
               .name = "Record",
               .location = location,
               .event = event.id()});
  return absl::OkStatus();
}

absl::Status Stream::WaitFor(const Event& event, SourceLocation location) {
  StreamCore& core = CoreOf(*this);
  const internal::EventCore& source = CoreOf(event);
  SLUICE_RETURN_IF_ERROR(core.device().CheckUsable("WaitFor"));
  if (&source.device().platform() != &core.device().platform()) {
    return core.Explain("WaitFor(event)", internal::OtherPlatformError());
  }
  if (Capture* const capture = Capture::OnThisThread(source.captured_in())) {
    SLUICE_RETURN_IF_ERROR(
        core.Explain("WaitFor", capture->WaitFor(core.AsParticipant(), event.id())));
  } else {
    SLUICE_RETURN_IF_ERROR(source.CheckUsable("WaitFor"));
    const Prerequisites awaited = source.prerequisites();
    SLUICE_RETURN_IF_ERROR(core.Explain(
        "WaitFor", is_capturing() ? OutsideCaptureError() : backend_.WaitFor(source.backend())));
    core.AddPrerequisites(awaited);
  }
  core.Notify({.kind = OperationKind::kWaitForEvent,
               .name = "WaitFor",
               .location = location,
               .event = event.id()});
  return absl::OkStatus();
}

absl::Status Stream::WaitFor(const Stream& other, SourceLocation location) {
  StreamCore& core = CoreOf(*this);
  const StreamCore& source = CoreOf(other);
  SLUICE_RETURN_IF_ERROR(core.device().CheckUsable("WaitFor"));
  SLUICE_RETURN_IF_ERROR(source.device().CheckUsable("WaitFor"));
  if (Capture* const capture =
          Capture::OnThisThread(other.capture_.load(std::memory_order_relaxed))) {
    SLUICE_RETURN_IF_ERROR(
        core.Explain("WaitFor", capture->WaitFor(core.AsParticipant(), source.timeline())));
  } else {
    const Prerequisites awaited = source.prerequisites();
    SLUICE_RETURN_IF_ERROR(is_capturing() ? core.Explain("WaitFor", OutsideCaptureError())
                                          : core.OrderAfter(other.Now()));
    core.AddPrerequisites(awaited);
  }
  core.Notify({.kind = OperationKind::kWaitForStream,
               .name = "WaitFor",
               .location = location,
               .other_stream = source.observed_id()});
  return absl::OkStatus();
}

absl::Status Stream::Synchronize(SourceLocation location) {
  StreamCore& core = CoreOf(*this);
  SLUICE_RETURN_IF_ERROR(core.RefuseInCapture("Synchronize"));
  const Prerequisites awaited = core.prerequisites();
  SLUICE_RETURN_IF_ERROR(core.Drain(location));
  return core.Settle("Synchronize", awaited, awaited.Check());
}

absl::Status Stream::SynchronizeAndClearError(SourceLocation location) {
  StreamCore& core = CoreOf(*this);
  SLUICE_RETURN_IF_ERROR(core.RefuseInCapture("Synchronize"));
  const Prerequisites awaited = core.prerequisites();
  SLUICE_RETURN_IF_ERROR(core.Drain(location));
  core.RemovePrerequisites(awaited);
  return core.Explain("Synchronize", awaited.Check());
}

absl::Status Stream::Synchronize(absl::Time deadline, SourceLocation location) {
  if (deadline == absl::InfiniteFuture()) return Synchronize(location);
  StreamCore& core = CoreOf(*this);
  SLUICE_RETURN_IF_ERROR(core.RefuseInCapture("Synchronize"));
  core.Notify(OperationKind::kBeginSynchronize, "Synchronize", location);
  const Prerequisites awaited = core.prerequisites();
  Timeline& timeline = core.timeline();
  SLUICE_RETURN_IF_ERROR(
      core.Explain("Synchronize", timeline.Wait(timeline.Now(), internal::Deadline(deadline))));
  core.Notify(OperationKind::kSynchronizeStream, "Synchronize", location);
  // The reclaimer is not polled, because a free can wait for other libraries' work without limit.
  return core.Settle("Synchronize", awaited, awaited.CheckAfterTimedWait());
}

absl::StatusOr<bool> Stream::IsIdle(SourceLocation location) {
  StreamCore& core = CoreOf(*this);
  SLUICE_RETURN_IF_ERROR(core.RefuseInCapture("IsIdle"));
  core.Notify(OperationKind::kBeginSynchronize, "IsIdle", location);
  const Prerequisites awaited = core.prerequisites();
  const absl::StatusOr<bool> idle = backend_.IsIdle();
  if (!idle.ok()) return core.Explain("IsIdle", idle.status());
  if (!*idle) return false;
  core.Notify(OperationKind::kSynchronizeStream, "IsIdle", location);
  SLUICE_RETURN_IF_ERROR(core.Settle("IsIdle", awaited, awaited.Check()));
  return true;
}

}  // namespace sluice
