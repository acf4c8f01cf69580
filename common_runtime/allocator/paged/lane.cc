#include "common_runtime/allocator/paged/lane.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/base/attributes.h"
#include "absl/base/optimization.h"
#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/numeric/bits.h"
#include "absl/types/span.h"
#include "common_runtime/allocator/paged/bins.h"
#include "common_runtime/allocator/paged/chunk.h"
#include "common_runtime/allocator/paged/heap.h"
#include "common_runtime/allocator/paged/parked_chunks.h"
#include "common_runtime/allocator/paged/views.h"
#include "stream_executor/allocator.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/spin_lock.h"
#include "stream_executor/buffer.h"
#include "stream_executor/core/device/device_link.h"
#include "stream_executor/core/memory/owners.h"
#include "stream_executor/core/memory/slot_table.h"
#include "stream_executor/stream_point.h"

namespace sluice::internal {
namespace {

bool IsRoutine(uint64_t bytes, uint64_t alignment) {
  constexpr uint64_t kLargest = Bins::kSizeLimit / 2;
  return bytes - 1 < kLargest && absl::has_single_bit(alignment) && alignment < kLargest;
}

Lane::Block BlockOf(const Chunk& chunk) {
  return {chunk.address, chunk.bytes - chunk.padding, chunk.owner()};
}

bool IsBlockWith(const Chunk& chunk, uint64_t address) {
  return chunk.is_block() && address - chunk.address < chunk.bytes - chunk.padding;
}

}  // namespace

void LaneQueue::Push(Lane& lane) {
  SpinLockHolder lock(lock_);
  lanes_.push_back(&lane);
}

Lane* LaneQueue::Pop() {
  SpinLockHolder lock(lock_);
  if (lanes_.empty()) return nullptr;
  Lane* const first = lanes_.front();
  lanes_.pop_front();
  return first;
}

size_t LaneQueue::size() {
  SpinLockHolder lock(lock_);
  return lanes_.size();
}

absl::InlinedVector<Lane*, 8> LaneQueue::First(size_t most) {
  SpinLockHolder lock(lock_);
  return {lanes_.begin(), lanes_.begin() + static_cast<ptrdiff_t>(std::min(most, lanes_.size()))};
}

Lane::~Lane() { table().TakeBack(slots_); }

bool Lane::TryDeallocateRaw(void* address, std::optional<StreamPoint> point) {
  SpinLockHolder lock(lock_);
  Chunk*& link = index_.Find(ToAddress(address));
  if (link == nullptr || link->state != Chunk::State::kRaw) return false;
  Chunk& chunk = index_.Erase(link);
  CountFreed(chunk);
  if (!point.has_value() && !host_can_touch_) {
    FreeAt(chunk, home()->Now());
    return true;
  }
  // A block that no stream has used is still waiting for its previous user.
  StreamPoints uses = {point.value_or(LatestFree())};
  if (!home()->IsKnownToHavePassed(chunk.position)) {
    KeepLatest(uses, PointOn(home(), chunk.position));
    std::swap(uses.front(), uses.back());
  }
  FreeOrPark(chunk, uses);
  return true;
}

FastPath::RawBlock Lane::Transfer(void* address, Holder new_holder) {
  SpinLockHolder lock(lock_);
  Chunk*& link = index_.Find(ToAddress(address));
  if (link == nullptr || link->state != Chunk::State::kRaw) return {};
  const uint64_t bytes = BlockOf(*link).bytes;
  if (new_holder == Holder::kAdaptor) {
    link->state = Chunk::State::kForAdaptor;
    return {bytes};
  }
  Chunk& chunk = index_.Erase(link);
  chunk.state = Chunk::State::kBuffer;
  return {bytes, &NewSlot(chunk)};
}

bool Lane::SplitRaw(void* address, uint64_t bytes) {
  SpinLockHolder lock(lock_);
  Chunk* const chunk = index_.Find(ToAddress(address));
  if (chunk == nullptr || chunk->state != Chunk::State::kRaw || chunk->is_stitched()) return false;
  Chunk& rest = heaps_[chunk->size_class].Split(*chunk, bytes);
  rest.state = chunk->state;
  rest.size_class = chunk->size_class;
  rest.owner_text = chunk->owner_text;
  rest.owner_line = chunk->owner_line;
  rest.padding = std::exchange(chunk->padding, 0);
  index_.Insert(rest);
  return true;
}

bool Lane::Release(void* address, const StreamPoints& last_uses) {
  SpinLockHolder lock(lock_);
  Chunk*& link = index_.Find(ToAddress(address));
  if (link == nullptr || link->state != Chunk::State::kForAdaptor) return false;
  Chunk& chunk = index_.Erase(link);
  CountFreed(chunk);
  StreamPoints uses = last_uses;
  KeepLatest(uses, PointOn(home(), chunk.position));
  FreeOrPark(chunk, uses);
  return true;
}

// A chunk's own range and position do not change while it is taken, so reading them needs no lock.
StreamPoint Lane::ReadyPoint(const Slot& slot) {
  return PointOn(home(), static_cast<const Chunk*>(slot.detail)->position);
}

void Lane::Free(Slot& slot) {
  auto free_plain = [&]() ABSL_ATTRIBUTE_ALWAYS_INLINE ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) {
    Chunk& chunk = *static_cast<Chunk*>(slot.detail);
    if (!CanFreePlain(chunk)) return false;
    slot.Expire();
    slots_.Push(slot);
    FreePlain(chunk);
    return true;
  };
  if (ABSL_PREDICT_FALSE(slot.user_bits() != 0 || observers_.active() ||
                         !lock_.RunIfFree(free_plain))) {
    FreeSlowly(slot);
  }
}

