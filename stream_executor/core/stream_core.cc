#include "stream_executor/core/stream_core.h"

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "absl/base/optimization.h"
#include "absl/container/inlined_vector.h"
#include "absl/functional/any_invocable.h"
#include "absl/memory/memory.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "stream_executor/backend.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/caller.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/base/health.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/base/unique_id.h"
#include "stream_executor/buffer.h"
#include "stream_executor/core/device/device_link.h"
#include "stream_executor/core/executor_core.h"
#include "stream_executor/core/graph/capture.h"
#include "stream_executor/core/memory/slot_table.h"
#include "stream_executor/core/memory/territories.h"
#include "stream_executor/core/order/timeline.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/executor.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/observer.h"
#include "stream_executor/source_location.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"
#include "stream_executor/stream_point.h"

namespace sluice::internal {
namespace {

// A stand-in shares the timeline of a capturing stream, but is in no capture itself.
const std::atomic<Capture*> kNoCapture{nullptr};

}  // namespace

absl::Status OtherPlatformError() {
  return absl::InvalidArgumentError("it belongs to another platform");
}

std::unique_ptr<Stream> StreamCore::Create(Executor& executor,
                                           std::unique_ptr<StreamBackend> backend, std::string name,
                                           bool is_adopted) {
  StreamBackend& queue = *backend;
  Timeline& timeline = CoreOf(executor).timelines.Open(std::move(backend));
  timeline.set_identity(is_adopted ? queue.native_handle() : &timeline);
  return absl::WrapUnique(new StreamCore(executor, queue, timeline, std::move(name),
                                         is_adopted ? Role::kAdopted : Role::kCreated));
}

StreamCore::StreamCore(Executor& executor, StreamBackend& backend, Timeline& timeline,
                       std::string name, Role role)
    : Stream(executor, backend, StreamId{NextId<Stream>()}, timeline.capture()),
      parts_(CoreOf(executor)),
      timeline_(timeline),
      role_(role),
      observed_id_(device().observers().NameNativeStream(native_handle(), id(),
                                                         /*is_new=*/role == Role::kCreated)),
      name_(name.empty() ? absl::StrCat("stream ", static_cast<uint64_t>(id())) : std::move(name)) {
}

StreamCore::StreamCore(const StreamCore& capturing, StreamBackend& stand_in)
    : Stream(capturing.executor(), stand_in, capturing.id(), kNoCapture),
      parts_(capturing.parts_),
      timeline_(capturing.timeline_),
      role_(Role::kStandIn),
      observed_id_(capturing.observed_id_),
      name_(capturing.name_) {}

StreamCore::~StreamCore() {
  if (role_ == Role::kStandIn || InForkedChild()) return;
  if (role_ == Role::kCreated) {
    parts_.stream_errors.Close(observed_id_);
    device().observers().ForgetNativeStream(native_handle(), observed_id_);
  }
  parts_.reclaimer.RunOutsideCallback(
      [&timelines = parts_.timelines, &timeline = timeline_] { timelines.Close(timeline); });
}

absl::Status StreamCore::Prepare(absl::string_view name, SourceLocation location,
                                 OperandSpan operands, Reach reach, Coverage coverage) {
  SLUICE_RETURN_IF_ERROR(device().CheckUsable(name));
  // Adopted memory counts as being on the stream's own device.
  auto claim_of = [&](const Operand& operand) {
    const Slot* const slot = operand.origin.slot;
    return Territories::Claim{
        &(slot != nullptr ? slot->issuer().table() : parts_.slots).territories(),
        {ToAddress(operand.range.address), coverage == Coverage::kExact ? operand.range.bytes : 0}};
  };
  for (const Operand& operand : operands) {
    absl::Status status;
    if (ABSL_PREDICT_FALSE(!IsPrepared(operand))) {
      status = operand.origin.slot != nullptr ? AddUser(operand, reach)
                                              : absl::InvalidArgumentError("its address is null");
    }
    if (ABSL_PREDICT_TRUE(status.ok()) && coverage != Coverage::kNone) {
      const auto [territories, range] = claim_of(operand);
      status = territories->Check(range);
    }
    if (ABSL_PREDICT_TRUE(status.ok())) continue;
    if (IsStale(operand.origin)) Notify(OperationKind::kStaleUse, name, location, {&operand, 1});
    const std::string which = operand.name != nullptr
                                  ? operand.name
                                  : absl::StrCat("argument ", &operand - operands.data() + 1);
    return Explain(name, WithContext(which, status));
  }
  if (ABSL_PREDICT_TRUE(!is_capturing())) return absl::OkStatus();
  const absl::StatusOr<Capture*> own = capture();
  if (!own.ok() || *own == nullptr) return Explain(name, own.status());
  for (const Operand& operand : operands) (*own)->AddClaim(claim_of(operand));
  return Explain(name, (*own)->AddWork(timeline_, operands));
}

absl::Status StreamCore::AddUser(const Operand& operand, Reach reach) {
  const Origin& origin = operand.origin;
  Slot& slot = *origin.slot;
  if (IsStale(origin)) {
    return absl::FailedPreconditionError("the view is stale: its buffer has been freed");
  }
  SlotTable& table = slot.issuer().table();
  const DeviceLink& home = table.device();
  if (&home.platform() != &device().platform()) return OtherPlatformError();
  // A kernel that touched the memory would fault, and take the whole context down.
  if (&home != &device() && reach == Reach::kPeers && origin.kind == MemoryKind::kDevice &&
      !device().HasPeer(home)) {
    return absl::FailedPreconditionError(absl::StrCat(
        "it is on ", home.label(), ". Copy it here, or call Executor::EnablePeerAccess."));
  }
  if (table.IsUser(slot, timeline_)) return absl::OkStatus();
  SLUICE_RETURN_IF_ERROR(OrderAfter(slot.issuer().ReadyPoint(slot)));
  table.territories().NoteUser(ToAddress(operand.range.address), timeline_);
  table.AddUser(slot, timeline_);
  return absl::OkStatus();
}

absl::Status StreamCore::ExplainError(absl::string_view name, const absl::Status& error) const {
  return WithContext(absl::StrCat(name, " on '", name_, "' of ", device().label()), error);
}

void StreamCore::Notify(Operation operation, OperandSpan operands) {
  if (!device().observers().active()) return;
  absl::InlinedVector<MemoryAccess, 8> accesses;
  for (const Operand& operand : operands) {
    if (operand.range.address == nullptr) continue;
    accesses.emplace_back(Observed(operand)).is_exact =
        operation.kind != OperationKind::kLaunch && operation.kind != OperationKind::kExternalUse;
  }
  if (!operands.empty()) operation.accesses = accesses;
  operation.stream = observed_id_;
  operation.stream_name = name_;
  if (const Capture* own = capture().value_or(nullptr)) operation.graph = own->id();
  device().observers().Notify(operation);
}

void StreamCore::NotifyOfReuse(const DeviceMemory<std::byte>& memory, absl::string_view tag,
                               SourceLocation location) {
  const MemoryAccess range = Observed(Operand::Of(memory, Access::kReadWrite));
  Notify({.kind = OperationKind::kReuse,
          .name = "Allocate",
          .location = location,
          .accesses = {&range, 1},
          .tag = tag});
}

absl::Status StreamCore::OrderAfter(StreamPoint point) {
  SLUICE_RETURN_IF_ERROR(device().CheckUsable("WaitFor"));
  Timeline* const other = TimelineOf(point);
  if (other == &timeline_ || point.IsKnownToHavePassed()) return absl::OkStatus();
  if (&other->platform() != &device().platform()) {
    return Explain("WaitFor(stream)", OtherPlatformError());
  }
  SLUICE_ASSIGN_OR_RETURN(Capture* const own, capture());
  StreamBackend& waiter = own != nullptr ? own->StandInFor(timeline_) : backend();
  SLUICE_RETURN_IF_ERROR(Explain("WaitFor", other->OrderAfter(PositionOf(point), waiter)));
  return Explain("WaitFor", timeline_.Checkpoint());
}

absl::Status StreamCore::EnqueueCallback(
    absl::AnyInvocable<void(const absl::Status&) &&> callback) {
  return backend().AddCallback([callback =
                                    std::move(callback)](const absl::Status& status) mutable {
    const HostCallbackScope scope;
    std::exchange(callback, nullptr)(status);  // Its captures are destroyed inside the scope too.
  });
}

absl::Status StreamCore::EnqueueHostTask(absl::AnyInvocable<void()> task) {
  SLUICE_ASSIGN_OR_RETURN(Capture* const own, capture());
  if (own != nullptr) {
    return own->AddHostTask(timeline_,
                            [&health = device().health(), task = std::move(task)]() mutable {
                              const Health::HostWork work(health);
                              task();
                            });
  }
  return EnqueueCallback([task = std::move(task)](const absl::Status& status) mutable {
    if (status.ok()) task();
  });
}

absl::Status StreamCore::Drain(SourceLocation location) {
  Notify(OperationKind::kBeginSynchronize, "Synchronize", location);
  SLUICE_RETURN_IF_ERROR(Explain("Synchronize", timeline_.Synchronize(backend())));
  Notify(OperationKind::kSynchronizeStream, "Synchronize", location);
  parts_.reclaimer.Poll();
  return absl::OkStatus();
}

absl::Status StreamCore::Settle(absl::string_view name, const Prerequisites& awaited,
                                const absl::Status& outcome) {
  if (outcome.ok()) RemovePrerequisites(awaited);
  return Explain(name, outcome);
}

absl::StatusOr<Capture*> StreamCore::capture() const {
  const Capture* const any =
      role_ == Role::kStandIn ? nullptr : timeline_.capture().load(std::memory_order_relaxed);
  if (any == nullptr) return nullptr;
  if (Capture* const own = Capture::OnThisThread(any)) return own;
  return absl::FailedPreconditionError(absl::StrCat("another thread is capturing '", name_, "'"));
}

absl::Status StreamCore::RefuseInCapture(absl::string_view name) const {
  SLUICE_RETURN_IF_ERROR(device().CheckUsable(name));
  if (!is_capturing()) return absl::OkStatus();
  return Explain(name, absl::FailedPreconditionError(
                           "the stream is capturing, and a graph cannot hold this call"));
}

absl::Status StreamCore::KeepIfCapturing(std::shared_ptr<const void> object) const {
  SLUICE_ASSIGN_OR_RETURN(Capture* const own, capture());
  if (own != nullptr) own->Keep(std::move(object));
  return absl::OkStatus();
}

}  // namespace sluice::internal
