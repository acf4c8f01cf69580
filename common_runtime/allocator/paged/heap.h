// Placement within a lane: which chunk serves a request, and how free chunks merge.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/base/attributes.h"
#include "absl/base/optimization.h"
#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "common_runtime/allocator/paged/bins.h"
#include "common_runtime/allocator/paged/chunk.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/slab.h"

namespace sluice::internal {

// The placement part of the paged allocator: constant-time segregated fit with coalescing, over
// plain addresses. It never touches a device. Ranges can be added and free ones removed, so its
// memory is a set of runs, each between two fences. Addresses are below 2^53. They and sizes are
// multiples of kChunkUnit, and sizes are neither zero nor as large as Bins::kSizeLimit. Not
// thread-safe.
class Heap {
 public:
  // Takes the low end of a good fit, or gives null. The caller sets a taken chunk's state. It needs
  // a spare record, so that it makes no call.
  ABSL_ATTRIBUTE_ALWAYS_INLINE Chunk* Take(uint64_t bytes) {
    Chunk* chunk = bins_.Extract(bytes);
    if (ABSL_PREDICT_FALSE(chunk == nullptr)) return nullptr;
    if (chunk->bytes != bytes) bins_.Insert(SplitOff(*chunk, bytes, PopSpare()));
    return chunk;
  }
  bool has_spare() const { return spare_ != nullptr; }
  void EnsureSpare() {
    if (!has_spare()) AddSlab();
  }
  // As Take, but it looks further before it gives up, and honours a larger alignment.
  Chunk* TakeAligned(Need need, size_t most_per_bin = Bins::kQuickSearch);
  // Takes `range` out of the free chunk `hole`. What lies above it is then the result's `above`.
  Chunk& TakeRange(Chunk& hole, AddressRange range);

  // Cuts a taken chunk to `bytes`, and returns the rest, whose state the caller sets.
  Chunk& Split(Chunk& chunk, uint64_t bytes) { return SplitOff(chunk, bytes, NewChunk()); }

  // Frees a chunk that was taken. It and its free neighbours become one, with the latest position.
  // Positions up to `passed` are known to have passed.
  void Free(Chunk& chunk, uint64_t position, uint64_t passed);
  // The same for the stream's present position, which no neighbour's is after.
  ABSL_ATTRIBUTE_ALWAYS_INLINE void FreeAtLatest(Chunk& chunk, uint64_t position, uint64_t passed) {
    uint32_t busy_end = BusyEndOf(chunk);
    if (Chunk& above = *chunk.above; above.is_free()) {
      busy_end = std::max(busy_end, above.position > passed ? above.busy_end : 0);
      Absorb(chunk, above);
    }
    if (Chunk& below = *chunk.below; below.is_free()) {
      chunk.address = below.address;
      Absorb(chunk, below);
    }
    MakeHole(chunk, position, busy_end);
  }

  // Adds memory, as a chunk that is taken. It joins a run that ends at its start, or starts at its
  // end, where allowed.
  Chunk& Add(AddressRange range, Joins joins);
  // Takes a free or taken chunk out of the heap altogether.
  void Remove(Chunk& chunk);

  const Bins& bins() const { return bins_; }
  // The chunk with which a run ends at `address`, or null.
  const Chunk* LastBefore(uint64_t address) const;
  // The chunk that has the byte at `address`, or null. The first call in a part of the heap walks
  // to it, and leaves signposts that make later ones short.
  const Chunk* ChunkWith(uint64_t address);
  // Visits every chunk, and also records that are spare, which look like fences.
  template <typename Visit>
  void ForEach(Visit visit) const {
    for (const Slab<Chunk>& slab : slabs_) absl::c_for_each(slab, visit);
  }

 private:
  Chunk& PopSpare() { return *std::exchange(spare_, spare_->next); }
  Chunk& NewChunk() {
    EnsureSpare();
    return PopSpare();
  }
  void Recycle(Chunk& chunk) {
    chunk.state = Chunk::State::kFence;
    chunk.next = std::exchange(spare_, &chunk);
  }
  static void Link(Chunk& below, Chunk& above) {
    below.above = &above;
    above.below = &below;
  }
  static uint32_t BusyEndOf(const Chunk& chunk) {
    return (chunk.range().end() + kBusyUnit - 1) / kBusyUnit;
  }
  // Gives `chunk` the bytes of a free neighbour, and forgets that.
  void Absorb(Chunk& chunk, Chunk& neighbour) {
    chunk.bytes += neighbour.bytes;
    bins_.Erase(neighbour);
    Link(*neighbour.below, *neighbour.above);
    Recycle(neighbour);
  }
  void MakeHole(Chunk& chunk, uint64_t position, uint32_t busy_end) {
    chunk.position = position;
    chunk.busy_end = busy_end;
    chunk.state = Chunk::State::kFree;
    bins_.Insert(chunk);
  }
  // Cuts `chunk` to `bytes`, and makes a spare record the rest: free, but in no bin.
  static Chunk& SplitOff(Chunk& chunk, uint64_t bytes, Chunk& rest) {
    rest.address = chunk.address + bytes;
    rest.bytes = std::exchange(chunk.bytes, bytes) - bytes;
    rest.position = chunk.position;
    rest.busy_end = chunk.busy_end;
    rest.state = Chunk::State::kFree;
    Link(rest, *chunk.above);
    Link(chunk, rest);
    return rest;
  }

  using Fences = absl::flat_hash_map<uint64_t, Chunk*>;

  // These two give a chunk that starts at or below `address`, or null.
  const Chunk* NearestSignpost(uint64_t address);
  const Chunk* NearestRunStart(uint64_t address) const;
  const Chunk* WalkUp(const Chunk* from, uint64_t address);

  void AddSlab();
  Chunk& AddFence(Fences& fences, uint64_t address);
  // Removes the fence at `address` and returns the chunk beside it, or null if there is none.
  Chunk* DropFence(Fences& fences, uint64_t address, Chunk* Chunk::* inward);

  Chunk* spare_ = nullptr;
  Bins bins_;
  // By address.
  Fences run_starts_;
  Fences run_ends_;
  std::vector<Slab<Chunk>> slabs_;
  size_t records_ = 0;
  // Where chunks once started. Nothing keeps them up to date, so that the fast path pays nothing.
  absl::btree_map<uint64_t, const Chunk*> signposts_;
};

}  // namespace sluice::internal