ABSL_ATTRIBUTE_NOINLINE void Lane::FreeSlowly(Slot& slot) {
  Chunk& chunk = *static_cast<Chunk*>(slot.detail);
  // Listing the last uses is most of the cost, and only these need it.
  std::optional<StreamPoints> last_uses;
  if (slot.user_bits() != 0 || host_can_touch_ || observers_.active()) {
    last_uses = table().Expire(slot);
    void* const address = ToPointer(chunk.address);
    table().device().observers().NotifyOfFree(
        slot, {address, BlockOf(chunk).bytes, shared_.backing.kind()});
    if (shared_.sink->active()) {
      shared_.sink->NoteFree(address, *last_uses, shared_.backing.held_bytes());
    }
  } else {
    slot.Expire();
  }
  std::shared_ptr<void> pool;  // May destroy this lane, so it goes after the lock.
  SpinLockHolder lock(lock_);
  CountFreed(chunk);
  slots_.Push(slot);
  last_uses.has_value() ? FreeOrPark(chunk, *last_uses) : FreeAt(chunk, home()->Now());
  if (pool_ != nullptr && --buffers_left_ == 0) pool.swap(pool_);
}

void Lane::CountFreed(const Chunk& chunk) {
  counters_.bytes_in_use -= chunk.bytes;
  if (chunk.owner_line == Chunk::kTagged) TagTable::Remove(*chunk.tag, BlockOf(chunk).bytes);
  JoinQueues(kDonors | kUnderspent);
}

void Lane::JoinQueues(uint8_t queues) {
  if ((chores_ & queues & kDonors) != 0) shared_.donors.Push(*this);
  if ((chores_ & queues & kUnderspent) != 0) shared_.underspent.Push(*this);
  chores_ &= ~queues;
}

// Counting the Buffers only now spares every allocation and free.
void Lane::KeepWhileInUse(const std::shared_ptr<void>& pool) {
  SpinLockHolder lock(lock_);
  if (counters_.bytes_in_use == 0) return;
  uint64_t buffers = 0;
  auto count = [&](const Chunk& chunk) { buffers += chunk.state == Chunk::State::kBuffer ? 1 : 0; };
  for (const Heap& heap : heaps_) heap.ForEach(count);
  absl::c_for_each(stitched_, count);
  if (buffers == 0) return;
  buffers_left_ = buffers;
  pool_ = pool;
  chores_ |= kAlways;
}

Chunk* Lane::Reserve(Need need, size_t most_per_bin) {
  SpinLockHolder lock(lock_);
  Chunk* const chunk = heaps_[ClassOf(need.bytes)].TakeAligned(need, most_per_bin);
  if (chunk != nullptr) chunk->size_class = ClassOf(need.bytes);
  return chunk;
}

Chunk* Lane::ReserveStitched(uint64_t least_bytes, size_t most, Chooser choose,
                             Stitching& stitching) {
  absl::InlinedVector<Hole, 64> holes;
  SpinLockHolder lock(lock_);
  Heap& heap = heaps_[kLarge];
  heap.bins().VisitLargest([&](Chunk& chunk) {
    if (chunk.bytes < least_bytes) return false;
    holes.push_back({chunk.range(), &chunk});
    return holes.size() < most;
  });
  if (!choose(absl::MakeSpan(holes), stitching)) return nullptr;

  Chunk& block = NewStitched(stitching);
  // Highest first, so that a hole which gives several pieces keeps its record for the lower ones.
  auto pieces = stitching.pieces;
  absl::c_sort(pieces, [](const Hole& a, const Hole& b) { return a.range.start > b.range.start; });
  for (const Hole& piece : pieces) {
    Chunk& taken = heap.TakeRange(*piece.chunk, piece.range);
    taken.next = std::exchange(block.below, &taken);
    block.bytes += taken.bytes;
    block.position = std::max(block.position, taken.position);
  }
  return &block;
}

