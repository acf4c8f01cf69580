// The paged allocator's fast path: the heaps of one stream.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "absl/base/attributes.h"
#include "absl/base/optimization.h"
#include "absl/base/thread_annotations.h"
#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "common_runtime/allocator/paged/backing.h"
#include "common_runtime/allocator/paged/chunk.h"
#include "common_runtime/allocator/paged/chunk_index.h"
#include "common_runtime/allocator/paged/heap.h"
#include "common_runtime/allocator/paged/parked_chunks.h"
#include "common_runtime/allocator/paged/views.h"
#include "stream_executor/allocate_options.h"
#include "stream_executor/allocator.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/spin_lock.h"
#include "stream_executor/buffer.h"
#include "stream_executor/core/device/observer_list.h"
#include "stream_executor/core/memory/event_sink.h"
#include "stream_executor/core/memory/owners.h"
#include "stream_executor/core/memory/slot_table.h"
#include "stream_executor/core/order/timeline.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/source_location.h"
#include "stream_executor/stream_point.h"

namespace sluice::internal {

class Lane;

// Lanes that have something to spare, in the order in which they came to. It lets a search skip the
// others, however many there are. Thread-safe.
class LaneQueue {
 public:
  void Push(Lane& lane);
  // Null if it is empty.
  Lane* Pop();
  size_t size();
  absl::InlinedVector<Lane*, 8> First(size_t most);

 private:
  SpinLock lock_;
  std::deque<Lane*> lanes_ ABSL_GUARDED_BY(lock_);
};

// For a search that wants whole units, and no particular size.
inline constexpr Need kWholeUnits{Bins::kSizeLimit / 2};

// Free or parked memory, outside any lane.
struct Lot {
  Lot(AddressRange addresses, SizeClass of_class, absl::Span<const StreamPoint> last_uses = {})
      : range(addresses), size_class(of_class), uses(last_uses.begin(), last_uses.end()) {}

  AddressRange range;
  SizeClass size_class;
  // Work may be using it until these have passed.
  StreamPoints uses;
};

// The memory that one stream has at hand. Whatever is free in a lane's heaps, its stream may use at
// once, so a routine call asks nothing about streams, and threads with a stream each share no cache
// line. A freed block that other streams may still be using is parked until they have caught up.
// Lanes own nothing for good: a refill moves free memory to whichever needs it.
//
// If the lane's timeline covers the whole device, its stream reuses memory just as quickly, but
// that memory goes to no other lane, and keeps its address, until the host has waited for the
// device.
//
// Thread-safe. Makes no driver call, so all of it is safe in a host callback.
class Lane final : public Issuer {
 public:
  // What the lanes of one pool have in common.
  struct Shared {
    SlotTable& slots;
    const Backing& backing;
    const std::shared_ptr<EventSink> sink;
    // A hole between two blocks that is smaller than this holds no whole unit.
    const uint64_t least_unit_bytes;
    // The lanes that may have free or parked memory.
    LaneQueue donors;
    // The lanes whose allowance may be more than their bytes in use: see PeakMeter.
    LaneQueue underspent;
    // As in ParkedChunks.
    std::atomic<uint64_t> stuck_bytes{0};
  };

  struct Counters {
    uint64_t allocations = 0;
    uint64_t bytes_in_use = 0;
    uint64_t largest_allocation_bytes = 0;
    uint64_t largest_free_bytes = 0;
  };

  // A request that has been checked. `state` is that of a block.
  struct Order {
    Chunk::State state;
    uint64_t bytes;
    const AllocateOptions& options;
    const SourceLocation& location;
  };

  struct Issued {
    void* address = nullptr;
    // Only a Buffer's block has one.
    Slot* slot = nullptr;
    // Until this has passed, the memory's previous user may still be running.
    StreamPoint ready;
  };

  // A copy of a live block's record. Its owner's text lasts as long as the lane.
  struct Block {
    uint64_t address = 0;
    uint64_t bytes = 0;
    Owner owner;
  };

  // What refills remember of the lane, under the pool's lock.
  struct History {
    // Where each size class last stopped growing.
    std::array<uint64_t, 2> fronts{};
    uint64_t allocations_credited = 0;
    // A turn lasts until another lane refills. This is the count of allocations when it began.
    uint64_t turn_start = 0;
    bool has_long_turns = true;
    // The thread that last refilled the lane, and whether another has since taken its memory.
    std::thread::id thread;
    bool is_contested = false;
    // Whether any other lane has ever taken its memory.
    bool was_drained = false;
  };

