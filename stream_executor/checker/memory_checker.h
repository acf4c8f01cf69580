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

  // `step` and `lane` are absent for a block that belongs to no stream.
  void Allocate(const MemoryAccess& memory, absl::string_view tag, SharedSite site,
                std::optional<Step> step);
  void Free(const MemoryAccess& memory, SharedSite site, std::optional<Lane> lane);
  void Reuse(const MemoryAccess& memory, absl::string_view tag, const SharedSite& site, Lane lane);
  void Release(const MemoryAccess& memory);

  // `step` is its lane's latest.
  void Work(absl::Span<const MemoryAccess> accesses, const SharedSite& site, Step step);
  void HostUse(const MemoryAccess& access, const SharedSite& site);
  void StaleUse(const MemoryAccess& access, const SharedSite& site);

  void FindLeaks() { reports_.Leaks(blocks_.TakeUnfreed()); }

 private:
  void Check(const MemoryAccess& access, const Use& use, const Clock& before);
  void CheckLifetime(Block* block, Range range, const Use& use, const Clock& before);
  void CheckWritten(const Block& block, const MemoryAccess& access, const Use& use);
  void CheckRaces(const Block* block, Range range, const Use& use, const Clock& before);
  void Forget(Range range);
  bool IsUser(const Block& block, Lane lane) const;
  void AddUser(Block& block, Lane lane) const;

  const Ordering& ordering_;
  Reports& reports_;
  Blocks blocks_;
  History history_;
};

}  // namespace sluice::checker
