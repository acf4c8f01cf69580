#include "stream_executor/library/call.h"

#include <utility>

#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "stream_executor/core/device/device_link.h"
#include "stream_executor/core/order/timeline.h"
#include "stream_executor/core/stream_core.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"

namespace sluice::library {

absl::Status Run(const Call& call, absl::Span<const Operand> operands,
                 absl::FunctionRef<absl::Status()> check,
                 absl::FunctionRef<absl::Status()> enqueue) {
  internal::StreamCore& stream = internal::CoreOf(call.stream);
  internal::DeviceLink& device = stream.device();
  SLUICE_RETURN_IF_ERROR(call.is_capturable ? device.CheckUsable(call.name)
                                            : stream.RefuseInCapture(call.name));
  if (&stream.executor() != &call.executor) {
    return stream.Explain(call.name,
                          absl::InvalidArgumentError("the library was created for another device"));
  }
  SLUICE_RETURN_IF_ERROR(stream.Explain(call.name, check()));
  const internal::Timeline::Call in_progress(stream.timeline());
  SLUICE_RETURN_IF_ERROR(
      stream.Prepare(call.name, call.location, operands, internal::Reach::kPeers));
  if (!call.has_work) return absl::OkStatus();
  if (absl::Status status = enqueue(); !status.ok()) {
    return stream.Explain(call.name, device.BlameFailure(std::move(status)));
  }
  if (!device.observers().active() || operands.empty()) return absl::OkStatus();
  if (call.accesses == nullptr) {
    stream.Notify(call.kind, call.name, call.location, operands);
  } else {
    stream.Notify({.kind = call.kind,
                   .name = call.name,
                   .location = call.location,
                   .accesses = call.accesses()});
  }
  return absl::OkStatus();
}

absl::Status EnqueueHostWork(Stream& stream, absl::AnyInvocable<void()> work) {
  return internal::CoreOf(stream).EnqueueHostTask(std::move(work));
}

}  // namespace sluice::library
