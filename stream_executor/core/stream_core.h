// The inside of a Stream, for the code that puts work on one. An operation has four steps:
//
//   StreamCore& core = CoreOf(stream);
//   const Timeline::Call call(core.timeline());
//   SLUICE_RETURN_IF_ERROR(core.Prepare("Fill", location, operands, Reach::kPeers));
//   const absl::Status enqueued = core.backend().Fill(...);
//   SLUICE_RETURN_IF_ERROR(core.Explain("Fill", enqueued));
//   core.Notify(OperationKind::kFill, "Fill", location, operands);
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/base/optimization.h"
#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "stream_executor/backend.h"
#include "stream_executor/buffer.h"
#include "stream_executor/core/device/device_link.h"
#include "stream_executor/core/executor_core.h"
#include "stream_executor/core/graph/capture.h"
#include "stream_executor/core/order/stream_errors.h"
#include "stream_executor/core/order/timeline.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/executor.h"
#include "stream_executor/observer.h"
#include "stream_executor/source_location.h"
#include "stream_executor/stream.h"
#include "stream_executor/stream_point.h"

namespace sluice::internal {

using OperandSpan = absl::Span<const Operand>;

// Whose memory an operation can address. A copy engine reaches every device's, and a kernel only
// that of its own device and its peers.
enum class Reach : uint8_t { kAnyDevice, kPeers };

// Whether an operation touches every byte of its operands, or may touch only some, as a kernel may.
// A free touches none, and so may be of a sleeping block.
enum class Coverage : uint8_t { kExact, kPartial, kNone };

// Thread-safe. What a routine launch reads of it is in its first cache line.
class alignas(ABSL_CACHELINE_SIZE) StreamCore final : public Stream {
 public:
  // `backend` belongs to the executor's device. `is_adopted` says that something else owns the
  // native stream.
  static std::unique_ptr<Stream> Create(Executor& executor, std::unique_ptr<StreamBackend> backend,
                                        std::string name = "", bool is_adopted = true);
  ~StreamCore() override;

  ExecutorCore& parts() const { return parts_; }
  DeviceLink& device() const { return parts_.device; }
  Timeline& timeline() const { return timeline_; }
  // The id that observers know it by: see ObserverList::NameNativeStream.
  StreamId observed_id() const { return observed_id_; }
  const std::string& given_name() const { return name_; }

  // Checks the device and the operands, orders this stream after each block's previous user, and
  // records it as a user of each. In a capture, the graph keeps the blocks.
  absl::Status Prepare(absl::string_view name, SourceLocation location, OperandSpan operands,
                       Reach reach, Coverage coverage = Coverage::kExact);
  // Whether the operand is valid and this stream's use of it is on record, so that Prepare would
  // have nothing to do for it outside a capture.
  bool IsPrepared(const Operand& operand) const {
    const Slot* slot = operand.origin.slot;
    if (slot == nullptr) return operand.range.address != nullptr || operand.range.bytes == 0;
    if (slot->generation() != operand.origin.generation) return false;
    const Issuer& issuer = slot->issuer();
    return issuer.home() == &timeline_ ||
           (&issuer.table() == &parts_.slots && (slot->user_bits() & timeline_.bit()) != 0);
  }
  // `status`, with the operation and this stream named in its message.
  absl::Status Explain(absl::string_view name, const absl::Status& status) const {
    return status.ok() ? absl::OkStatus() : ExplainError(name, status);
  }
  // These tell observers of an operation. They fill in the stream and the graph, and the accesses
  // if there are operands.
  void Notify(Operation operation, OperandSpan operands = {});
  void Notify(OperationKind kind, absl::string_view name, SourceLocation location,
              OperandSpan operands = {}) {
    if (device().observers().active()) Notify({kind, name, location}, operands);
  }
  // Tells observers that `memory` is handed out anew, for this stream's later work.
  void NotifyOfReuse(const DeviceMemory<std::byte>& memory, absl::string_view tag,
                     SourceLocation location);

  // Orders later work after `point`. Observers do not hear of it, and no error is passed on.
  absl::Status OrderAfter(StreamPoint point);
  // These are AddCallback and AddHostTask, without their checks, errors of collectives or
  // observers.
  absl::Status EnqueueCallback(absl::AnyInvocable<void(const absl::Status&) &&> callback);
  absl::Status EnqueueHostTask(absl::AnyInvocable<void()> task);

  // The collectives that the work so far follows. Read them before the wait or the record that they
  // are for.
  Prerequisites prerequisites() const { return parts_.stream_errors.Of(observed_id_); }
  void AddPrerequisites(const Prerequisites& added) {
    parts_.stream_errors.Add(observed_id_, added);
  }
  void RemovePrerequisites(const Prerequisites& removed) {
    parts_.stream_errors.Remove(observed_id_, removed);
  }

  // Blocks until the work has finished, whatever the outcomes of its collectives.
  absl::Status Drain(SourceLocation location);
  // Ends a wait for `awaited`. The stream goes on carrying `outcome` if that is an error.
  absl::Status Settle(absl::string_view name, const Prerequisites& awaited,
                      const absl::Status& outcome);

  // Null if the stream is in no capture. FailedPrecondition if it is in another thread's.
  absl::StatusOr<Capture*> capture() const;
  Capture::Participant AsParticipant() const { return {device(), timeline_, backend(), name_}; }
  // For a call that has to run now, or wait. It also makes the checks of DeviceLink::CheckUsable.
  absl::Status RefuseInCapture(absl::string_view name) const;
  // Makes the graph that this stream is capturing, if any, share `object`.
  absl::Status KeepIfCapturing(std::shared_ptr<const void> object) const;
  // For the allocators of a stream that is in `capture`: a Stream with the same id and points, on
  // which work really runs. It must not outlive the capture.
  StreamCore StandIn(Capture& capture) const { return {*this, capture.StandInFor(timeline_)}; }

 private:
  enum class Role : uint8_t { kCreated, kAdopted, kStandIn };

  StreamCore(Executor& executor, StreamBackend& backend, Timeline& timeline, std::string name,
             Role role);
  StreamCore(const StreamCore& capturing, StreamBackend& stand_in);

  absl::Status AddUser(const Operand& operand, Reach reach);
  absl::Status ExplainError(absl::string_view name, const absl::Status& error) const;

  ExecutorCore& parts_;
  // The timeline owns the back end's stream, which may have work left when this object ends.
  Timeline& timeline_;
  const Role role_;
  const StreamId observed_id_;
  const std::string name_;
};

inline StreamCore& CoreOf(Stream& stream) { return static_cast<StreamCore&>(stream); }
inline const StreamCore& CoreOf(const Stream& stream) {
  return static_cast<const StreamCore&>(stream);
}

absl::Status OtherPlatformError();

}  // namespace sluice::internal