  Lane(Shared& shared, Timeline& timeline)
      : Issuer(shared.slots, &timeline),
        host_can_touch_(shared.backing.kind() != MemoryKind::kDevice),
        observers_(shared.slots.device().observers()),
        parked_(shared.stuck_bytes),
        shared_(shared) {
    heap_of_ = {&heaps_[kSmall], &heaps_[kLarge]};
  }
  ~Lane();

  // Blocks.

  // As in FastPath. A free is on this lane's stream, or else at `point` of another.
  FastPath::NewBlock TryAllocate(uint64_t bytes, const AllocateOptions& options,
                                 const SourceLocation& location);
  void* TryAllocateRaw(uint64_t bytes, const AllocateOptions& options,
                       const SourceLocation& location);
  bool TryDeallocateRaw(void* address, std::optional<StreamPoint> point);
  // The quickest form of that, which declines more.
  bool TryDeallocatePlainRaw(void* address);
  // Serves any kind of block from a hole at hand, or gives a null address.
  Issued TryIssue(const Order& order);
  FastPath::RawBlock Transfer(void* address, Holder new_holder);
  // As SplitRawBlock.
  bool SplitRaw(void* address, uint64_t bytes);
  // Frees a block that is for an adaptor. False if this lane has no such block.
  bool Release(void* address, const StreamPoints& last_uses);

  StreamPoint ReadyPoint(const Slot& slot) override;
  void Free(Slot& slot) override;

  // The slow path takes two steps. These two reserve a chunk, or give null.
  Chunk* Reserve(Need need, size_t most_per_bin = Bins::kQuickSearch);
  // Shows `choose` the large holes of at least `least_bytes`, largest first and at most `most`. It
  // may reorder them, and returns whether it has chosen pieces.
  using Chooser = absl::FunctionRef<bool(absl::Span<Hole>, Stitching&)>;
  Chunk* ReserveStitched(uint64_t least_bytes, size_t most, Chooser choose, Stitching& stitching);
  // For an extent, which has the record of a stitched block with no pieces.
  Chunk& ReserveOutside(AddressRange range);
  // For a chunk whose pieces were chosen before it had a view.
  static void SetView(Chunk& stitched, const Stitching& stitching);
  void Unreserve(Chunk& chunk);
  // Makes a reserved chunk a block, which may take the lane over its allowance.
  Issued Issue(Chunk& chunk, const Order& order);

  // `visit` is called under the lane's lock.
  void ForEachBlock(absl::FunctionRef<void(const Block&)> visit);
  // These find the block that has the byte at `address`.
  std::optional<Block> FindAtHome(uint64_t address);
  std::optional<Block> FindStitched(uint64_t address);

  // Free memory.

  // As in ParkedChunks.
  StreamPoints ParkedBlockers();
  StreamPoints ParkedUses();
  // Frees the parked blocks whose uses are known to have passed. Returns whether any is now held
  // back by another stream than before.
  bool Unpark();
  // A point after every free so far.
  StreamPoint LatestFree() const { return PointOn(home(), home()->Now()); }
  // Parked, or free but not known to be finished with.
  uint64_t BusyBytes();
  // The free bytes with which a run ends at `address`. Nothing if none ends there.
  std::optional<uint64_t> FreeBytesBefore(SizeClass size_class, uint64_t address);

  // Moves to `lots` what is known to be finished with, among the `most` largest holes of each class
  // and one that fits `need`.
  void WithdrawIdle(std::array<size_t, 2> most, Need need, std::vector<Lot>& lots);
  // Moves to `lots` what `wants` chooses among those holes, busy or not, and the `most` oldest
  // parked blocks.
  void WithdrawIf(size_t most, Need need, absl::FunctionRef<bool(const Lot&)> wants,
                  std::vector<Lot>& lots);
  void Deposit(const Lot& lot, Joins joins);
  bool HasFreeMemory();
  // For a lane that has been popped from the donors: puts it back if it still is one, and returns
  // whether it did.
  bool Requeue();

  // Allowance: the bytes in use up to which the fast path serves.

  // How far `more_bytes` would take the lane over its allowance.
  uint64_t Overdraft(uint64_t more_bytes = 0);
  // Takes more than `least_bytes` only up to what the lane has ever needed. Returns what it took.
  uint64_t RaiseAllowance(uint64_t least_bytes, uint64_t most_bytes);
  // For a lane that has been popped from the underspent: gives up the allowance that is unused.
  uint64_t SurrenderAllowance();
  // Sends the next request to the pool, whatever the allowance.
  void CloseFastPath();

