// The race checker's record of a graph.

#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "stream_executor/checker/memory_checker.h"
#include "stream_executor/checker/ordering.h"
#include "stream_executor/checker/use.h"
#include "stream_executor/observer.h"

namespace sluice::checker {

// A capture's operations, which are checked at each launch. Each captured stream is a branch with a
// strand of its own, so the order that a platform happens to run them in hides nothing.
class CapturedGraph {
 public:
  CapturedGraph(Ordering& ordering, const void* device) : ordering_(ordering), device_(device) {}
  CapturedGraph(const CapturedGraph&) = delete;
  CapturedGraph& operator=(const CapturedGraph&) = delete;
  ~CapturedGraph();

  void Add(const Operation& operation);
  // Checks the captured operations as if they ran after the work that `strand` has now, and before
  // its later work.
  void Replay(Strand strand, const std::shared_ptr<const Site>& launch, MemoryChecker& memory);

 private:
  struct Node {
    OperationKind kind;
    Site site;
    size_t branch = 0;
    size_t other_branch = 0;
    EventId event{};
    std::vector<MemoryAccess> accesses;
    std::string tag;
    bool drains_stream = false;
  };

  size_t BranchOf(StreamId stream);

  Ordering& ordering_;
  const void* const device_;
  // The work that the streams had before the capture, which every launch follows.
  Clock start_;
  std::vector<StreamId> streams_;
  // A strand for each branch but the first, which runs in the launching stream's strand.
  std::vector<Strand> strands_;
  std::vector<Node> nodes_;
};

}  // namespace sluice::checker
