#include "stream_executor/checker/memory_checker.h"

#include <optional>
#include <string>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "stream_executor/checker/blocks.h"
#include "stream_executor/checker/ordering.h"
#include "stream_executor/checker/use.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/observer.h"

namespace sluice::checker {

// The memory starts with no past: ordering its uses after the last owner's is the allocator's job.
void MemoryChecker::Allocate(const MemoryAccess& memory, absl::string_view tag, SharedSite site,
                             std::optional<Step> step) {
  const Range range = Range::Of(memory);
  Forget(range);
  LiveBlock& block =
      blocks_.Add({range, memory.kind, memory.custody, std::string(tag), std::move(site)});
  if (!step.has_value()) return;
  if (memory.kind == MemoryKind::kDevice) block.ready = *step;
  if (memory.custody == Custody::kBuffer) AddUser(block, step->strand);
}

void MemoryChecker::Free(const MemoryAccess& memory, SharedSite site,
                         std::optional<Strand> strand) {
  const Range range = Range::Of(memory);
  if (memory.custody == Custody::kBuffer) site = nullptr;
  // A raw block that is freed as a Buffer has been a graph's, or has had its uses recorded, and
  // outlives them.
  if (LiveBlock* block = blocks_.Find(range);
      block != nullptr && block->name.custody == memory.custody) {
    if (strand.has_value()) AddUser(*block, *strand);
    history_.ForEach(range, [&](const Use& use, Range /*overlap*/) {
      auto follows_use = [&](Step user) {
        return ordering_.IsHolder(user) && ordering_.clock(user.strand).Covers(use.step);
      };
      if (use.custody == Custody::kBuffer || ordering_.host().Covers(use.step) ||
          absl::c_any_of(block->users, follows_use))
        return;
      reports_.FreeUnderUse(block->name, use, site.get());
    });
  }
  Forget(range);
  blocks_.Free(range, std::move(site));
}

void MemoryChecker::ForgetUses(const MemoryAccess& memory) {
  history_.EraseIf(Range::Of(memory), [](const Use& /*use*/) { return true; });
}

void MemoryChecker::Reuse(const MemoryAccess& memory, absl::string_view tag, const SharedSite& site,
                          Strand strand) {
  const Range range = Range::Of(memory);
  LiveBlock* const block = blocks_.Find(range);
  history_.EraseIf(range, [&](const Use& use) {
    // A graph orders its own launch's uses, but not somebody's reading of the last launch's result.
    if (site->launch != nullptr) return use.site->launch == site->launch;
    // Scratch follows the stream that had it last, and no other.
    if (block == nullptr || !block->borrower.has_value()) return true;
    return ordering_.IsHolder(*block->borrower) &&
           ordering_.clock(block->borrower->strand).Covers(use.step);
  });
  // A graph's stitched block has an address that is no live block's, and may have been a freed
  // one's.
  if (block == nullptr) return blocks_.Release(range);
  block->borrower = ordering_.HolderOf(strand);
  if (site->launch == nullptr) block->written.Clear();
  blocks_.ForEach(range, [&](LiveBlock& each) {
    each.written.Remove(range);
    each.lender = site->launch;
  });
  block->name.tag = tag;
  block->name.allocation = site;
}

void MemoryChecker::EndLoans(const MemoryAccess& memory) {
  history_.EraseIf(Range::Of(memory), [](const Use& use) {
    return use.custody == Custody::kBuffer && use.site->launch == nullptr;
  });
}

void MemoryChecker::Release(const MemoryAccess& memory) {
  Forget(Range::Of(memory));
  blocks_.Release(Range::Of(memory));
}

void MemoryChecker::Work(absl::Span<const MemoryAccess> accesses, const SharedSite& site,
                         Step step) {
  const Clock& before = ordering_.clock(step.strand);
  for (const MemoryAccess& access : accesses)
    Check(access, {site, step, access.access, access.custody}, before);
  for (const MemoryAccess& access : accesses) {
    const Range range = Range::Of(access);
    if (range.empty() || access.custody == Custody::kCall) continue;
    // A graph keeps its own memory for its launches, even where it lent that as a raw block.
    const LiveBlock* const used = site->launch != nullptr ? blocks_.Find(range) : nullptr;
    const bool is_lent = used != nullptr && used->lender == site->launch;
    history_.Add(range, {site, step, access.access, is_lent ? Custody::kBuffer : access.custody},
                 before);
    if (access.access == Access::kRead) continue;
    blocks_.ForEach(range, [&](LiveBlock& block) { block.written.Add(range); });
  }
  history_.Prune(ordering_.host());
}

// A use by the host needs no record, since whatever is enqueued later comes after it.
void MemoryChecker::HostUse(const MemoryAccess& access, const SharedSite& site) {
  const Range range = Range::Of(access);
  CheckRaces(blocks_.Find(range), range, {site, {}, access.access}, ordering_.host());
}

void MemoryChecker::StaleUse(const MemoryAccess& access, const SharedSite& site) {
  const Range range = Range::Of(access);
  reports_.UseAfterFree(blocks_.FindFreed(range), blocks_.CountFreed(range),
                        {site, {}, access.access});
}

void MemoryChecker::Check(const MemoryAccess& access, const Use& use, const Clock& before) {
  const Range range = Range::Of(access);
  if (range.empty()) return;
  LiveBlock* const block = blocks_.Find(range);
  CheckLifetime(block, range, use, before);
  if (block != nullptr) CheckWritten(*block, access, use);
  CheckRaces(block, range, use, before);
  if (access.is_early) CheckEarlyRead(block, range, use, before);
}

void MemoryChecker::CheckLifetime(LiveBlock* block, Range range, const Use& use,
                                  const Clock& before) {
  if (block == nullptr) {
    // A view that was not refused is of a Buffer older than the checker.
    if (use.custody != Custody::kCaller) return;
    const FreedBlock* freed = blocks_.FindFreed(range);
    if (freed != nullptr && !freed->is_released)
      reports_.UseAfterFree(freed, blocks_.CountFreed(range), use);
  } else if (!IsUser(*block, use.step.strand)) {
    if (use.custody == Custody::kBuffer) {
      AddUser(*block, use.step.strand);
    } else if (!before.Covers(block->ready)) {
      reports_.UseBeforeAllocation(block->name, use);
    }
  }
}

void MemoryChecker::CheckWritten(const LiveBlock& block, const MemoryAccess& access,
                                 const Use& use) {
  // The host writes the other kinds unseen. A kernel's pointer that is not const may be an output.
  const bool reads =
      access.access == Access::kRead || (access.access == Access::kReadWrite && access.is_exact);
  if (!reads || block.name.kind != MemoryKind::kDevice) return;
  const Range range = Range::Of(access).Intersect(block.name.range);
  const Range gap = block.written.FirstGap(range);
  const bool is_all = gap.start == range.start && gap.end == range.end;
  if (access.is_exact ? !gap.empty() : is_all) reports_.UninitializedRead(block.name, gap, use);
}

void MemoryChecker::CheckRaces(const LiveBlock* block, Range range, const Use& use,
                               const Clock& before) {
  history_.ForEach(range, [&](const Use& earlier, Range overlap) {
    if (before.Covers(earlier.step) || !(earlier.writes() || use.writes())) return;
    reports_.Race(block != nullptr ? &block->name : nullptr, overlap, earlier, use);
  });
}

void MemoryChecker::CheckEarlyRead(const LiveBlock* block, Range range, const Use& use,
                                   const Clock& before) {
  Clock start = ordering_.drained(use.step.strand);
  start.Join(ordering_.host());
  history_.ForEach(range, [&](const Use& earlier, Range overlap) {
    if (!earlier.writes() || !before.Covers(earlier.step) || start.Covers(earlier.step)) return;
    reports_.EarlyRead(block != nullptr ? &block->name : nullptr, overlap, earlier, use);
  });
}

void MemoryChecker::Forget(Range range) {
  history_.EraseIf(range, [](const Use& /*use*/) { return true; });
}

bool MemoryChecker::IsUser(const LiveBlock& block, Strand strand) const {
  return absl::c_any_of(
      block.users, [&](Step user) { return user.strand == strand && ordering_.IsHolder(user); });
}

void MemoryChecker::AddUser(LiveBlock& block, Strand strand) const {
  const auto known = absl::c_find_if(block.users, [&](Step user) { return user.strand == strand; });
  (known != block.users.end() ? *known : block.users.emplace_back()) = ordering_.HolderOf(strand);
}

}  // namespace sluice::checker