  Counters ReadCounters();
  uint64_t allocations();
  uint64_t bytes_in_use();
  void CountTags(TagBytes& bytes);
  History& history() { return history_; }
  // Keeps `pool` alive for as long as this lane has Buffers.
  void KeepWhileInUse(const std::shared_ptr<void>& pool);

 private:
  struct StitchedChunk : Chunk {
    View* view = nullptr;
  };
  using ChunkList = absl::InlinedVector<Chunk*, 32>;

  // The bits of `chores_`. The first two are the queues that the lane is not in, and so joins at
  // its next free. The last keeps every free off the plain path.
  static constexpr uint8_t kDonors = 1;
  static constexpr uint8_t kUnderspent = 2;
  static constexpr uint8_t kAlways = 4;

  // A *plain* call is the commonest kind: it has no tag or special alignment, sets no record, and
  // needs no chore and no new record. Its path makes no call, which would cost it a stack frame.
  static bool IsPlain(const AllocateOptions& options) {
    return ABSL_PREDICT_TRUE(options.alignment == kChunkUnit && options.tag.empty());
  }
  Chunk* TakePlain(uint64_t bytes, const SourceLocation& location, Chunk::State state)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  bool CanFreePlain(const Chunk& chunk) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  void FreePlain(Chunk& chunk) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  // TryIssue, for the calls that the plain path declines.
  FastPath::NewBlock TryIssue(Chunk::State state, uint64_t bytes, const AllocateOptions& options,
                              const SourceLocation& location);

  void CountTaken(Chunk& chunk, Chunk::State state, uint64_t bytes)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  void CountFreed(const Chunk& chunk) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  Slot& AttachSlot(Slot& slot, Chunk& chunk);
  Slot& NewSlot(Chunk& chunk) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  Issued HandOut(Chunk& chunk, const Order& order) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  void JoinQueues(uint8_t queues) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  void FreeSlowly(Slot& slot);

  // Frees memory that only this lane's stream may be using, until `position`.
  void FreeAt(Chunk& chunk, uint64_t position) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  Chunk& NewStitched(const Stitching& stitching) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  void FreeStitched(Chunk& chunk, uint64_t position) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  // Ends a stitched block, and returns its first piece.
  Chunk* Unstitch(Chunk& chunk, absl::Span<const StreamPoint> uses)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  void FreeOrPark(Chunk& chunk, const StreamPoints& uses) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  ChunkList Candidates(SizeClass size_class, size_t most, Need need)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  bool HasFreeMemoryLocked() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  // The high end of a free chunk that is known to be finished with. It may be empty.
  AddressRange IdlePart(const Chunk& chunk) const;

