#include "stream_executor/checker/captured_graph.h"

#include <cstddef>
#include <memory>
#include <optional>
#include <string>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "stream_executor/checker/memory_checker.h"
#include "stream_executor/checker/ordering.h"
#include "stream_executor/checker/use.h"
#include "stream_executor/observer.h"

namespace sluice::checker {

CapturedGraph::~CapturedGraph() {
  for (const Strand strand : strands_) ordering_.CloseStrand(strand);
}

size_t CapturedGraph::BranchOf(StreamId stream) {
  // This is done for each operation, because an allocation during the capture is a step of the
  // stream itself.
  if (const std::optional<Strand> strand = ordering_.FindStrand(stream))
    start_.Join(ordering_.clock(*strand));
  const size_t branch = absl::c_find(streams_, stream) - streams_.begin();
  if (branch < streams_.size()) return branch;
  if (branch > 0) strands_.push_back(ordering_.OpenStrand(device_));
  streams_.push_back(stream);
  return branch;
}

void CapturedGraph::Add(const Operation& operation) {
  nodes_.push_back(
      {operation.kind,
       *Site::Of(operation),
       BranchOf(operation.stream),
       operation.kind == OperationKind::kWaitForStream ? BranchOf(operation.other_stream) : 0,
       operation.event,
       {operation.accesses.begin(), operation.accesses.end()},
       std::string(operation.tag),
       DrainsStream(operation)});
}

void CapturedGraph::Replay(Strand strand, const std::shared_ptr<const Site>& launch,
                           MemoryChecker& memory) {
  auto strand_of = [&](size_t branch) { return branch == 0 ? strand : strands_[branch - 1]; };
  auto site_of = [&](const Node& node) {
    auto site = std::make_shared<Site>(node.site);
    site->launch = launch;
    return site;
  };
  ordering_.Wait(strand, start_);
  ordering_.Drain(strand);
  for (const Strand branch : strands_) ordering_.Wait(branch, ordering_.clock(strand));

  // A captured record leaves the event as it was outside the graph.
  struct Place {
    Clock clock;
    Clock drained;
  };
  absl::flat_hash_map<EventId, Place> events;
  for (const Node& node : nodes_) {
    const Strand own = strand_of(node.branch);
    switch (node.kind) {
      case OperationKind::kRecordEvent:
        events[node.event] = {ordering_.clock(own), ordering_.drained(own)};
        break;
      case OperationKind::kTimestamp:
        ordering_.Record(own, node.event);
        break;
      case OperationKind::kWaitForEvent: {
        const Place& place = events[node.event];
        ordering_.WaitInGraph(own, place.clock, place.drained);
        break;
      }
      case OperationKind::kWaitForStream: {
        const Strand other = strand_of(node.other_branch);
        ordering_.WaitInGraph(own, ordering_.clock(other), ordering_.drained(other));
        break;
      }
      case OperationKind::kReuse:
        for (const MemoryAccess& block : node.accesses)
          memory.Reuse(block, node.tag, site_of(node), own);
        break;
      default:
        if (node.drains_stream) ordering_.Drain(own);
        memory.Work(node.accesses, site_of(node), ordering_.Advance(own));
    }
  }
  for (const Strand branch : strands_) ordering_.Wait(strand, ordering_.clock(branch));
  ordering_.Drain(strand);
}

}  // namespace sluice::checker