Chunk& Lane::NewStitched(const Stitching& stitching) {
  Chunk& block = spare_stitched_ != nullptr ? *std::exchange(spare_stitched_, spare_stitched_->next)
                                            : stitched_.emplace_back();
  block = Chunk();
  block.state = Chunk::State::kReserved;
  block.size_class = Chunk::kStitched;
  SetView(block, stitching);
  return block;
}

Chunk& Lane::ReserveOutside(AddressRange range) {
  SpinLockHolder lock(lock_);
  Chunk& block = NewStitched({.address = range.start});
  block.bytes = range.bytes;
  return block;
}

void Lane::SetView(Chunk& stitched, const Stitching& stitching) {
  stitched.address = stitching.address;
  static_cast<StitchedChunk&>(stitched).view = stitching.view;
}

void Lane::Unreserve(Chunk& chunk) {
  SpinLockHolder lock(lock_);
  JoinQueues(kDonors);
  FreeAt(chunk, chunk.position);
}

Lane::Issued Lane::TryIssue(const Order& order) {
  if (!IsRoutine(order.bytes, order.options.alignment)) return {};
  const Need need{AlignUp(order.bytes, kChunkUnit), order.options.alignment};
  SpinLockHolder lock(lock_);
  if (counters_.bytes_in_use + need.bytes > routine_allowance_) return {};
  Heap& heap = *heap_of_[ClassOf(need.bytes)];
  heap.EnsureSpare();
  Chunk* const chunk =
      need.alignment <= kChunkUnit ? heap.Take(need.bytes) : heap.TakeAligned(need);
  if (chunk == nullptr) return {};
  chunk->size_class = ClassOf(need.bytes);
  return HandOut(*chunk, order);
}

ABSL_ATTRIBUTE_NOINLINE FastPath::NewBlock Lane::TryIssue(Chunk::State state, uint64_t bytes,
                                                          const AllocateOptions& options,
                                                          const SourceLocation& location) {
  const Issued block = TryIssue({state, bytes, options, location});
  return {block.address, block.slot};
}

Lane::Issued Lane::Issue(Chunk& chunk, const Order& order) {
  SpinLockHolder lock(lock_);
  routine_allowance_ = allowance_;
  return HandOut(chunk, order);
}

inline Lane::Issued Lane::HandOut(Chunk& chunk, const Order& order) {
  if (order.options.tag.empty()) {
    chunk.owner_text = order.location.file;
    chunk.owner_line = order.location.line;
  } else {
    chunk.tag = &tags_.Add(order.options.tag, order.bytes);
    chunk.owner_line = Chunk::kTagged;
  }
  CountTaken(chunk, order.state, order.bytes);
  counters_.largest_allocation_bytes = std::max(counters_.largest_allocation_bytes, chunk.bytes);
  const bool is_buffer = order.state == Chunk::State::kBuffer;
  if (!is_buffer) index_.Insert(chunk);
  return {ToPointer(chunk.address), is_buffer ? &NewSlot(chunk) : nullptr,
          PointOn(home(), chunk.position)};
}

Slot& Lane::NewSlot(Chunk& chunk) {
  constexpr size_t kSlotsAtOnce = 64;
  Slot* slot = nullptr;
  while ((slot = slots_.Pop()) == nullptr) table().Lend(kSlotsAtOnce, slots_);
  return AttachSlot(*slot, chunk);
}

void Lane::FreeAt(Chunk& chunk, uint64_t position) {
  if (chunk.is_stitched()) return FreeStitched(chunk, position);
  heap_of_[chunk.size_class]->Free(chunk, position, home()->passed());
}

Chunk* Lane::Unstitch(Chunk& chunk, absl::Span<const StreamPoint> uses) {
  if (View* const view = static_cast<StitchedChunk&>(chunk).view) view->Leave(uses);
  chunk.state = Chunk::State::kFence;
  chunk.next = std::exchange(spare_stitched_, &chunk);
  return chunk.below;
}

void Lane::FreeStitched(Chunk& chunk, uint64_t position) {
  for (Chunk* piece = Unstitch(chunk, {PointOn(home(), position)}); piece != nullptr;) {
    heaps_[kLarge].Free(*std::exchange(piece, piece->next), position, home()->passed());
  }
}