  // If so, not even the lane's own stream may reuse memory early.
  const bool host_can_touch_;
  const ObserverList& observers_;
  SpinLock lock_;
  uint8_t chores_ ABSL_GUARDED_BY(lock_) = kDonors | kUnderspent | (host_can_touch_ ? kAlways : 0);
  Counters counters_ ABSL_GUARDED_BY(lock_);
  // The allowance, or zero if the lane has given some up since it last left the fast path. So the
  // pool hears when a stream's turn comes again.
  uint64_t routine_allowance_ ABSL_GUARDED_BY(lock_) = 0;
  SlotList slots_ ABSL_GUARDED_BY(lock_);
  // For the fast path. Given an index, the compiler would compute the heap's address at each use.
  std::array<Heap*, 2> heap_of_{};
  // The blocks that are freed by their address.
  ChunkIndex index_ ABSL_GUARDED_BY(lock_);
  std::array<Heap, 2> heaps_ ABSL_GUARDED_BY(lock_);
  ParkedChunks parked_ ABSL_GUARDED_BY(lock_);
  std::deque<StitchedChunk> stitched_ ABSL_GUARDED_BY(lock_);
  Chunk* spare_stitched_ ABSL_GUARDED_BY(lock_) = nullptr;
  TagTable tags_ ABSL_GUARDED_BY(lock_);
  uint64_t allowance_ ABSL_GUARDED_BY(lock_) = 0;
  uint64_t highest_need_ ABSL_GUARDED_BY(lock_) = 0;
  // These two are set once the allocator is gone, until the last Buffer is.
  uint64_t buffers_left_ ABSL_GUARDED_BY(lock_) = 0;
  std::shared_ptr<void> pool_ ABSL_GUARDED_BY(lock_);
  Shared& shared_;
  History history_;
};

// The plain paths are here so that the pool's entry points can inline them.

inline void Lane::CountTaken(Chunk& chunk, Chunk::State state, uint64_t bytes) {
  chunk.padding = -bytes % kChunkUnit;
  chunk.state = state;
  ++counters_.allocations;
  counters_.bytes_in_use += AlignUp(bytes, kChunkUnit);
}

inline Slot& Lane::AttachSlot(Slot& slot, Chunk& chunk) {
  slot.set_issuer(*this);
  slot.detail = &chunk;
  return slot;
}

ABSL_ATTRIBUTE_ALWAYS_INLINE inline Chunk* Lane::TakePlain(uint64_t bytes,
                                                           const SourceLocation& location,
                                                           Chunk::State state) {
  if (ABSL_PREDICT_FALSE(bytes - 1 >= counters_.largest_allocation_bytes)) return nullptr;
  const uint64_t rounded = AlignUp(bytes, kChunkUnit);
  if (ABSL_PREDICT_FALSE(counters_.bytes_in_use + rounded > routine_allowance_)) return nullptr;
  const SizeClass size_class = ClassOf(rounded);
  Heap& heap = *heap_of_[size_class];
  Chunk* const chunk = ABSL_PREDICT_TRUE(heap.has_spare()) ? heap.Take(rounded) : nullptr;
  if (ABSL_PREDICT_FALSE(chunk == nullptr)) return nullptr;
  chunk->size_class = size_class;
  chunk->owner_text = location.file;
  chunk->owner_line = location.line;
  CountTaken(*chunk, state, bytes);
  return chunk;
}

inline bool Lane::CanFreePlain(const Chunk& chunk) const {
  return ABSL_PREDICT_TRUE(chores_ == 0 && chunk.owner_line != Chunk::kTagged &&
                           !chunk.is_stitched());
}

ABSL_ATTRIBUTE_ALWAYS_INLINE inline void Lane::FreePlain(Chunk& chunk) {
  counters_.bytes_in_use -= chunk.bytes;
  const Timeline& stream = *home();
  heap_of_[chunk.size_class]->FreeAtLatest(chunk, stream.Now(), stream.passed());
}

ABSL_ATTRIBUTE_ALWAYS_INLINE inline FastPath::NewBlock Lane::TryAllocate(
    uint64_t bytes, const AllocateOptions& options, const SourceLocation& location) {
  auto take = [&]() ABSL_ATTRIBUTE_ALWAYS_INLINE ABSL_EXCLUSIVE_LOCKS_REQUIRED(
                  lock_) -> FastPath::NewBlock {
    if (ABSL_PREDICT_FALSE(!slots_.has_usable_first())) return {};
    Chunk* const chunk = TakePlain(bytes, location, Chunk::State::kBuffer);
    if (ABSL_PREDICT_FALSE(chunk == nullptr)) return {};
    return {ToPointer(chunk->address), &AttachSlot(slots_.PopFirst(), *chunk)};
  };
  if (IsPlain(options)) {
    const FastPath::NewBlock block = lock_.RunIfFree(take);
    if (ABSL_PREDICT_TRUE(block.slot != nullptr)) return block;
  }
  return TryIssue(Chunk::State::kBuffer, bytes, options, location);
}

ABSL_ATTRIBUTE_ALWAYS_INLINE inline void* Lane::TryAllocateRaw(uint64_t bytes,
                                                               const AllocateOptions& options,
                                                               const SourceLocation& location) {
  auto take = [&]() ABSL_ATTRIBUTE_ALWAYS_INLINE ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) -> void* {
    if (ABSL_PREDICT_FALSE(index_.is_full())) return nullptr;
    Chunk* const chunk = TakePlain(bytes, location, Chunk::State::kRaw);
    if (ABSL_PREDICT_FALSE(chunk == nullptr)) return nullptr;
    index_.InsertWithRoom(*chunk);
    return ToPointer(chunk->address);
  };
  void* const address = IsPlain(options) ? lock_.RunIfFree(take) : nullptr;
  if (ABSL_PREDICT_TRUE(address != nullptr)) return address;
  return TryIssue(Chunk::State::kRaw, bytes, options, location).address;
}

ABSL_ATTRIBUTE_ALWAYS_INLINE inline bool Lane::TryDeallocatePlainRaw(void* address) {
  return lock_.RunIfFree([&]() ABSL_ATTRIBUTE_ALWAYS_INLINE ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) {
    Chunk*& link = index_.Find(ToAddress(address));
    if (ABSL_PREDICT_FALSE(link == nullptr || link->state != Chunk::State::kRaw ||
                           !CanFreePlain(*link))) {
      return false;
    }
    FreePlain(index_.Erase(link));
    return true;
  });
}

}  // namespace sluice::internal
