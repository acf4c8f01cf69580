#include "common_runtime/allocator/paged/refill.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common_runtime/allocator/address_range.h"
#include "common_runtime/allocator/paged/backing.h"
#include "common_runtime/allocator/paged/lane.h"
#include "common_runtime/allocator/paged/stock.h"
#include "stream_executor/internal/timeline.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream_point.h"

namespace sluice::internal {
namespace {

Lane::Joins JoinsOf(AddressRange range, const Backing& backing) {
  return {backing.Joins(range.start), backing.Joins(range.end())};
}

}  // namespace

void PollParked(Lane& lane) {
  const StreamPoints uses = lane.ParkedUses();
  for (const StreamPoint use : uses) use.HasPassed();
  if (!uses.empty()) lane.Unpark();
}

void Poll(Lane& lane) {
  lane.LatestFree().HasPassed();
  PollParked(lane);
}

void ReturnToLanes(const Stock& stock, const Backing& backing) {
  for (const auto& [end, piece] : stock.pieces())
    piece.lane->Deposit(piece, JoinsOf(piece.range, backing));
}

absl::StatusOr<std::optional<Lane::Taken>> Refill::Run() {
  SLUICE_ASSIGN_OR_RETURN(const std::optional<AddressRange> block, Search());
  if (!block.has_value()) return std::nullopt;
  const StreamPoints uses = stock_.Cut(*block);
  uint64_t position = 0;
  for (const StreamPoint use : uses) {
    if (TimelineOf(use) == lane_.home()) {
      position = std::max(position, PositionOf(use));
      continue;
    }
    if (absl::Status status = options_.wait_for(use); !status.ok()) {
      stock_.Add({*block, uses, &lane_});
      return status;
    }
    position = lane_.home()->Now();
  }
  return lane_.TakeNew(*block, JoinsOf(*block, backing_), position);
}

Refill::Found Refill::Search() {
  using Moves = Backing::Moves;
  // When streams take turns, all free memory follows the one at work, so blocks are placed as in a
  // single heap. When they alternate too quickly for that to pay, one chunk changes lanes.
  size_t transfers = 0;
  for (Lane* other : quiet_lanes_) {
    Poll(*other);
    const size_t count = other->WithdrawIdle(options_.spare_transfers, lane_, stock_);
    options_.spare_transfers -= count;
    transfers += count;
    if (transfers == 0 && other->WithdrawFit(need_, /*idle_only=*/true, lane_, stock_))
      return Fit(Reach::kReady);
  }
  lane_.WithdrawEdges(/*idle_only=*/false, lane_, stock_);
  for (Lane* other : quiet_lanes_) other->WithdrawEdges(/*idle_only=*/true, lane_, stock_);
  if (const auto block = Fit(Reach::kReady)) return block;

  if (options_.may_wait && options_.prefers_waiting) {
    WithdrawEverything();
    if (const auto block = Fit(Reach::kReady)) return block;
    if (const auto block = Fit(Reach::kBusyToo)) return block;
  }
  if (!options_.prefers_moving) {
    if (Found block = Extend(Reach::kReady, Moves::kNever); !block.ok() || block->has_value())
      return block;
  }

  // The pool cannot grow, or should not. Moving costs the host once; a wait ties two streams.
  WithdrawEverything();
  for (const Reach reach : {Reach::kReady, Reach::kBusyToo}) {
    if (reach == Reach::kBusyToo && !options_.may_wait) break;
    if (const auto block = Fit(reach)) return block;
    if (!backing_.can_move()) continue;
    Found block = Extend(reach, options_.prefers_moving ? Moves::kFirst : Moves::kIfNeeded);
    if (!block.ok() || block->has_value()) return block;
  }
  return std::nullopt;
}

void Refill::WithdrawEverything() {
  if (std::exchange(has_everything_, true)) return;
  for (Lane* lane : all_lanes_) {
    Poll(*lane);
    lane->WithdrawFit(need_, /*idle_only=*/false, *lane, stock_);
    lane->WithdrawAllFor(backing_.smallest_unit_bytes(), stock_);
  }
}

std::vector<AddressRange> Refill::Runs(Reach reach) const {
  auto accepts = [&](StreamPoint use) {
    return reach == Reach::kBusyToo || use.IsKnownToHavePassed() ||
           (options_.may_wait && TimelineOf(use) == lane_.home());
  };
  return stock_.Runs(accepts, [&](uint64_t address) { return backing_.Joins(address); });
}

Refill::Found Refill::Extend(Reach reach, Backing::Moves moves) {
  SLUICE_ASSIGN_OR_RETURN(const bool extended,
                          backing_.Extend(need_, Runs(reach), moves, lane_, stock_));
  return extended ? Fit(reach) : std::nullopt;
}

}  // namespace sluice::internal