void Lane::FreeOrPark(Chunk& chunk, const StreamPoints& uses) {
  uint64_t position = 0;
  // From the back, so that a block is filed under another stream before its own.
  for (auto use = uses.rbegin(); use != uses.rend(); ++use) {
    if (use->IsKnownToHavePassed()) continue;
    if (host_can_touch_ || TimelineOf(*use) != home()) {
      chunk.state = Chunk::State::kParked;
      return parked_.Add({&chunk, uses}, *use);
    }
    position = std::max(position, PositionOf(*use));
  }
  FreeAt(chunk, position);
}

StreamPoints Lane::ParkedBlockers() {
  SpinLockHolder lock(lock_);
  return parked_.Blockers();
}

StreamPoints Lane::ParkedUses() {
  SpinLockHolder lock(lock_);
  return parked_.Uses();
}

bool Lane::Unpark() {
  SpinLockHolder lock(lock_);
  const std::vector<ParkedChunks::Entry> unblocked = parked_.TakeUnblocked();
  const uint64_t still_parked = parked_.bytes();
  for (const ParkedChunks::Entry& entry : unblocked) FreeOrPark(*entry.chunk, entry.uses);
  return parked_.bytes() != still_parked;
}

AddressRange Lane::IdlePart(const Chunk& chunk) const {
  const AddressRange all = chunk.range();
  if (home()->IsKnownToHavePassed(chunk.position)) return all;
  return AddressRange::Between(std::clamp(chunk.busy_end * kBusyUnit, all.start, all.end()),
                               all.end());
}

uint64_t Lane::BusyBytes() {
  SpinLockHolder lock(lock_);
  uint64_t bytes = parked_.bytes();
  for (const Heap& heap : heaps_) {
    heap.bins().VisitLargest([&](const Chunk& chunk) {
      bytes += chunk.bytes - IdlePart(chunk).bytes;
      return true;
    });
  }
  return bytes;
}

std::optional<uint64_t> Lane::FreeBytesBefore(SizeClass size_class, uint64_t address) {
  SpinLockHolder lock(lock_);
  const Chunk* last = heaps_[size_class].LastBefore(address);
  if (last == nullptr) return std::nullopt;
  return last->is_free() ? last->bytes : 0;
}

Lane::ChunkList Lane::Candidates(SizeClass size_class, size_t most, Need need) {
  ChunkList chunks;
  const Bins& bins = heaps_[size_class].bins();
  // A hole between two blocks that can be of no use is left where their frees will join it.
  uint64_t useful_bytes = std::min(need.bytes, shared_.least_unit_bytes);
  if (most != SIZE_MAX) useful_bytes = size_class == kLarge ? kLargeBytes : 0;
  size_t visited = 0;
  bins.VisitLargest([&](Chunk& chunk) {
    const bool is_enclosed =
        chunk.below->state != Chunk::State::kFence && chunk.above->state != Chunk::State::kFence;
    if (!is_enclosed || chunk.bytes >= useful_bytes) chunks.push_back(&chunk);
    return ++visited < most;
  });
  if (visited == most) {
    Chunk* const fit = bins.Find(need.bytes);
    if (fit != nullptr && !absl::c_linear_search(chunks, fit)) chunks.push_back(fit);
  }
  return chunks;
}

void Lane::WithdrawIdle(std::array<size_t, 2> most, Need need, std::vector<Lot>& lots) {
  SpinLockHolder lock(lock_);
  for (const SizeClass size_class : kSizeClasses) {
    Heap& heap = heaps_[size_class];
    for (Chunk* chunk : Candidates(size_class, most[size_class], need)) {
      const AddressRange idle = IdlePart(*chunk);
      if (idle.bytes == 0) continue;
      heap.Remove(heap.TakeRange(*chunk, idle));
      lots.emplace_back(idle, size_class);
    }
  }
}

