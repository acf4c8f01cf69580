#include "common_runtime/allocator/paged/pool_memory.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/base/optimization.h"
#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common_runtime/allocator/paged/backing.h"
#include "common_runtime/allocator/paged/chunk.h"
#include "common_runtime/allocator/paged/commons.h"
#include "common_runtime/allocator/paged/lane.h"
#include "common_runtime/allocator/paged/page_source.h"
#include "common_runtime/allocator/paged/page_table.h"
#include "common_runtime/allocator/paged/parked_chunks.h"
#include "common_runtime/allocator/paged/refill.h"
#include "stream_executor/allocator.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/deadline.h"
#include "stream_executor/base/free_ranges.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/core/executor_core.h"
#include "stream_executor/core/memory/event_sink.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/out_of_memory.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"
#include "stream_executor/stream_point.h"

namespace sluice::internal {
namespace {

// Waste that is too little to act on.
constexpr uint64_t kToleratedWasteBytes = uint64_t{64} << 20;
// The share of the pool that may lie unused for want of a wait for the whole device.
constexpr uint64_t kToleratedStuckShare = 8;

// A request that is waiting asks many times within this.
constexpr absl::Duration kSetAsideFor = absl::Milliseconds(20);

bool HasAllPassed(const Lot& lot) {
  return absl::c_all_of(lot.uses, [](StreamPoint use) { return use.IsKnownToHavePassed(); });
}

}  // namespace

PoolMemory::PoolMemory(std::string name, std::unique_ptr<Backing> backing,
                       std::shared_ptr<EventSink> sink, bool prefers_waiting)
    : name_(std::move(name)),
      backing_(std::move(backing)),
      parts_(CoreOf(backing_->executor())),
      lanes_(parts_.slots, *backing_, std::move(sink)),
      refills_{.lanes = lanes_,
               .commons = commons_,
               .backing = *backing_,
               .timelines = parts_.timelines,
               .may_wait = backing_->kind() == MemoryKind::kDevice,
               .prefers_waiting = prefers_waiting} {}

PoolMemory::~PoolMemory() {
  // Raw blocks that were never freed may be in use on any of this device's streams. Parked ones may
  // be in use on other devices' too.
  const bool has_raw_blocks = lanes_.ReadCounters().bytes_in_use > 0;
  StreamPoints uses = has_raw_blocks ? parts_.timelines.Now() : StreamPoints();
  for (Lane* lane : lanes_.All()) {
    if (lane->BusyBytes() > 0) KeepLatest(uses, lane->LatestFree());
    for (const StreamPoint use : lane->ParkedUses()) KeepLatest(uses, use);
  }
  for (const Lot& lot : set_aside_) {
    for (const StreamPoint use : lot.uses) KeepLatest(uses, use);
  }
  const uint64_t bytes = backing_->held_bytes();
  const MemoryKind kind = backing_->kind();
  parts_.reclaimer.RunAfter(
      std::move(uses), bytes, [held = std::move(backing_)]() mutable { held.reset(); }, kind);
}

absl::StatusOr<Chunk*> PoolMemory::Reserve(uint64_t bytes, uint64_t alignment, Lane& lane,
                                           Stream& stream) {
  if (std::max(bytes, alignment) > backing_->limit_bytes()) {
    return absl::ResourceExhaustedError("over the limit");
  }
  const Need need{AlignUp(bytes, kChunkUnit), alignment};
  if (backing_->source().is_over_limit()) SLUICE_RETURN_IF_ERROR(EnforceLimit(need));
  // When another stream's turn begins, the refill gathers free memory before any is chosen.
  if (latest_lane_.exchange(&lane, std::memory_order_relaxed) == &lane) {
    if (Chunk* chunk = lane.Reserve(need)) return chunk;
  }
  SLUICE_RETURN_IF_ERROR(BoundWhatIsStuck());
  Chunk* chunk = nullptr;
  Outlook outlook = Outlook::kNoFit;
  uint64_t returns_before = 0;
  auto attempt = [&]() -> absl::Status {
    returns_before = returns_;
    parts_.reclaimer.Poll();
    if (!has_pages()) SLUICE_RETURN_IF_ERROR(ShedRegionsIfWasteful(need, lane));
    SLUICE_ASSIGN_OR_RETURN(chunk, ReserveAfterRefill(need, lane, stream));
    return chunk != nullptr ? absl::OkStatus() : absl::ResourceExhaustedError("nothing fits");
  };
  auto give_back = [&]() -> absl::StatusOr<std::optional<Shortfall>> {
    SLUICE_ASSIGN_OR_RETURN(std::optional<Shortfall> shortfall, GiveBackFor(need, outlook));
    if (shortfall.has_value()) shortfall->may_fit_now |= returns_ != returns_before;
    return shortfall;
  };
  const absl::Status status =
      RetryMakingRoom(backing_->executor(), backing_->kind(), attempt, give_back);
  if (status.ok()) return chunk;
  const bool is_pending = absl::IsResourceExhausted(status) && outlook == Outlook::kFitsLater;
  return is_pending ? PendingMemoryError() : status;
}

absl::StatusOr<Chunk*> PoolMemory::ReserveAfterRefill(Need need, Lane& lane, Stream& stream) {
  const bool collides = threads_refilling_++ > 0;
  MutexLock lock(mutex_);
  CollectSetAside();
  absl::StatusOr<Chunk*> chunk =
      is_closed() ? CheckOpen() : Refill(refills_, need, lane, stream).Run(collides);
  --threads_refilling_;
  return chunk;
}

void PoolMemory::Settle(Lane& lane) {
  lanes_.meter().Settle(lane);
  // The fast path knows of neither.
  if (backing_->source().is_over_limit() || is_closed()) lane.CloseFastPath();
}

absl::Status PoolMemory::TakeRoom(uint64_t bytes, bool is_on_card,
                                  absl::FunctionRef<absl::Status()> take) {
  PageSource& source = backing_->source();
  auto find_room = [&] { return is_on_card ? backing_->Room() : source.bytes_under_limit(); };
  bool had_room = false;
  auto attempt = [&]() -> absl::Status {
    parts_.reclaimer.Poll();
    const MutexLock lock(source.growth_mutex());
    SLUICE_ASSIGN_OR_RETURN(const uint64_t room, find_room());
    had_room = bytes <= room;
    return had_room ? take() : absl::ResourceExhaustedError("there is no room");
  };
  bool fits_later = false;
  auto give_back = [&]() -> absl::StatusOr<std::optional<Shortfall>> {
    const uint64_t dropped_bytes = parts_.reclaimer.awaited_card_bytes();
    SLUICE_ASSIGN_OR_RETURN(const uint64_t room, find_room());
    // The pool's own free pages are as far out of reach as its siblings'.
    Others others = SurveySiblings();
    others.free_bytes += std::min(backing_->held_bytes(), FreeUnitBytes());
    const uint64_t later_room = LaterRoom(room, dropped_bytes, others);
    fits_later = later_room >= bytes && later_room > room;
    Shortfall shortfall;
    if (room < source.bytes_under_limit()) shortfall.bytes = bytes + source.headroom_bytes();
    if (later_room >= bytes && others.free_bytes > 0) {
      SLUICE_ASSIGN_OR_RETURN(shortfall.may_fit_now,
                              TakeFrom(source.pools().Live(), bytes - std::min(bytes, room)));
    }
    // Another thread may have given memory back since the attempt.
    shortfall.may_fit_now |= !had_room && room >= bytes;
    return shortfall;
  };
  absl::Status status = RetryMakingRoom(backing_->executor(), backing_->kind(), attempt, give_back);
  return absl::IsResourceExhausted(status) && fits_later ? PendingMemoryError() : status;
}

void PoolMemory::SetAsleep(bool is_asleep) {
  const MutexLock lock(mutex_);
  is_asleep_ = is_asleep;
  backing_->table()->territories().SetAsleep(backing_->table()->territory(), is_asleep);
  for (Lane* lane : lanes_.All()) lane->CloseFastPath();
}

void PoolMemory::Seal() {
  const MutexLock lock(mutex_);
  is_sealed_ = true;
  for (Lane* lane : lanes_.All()) lane->CloseFastPath();
}

absl::Status PoolMemory::CheckOpen() const {
  if (ABSL_PREDICT_TRUE(!is_closed())) return absl::OkStatus();
  return absl::FailedPreconditionError(
      is_sealed_ ? "the pool has been exported, so other processes would see a new block. Allocate "
                   "before exporting, or in another pool."
                 : "the pool is asleep");
}

StreamPoints PoolMemory::ListUses(std::vector<Timeline*>& homes) {
  const MutexLock lock(mutex_);
  StreamPoints uses;
  for (Lane* lane : lanes_.All()) {
    if (lane->bytes_in_use() > 0 || lane->BusyBytes() > 0) homes.push_back(lane->home());
    for (const StreamPoint use : lane->ParkedUses()) KeepLatest(uses, use);
  }
  for (const Lot& lot : set_aside_) {
    for (const StreamPoint use : lot.uses) KeepLatest(uses, use);
  }
  return uses;
}

absl::Status PoolMemory::EnforceLimit(Need need) {
  PageSource& source = backing_->source();
  if (--requests_until_release_ < 0) {
    const auto start = std::chrono::steady_clock::now();
    for (const std::shared_ptr<PoolMemory>& pool : source.pools().Live()) {
      if (source.is_over_limit())
        SLUICE_RETURN_IF_ERROR(pool->ReleaseIdleUnits({.least_bytes = 1}).status());
    }
    // Live blocks may pin the pages for good, so the search gets a microsecond for each request.
    const auto took = (std::chrono::steady_clock::now() - start) / std::chrono::microseconds(1);
    requests_until_release_ = source.is_over_limit() ? took : 0;
  }
  const uint64_t wanted = lanes_.meter().Recount() + need.bytes;
  auto fits_beside = [&](uint64_t bytes) { return wanted + bytes <= source.limit_bytes(); };
  const uint64_t all_held = source.held_bytes();
  if (fits_beside(all_held - std::min(all_held, backing_->held_bytes()))) return absl::OkStatus();
  const Others others = SurveySiblings();
  if (fits_beside(others.held_bytes - others.free_bytes)) return absl::OkStatus();
  return absl::ResourceExhaustedError("over the limit");
}

absl::Status PoolMemory::BoundWhatIsStuck() {
  const uint64_t tolerated =
      std::max(kToleratedWasteBytes, backing_->held_bytes() / kToleratedStuckShare);
  if (lanes_.stuck_bytes() <= tolerated) return absl::OkStatus();
  SLUICE_RETURN_IF_ERROR(parts_.timelines.WaitForWholeDevice());
  for (Lane* lane : lanes_.donors().First(SIZE_MAX)) PollParked(*lane);
  return absl::OkStatus();
}

absl::Status PoolMemory::ShedRegionsIfWasteful(Need need, Lane& lane) {
  const uint64_t held = backing_->held_bytes() + need.bytes;
  if (held <= kToleratedWasteBytes ||
      held <= 2 * lanes_.meter().HighestPeakWith(lane, need.bytes) + kToleratedWasteBytes) {
    return absl::OkStatus();
  }
  // Freeing a region waits for the device.
  return parts_.timelines.AllIdle() ? ReleaseIdleUnits({}).status() : absl::OkStatus();
}

absl::StatusOr<std::optional<Shortfall>> PoolMemory::GiveBackFor(Need need, Outlook& outlook) {
  outlook = Outlook::kNoFit;
  const uint64_t in_use = lanes_.meter().Recount();
  if (in_use + need.bytes > backing_->limit_bytes()) return std::nullopt;
  // Read first, since they may go back at any moment.
  const uint64_t dropped_bytes = parts_.reclaimer.awaited_card_bytes();
  SLUICE_ASSIGN_OR_RETURN(const uint64_t room, backing_->Room());
  const uint64_t held = backing_->held_bytes();
  const uint64_t new_bytes = need.bytes - std::min(need.bytes, held - std::min(held, in_use));
  Shortfall shortfall;
  if (room < backing_->source().bytes_under_limit()) {
    shortfall.bytes = std::max<uint64_t>(new_bytes, 1) + backing_->source().headroom_bytes();
  }

  // Freeing a region waits for the device, so it is done only if it could help.
  const Others others = SurveySiblings();
  const uint64_t lacking = need.bytes - std::min(need.bytes, room);
  if (!has_pages()) {
    const Release own{.least_bytes = lacking - std::min(lacking, others.free_bytes)};
    SLUICE_RETURN_IF_ERROR(ReleaseIdleUnits(own).status());
  }
  if (others.free_bytes > 0 && LaterRoom(room, dropped_bytes, others) >= new_bytes) {
    SLUICE_ASSIGN_OR_RETURN(shortfall.may_fit_now, TakeFrom(Siblings(), lacking));
    if (shortfall.may_fit_now) return shortfall;
  }
  SLUICE_ASSIGN_OR_RETURN(outlook, OutlookFor(need, dropped_bytes, others));
  shortfall.may_fit_now = outlook == Outlook::kFitsNow;
  return shortfall;
}

std::vector<std::shared_ptr<PoolMemory>> PoolMemory::Siblings() {
  std::vector<std::shared_ptr<PoolMemory>> pools = backing_->source().pools().Live();
  pools.erase(absl::c_find_if(pools, [&](const auto& pool) { return pool.get() == this; }));
  return pools;
}

PoolMemory::Others PoolMemory::SurveySiblings() {
  Others others;
  for (const std::shared_ptr<PoolMemory>& sibling : Siblings()) {
    const uint64_t held = sibling->backing_->held_bytes();
    others.held_bytes += held;
    if (held > 0) others.free_bytes += std::min(held, sibling->FreeUnitBytes());
  }
  return others;
}

std::vector<OutOfMemoryReport::Pool> PoolMemory::DescribePools() {
  using Pool = OutOfMemoryReport::Pool;
  constexpr size_t kMostPools = 8;
  auto describe = [](PoolMemory& pool) -> Pool {
    const uint64_t live = pool.lanes_.ReadCounters().bytes_in_use;
    const uint64_t asleep = pool.is_asleep() ? live : 0;
    return {pool.name_, pool.backing_->held_bytes(), live - asleep, asleep};
  };
  std::vector<Pool> pools;
  for (const std::shared_ptr<PoolMemory>& sibling : Siblings()) pools.push_back(describe(*sibling));
  if (pools.empty() && !is_asleep()) return pools;
  absl::c_stable_sort(pools, [](const Pool& a, const Pool& b) {
    return std::pair(a.pool_bytes, a.sleeping_bytes) > std::pair(b.pool_bytes, b.sleeping_bytes);
  });
  pools.insert(pools.begin(), describe(*this));
  pools.resize(std::min(pools.size(), kMostPools));
  return pools;
}

absl::StatusOr<bool> PoolMemory::TakeFrom(const std::vector<std::shared_ptr<PoolMemory>>& pools,
                                          uint64_t bytes) {
  // The next request would otherwise come back for the same search.
  constexpr uint64_t kShareOfHeld = 16;
  const uint64_t wanted = std::max({bytes, backing_->held_bytes() / kShareOfHeld, uint64_t{1}});
  uint64_t taken = 0;
  for (const bool may_wait_for_device : {false, true}) {
    for (const std::shared_ptr<PoolMemory>& sibling : pools) {
      if (taken >= wanted) break;
      if (sibling->backing_->held_bytes() == 0) continue;
      SLUICE_ASSIGN_OR_RETURN(const uint64_t given,
                              sibling->ReleaseIdleUnits({may_wait_for_device, 1, wanted - taken}));
      taken += given;
    }
    if (taken > 0) return true;
  }
  for (const std::shared_ptr<PoolMemory>& sibling : pools) {
    if (taken < wanted && !sibling->is_asleep()) taken += sibling->SetAside(wanted - taken);
  }
  return false;
}

uint64_t PoolMemory::SetAside(uint64_t bytes) {
  const MutexLock lock(mutex_);
  set_aside_until_ = Deadline(kSetAsideFor);
  if (set_aside_.empty()) {
    auto can_pass = [](const Lot& lot) { return absl::c_none_of(lot.uses, NeedsDeviceWait); };
    const FreeRanges chosen = UnitsIn(SurveyAll(kWholeUnits, can_pass), bytes);
    auto is_chosen = [&](const Lot& lot) {
      return chosen.Overlapping(lot.range).has_value() && can_pass(lot);
    };
    for (const Lot& lot :
         commons_.WithdrawIf(Commons::kEverywhere, kWholeUnits, nullptr, is_chosen)) {
      // A parked block's other pieces come with it.
      const AddressRange units =
          chosen.Overlapping(lot.range).value_or(AddressRange{lot.range.start, 0});
      const uint64_t start = std::max(units.start, lot.range.start);
      const uint64_t end = std::min(units.end(), lot.range.end());
      if (start < end)
        set_aside_.emplace_back(AddressRange::Between(start, end), lot.size_class, lot.uses);
      PutBack({AddressRange::Between(lot.range.start, start), lot.size_class, lot.uses});
      PutBack({AddressRange::Between(end, lot.range.end()), lot.size_class, lot.uses});
    }
  }
  uint64_t total = 0;
  for (const Lot& lot : set_aside_) total += lot.range.bytes;
  return total;
}

void PoolMemory::CollectSetAside() {
  auto collect = [&](const Lot& lot) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const bool is_idle = absl::c_all_of(lot.uses, [](StreamPoint use) { return use.HasPassed(); });
    if (!is_idle && !set_aside_until_.HasPassed()) return false;
    PutBack(lot);
    ++returns_;
    return true;
  };
  set_aside_.erase(std::remove_if(set_aside_.begin(), set_aside_.end(), collect), set_aside_.end());
}

