#include "stream_executor/core/graph/graph_memory.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/free_ranges.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/buffer.h"
#include "stream_executor/core/graph/arena.h"
#include "stream_executor/core/memory/slot_table.h"
#include "stream_executor/core/order/timeline.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream_point.h"

namespace sluice::internal {

absl::StatusOr<GraphMemory::Loan> GraphMemory::Lend(const Request& request, Member member,
                                                    Timeline& home, const Order& order,
                                                    Arena::Source source) {
  Stock& stock =
      stocks_.try_emplace(request.allocator.get(), request.allocator, timelines_).first->second;
  auto grow = [&](Need need) {
    absl::StatusOr<Buffer<std::byte>> segment = source(need);
    if (!segment.ok()) return segment;
    allocated_bytes_ += segment->size();
    Slot& slot = *SlotOf(*segment);
    NoteReady({slot.issuer().ReadyPoint(slot)});
    return segment;
  };
  SLUICE_ASSIGN_OR_RETURN(Arena::Placement placement,
                          Place(stock, stock.arena.Round(request.need), member, order, grow));

  bool is_reused = false;
  for (const AddressRange piece : placement.pieces) {
    is_reused |= lent_.Overlapping(piece).has_value();
    lent_.Remove(piece);
    lent_.Add(piece, {true, true});
  }
  void* const address = ToPointer(placement.address);
  const MemoryKind kind = placement.segments.front()->kind();
  auto end = [memory = weak_from_this(), stock = &stock, placement = std::move(placement)](
                 void* /*address*/, const StreamPoints& last_uses) mutable {
    Arena::NoteUses(placement, last_uses);
    const std::shared_ptr<GraphMemory> self = memory.lock();
    if (self == nullptr) return;
    const MutexLock lock(self->mutex_);
    self->uncollected_.push_back({stock, std::move(placement), last_uses});
  };
  Buffer<std::byte> loan = slots_.NewBuffer({.description = {address, request.need.bytes, kind},
                                             .ready = PointOn(&home, home.Now()),
                                             .release = std::move(end),
                                             .is_observed = false},
                                            &home);
  return Loan{std::move(loan), is_reused};
}

absl::StatusOr<Arena::Placement> GraphMemory::Place(Stock& stock, Need need, Member member,
                                                    const Order& order, Arena::Source source) {
  Arena& arena = stock.arena;
  Share& own = stock.shares[member];
  // With one stream, all free memory is in one place, where holes can join.
  if (stock.shares.size() == 1) arena.Merge(stock.inherited, own.holes);
  if (std::optional<Arena::Placement> fit = arena.TakeFit(need, own.holes)) return *std::move(fit);

  absl::InlinedVector<Arena::Holes*, 4> others = {&stock.inherited};
  for (auto& [other, share] : stock.shares) {
    if (other != member && order.Follows(member, {other, share.freed_at})) {
      others.push_back(&share.holes);
    }
  }
  // A fit leaves the rest for the branches that run beside this one.
  for (Arena::Holes* holes : others) {
    if (std::optional<Arena::Placement> fit = arena.TakeFit(need, *holes)) return *std::move(fit);
  }
  for (Arena::Holes* holes : others) arena.Merge(*holes, own.holes);
  if (others.size() > 1) own.freed_at = order.Next(member).number;
  if (std::optional<Arena::Placement> fit = arena.TakeFit(need, own.holes)) return *std::move(fit);
  return arena.StitchOrGrow(need, own.holes, source);
}

bool GraphMemory::TryGive(const EndedLoan& loan, Member member, const Order& order) {
  if (!absl::c_all_of(*loan.last_steps, [&](Step step) { return order.Follows(member, step); })) {
    return false;
  }
  Share& share = loan.stock->shares[member];
  loan.stock->arena.Free(loan.placement, share.holes);
  share.freed_at = order.Next(member).number;
  return true;
}

void GraphMemory::Inherit(const EndedLoan& loan) {
  NoteReady(loan.last_uses);
  loan.stock->arena.Free(loan.placement, loan.stock->inherited);
}

void GraphMemory::Collect(const Order& order, LastSteps last_steps) {
  std::vector<EndedLoan> ended;
  {
    const MutexLock lock(mutex_);
    ended.swap(uncollected_);
  }
  for (EndedLoan& loan : ended) {
    loan.last_steps = last_steps(ToPointer(loan.placement.address), loan.last_uses);
    if (!loan.last_steps.has_value()) {
      for_next_capture_.push_back(std::move(loan));
    } else if (loan.last_steps->empty()) {
      Inherit(loan);
    } else if (absl::c_none_of(*loan.last_steps,
                               [&](Step step) { return TryGive(loan, step.member, order); })) {
      unordered_.push_back(std::move(loan));
    }
  }
}

void GraphMemory::NoteWait(Member member, const Order& order) {
  auto give = [&](const EndedLoan& loan) { return TryGive(loan, member, order); };
  // Most waits look only at the newest, so that the cost of one does not grow with the capture.
  constexpr size_t kLoansPerWait = 64;
  auto first = unordered_.begin();
  if (++waits_since_full_search_ * kLoansPerWait < unordered_.size()) {
    first = unordered_.end() - kLoansPerWait;
  } else {
    waits_since_full_search_ = 0;
  }
  unordered_.erase(std::remove_if(first, unordered_.end(), give), unordered_.end());
}

void GraphMemory::EndCapture() {
  for (std::vector<EndedLoan>* loans : {&unordered_, &for_next_capture_}) {
    for (const EndedLoan& loan : std::exchange(*loans, {})) Inherit(loan);
  }
  for (auto& [allocator, stock] : stocks_) {
    for (auto& [member, share] : stock.shares) stock.arena.Merge(share.holes, stock.inherited);
    stock.shares.clear();
  }
  lent_ = {};
  is_capturing_ = false;
}

void GraphMemory::NoteReady(const StreamPoints& points) {
  auto has_passed = [](StreamPoint point) { return point.IsKnownToHavePassed(); };
  for (const StreamPoint point : points) {
    if (!has_passed(point)) KeepLatest(ready_, point);
  }
  ready_.erase(std::remove_if(ready_.begin(), ready_.end(), has_passed), ready_.end());
}

void GraphMemory::ForEachSegment(absl::FunctionRef<void(const Arena::Segment&)> visit) const {
  for (const auto& [allocator, stock] : stocks_) {
    for (const auto& [start, segment] : stock.arena.segments()) visit(segment);
  }
}

}  // namespace sluice::internal
