#include "stream_executor/library/first_party.h"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/base/outcomes.h"
#include "stream_executor/core/executor_core.h"
#include "stream_executor/core/order/reclaimer.h"
#include "stream_executor/core/order/timeline.h"
#include "stream_executor/core/stream_core.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/executor.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"
#include "stream_executor/stream_point.h"

namespace sluice::library {
namespace {

struct SpareObject final : internal::Spare {
  std::shared_ptr<void> object;
};

}  // namespace

absl::Status CheckUsable(Executor& executor, absl::string_view operation) {
  return internal::CoreOf(executor).device.CheckUsable(operation);
}

absl::Status BlameFailure(Executor& executor, absl::Status status) {
  return internal::CoreOf(executor).device.BlameFailure(std::move(status));
}

absl::StatusOr<std::shared_ptr<void>> ReuseOrMake(
    Executor& executor, const SpareKind& kind,
    absl::FunctionRef<absl::StatusOr<std::shared_ptr<void>>()> make) {
  internal::ExecutorCore& core = internal::CoreOf(executor);
  std::unique_ptr<SpareObject> spare = core.reclaimer.TakeSpare<SpareObject>(&kind);
  if (spare == nullptr) {
    spare = std::make_unique<SpareObject>();
    SLUICE_ASSIGN_OR_RETURN(spare->object, make());
  }
  auto keep = [&core, &kind](SpareObject* dropped) {
    if (internal::InForkedChild()) return;
    core.reclaimer.KeepSpare(
        std::unique_ptr<SpareObject>(dropped),
        {.type = &kind,
         .bytes = kind.bytes,
         .last_uses = kind.may_have_work_pending ? core.timelines.Now() : StreamPoints(),
         .ruins_captures = true});
  };
  const std::shared_ptr<SpareObject> owner(spare.release(), keep);
  return std::shared_ptr<void>(owner, owner->object.get());
}

void KeepForWorkSoFar(Executor& executor, StreamPoint point, std::shared_ptr<const void> object) {
  internal::Timeline* const timeline = internal::TimelineOf(point);
  internal::CoreOf(executor).reclaimer.RunAfter({internal::PointOn(timeline, timeline->Now())},
                                                /*bytes=*/0, [object = std::move(object)] {});
}

void Retire(Executor& executor, StreamPoints last_uses, absl::AnyInvocable<void() &&> task) {
  internal::CoreOf(executor).reclaimer.Retire(std::move(last_uses), /*bytes=*/0, std::move(task));
}

void ReleaseRetired(Executor& executor) { internal::CoreOf(executor).reclaimer.ReleaseRetired(); }

void AddCommunicator(Executor& executor, const std::shared_ptr<internal::Outcomes>& outcomes) {
  internal::CoreOf(executor).stream_errors.AddCommunicator(outcomes);
}

absl::Status ClaimKept(Stream& stream, const DeviceMemory<std::byte>& block, const char* name) {
  const auto operand = internal::Operand::Of(block, Access::kWrite, name);
  return internal::CoreOf(stream).Prepare("a use", {}, {&operand, 1}, internal::Reach::kPeers,
                                          internal::Coverage::kPartial);
}

void CarryOutcome(Stream& stream, const std::shared_ptr<internal::Outcomes>& outcomes,
                  uint64_t operation) {
  internal::StreamCore& core = internal::CoreOf(stream);
  core.prerequisites().NoteStreamUsedBy(*outcomes);
  core.AddPrerequisites({outcomes, operation});
}

absl::Status EnqueueCallback(Stream& stream,
                             absl::AnyInvocable<void(const absl::Status&) &&> callback) {
  return internal::CoreOf(stream).EnqueueCallback(std::move(callback));
}

}  // namespace sluice::library
