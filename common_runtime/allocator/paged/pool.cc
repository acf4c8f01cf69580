#include "common_runtime/allocator/paged/pool.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/base/optimization.h"
#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/numeric/bits.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"
#include "common_runtime/allocator/paged/backing.h"
#include "common_runtime/allocator/paged/chunk.h"
#include "common_runtime/allocator/paged/commons.h"
#include "common_runtime/allocator/paged/lane.h"
#include "common_runtime/allocator/paged/lanes.h"
#include "common_runtime/allocator/paged/page_stitcher.h"
#include "common_runtime/allocator/paged/refill.h"
#include "common_runtime/allocator/support/aligner.h"
#include "stream_executor/allocator.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/caller.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/base/free_ranges.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/core/executor_core.h"
#include "stream_executor/core/order/reclaimer.h"
#include "stream_executor/core/stream_core.h"
#include "stream_executor/executor.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"
#include "stream_executor/stream_point.h"

namespace sluice::internal {
namespace {

// Waste that is too little to act on.
constexpr uint64_t kToleratedWasteBytes = uint64_t{64} << 20;
// The share of the pool that may lie unused for want of a wait for the whole device.
constexpr uint64_t kToleratedStuckShare = 8;

bool IsRoutine(uint64_t bytes, uint64_t alignment) {
  constexpr uint64_t kLargest = Bins::kSizeLimit / 2;
  return bytes - 1 < kLargest && (ABSL_PREDICT_TRUE(alignment == kChunkUnit) ||
                                  (absl::has_single_bit(alignment) && alignment < kLargest));
}

bool HasAllPassed(const Lot& lot) {
  return absl::c_all_of(lot.uses, [](StreamPoint use) { return use.IsKnownToHavePassed(); });
}

// What Buffers need, and so what outlives the allocator while there are any.
struct Memory {
  Memory(ExecutorCore& executor, MemoryKind memory_kind, std::unique_ptr<Backing> source)
      : parts(executor),
        kind(memory_kind),
        lanes(executor.slots, kind != MemoryKind::kDevice,
              source->views() != nullptr ? source->views()->granularity() : UINT64_MAX),
        backing(std::move(source)) {}
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;

  ~Memory() {
    // Raw blocks that were never freed may be in use on any of this device's streams. Parked ones
    // may be in use on other devices' too.
    const bool has_raw_blocks = lanes.ReadCounters().bytes_in_use > 0;
    StreamPoints uses = has_raw_blocks ? parts.timelines.Now() : StreamPoints();
    for (Lane* lane : lanes.All()) {
      if (lane->BusyBytes() > 0) KeepLatest(uses, lane->LatestFree());
      for (const StreamPoint use : lane->ParkedUses()) KeepLatest(uses, use);
    }
    const uint64_t bytes = backing->held_bytes();
    parts.reclaimer.RunAfter(
        std::move(uses), bytes, [held = std::move(backing)]() mutable { held.reset(); }, kind);
  }

  ExecutorCore& parts;
  const MemoryKind kind;
  Lanes lanes;
  std::unique_ptr<Backing> backing;
};

// FastPath comes first, so that its calls need no thunk.
class Pool final : private FastPath, public Allocator {
 public:
  Pool(Executor& executor, std::unique_ptr<Backing> backing, PoolOptions options)
      : Allocator(executor, options.kind, std::move(options.name)),
        device_(CoreOf(executor).device),
        memory_(std::make_shared<Memory>(CoreOf(executor), options.kind, std::move(backing))),
        lanes_(memory_->lanes),
        backing_(*memory_->backing),
        reclaimer_(CoreOf(executor).reclaimer),
        refills_{.lanes = lanes_,
                 .commons = commons_,
                 .backing = backing_,
                 .timelines = CoreOf(executor).timelines,
                 .may_wait = options.kind == MemoryKind::kDevice,
                 .prefers_waiting = options.prefers_waiting} {
    SetFastPath(*this);
    if (has_pages()) SetStitcher(&stitcher_);
  }

  ~Pool() override {
    for (Lane* lane : lanes_.All()) lane->KeepWhileInUse(memory_);
  }