void PoolMemory::PutBack(const Lot& lot) {
  if (lot.range.bytes == 0) return;
  if (HasAllPassed(lot)) return commons_.Add(lot.range, lot.size_class);
  commons_.Deposit(lot, *lanes_.At(ToPointer(lot.range.start)));
}

uint64_t PoolMemory::LaterRoom(uint64_t room, uint64_t dropped_bytes, Others others) const {
  // What neither this pool nor a sibling holds under the limit is a destroyed sibling's, if any.
  const uint64_t kept = backing_->held_bytes() + others.held_bytes - others.free_bytes;
  const uint64_t limit = backing_->limit_bytes();
  const uint64_t dropped = backing_->kind() == MemoryKind::kDevice ? dropped_bytes : 0;
  return std::min(room + others.free_bytes + dropped, limit - std::min(limit, kept));
}

absl::StatusOr<PoolMemory::Outlook> PoolMemory::OutlookFor(Need need, uint64_t dropped_bytes,
                                                           Others others) {
  SLUICE_ASSIGN_OR_RETURN(const uint64_t room, backing_->Room());
  const uint64_t later_room = LaterRoom(room, dropped_bytes, others);
  MutexLock lock(mutex_);
  // The pool's own pages were within reach even while they were busy.
  if (has_pages() && later_room <= room && set_aside_.empty()) return Outlook::kNoFit;
  const bool has_set_aside = !set_aside_.empty();
  // Either a hole fits, or whole units and the driver's memory make up the request.
  auto fits = [&](absl::FunctionRef<bool(const Lot&)> accepts,
                  uint64_t new_bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const FreeRanges free = SurveyAll(need, accepts);
    const uint64_t unit_bytes = UnitBytesIn(free);
    // With nothing that the refill lacked, the driver would only refuse again.
    const bool has_more = new_bytes > room || (unit_bytes > 0 && (!has_pages() || has_set_aside));
    return free.BestFit(need).has_value() ||
           (has_more && new_bytes + unit_bytes >= backing_->PaddedBytes(need));
  };
  if (fits(HasAllPassed, room)) return Outlook::kFitsNow;
  return fits(AnyLot, later_room) ? Outlook::kFitsLater : Outlook::kNoFit;
}

