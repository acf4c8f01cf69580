// The text of the race checker's findings.

#pragma once

#include <cstddef>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "stream_executor/checker/blocks.h"
#include "stream_executor/checker/finding.h"
#include "stream_executor/checker/ordering.h"
#include "stream_executor/checker/use.h"
#include "stream_executor/source_location.h"

namespace sluice::checker {

// Puts findings into words. A finding that has the kind and the source lines of an earlier one is
// dropped.
class Reports {
 public:
  explicit Reports(const Ordering& ordering) : ordering_(ordering) {}

  // `block` is null for memory that Sluice did not allocate, or that is older than the checker.
  void Race(const BlockName* block, Range range, const Use& earlier, const Use& later);
  void EarlyRead(const BlockName* block, Range range, const Use& write, const Use& read);
  void UseBeforeAllocation(const BlockName& block, const Use& use);
  void FreeUnderUse(const BlockName& block, const Use& use, const Site* free);
  // `block` is the last of `tenants` that were freed at these addresses, or null if none is known.
  void UseAfterFree(const FreedBlock* block, size_t tenants, const Use& use);
  void UninitializedRead(const BlockName& block, Range range, const Use& use);
  void Leaks(absl::Span<const BlockName> blocks);

  // Returns the findings made since the last call.
  std::vector<Finding> TakeNew() { return std::exchange(new_, {}); }
  // Lets findings be reported again.
  void ForgetReported() { reported_.clear(); }

 private:
  using Line = std::pair<std::string, int>;

  void Add(Finding::Kind kind, SourceLocation location, SourceLocation earlier_location,
           absl::FunctionRef<std::string()> describe);

  std::string WaitToAdd(const Site& earlier, const Site& later) const;

  const Ordering& ordering_;
  absl::flat_hash_set<std::tuple<Finding::Kind, Line, Line>> reported_;
  std::vector<Finding> new_;
};

}  // namespace sluice::checker
