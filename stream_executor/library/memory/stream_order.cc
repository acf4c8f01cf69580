#include "stream_executor/library/memory/stream_order.h"

#include <cstdint>
#include <optional>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stream_executor/backend.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/health.h"
#include "stream_executor/core/executor_core.h"
#include "stream_executor/core/memory/territories.h"
#include "stream_executor/core/order/timeline.h"
#include "stream_executor/core/stream_core.h"
#include "stream_executor/executor.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"
#include "stream_executor/stream_point.h"

namespace sluice::internal {

StreamPoints PointsOfEveryStream(Executor& executor) { return CoreOf(executor).timelines.Now(); }

absl::Status OrderAfterStreamOf(StreamPoint point, Stream& waiter) {
  Timeline* timeline = TimelineOf(point);
  if (timeline == nullptr) return absl::OkStatus();
  const StreamPoint now = PointOn(timeline, timeline->Now());
  const bool serves_another_stream = PositionOf(point) <= timeline->opened_after();
  return serves_another_stream ? absl::OkStatus() : CoreOf(waiter).OrderAfter(now);
}

absl::StatusOr<bool> TryEnqueueOnStreamOf(StreamPoint point,
                                          absl::FunctionRef<absl::Status(StreamBackend&)> enqueue) {
  return TimelineOf(point)->TryEnqueue(enqueue);
}

uint64_t CountDiscards(Executor& executor, const void* block) {
  return CoreOf(executor).slots.territories().DiscardsAt(ToAddress(block));
}

absl::StatusOr<FreeQueue> FreeQueue::Create(Executor& executor) {
  SLUICE_ASSIGN_OR_RETURN(auto stream, executor.CreateStream({.name = "frees"}));
  return FreeQueue(std::move(stream));
}

absl::StatusOr<std::optional<StreamPoint>> FreeQueue::Enqueue(const void* block,
                                                              const StreamPoints& last_uses,
                                                              Work work) const {
  StreamCore& own = CoreOf(*stream_);
  Territories& territories = own.parts().slots.territories();
  const Timeline::Call call(own.timeline());
  territories.NoteUser(ToAddress(block), own.timeline());
  if (!territories.Check({ToAddress(block), 0}).ok()) return std::nullopt;

  if (Timeline* only = last_uses.size() == 1 ? TimelineOf(last_uses[0]) : nullptr) {
    SLUICE_ASSIGN_OR_RETURN(const bool enqueued, only->TryEnqueue(work));
    if (enqueued) return PointOn(only, only->Now());
  }

  for (const StreamPoint use : last_uses) {
    if (use.IsKnownToHavePassed()) continue;
    if (TimelineOf(use)->OrderAfter(PositionOf(use), stream_->backend()).ok()) continue;
    // Otherwise the block would be lost. A device that has failed is not using it any more.
    const absl::Status waited = use.Wait();
    if (!IsDeviceFailure(waited)) SLUICE_RETURN_IF_ERROR(waited);
  }
  SLUICE_RETURN_IF_ERROR(work(stream_->backend()));
  return stream_->Now();
}

}  // namespace sluice::internal
