#include "stream_executor/checker/analysis.h"

#include <optional>
#include <thread>

#include "stream_executor/checker/ordering.h"
#include "stream_executor/checker/use.h"
#include "stream_executor/observer.h"

namespace sluice::checker {

void Analysis::Apply(const Operation& operation, const void* device) {
  const bool is_captured =
      operation.graph != GraphId{} && operation.kind != OperationKind::kLaunchGraph &&
      operation.kind != OperationKind::kDestroy && operation.kind != OperationKind::kStaleUse;
  if (!is_captured) return ApplyNow(operation, device);
  if (operation.kind == OperationKind::kReuse) memory_.EndLoans(operation.accesses[0]);
  graphs_.try_emplace(operation.graph, ordering_, device).first->second.Add(operation);
}

void Analysis::ApplyNow(const Operation& operation, const void* device) {
  auto strand = [&] { return ordering_.StrandOf(operation.stream, device); };
  switch (operation.kind) {
    case OperationKind::kAllocate:
      return memory_.Allocate(operation.accesses[0], operation.tag, Site::Of(operation),
                              operation.stream != StreamId{}
                                  ? std::optional(ordering_.Advance(strand()))
                                  : std::nullopt);
    case OperationKind::kFree:
      return memory_.Free(operation.accesses[0], Site::Of(operation),
                          ordering_.FindStrand(operation.stream));
    case OperationKind::kReuse:
      return memory_.Reuse(operation.accesses[0], operation.tag, Site::Of(operation), strand());
    case OperationKind::kRenew:
      for (const MemoryAccess& memory : operation.accesses) memory_.ForgetUses(memory);
      return;
    case OperationKind::kRelease:
      return memory_.Release(operation.accesses[0]);

    case OperationKind::kCopy:
    case OperationKind::kFill:
    case OperationKind::kLaunch:
    case OperationKind::kBlas:
    case OperationKind::kCallback:
    case OperationKind::kExternalUse:
    case OperationKind::kCollective:
      if (DrainsStream(operation)) ordering_.Drain(strand());
      return memory_.Work(operation.accesses, Site::Of(operation), ordering_.Advance(strand()));
    case OperationKind::kLaunchGraph:
      return Launch(operation, strand());
    case OperationKind::kHostAccess:
      return memory_.HostUse(operation.accesses[0], Site::Of(operation));
    case OperationKind::kStaleUse:
      for (const MemoryAccess& view : operation.accesses)
        memory_.StaleUse(view, Site::Of(operation));
      return;

    case OperationKind::kRecordEvent:
    case OperationKind::kTimestamp:
      return ordering_.Record(strand(), operation.event);
    case OperationKind::kWaitForEvent:
      return ordering_.Wait(strand(), ordering_.ClockOf(operation.event));
    case OperationKind::kWaitForStream:
      if (const std::optional<Strand> other = ordering_.FindStrand(operation.other_stream)) {
        ordering_.Wait(strand(), ordering_.clock(*other));
      }
      return;
    case OperationKind::kBeginSynchronize:
      awaited_[std::this_thread::get_id()] =
          operation.stream != StreamId{} ? ordering_.clock(strand())
          : operation.event != EventId{} ? ordering_.ClockOf(operation.event)
                                         : ordering_.DeviceClock(device);
      return;
    case OperationKind::kSynchronizeStream:
    case OperationKind::kSynchronizeEvent:
    case OperationKind::kSynchronizeDevice:
      if (const auto entry = awaited_.extract(std::this_thread::get_id()))
        ordering_.Synchronize(entry.mapped());
      return;

    case OperationKind::kDestroy:
      ordering_.ForgetStream(operation.stream);
      ordering_.ForgetEvent(operation.event);
      graphs_.erase(operation.graph);
      return;
  }
}

void Analysis::Launch(const Operation& operation, Strand strand) {
  ordering_.Wait(strand, ordering_.ClockOf(operation.event));
  // A graph is unknown if it is empty, or older than the checker.
  if (const auto graph = graphs_.find(operation.graph); graph != graphs_.end()) {
    graph->second.Replay(strand, Site::Of(operation), memory_);
  }
  ordering_.Record(strand, operation.event);
}

}  // namespace sluice::checker
