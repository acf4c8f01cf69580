#include "common_runtime/allocator/paged/refill.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common_runtime/allocator/paged/chunk.h"
#include "common_runtime/allocator/paged/commons.h"
#include "common_runtime/allocator/paged/lane.h"
#include "common_runtime/allocator/paged/parked_chunks.h"
#include "common_runtime/allocator/paged/views.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/free_ranges.h"
#include "stream_executor/core/stream_core.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream_point.h"

namespace sluice::internal {
namespace {

// In credit, of which each allocation earns one.
constexpr uint64_t kRefillCost = 16;
constexpr uint64_t kTransferCost = 4;

// The pool grows to these shares over the peak in use: the first to save stitching, and the second
// to save sharing that would be too frequent. It may hold a few pages more in either case.
constexpr uint64_t kSlackShare = 64;
constexpr uint64_t kSpeedShare = 4;
// The multiple of that peak up to which streams get memory of their own, if their work overlaps or
// their threads collide.
constexpr uint64_t kOverlapTimes = 4;
constexpr uint64_t kSlackBytes = uint64_t{4} << 20;

// In allocations.
constexpr uint64_t kLongTurn = 32;
constexpr int kRefillsToRemember = 4096;
// Threads collide once this many refills have waited, and more than one in this many.
constexpr int kCollisionWeight = 16;

}  // namespace

absl::StatusOr<Chunk*> Refill::Run(bool collides) {
  Lane::History& history = lane_.history();
  const uint64_t allocations = lane_.allocations();
  const uint64_t earned = allocations - std::exchange(history.allocations_credited, allocations);
  const bool begins_turn = std::exchange(context_.latest_lane, &lane_) != &lane_;
  if (begins_turn) {
    const uint64_t last_turn = allocations - std::exchange(history.turn_start, allocations);
    history.has_long_turns = allocations == 0 || last_turn >= kLongTurn;
  }
  context_.overlapping_refills = std::max(context_.overlapping_refills - 1, 0);
  CountCollision(collides && begins_turn);
  history.thread = std::this_thread::get_id();
  context_.credit = std::min(kMostCredit, context_.credit + earned);
  if (views_ != nullptr) views_->EarnForAllocations(earned);

  // Asking other streams about parked blocks is sharing too, and a little more memory makes it
  // rare.
  if (!lane_.ParkedBlockers().empty()) {
    if (Found chunk = GrowForSpeed(); !chunk.ok() || *chunk != nullptr) return chunk;
    Spend(kRefillCost);
    PollParked(lane_);
  }
  if (Chunk* chunk = PlaceAsInOneHeap()) return chunk;
  if (Chunk* chunk = TakesAll() ? nullptr : lane_.Reserve(need_)) return chunk;
  // Stitching comes before waiting, because it costs the host once and a wait ties two streams.
  for (const auto source :
       {&Refill::GrowForSpeed, &Refill::TakeIdle, &Refill::UseKeptView,
        &Refill::TakeBusyIfPreferred, &Refill::GrowWithinSlack, &Refill::ReuseIdlePages,
        &Refill::Grow, &Refill::TakeNearby, &Refill::TakeFromAnywhere}) {
    if (Found chunk = (this->*source)(); !chunk.ok() || *chunk != nullptr) return chunk;
  }
  return nullptr;
}

// Each lane's own holes are a poor choice, and in a full pool poor choices soon leave none that
// fits.
Chunk* Refill::PlaceAsInOneHeap() {
  const Lane::History& history = lane_.history();
  if (context_.crowded_refills == 0 || history.has_long_turns || history.is_contested)
    return nullptr;
  --context_.crowded_refills;
  LaneQueue& donors = context_.lanes.donors();
  for (size_t left = std::min(donors.size(), Commons::kNearby.lanes); left > 0; --left) {
    Lane& donor = *donors.Pop();
    if (donor.HasFreeMemory()) Drain(donor);
    donor.Requeue();
  }
  return TakeFromCommons();
}

// Streams that overlap and took memory back from each other would never settle on their views.
bool Refill::KeepsToItself() {
  return context_.overlapping_refills > 0 && lane_.history().was_drained &&
         !context_.prefers_waiting && backing_.held_bytes() < kOverlapTimes * Demand();
}

void Refill::CountCollision(bool collides) {
  const bool did_collide = ThreadsCollide();
  context_.collisions =
      std::clamp(context_.collisions + (collides ? kCollisionWeight : -1), 0, kRefillsToRemember);
  if (!ThreadsCollide()) return;
  context_.overlapping_refills = kRefillsToRemember;
  // Growth may have stopped at the lower bound.
  if (!did_collide) context_.refills_until_growth = 0;
}

bool Refill::ThreadsCollide() const {
  return context_.collisions > kCollisionWeight * kCollisionWeight;
}

bool Refill::TakesAll() const {
  return context_.credit >= kMostCredit / 2 && context_.lanes.has_several() &&
         context_.overlapping_refills == 0 && lane_.history().has_long_turns &&
         !lane_.history().is_contested;
}

Refill::Found Refill::UseKeptView() {
  if (size_class_ != kLarge || views_ == nullptr || views_->empty()) return nullptr;
  auto find = [&](absl::Span<Hole> holes, Stitching& stitching) {
    uint64_t free_bytes = 0;
    for (const Hole& hole : holes) free_bytes += hole.range.bytes;
    if (free_bytes < need_.bytes) return false;
    absl::c_sort(holes, [](const Hole& a, const Hole& b) { return a.range.start < b.range.start; });
    return views_->Find(need_, holes, stitching);
  };
  Stitching stitching;
  return lane_.ReserveStitched(views_->granularity(), MostHoles(), find, stitching);
}

Refill::Found Refill::GrowForSpeed() {
  if (context_.prefers_waiting) return nullptr;
  // Large blocks would need too much memory to give every stream its own.
  const bool shares_too_often =
      context_.credit < kRefillCost &&
      context_.grown_for_speed + need_.bytes <= context_.grown[kSmall] / kSpeedShare + kSlackBytes;
  if (!shares_too_often && !lane_.history().is_contested && !ThreadsCollide()) return nullptr;
  if (context_.refills_until_growth > 0) {
    --context_.refills_until_growth;
    return nullptr;
  }
  // What lies in the commons is cheaper than growth, and takes nothing from another lane.
  if (Chunk* chunk = TakeFromCommons()) return chunk;
  const uint64_t demand = Demand();
  const uint64_t grown = context_.grown[size_class_];
  Found chunk = GrowWithin(ThreadsCollide() ? kOverlapTimes * demand
                                            : demand + demand / kSpeedShare + kSlackBytes);
  context_.grown_for_speed += std::exchange(context_.grown[size_class_], grown) - grown;
  if (chunk.ok() && *chunk == nullptr) context_.refills_until_growth = kRefillsToRemember;
  return chunk;
}

// When streams take turns, all free memory follows the one at work, so blocks are placed as in a
// single heap. When they alternate too quickly for that to pay, free memory joins in the commons.
Refill::Found Refill::TakeIdle() {
  LaneQueue& donors = context_.lanes.donors();
  if (commons_.size() == 0 && !context_.lanes.has_several()) return nullptr;
  const bool takes_all = TakesAll();
  if (Chunk* chunk = takes_all ? nullptr : TakeFromCommons()) return chunk;
  if (KeepsToItself()) return nullptr;
  // What the lane has itself is better than taking from a stream that may want it back.
  if (context_.overlapping_refills > 0) {
    if (Found chunk = UseKeptView(); !chunk.ok() || *chunk != nullptr) return chunk;
  }
  size_t fruitless = 0;
  for (size_t left = donors.size(); left > 0 && fruitless < Commons::kNearby.lanes; --left) {
    Lane& donor = *donors.Pop();
    const bool is_fruitful = &donor != &lane_ && donor.HasFreeMemory() && Drain(donor);
    // One that leaves the queue is not met again, so it does not count.
    if (donor.Requeue() && !is_fruitful) ++fruitless;
    if (Chunk* chunk = is_fruitful && !takes_all ? TakeFromCommons() : nullptr) return chunk;
  }
  // The lane's own holes may be neighbours of those in the commons.
  if (context_.overlapping_refills == 0 && context_.credit >= commons_.size() * kTransferCost) {
    for (const SizeClass size_class : kSizeClasses) {
      while (!commons_.of(size_class).empty()) {
        commons_.Give(commons_.of(size_class).Largest(), size_class, lane_);
        Spend(kTransferCost);
      }
    }
  } else {
    Drain(lane_);
  }
  if (Chunk* chunk = lane_.Reserve(need_)) return chunk;
  return TakeFromCommons();
}

bool Refill::Drain(Lane& donor) {
  const StreamPoint latest_free = donor.LatestFree();
  Poll(donor);
  std::vector<Lot> lots;
  // Small holes are many, and at each turn would cost more to move than they are worth.
  constexpr size_t kSmallHolesPerTurn = 2;
  constexpr size_t kMost = Commons::kNearby.chunks_per_lane;
  const bool takes_all = TakesAll();
  donor.WithdrawIdle({takes_all ? kSmallHolesPerTurn : kMost, kMost}, need_, lots);
  if (&donor != &lane_ && !latest_free.IsKnownToHavePassed()) {
    context_.overlapping_refills = kRefillsToRemember;
  }
  Spend(kRefillCost);
  if (lots.empty()) return false;
  Lane::History& history = donor.history();
  history.was_drained |= &donor != &lane_;
  history.is_contested |= history.thread != std::this_thread::get_id();
  for (const Lot& lot : lots) {
    if (takes_all) {
      commons_.Deposit(lot, lane_);
      Spend(kTransferCost);
    } else {
      commons_.Add(lot.range, lot.size_class);
    }
  }
  return true;
}

Chunk* Refill::TakeFromCommons() {
  const std::optional<AddressRange> fit = commons_.of(size_class_).BestFit(need_);
  if (!fit.has_value()) return nullptr;
  // A lane that holds much gets more than it asks for, so that it does not come back at once.
  constexpr uint64_t kShareOfUse = 4;
  // If all sizes are multiples of this, as PyTorch's are, all addresses stay so.
  constexpr uint64_t kRoundBytes = 512;
  const uint64_t more =
      context_.crowded_refills > 0 ? 0 : AlignDown(lane_.bytes_in_use() / kShareOfUse, kRoundBytes);
  const uint64_t end = AlignUp(fit->start, need_.alignment) + need_.bytes + more;
  commons_.Give(AddressRange::Between(fit->start, std::min(end, fit->end())), size_class_, lane_);
  Spend(kTransferCost);
  return lane_.Reserve(need_);
}

void Refill::Spend(uint64_t cost) { context_.credit -= std::min(cost, context_.credit); }

Refill::Found Refill::TakeBusyIfPreferred() {
  if (!context_.prefers_waiting || !context_.may_wait) return nullptr;
  return Seize(Commons::kNearby, Among::kBusyToo, /*may_stitch=*/false);
}

Refill::Found Refill::GrowWithinSlack() {
  const uint64_t demand = Demand();
  return GrowWithin(demand + demand / kSlackShare + kSlackBytes);
}

Refill::Found Refill::ReuseIdlePages() {
  if (size_class_ == kSmall || views_ == nullptr) {
    ConvertUnits(need_.bytes);
    return lane_.Reserve(need_);
  }
  if (!views_->has_budget()) return nullptr;
  // Holes that are in the commons must be the lane's before they can be stitched.
  uint64_t gained = 0;
  for (size_t left = MostHoles(); left > 0 && gained < 2 * need_.bytes; --left) {
    const AddressRange range = commons_.of(kLarge).Largest();
    if (range.bytes < views_->granularity()) break;
    commons_.Give(range, kLarge, lane_);
    gained += range.bytes;
  }
  gained += ConvertUnits(need_.bytes);
  if (gained > 0) {
    if (Chunk* chunk = lane_.Reserve(need_)) return chunk;
    if (Found chunk = UseKeptView(); !chunk.ok() || *chunk != nullptr) return chunk;
  }
  return Stitch(MostHoles(), /*may_wait_for_device=*/false);
}

uint64_t Refill::ConvertUnits(uint64_t bytes) {
  // A class keeps a little for itself, or a few pages would go back and forth.
  const uint64_t least_bytes = size_class_ == kLarge ? 2 * kSlackBytes : 0;
  const SizeClass other = size_class_ == kSmall ? kLarge : kSmall;
  auto has_units = [&](const Lot& lot) {
    return lot.size_class == other && lot.range.bytes >= least_bytes &&
           absl::c_all_of(lot.uses, [&](StreamPoint use) { return IsReady(use); }) &&
           backing_.WholeUnitsIn(lot.range).bytes > 0;
  };
  std::vector<AddressRange> ranges;
  commons_.WithdrawIf({0, Commons::kNearby.chunks_per_lane}, need_, &lane_, [&](const Lot& lot) {
    if (has_units(lot)) ranges.push_back(lot.range);
    return false;
  });
  absl::c_sort(ranges, [](AddressRange a, AddressRange b) { return a.bytes < b.bytes; });
  uint64_t converted = 0;
  for (const AddressRange range : ranges) {
    if (converted >= bytes) break;
    AddressRange units = backing_.WholeUnitsIn(range);
    if (size_class_ == kSmall) units = backing_.UnitAt(units.end() - 1);
    const std::vector<Lot> lots =
        commons_.WithdrawIf({0, Commons::kNearby.chunks_per_lane}, need_, &lane_,
                            [&](const Lot& lot) { return lot.range == range && has_units(lot); });
    for (const Lot& lot : lots) {
      // A parked block's other pieces come with it.
      const AddressRange moved = lot.range == range ? units : AddressRange{lot.range.start, 0};
      for (const Lot& part :
           {Lot{AddressRange::Between(lot.range.start, moved.start), other, lot.uses},
            Lot{moved, size_class_, lot.uses},
            Lot{AddressRange::Between(moved.end(), lot.range.end()), other, lot.uses}}) {
        if (part.range.bytes > 0) commons_.Deposit(part, lane_);
      }
      converted += moved.bytes;
    }
  }
  return converted;
}

Refill::Found Refill::Grow() { return GrowWithin(UINT64_MAX); }

uint64_t Refill::Demand() { return context_.lanes.meter().HighestPeakWith(lane_, need_.bytes); }

Refill::Site Refill::FindSite() {
  const uint64_t pools_front = context_.fronts[size_class_];
  for (const uint64_t front : {pools_front, lane_.history().fronts[size_class_]}) {
    const std::optional<AddressRange> gap = backing_.GapAround(front);
    if (!gap.has_value() || !backing_.JoinsOf(*gap).below) continue;
    // What ends at the gap may be in the commons.
    if (const auto edge = commons_.of(size_class_).Overlapping({gap->start - 1, 1})) {
      commons_.Give(*edge, size_class_, lane_);
    }
    const std::optional<uint64_t> free = lane_.FreeBytesBefore(size_class_, gap->start);
    if (!free.has_value()) continue;
    const uint64_t end = AlignUp(gap->start - *free, need_.alignment) + need_.bytes;
    if (end <= gap->end()) return {gap->start, end - std::min(end, gap->start)};
  }
  // If a lane that keeps its memory grew between other lanes' pages, its holes could not join.
  const bool keeps_memory = context_.overlapping_refills > 0 || lane_.home()->covers_whole_device();
  return {size_class_ == kLarge && keeps_memory ? 0 : pools_front, backing_.PaddedBytes(need_)};
}

absl::StatusOr<bool> Refill::GrowBy(uint64_t bytes, uint64_t address) {
  if (bytes >= refused_bytes_) return false;
  SLUICE_ASSIGN_OR_RETURN(const std::optional<AddressRange> grown,
                          backing_.Grow(bytes, need_, address));
  if (!grown.has_value()) {
    refused_bytes_ = bytes;
    return false;
  }
  context_.fronts[size_class_] = lane_.history().fronts[size_class_] = grown->end();
  context_.grown[size_class_] += grown->bytes;
  commons_.Deposit({*grown, size_class_}, lane_);
  return true;
}

// Another thread on the same stream may take the memory first, so it repeats.
Refill::Found Refill::GrowWithin(uint64_t most_held_bytes) {
  while (backing_.held_bytes() < std::min(most_held_bytes, backing_.limit_bytes())) {
    const Site site = FindSite();
    if (site.bytes > 0) {
      if (site.bytes > most_held_bytes - backing_.held_bytes()) break;
      SLUICE_ASSIGN_OR_RETURN(const bool has_grown, GrowBy(site.bytes, site.address));
      if (!has_grown) break;
    }
    if (Chunk* chunk = lane_.Reserve(need_, SIZE_MAX)) return chunk;
  }
  return nullptr;
}

size_t Refill::MostHoles() const {
  constexpr size_t kUselessHoles = 32;
  return kUselessHoles + need_.bytes / views_->granularity();
}

uint64_t Refill::ChoosePieces(absl::Span<const Hole> holes, Stitching& stitching) const {
  uint64_t missing = need_.bytes;
  stitching.pieces.clear();
  for (const Hole& hole : holes) {
    const AddressRange piece = NextPiece(hole.range, backing_.WholeUnitsIn(hole.range), missing,
                                         stitching.pieces.empty() && need_.alignment == kChunkUnit);
    if (piece.bytes == 0) continue;
    stitching.pieces.push_back({piece, hole.chunk});
    missing -= piece.bytes;
    if (missing == 0) break;
  }
  return missing;
}

Refill::Found Refill::Stitch(size_t most_holes, bool may_wait_for_device) {
  SLUICE_ASSIGN_OR_RETURN(const bool is_stuck, views_->Evict(backing_.held_bytes()));
  if (is_stuck) {
    if (!may_wait_for_device) return nullptr;
    SLUICE_RETURN_IF_ERROR(context_.timelines.WaitForWholeDevice());
  }
  for (Stitching stitching;;) {
    uint64_t missing = 0;
    auto choose = [&](absl::Span<Hole> holes, Stitching& chosen) {
      return (missing = ChoosePieces(holes, chosen)) == 0;
    };
    if (Chunk* chunk =
            lane_.ReserveStitched(views_->granularity(), most_holes, choose, stitching)) {
      const absl::Status status = views_->Create(need_.alignment, stitching);
      if (status.ok()) {
        Lane::SetView(*chunk, stitching);
        return chunk;
      }
      lane_.Unreserve(*chunk);
      return absl::IsResourceExhausted(status) ? Found(nullptr) : status;
    }
    // A view that saves little is not worth its mappings, if the pool can grow.
    constexpr uint64_t kLeastSavingShare = 16;
    const Site site = FindSite();
    if (site.bytes <= missing + need_.bytes / kLeastSavingShare) {
      if (Found chunk = Grow(); !chunk.ok() || *chunk != nullptr) return chunk;
    }
    SLUICE_ASSIGN_OR_RETURN(const bool has_grown, GrowBy(missing, site.address));
    if (!has_grown) return nullptr;
    if (Chunk* chunk = lane_.Reserve(need_)) return chunk;
  }
}

Refill::Found Refill::TakeNearby() {
  if (Found chunk = Seize(Commons::kNearby, Among::kReady, /*may_stitch=*/true);
      !chunk.ok() || *chunk != nullptr || !context_.may_wait) {
    return chunk;
  }
  return Seize(Commons::kNearby, Among::kBusyToo, /*may_stitch=*/true);
}

Refill::Found Refill::TakeFromAnywhere() {
  // A request that the limit rules out must not cost a visit to every hole, or a wait.
  if (context_.lanes.meter().Recount() + need_.bytes > backing_.limit_bytes()) return nullptr;
  context_.crowded_refills = kRefillsToRemember;
  commons_.GatherAllIdle(need_);
  if (Chunk* chunk = TakeFromCommons()) return chunk;
  SLUICE_ASSIGN_OR_RETURN(const FreeRanges at_best,
                          ChooseRanges(commons_.Survey(Commons::kEverywhere, need_, &lane_, AnyLot),
                                       /*may_stitch=*/true));
  if (at_best.empty()) return nullptr;
  for (const Among among : {Among::kReady, Among::kBusyToo, Among::kAll}) {
    if (among != Among::kReady && !context_.may_wait) break;
    Found chunk = Seize(Commons::kEverywhere, among, /*may_stitch=*/true);
    if (!chunk.ok() || *chunk != nullptr) return chunk;
  }
  return nullptr;
}

bool Refill::IsReady(StreamPoint use) const {
  return use.IsKnownToHavePassed() || (context_.may_wait && TimelineOf(use) == lane_.home());
}

Refill::Found Refill::Seize(Commons::Breadth breadth, Among among, bool may_stitch) {
  auto accepts = [&](const Lot& lot) {
    return among == Among::kAll || absl::c_all_of(lot.uses, [&](StreamPoint use) {
             return IsReady(use) || (among == Among::kBusyToo && !NeedsDeviceWait(use));
           });
  };
  // Other threads may take the memory between the steps, and then they have made progress.
  for (;;) {
    const FreeRanges free = commons_.Survey(breadth, need_, &lane_, accepts);
    SLUICE_ASSIGN_OR_RETURN(const FreeRanges chosen, ChooseRanges(free, may_stitch));
    if (chosen.empty()) return nullptr;
    const uint64_t activity = lane_.allocations();
    auto is_chosen = [&](const Lot& lot) {
      return chosen.Overlapping(lot.range).has_value() && accepts(lot);
    };
    std::vector<Lot> lots = commons_.WithdrawIf(breadth, need_, &lane_, is_chosen);
    FreeRanges escaped = chosen;
    for (const Lot& lot : lots) escaped.Remove(lot.range);
    SLUICE_RETURN_IF_ERROR(WaitAndDeposit(std::move(lots)));

    if (Chunk* chunk = lane_.Reserve(need_, breadth.chunks_per_lane)) return chunk;
    if (size_class_ == kLarge && views_ != nullptr) {
      if (Found chunk = UseKeptView(); !chunk.ok() || *chunk != nullptr) return chunk;
      const size_t most_holes = std::max(MostHoles(), breadth.chunks_per_lane);
      Found chunk = Stitch(most_holes, /*may_wait_for_device=*/true);
      if (!chunk.ok() || *chunk != nullptr) return chunk;
    }
    if (escaped.empty() && activity == lane_.allocations()) {
      return nullptr;
    }
  }
}

absl::StatusOr<FreeRanges> Refill::ChooseRanges(const FreeRanges& free, bool may_stitch) {
  FreeRanges chosen;
  if (const std::optional<AddressRange> fit = free.BestFit(need_)) {
    chosen.Add({fit->start, AlignUp(fit->start, need_.alignment) + need_.bytes - fit->start}, {});
    return chosen;
  }
  if (!may_stitch || size_class_ != kLarge || views_ == nullptr) return chosen;
  std::vector<Hole> holes;
  free.VisitLargest([&](AddressRange range) {
    if (range.bytes >= views_->granularity()) holes.push_back({range, nullptr});
    return range.bytes >= views_->granularity();
  });
  Stitching stitching;
  if (const uint64_t missing = ChoosePieces(holes, stitching); missing > 0) {
    SLUICE_ASSIGN_OR_RETURN(const uint64_t room, backing_.Room());
    if (AlignUp(missing, views_->granularity()) > room) return chosen;
  }
  for (const Hole& piece : stitching.pieces) chosen.Add(piece.range, {});
  return chosen;
}

// The memory is out of its lane meanwhile, because there it would join later frees.
absl::Status Refill::WaitAndDeposit(std::vector<Lot> lots) {
  StreamPoints uses;
  for (const Lot& lot : lots) {
    for (const StreamPoint use : lot.uses) {
      if (!IsReady(use)) KeepLatest(uses, use);
    }
  }
  absl::Status status;
  if (absl::c_any_of(uses, NeedsDeviceWait)) status = context_.timelines.WaitForWholeDevice();
  for (const StreamPoint use : uses) {
    if (status.ok()) status = CoreOf(stream_).OrderAfter(use);
  }
  for (Lot& lot : lots) {
    lot.size_class = size_class_;
    if (status.ok() && !absl::c_all_of(lot.uses, [&](StreamPoint use) { return IsReady(use); })) {
      lot.uses = {lane_.LatestFree()};
    }
    commons_.Deposit(lot, lane_);
  }
  return status;
}

}  // namespace sluice::internal