FreeRanges PoolMemory::SurveyAll(Need need, absl::FunctionRef<bool(const Lot&)> accepts) {
  FreeRanges ranges = commons_.Survey(Commons::kEverywhere, need, nullptr, accepts);
  for (const Lot& lot : set_aside_) {
    if (accepts(lot)) ranges.Add(lot.range, backing_->JoinsOf(lot.range));
  }
  return ranges;
}

FreeRanges PoolMemory::UnitsIn(const FreeRanges& ranges, uint64_t enough_bytes) const {
  FreeRanges units;
  ranges.VisitLargest([&](AddressRange range) {
    AddressRange whole = backing_->WholeUnitsIn(range);
    if (whole.bytes > enough_bytes) {
      whole =
          AddressRange::Between(backing_->UnitAt(whole.end() - enough_bytes).start, whole.end());
    }
    if (whole.bytes > 0) units.Add(whole, {});
    enough_bytes -= std::min(enough_bytes, whole.bytes);
    return enough_bytes > 0;
  });
  return units;
}

uint64_t PoolMemory::UnitBytesIn(const FreeRanges& ranges) const {
  uint64_t bytes = 0;
  ranges.VisitLargest([&](AddressRange range) {
    bytes += backing_->WholeUnitsIn(range).bytes;
    return true;
  });
  return bytes;
}

