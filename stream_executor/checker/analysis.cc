#include "stream_executor/checker/analysis.h"

#include <optional>
#include <thread>

#include "stream_executor/checker/ordering.h"
#include "stream_executor/checker/use.h"
#include "stream_executor/observer.h"

namespace sluice::checker {

using Kind = OperationKind;

void Analysis::Apply(const Operation& operation, const void* device) {
  const bool is_captured = operation.graph != GraphId{} && operation.kind != Kind::kLaunchGraph &&
                           operation.kind != Kind::kDestroy && operation.kind != Kind::kStaleUse;
  if (!is_captured) return ApplyNow(operation, device);
  graphs_.try_emplace(operation.graph, ordering_, device).first->second.Add(operation);
}

void Analysis::ApplyNow(const Operation& operation, const void* device) {
  auto lane = [&] { return ordering_.LaneOf(operation.stream, device); };
  switch (operation.kind) {
    case Kind::kAllocate:
      return memory_.Allocate(
          operation.accesses[0], operation.tag, Site::Of(operation),
          operation.stream != StreamId{} ? std::optional(ordering_.Advance(lane())) : std::nullopt);
    case Kind::kFree:
      return memory_.Free(operation.accesses[0], Site::Of(operation),
                          ordering_.FindLane(operation.stream));
    case Kind::kReuse:
      return memory_.Reuse(operation.accesses[0], operation.tag, Site::Of(operation), lane());
    case Kind::kRelease:
      return memory_.Release(operation.accesses[0]);

    case Kind::kCopy:
    case Kind::kFill:
    case Kind::kLaunch:
    case Kind::kBlas:
    case Kind::kCallback:
    case Kind::kExternalUse:
    case Kind::kCollective:
      return memory_.Work(operation.accesses, Site::Of(operation), ordering_.Advance(lane()));
    case Kind::kLaunchGraph:
      return Launch(operation, lane());
    case Kind::kHostAccess:
      return memory_.HostUse(operation.accesses[0], Site::Of(operation));
    case Kind::kStaleUse:
      for (const MemoryAccess& view : operation.accesses)
        memory_.StaleUse(view, Site::Of(operation));
      return;

    case Kind::kRecordEvent:
      return ordering_.Record(lane(), operation.event);
    case Kind::kWaitForEvent:
      return ordering_.Wait(lane(), ordering_.ClockOf(operation.event));
    case Kind::kWaitForStream:
      if (const std::optional<Lane> other = ordering_.FindLane(operation.other_stream)) {
        ordering_.Wait(lane(), ordering_.clock(*other));
      }
      return;
    case Kind::kBeginSynchronize:
      awaited_[std::this_thread::get_id()] =
          operation.stream != StreamId{} ? ordering_.clock(lane())
          : operation.event != EventId{} ? ordering_.ClockOf(operation.event)
                                         : ordering_.DeviceClock(device);
      return;
    case Kind::kSynchronizeStream:
    case Kind::kSynchronizeEvent:
    case Kind::kSynchronizeDevice:
      if (const auto entry = awaited_.extract(std::this_thread::get_id()))
        ordering_.Synchronize(entry.mapped());
      return;

    case Kind::kDestroy:
      ordering_.ForgetStream(operation.stream);
      ordering_.ForgetEvent(operation.event);
      graphs_.erase(operation.graph);
      return;
  }
}

void Analysis::Launch(const Operation& operation, Lane lane) {
  ordering_.Wait(lane, ordering_.ClockOf(operation.event));
  // Unknown if it is empty, or older than the checker.
  if (const auto graph = graphs_.find(operation.graph); graph != graphs_.end()) {
    graph->second.Replay(lane, Site::Of(operation), memory_);
  }
  ordering_.Record(lane, operation.event);
}

}  // namespace sluice::checker