  // Buffers, or other streams' work, may keep the pool alive long after its user has let go, and
  // nobody could trim it then.
  void OnLastHandleDropped() {
    if (!has_pages() || !MayCallDriver()) return;
    LogIfError("Trimming a pool", ReleaseIdleUnits());
  }

  uint64_t FreeUnitBytes();

 private:
  // Whether the memory that has been freed serves a request that was just refused: now, because
  // streams have caught up since, or later, when they do.
  enum class Outlook : uint8_t { kNoFit, kFitsNow, kFitsLater };
  enum class DeviceWait : uint8_t { kNever, kIfNeeded };

  NewBlock TryAllocate(uint64_t bytes, Stream& stream, const AllocateOptions& options,
                       const SourceLocation& location) override;
  void* TryAllocateRaw(uint64_t bytes, Stream& stream, const AllocateOptions& options,
                       const SourceLocation& location) override;
  bool TryDeallocateRaw(void* address, Stream& stream) override;
  absl::StatusOr<NewBlock> AllocateOwn(uint64_t bytes, Stream& stream,
                                       const AllocateOptions& options,
                                       const SourceLocation& location,
                                       internal::Holder holder) override;
  std::optional<RawBlock> Disown(void* address) override;
  void Count(OwnerCensus& census) override;
  void CountTags(TagBytes& bytes) override;

  absl::StatusOr<Allocation> DoAllocate(const Request& request, Stream& stream) override;
  absl::Status DoDeallocate(void* address, uint64_t bytes, const StreamPoints& last_uses) override;
  absl::Status DoTrim() override { return ReleaseIdleUnits(DeviceWait::kIfNeeded); }
  absl::Status DoSetLimit(uint64_t bytes) override;
  absl::Status DoResetPeaks() override;
  AllocatorStats GetStats() override;
  Shortage GetShortage() override;

  bool has_pages() const { return backing_.views() != nullptr; }
  // Null unless the call may skip Allocator's checks.
  Lane* LaneForRoutineCall(uint64_t bytes, Stream& stream, uint64_t alignment) const {
    return ABSL_PREDICT_TRUE(device_.IsRoutine() && IsRoutine(bytes, alignment))
               ? lanes_.Find(CoreOf(stream).timeline())
               : nullptr;
  }
  bool TryDeallocateOnOtherStream(void* address, Stream& stream);
  // Reserves a chunk in the stream's lane, by any means.
  absl::StatusOr<Chunk*> Reserve(uint64_t bytes, uint64_t alignment, Lane& lane, Stream& stream);
  absl::StatusOr<Chunk*> ReserveAfterRefill(Need need, Lane& lane, Stream& stream);
  NewBlock Issue(Chunk& chunk, Chunk::State state, Lane& lane, uint64_t bytes,
                 const AllocateOptions& options, const SourceLocation& location);
  // Waits for the whole device if so much that no lane can use is waiting for that, that the pool
  // should not grow around it.
  absl::Status BoundWhatIsStuck();
  // Regions cannot be stitched, so a pool of them sheds those that it has outgrown.
  absl::Status ShedRegionsIfWasteful(Need need, Lane& lane);
  // Sends the driver what could make room for `need`, and waits for other threads doing so.
  absl::Status MakeRoomFor(Need need);
  // `dropped_bytes` of the card, which others have let go of, wait only for their uses.
  absl::StatusOr<Outlook> OutlookFor(Need need, uint64_t dropped_bytes);
  // The whole units in `ranges`, and their size.
  FreeRanges UnitsIn(const FreeRanges& ranges) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  uint64_t UnitBytesIn(const FreeRanges& ranges) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Waits for the whole device if any free memory needs that, and moves it to the commons.
  absl::Status GatherAfterDeviceWait() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Releases the idle units, but none unless they come to `least_bytes`.
  absl::Status ReleaseIdleUnits(DeviceWait wait = DeviceWait::kNever, uint64_t least_bytes = 0);

  DeviceLink& device_;
  const std::shared_ptr<Memory> memory_;
  Lanes& lanes_;
  Backing& backing_;
  Reclaimer& reclaimer_;

