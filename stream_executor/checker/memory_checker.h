// Decides whether an allocation, a free or a use of memory is a bug.

#pragma once

#include <memory>
#include <optional>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "stream_executor/checker/blocks.h"
#include "stream_executor/checker/history.h"
#include "stream_executor/checker/ordering.h"
#include "stream_executor/checker/reports.h"
#include "stream_executor/checker/use.h"
#include "stream_executor/observer.h"

namespace sluice::checker {

// The rules for memory. It is told of each operation in turn, with its place in `ordering`.
class MemoryChecker {
 public:
  using SharedSite = std::shared_ptr<const Site>;

  MemoryChecker(const Ordering& ordering, Reports& reports)
      : ordering_(ordering), reports_(reports) {}

  // `step` and `strand` are absent for a block that belongs to no stream.
  void Allocate(const MemoryAccess& memory, absl::string_view tag, SharedSite site,
                std::optional<Step> step);
  void Free(const MemoryAccess& memory, SharedSite site, std::optional<Strand> strand);
  void Reuse(const MemoryAccess& memory, absl::string_view tag, const SharedSite& site,
             Strand strand);
  // A capture has been given `memory`. Every launch follows the uses that an earlier Buffer there
  // had outside graphs.
  void EndLoans(const MemoryAccess& memory);
  // For memory whose later uses are known to follow them.
  void ForgetUses(const MemoryAccess& memory);
  void Release(const MemoryAccess& memory);

  // `step` is its strand's latest.
  void Work(absl::Span<const MemoryAccess> accesses, const SharedSite& site, Step step);
  void HostUse(const MemoryAccess& access, const SharedSite& site);
  void StaleUse(const MemoryAccess& access, const SharedSite& site);

  void FindLeaks() { reports_.Leaks(blocks_.TakeUnfreed()); }

 private:
  void Check(const MemoryAccess& access, const Use& use, const Clock& before);
  void CheckLifetime(LiveBlock* block, Range range, const Use& use, const Clock& before);
  void CheckWritten(const LiveBlock& block, const MemoryAccess& access, const Use& use);
  void CheckRaces(const LiveBlock* block, Range range, const Use& use, const Clock& before);
  void CheckEarlyRead(const LiveBlock* block, Range range, const Use& use, const Clock& before);
  void Forget(Range range);
  bool IsUser(const LiveBlock& block, Strand strand) const;
  void AddUser(LiveBlock& block, Strand strand) const;

  const Ordering& ordering_;
  Reports& reports_;
  Blocks blocks_;
  History history_;
};

}  // namespace sluice::checker