uint64_t PoolMemory::FreeUnitBytes() {
  MutexLock lock(mutex_);
  return UnitBytesIn(SurveyAll(kWholeUnits, AnyLot));
}

// The memory is out of its lane meanwhile, because there it would join later frees and be busy
// again.
absl::Status PoolMemory::GatherAfterDeviceWait() {
  const std::vector<Lot> lots =
      commons_.WithdrawIf(Commons::kEverywhere, kWholeUnits, nullptr,
                          [](const Lot& lot) { return absl::c_any_of(lot.uses, NeedsDeviceWait); });
  if (lots.empty()) return absl::OkStatus();
  absl::Status status = parts_.timelines.WaitForWholeDevice();
  for (const Lot& lot : lots) {
    for (const StreamPoint use : lot.uses) use.HasPassed();
    PutBack(lot);
  }
  return status;
}

absl::StatusOr<uint64_t> PoolMemory::ReleaseIdleUnits(Release release) {
  absl::Status status;
  std::vector<Unit> units;
  {
    MutexLock lock(mutex_);
    if (release.may_wait_for_device) status = GatherAfterDeviceWait();
    if (release.is_all_idle) {
      std::vector<Lot> lots =
          commons_.WithdrawIf(Commons::kEverywhere, kWholeUnits, nullptr, AnyLot);
      absl::c_move(std::exchange(set_aside_, {}), std::back_inserter(lots));
      for (const Lot& lot : lots) commons_.Add(lot.range, lot.size_class);
    }
    CollectSetAside();
    commons_.GatherAllIdle(kWholeUnits);
    const FreeRanges idle =
        UnitsIn(commons_.Survey({0, SIZE_MAX}, kWholeUnits, nullptr, AnyLot), release.enough_bytes);
    if (UnitBytesIn(idle) < release.least_bytes) {
      return status.ok() ? absl::StatusOr<uint64_t>(0) : status;
    }
    const bool is_whole = release.enough_bytes == UINT64_MAX;
    if (has_pages()) SLUICE_RETURN_IF_ERROR(backing_->views()->Evacuate(idle, is_whole));
    idle.VisitLargest([&](AddressRange range) {
      const absl::StatusOr<std::vector<Unit>> detached = backing_->Detach(range);
      status.Update(detached.status());
      if (!detached.ok()) return true;
      commons_.Remove(range);
      absl::c_copy(*detached, std::back_inserter(units));
      return true;
    });
    refills_.NoteTrim();
    parts_.reclaimer.BeginRelease(backing_->kind());
  }
  uint64_t bytes = 0;
  for (const Unit& unit : units) {
    const absl::Status released = backing_->Release(unit);
    // The unit is lost, and a caller that was only making room would not say so.
    LogIfError("Giving the driver a pool's memory", released);
    status.Update(released);
    if (!released.ok()) continue;
    backing_->Forget(unit);
    bytes += unit.range.bytes;
  }
  parts_.reclaimer.EndRelease(backing_->kind(), bytes);
  SLUICE_RETURN_IF_ERROR(status);
  return bytes;
}

void PoolMemory::ResetPeaks() {
  const MutexLock lock(mutex_);
  lanes_.meter().Reset();
  backing_->ResetPeak();
}

}  // namespace sluice::internal