void Lane::WithdrawIf(size_t most, Need need, absl::FunctionRef<bool(const Lot&)> wants,
                      std::vector<Lot>& lots) {
  SpinLockHolder lock(lock_);
  auto take = [&](Chunk& chunk, SizeClass size_class, const StreamPoints& uses)
                  ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) {
                    lots.emplace_back(chunk.range(), size_class, uses);
                    heaps_[size_class].Remove(chunk);
                  };
  for (const SizeClass size_class : kSizeClasses) {
    for (Chunk* chunk : Candidates(size_class, most, need)) {
      const StreamPoints uses = {PointOn(home(), chunk->position)};
      if (wants({chunk->range(), size_class, uses})) take(*chunk, size_class, uses);
    }
  }
  auto wants_parked = [&](const ParkedChunks::Entry& entry) {
    const Chunk& chunk = *entry.chunk;
    if (!chunk.is_stitched()) return wants({chunk.range(), chunk.size_class, entry.uses});
    bool wants_any = false;
    for (const Chunk* piece = chunk.below; piece != nullptr; piece = piece->next) {
      wants_any |= wants({piece->range(), kLarge, entry.uses});
    }
    return wants_any;
  };
  for (const ParkedChunks::Entry& entry : parked_.TakeIf(most, wants_parked)) {
    if (!entry.chunk->is_stitched()) {
      take(*entry.chunk, entry.chunk->size_class, entry.uses);
      continue;
    }
    for (Chunk* piece = Unstitch(*entry.chunk, entry.uses); piece != nullptr;) {
      take(*std::exchange(piece, piece->next), kLarge, entry.uses);
    }
  }
}

void Lane::Deposit(const Lot& lot, Joins joins) {
  SpinLockHolder lock(lock_);
  JoinQueues(kDonors);
  Chunk& chunk = heaps_[lot.size_class].Add(lot.range, joins);
  chunk.size_class = lot.size_class;
  FreeOrPark(chunk, lot.uses);
}

bool Lane::HasFreeMemoryLocked() const {
  return !parked_.empty() || !heaps_[kSmall].bins().empty() || !heaps_[kLarge].bins().empty();
}

bool Lane::HasFreeMemory() {
  SpinLockHolder lock(lock_);
  return HasFreeMemoryLocked();
}

bool Lane::Requeue() {
  SpinLockHolder lock(lock_);
  chores_ |= kDonors;
  if (!HasFreeMemoryLocked()) return false;
  JoinQueues(kDonors);
  return true;
}

uint64_t Lane::Overdraft(uint64_t more_bytes) {
  SpinLockHolder lock(lock_);
  const uint64_t wanted = counters_.bytes_in_use + more_bytes;
  return wanted - std::min(wanted, allowance_);
}

uint64_t Lane::RaiseAllowance(uint64_t least_bytes, uint64_t most_bytes) {
  SpinLockHolder lock(lock_);
  highest_need_ = std::max(highest_need_, allowance_ + least_bytes);
  const uint64_t bytes = std::min(most_bytes, highest_need_ - allowance_);
  routine_allowance_ = allowance_ += bytes;
  if (allowance_ > counters_.bytes_in_use) JoinQueues(kUnderspent);
  return bytes;
}

uint64_t Lane::SurrenderAllowance() {
  SpinLockHolder lock(lock_);
  chores_ |= kUnderspent;
  const uint64_t unused = allowance_ - std::min(allowance_, counters_.bytes_in_use);
  allowance_ -= unused;
  routine_allowance_ = 0;
  return unused;
}

void Lane::CloseFastPath() {
  SpinLockHolder lock(lock_);
  routine_allowance_ = 0;
}

Lane::Counters Lane::ReadCounters() {
  SpinLockHolder lock(lock_);
  Counters counters = counters_;
  counters.largest_free_bytes =
      std::max(heaps_[kSmall].bins().LargestBytes(), heaps_[kLarge].bins().LargestBytes());
  return counters;
}

uint64_t Lane::allocations() {
  SpinLockHolder lock(lock_);
  return counters_.allocations;
}

uint64_t Lane::bytes_in_use() {
  SpinLockHolder lock(lock_);
  return counters_.bytes_in_use;
}

void Lane::ForEachBlock(absl::FunctionRef<void(const Block&)> visit) {
  auto visit_if_block = [&](const Chunk& chunk) {
    if (chunk.is_block()) visit(BlockOf(chunk));
  };
  SpinLockHolder lock(lock_);
  for (const Heap& heap : heaps_) heap.ForEach(visit_if_block);
  absl::c_for_each(stitched_, visit_if_block);
}

std::optional<Lane::Block> Lane::FindAtHome(uint64_t address) {
  SpinLockHolder lock(lock_);
  for (Heap& heap : heaps_) {
    const Chunk* const chunk = heap.ChunkWith(address);
    if (chunk != nullptr && IsBlockWith(*chunk, address)) return BlockOf(*chunk);
  }
  return std::nullopt;
}

std::optional<Lane::Block> Lane::FindStitched(uint64_t address) {
  SpinLockHolder lock(lock_);
  for (const Chunk& chunk : stitched_) {
    if (IsBlockWith(chunk, address)) return BlockOf(chunk);
  }
  return std::nullopt;
}

void Lane::CountTags(TagBytes& bytes) {
  SpinLockHolder lock(lock_);
  tags_.AddTo(bytes);
}

}  // namespace sluice::internal