  // Guards the backing and the commons, and makes threads refill one at a time. No free takes it.
  // It is held over a wait for the device only where other refills would fail or wait without that
  // memory anyway.
  Mutex mutex_;
  Commons commons_{lanes_, backing_};
  PageStitcher stitcher_{backing_, mutex_};
  Refill::Context refills_ ABSL_GUARDED_BY(mutex_);
  std::atomic<int> threads_refilling_{0};
  int threads_releasing_ ABSL_GUARDED_BY(mutex_) = 0;
  std::condition_variable released_;
  std::atomic<uint64_t> released_bytes_{0};
  // The last to have left the fast path.
  std::atomic<const Lane*> latest_lane_{nullptr};
};

FastPath::NewBlock Pool::TryAllocate(uint64_t bytes, Stream& stream, const AllocateOptions& options,
                                     const SourceLocation& location) {
  Lane* lane = LaneForRoutineCall(bytes, stream, options.alignment);
  if (ABSL_PREDICT_FALSE(lane == nullptr)) return {};
  return lane->TryAllocate(bytes, options, location);
}

void* Pool::TryAllocateRaw(uint64_t bytes, Stream& stream, const AllocateOptions& options,
                           const SourceLocation& location) {
  Lane* lane = LaneForRoutineCall(bytes, stream, options.alignment);
  if (ABSL_PREDICT_FALSE(lane == nullptr)) return nullptr;
  return lane->TryAllocateRaw(bytes, options, location);
}

bool Pool::TryDeallocateRaw(void* address, Stream& stream) {
  if (ABSL_PREDICT_FALSE(device_.observers().active() || InForkedChild())) return false;
  Lane* lane = lanes_.Find(CoreOf(stream).timeline());
  return ABSL_PREDICT_TRUE(lane != nullptr && lane->TryDeallocateRaw(address)) ||
         TryDeallocateOnOtherStream(address, stream);
}

ABSL_ATTRIBUTE_NOINLINE bool Pool::TryDeallocateOnOtherStream(void* address, Stream& stream) {
  if (&stream.executor() != &executor()) return false;
  Lane* lane = lanes_.At(address);
  return lane != nullptr && lane->TryDeallocateRaw(address, stream.Now());
}

std::optional<FastPath::RawBlock> Pool::Disown(void* address) {
  Lane* lane = lanes_.At(address);
  return lane != nullptr ? lane->Disown(address) : std::nullopt;
}

void Pool::Count(OwnerCensus& census) {
  for (Lane* lane : lanes_.All()) lane->Count(census);
}

void Pool::CountTags(TagBytes& bytes) {
  for (Lane* lane : lanes_.All()) lane->CountTags(bytes);
}

absl::StatusOr<FastPath::NewBlock> Pool::AllocateOwn(uint64_t bytes, Stream& stream,
                                                     const AllocateOptions& options,
                                                     const SourceLocation& location,
                                                     internal::Holder holder) {
  Lane& lane = lanes_.For(CoreOf(stream).timeline());
  SLUICE_ASSIGN_OR_RETURN(Chunk* const chunk, Reserve(bytes, options.alignment, lane, stream));
  return Issue(*chunk,
               holder == internal::Holder::kBuffer ? Chunk::State::kBuffer : Chunk::State::kRaw,
               lane, bytes, options, location);
}

absl::StatusOr<Allocator::Allocation> Pool::DoAllocate(const Request& request, Stream& stream) {
  Lane& lane = lanes_.For(CoreOf(stream).timeline());
  SLUICE_ASSIGN_OR_RETURN(Chunk* const chunk,
                          Reserve(request.bytes, request.options.alignment, lane, stream));
  const StreamPoint ready = PointOn(lane.home(), chunk->position);
  // The ledger has its owner.
  return Allocation{Issue(*chunk, Chunk::State::kInLedger, lane, request.bytes, {}, {}).address,
                    ready};
}

FastPath::NewBlock Pool::Issue(Chunk& chunk, Chunk::State state, Lane& lane, uint64_t bytes,
                               const AllocateOptions& options, const SourceLocation& location) {
  // A block that is freed by its address must be found by it.
  if (chunk.is_stitched() && state != Chunk::State::kBuffer) {
    lanes_.Assign({chunk.address, kChunkUnit}, lane);
  }
  const NewBlock block = lane.Issue(chunk, state, bytes, options, location);
  lanes_.meter().Settle(lane);
  return block;
}

absl::StatusOr<Chunk*> Pool::Reserve(uint64_t bytes, uint64_t alignment, Lane& lane,
                                     Stream& stream) {
  if (std::max(bytes, alignment) > backing_.limit_bytes()) {
    return absl::ResourceExhaustedError("over the limit");
  }
  const Need need{AlignUp(bytes, kChunkUnit), alignment};
  // When another stream's turn begins, the refill gathers free memory before any is chosen.
  if (latest_lane_.exchange(&lane, std::memory_order_relaxed) == &lane) {
    if (Chunk* chunk = lane.Reserve(need)) return chunk;
  }
  SLUICE_RETURN_IF_ERROR(BoundWhatIsStuck());
  // Tries again for as long as memory goes back to the driver, whichever thread sends it.
  auto released = [&] { return released_bytes_ + reclaimer_.released_bytes(); };
  for (int attempts_left = 4;; --attempts_left) {
    reclaimer_.Poll();
    if (!has_pages()) SLUICE_RETURN_IF_ERROR(ShedRegionsIfWasteful(need, lane));
    const uint64_t released_before = released();
    absl::StatusOr<Chunk*> chunk = ReserveAfterRefill(need, lane, stream);
    if (!chunk.ok() || *chunk != nullptr) return chunk;
    if (lanes_.meter().Recount() + need.bytes > backing_.limit_bytes()) {
      return absl::ResourceExhaustedError("over the limit");
    }
    // Read first, since they may go back at any moment.
    const uint64_t dropped_bytes = reclaimer_.awaited_card_bytes();
    SLUICE_RETURN_IF_ERROR(MakeRoomFor(need));
    SLUICE_ASSIGN_OR_RETURN(const Outlook outlook, OutlookFor(need, dropped_bytes));
    const bool may_fit_now = outlook == Outlook::kFitsNow || released() != released_before;
    if (may_fit_now && attempts_left > 1) continue;
    return outlook == Outlook::kFitsLater ? PendingMemoryError()
                                          : absl::ResourceExhaustedError("nothing fits");
  }
}

absl::StatusOr<Chunk*> Pool::ReserveAfterRefill(Need need, Lane& lane, Stream& stream) {
  const bool collides = threads_refilling_++ > 0;
  MutexLock lock(mutex_);
  absl::StatusOr<Chunk*> chunk = Refill(refills_, need, lane, stream).Run(collides);
  --threads_refilling_;
  return chunk;
}

absl::Status Pool::BoundWhatIsStuck() {
  const uint64_t tolerated =
      std::max(kToleratedWasteBytes, backing_.held_bytes() / kToleratedStuckShare);
  if (lanes_.stuck_bytes() <= tolerated) return absl::OkStatus();
  SLUICE_RETURN_IF_ERROR(memory_->parts.timelines.WaitForWholeDevice());
  for (Lane* lane : lanes_.donors().First(SIZE_MAX)) PollParked(*lane);
  return absl::OkStatus();
}

absl::Status Pool::ShedRegionsIfWasteful(Need need, Lane& lane) {
  const uint64_t held = backing_.held_bytes() + need.bytes;
  if (held <= kToleratedWasteBytes ||
      held <= 2 * lanes_.meter().HighestPeakWith(lane, need.bytes) + kToleratedWasteBytes) {
    return absl::OkStatus();
  }
  // Freeing a region waits for the device.
  return memory_->parts.timelines.AllIdle() ? ReleaseIdleUnits() : absl::OkStatus();
}

absl::Status Pool::MakeRoomFor(Need need) {
  // Freeing a region or a dropped buffer waits for the device, so it is done only if it could help.
  SLUICE_ASSIGN_OR_RETURN(const uint64_t room, backing_.Room());
  const uint64_t shortfall = need.bytes - std::min(need.bytes, room);
  if (!has_pages()) SLUICE_RETURN_IF_ERROR(ReleaseIdleUnits(DeviceWait::kNever, shortfall));
  const uint64_t dropped = reclaimer_.pending_bytes();
  const uint64_t held = backing_.held_bytes();
  if (dropped > 0 && room + held < backing_.limit_bytes() &&
      dropped + held >= lanes_.meter().Recount() + shortfall) {
    reclaimer_.ReleasePassed();
  }
  MutexLock lock(mutex_);
  while (threads_releasing_ > 0) lock.Wait(released_);
  return absl::OkStatus();
}

absl::StatusOr<Pool::Outlook> Pool::OutlookFor(Need need, uint64_t dropped_bytes) {
  // The pool's own pages were within reach even while they were busy.
  if (has_pages() && dropped_bytes == 0) return Outlook::kNoFit;
  SLUICE_ASSIGN_OR_RETURN(const uint64_t room, backing_.Room());
  MutexLock lock(mutex_);
  const uint64_t limit = backing_.limit_bytes();
  const uint64_t later_room =
      std::min(room + dropped_bytes, limit - std::min(limit, backing_.held_bytes()));
  // Either a hole fits, or whole units and the driver's memory make up the request.
  auto fits = [&](absl::FunctionRef<bool(const Lot&)> accepts,
                  uint64_t new_bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const FreeRanges free = commons_.Survey(Commons::kEverywhere, need, nullptr, accepts);
    const uint64_t unit_bytes = UnitBytesIn(free);
    // With nothing that the refill lacked, the driver would only refuse again.
    const bool has_more = new_bytes > room || (unit_bytes > 0 && !has_pages());
    return free.BestFit(need).has_value() ||
           (has_more && new_bytes + unit_bytes >= Aligner::PaddedBytes(need.bytes, need.alignment));
  };
  if (fits(HasAllPassed, room)) return Outlook::kFitsNow;
  return fits(AnyLot, later_room) ? Outlook::kFitsLater : Outlook::kNoFit;
}

FreeRanges Pool::UnitsIn(const FreeRanges& ranges) const {
  FreeRanges units;
  ranges.VisitLargest([&](AddressRange range) {
    const AddressRange whole = backing_.WholeUnitsIn(range);
    if (whole.bytes > 0) units.Add(whole, {});
    return true;
  });
  return units;
}

uint64_t Pool::UnitBytesIn(const FreeRanges& ranges) const {
  uint64_t bytes = 0;
  ranges.VisitLargest([&](AddressRange range) {
    bytes += backing_.WholeUnitsIn(range).bytes;
    return true;
  });
  return bytes;
}

uint64_t Pool::FreeUnitBytes() {
  MutexLock lock(mutex_);
  return UnitBytesIn(commons_.Survey(Commons::kEverywhere, kWholeUnits, nullptr, AnyLot));
}

// The memory is out of its lane meanwhile, because there it would join later frees and be busy
// again.
absl::Status Pool::GatherAfterDeviceWait() {
  const std::vector<Lot> lots =
      commons_.WithdrawIf(Commons::kEverywhere, kWholeUnits, nullptr,
                          [](const Lot& lot) { return absl::c_any_of(lot.uses, NeedsDeviceWait); });
  if (lots.empty()) return absl::OkStatus();
  absl::Status status = memory_->parts.timelines.WaitForWholeDevice();
  for (const Lot& lot : lots) {
    for (const StreamPoint use : lot.uses) use.HasPassed();
    if (HasAllPassed(lot)) {
      commons_.Add(lot.range, lot.size_class);
    } else {
      commons_.Deposit(lot, *lanes_.At(ToPointer(lot.range.start)));
    }
  }
  return status;
}

absl::Status Pool::ReleaseIdleUnits(DeviceWait wait, uint64_t least_bytes) {
  absl::Status status;
  std::vector<Unit> units;
  {
    MutexLock lock(mutex_);
    if (wait == DeviceWait::kIfNeeded) status = GatherAfterDeviceWait();
    commons_.GatherAllIdle(kWholeUnits);
    const FreeRanges idle = UnitsIn(commons_.Survey({0, SIZE_MAX}, kWholeUnits, nullptr, AnyLot));
    if (UnitBytesIn(idle) < least_bytes) return status;
    if (has_pages()) SLUICE_RETURN_IF_ERROR(backing_.views()->Evacuate(idle));
    idle.VisitLargest([&](AddressRange range) {
      const absl::StatusOr<std::vector<Unit>> detached = backing_.Detach(range);
      status.Update(detached.status());
      if (!detached.ok()) return true;
      commons_.Remove(range);
      absl::c_copy(*detached, std::back_inserter(units));
      return true;
    });
    refills_.NoteTrim();
    ++threads_releasing_;
  }
  for (const Unit& unit : units) {
    const absl::Status released = backing_.Release(unit);
    status.Update(released);
    if (!released.ok()) continue;
    backing_.Forget(unit);
    released_bytes_ += unit.range.bytes;
  }
  MutexLock lock(mutex_);
  if (--threads_releasing_ == 0) released_.notify_all();
  return status;
}

absl::Status Pool::DoDeallocate(void* address, uint64_t /*bytes*/, const StreamPoints& last_uses) {
  Lane* lane = lanes_.At(address);
  if (lane != nullptr && lane->Release(address, last_uses)) return absl::OkStatus();
  return absl::InternalError(absl::StrFormat("no lane has the block at %p", address));
}

absl::Status Pool::DoSetLimit(uint64_t bytes) {
  const uint64_t most =
      kind() == MemoryKind::kDevice ? executor().description().memory_bytes : kLargestPoolBytes;
  backing_.set_limit_bytes(std::min(bytes, most));
  return backing_.held_bytes() > backing_.limit_bytes() ? DoTrim() : absl::OkStatus();
}

absl::Status Pool::DoResetPeaks() {
  const MutexLock lock(mutex_);
  lanes_.meter().Reset();
  backing_.ResetPeak();
  return absl::OkStatus();
}

AllocatorStats Pool::GetStats() {
  const Lane::Counters counters = lanes_.ReadCounters();
  const uint64_t peak = std::min(lanes_.meter().peak(), backing_.peak_held_bytes());
  return {
      .allocations = counters.allocations,
      .bytes_in_use = counters.bytes_in_use,
      .peak_bytes_in_use = std::max(peak, counters.bytes_in_use),
      .largest_allocation_bytes = counters.largest_allocation_bytes,
      .limit_bytes = backing_.limit_bytes(),
      .pool_bytes = backing_.held_bytes(),
      .peak_pool_bytes = backing_.peak_held_bytes(),
      .largest_free_block_bytes = std::max(counters.largest_free_bytes, commons_.largest_bytes()),
      .address_space_bytes = backing_.address_space_bytes(),
      .moved_bytes = has_pages() ? backing_.views()->mapped_so_far_bytes() : 0};
}

Allocator::Shortage Pool::GetShortage() {
  Shortage shortage{.headroom_bytes = backing_.headroom_bytes()};
  if (kind() == MemoryKind::kDevice) shortage.pending_bytes = reclaimer_.pending_bytes();
  // Pages are within reach even while they are busy.
  if (has_pages()) return shortage;
  for (Lane* lane : lanes_.All()) shortage.pending_bytes += lane->BusyBytes();
  return shortage;
}

}  // namespace

uint64_t FreeUnitBytes(Allocator& pool) { return static_cast<Pool&>(pool).FreeUnitBytes(); }

std::shared_ptr<Allocator> NewPool(Executor& executor, std::unique_ptr<Backing> backing,
                                   PoolOptions options) {
  auto pool = ShareUnlessForked<Pool>(executor, std::move(backing), std::move(options));
  // The handle has a count of its own, apart from the one that the ledger's Buffers hold.
  Allocator* allocator = pool.get();
  return std::shared_ptr<Allocator>(allocator, [pool = std::move(pool)](Allocator*) mutable {
    std::exchange(pool, nullptr)->OnLastHandleDropped();
  });
}

}  // namespace sluice::internal
