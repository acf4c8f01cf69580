#include "common_runtime/allocator/paged/heap.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>

#include "common_runtime/allocator/paged/chunk.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/slab.h"

namespace sluice::internal {

Chunk* Heap::TakeAligned(Need need, size_t most_per_bin) {
  // Tries first for a chunk that fits wherever it starts, which takes no search.
  const uint64_t ample = need.bytes + need.alignment - kChunkUnit;
  Chunk* hole = ample < Bins::kSizeLimit ? bins_.Find(ample) : nullptr;
  if (hole == nullptr) {
    hole = bins_.Search(need.bytes, most_per_bin, [&](const Chunk& candidate) {
      return candidate.range().Fits(need.bytes, need.alignment);
    });
  }
  if (hole == nullptr) return nullptr;
  return &TakeRange(*hole, {AlignUp(hole->address, need.alignment), need.bytes});
}

Chunk& Heap::TakeRange(Chunk& hole, AddressRange range) {
  bins_.Erase(hole);
  Chunk* chunk = &hole;
  if (range.start != hole.address) {
    chunk = &SplitOff(hole, range.start - hole.address, NewChunk());
    bins_.Insert(hole);
  }
  if (chunk->bytes != range.bytes) bins_.Insert(SplitOff(*chunk, range.bytes, NewChunk()));
  chunk->state = Chunk::State::kReserved;
  return *chunk;
}

void Heap::Free(Chunk& chunk, uint64_t position, uint64_t passed) {
  uint32_t busy_end = position > passed ? BusyEndOf(chunk) : 0;
  for (Chunk* neighbour : {chunk.above, chunk.below}) {
    if (!neighbour->is_free()) continue;
    position = std::max(position, neighbour->position);
    if (neighbour->position > passed) busy_end = std::max(busy_end, neighbour->busy_end);
    chunk.address = std::min(chunk.address, neighbour->address);
    Absorb(chunk, *neighbour);
  }
  MakeHole(chunk, position, busy_end);
}

Chunk& Heap::Add(AddressRange range, Joins joins) {
  Chunk* below = joins.below ? DropFence(run_ends_, range.start, &Chunk::below) : nullptr;
  Chunk* above = joins.above ? DropFence(run_starts_, range.end(), &Chunk::above) : nullptr;
  Chunk& chunk = NewChunk();
  chunk.address = range.start;
  chunk.bytes = range.bytes;
  Link(below != nullptr ? *below : AddFence(run_starts_, range.start), chunk);
  Link(chunk, above != nullptr ? *above : AddFence(run_ends_, range.end()));
  return chunk;
}

void Heap::Remove(Chunk& chunk) {
  if (chunk.is_free()) bins_.Erase(chunk);
  const AddressRange range = chunk.range();
  if (DropFence(run_starts_, range.start, &Chunk::above) == nullptr) {
    Link(*chunk.below, AddFence(run_ends_, range.start));
  }
  if (DropFence(run_ends_, range.end(), &Chunk::below) == nullptr) {
    Link(AddFence(run_starts_, range.end()), *chunk.above);
  }
  Recycle(chunk);
}

const Chunk* Heap::LastBefore(uint64_t address) const {
  const auto fence = run_ends_.find(address);
  return fence != run_ends_.end() ? fence->second->below : nullptr;
}

const Chunk* Heap::ChunkWith(uint64_t address) {
  if (signposts_.size() > records_) signposts_.clear();
  const Chunk* const chunk = WalkUp(NearestSignpost(address), address);
  return chunk != nullptr ? chunk : WalkUp(NearestRunStart(address), address);
}

const Chunk* Heap::NearestSignpost(uint64_t address) {
  for (auto above = signposts_.upper_bound(address); above != signposts_.begin();) {
    const auto [start, chunk] = *std::prev(above);
    if (chunk->state != Chunk::State::kFence && chunk->address == start) return chunk;
    above = signposts_.erase(std::prev(above));
  }
  return nullptr;
}

const Chunk* Heap::NearestRunStart(uint64_t address) const {
  const Chunk* nearest = nullptr;
  for (const auto& [start, fence] : run_starts_) {
    if (start <= address && (nearest == nullptr || start > nearest->address))
      nearest = fence->above;
  }
  if (nearest == nullptr) return nullptr;
  // An address that lies past the end of that run must not cost a walk.
  for (const auto& [end, fence] : run_ends_) {
    if (end > nearest->address && end <= address) return nullptr;
  }
  return nearest;
}

const Chunk* Heap::WalkUp(const Chunk* from, uint64_t address) {
  constexpr size_t kChunksPerSignpost = 32;
  for (size_t steps = 0; from != nullptr && from->state != Chunk::State::kFence; ++steps) {
    if (steps % kChunksPerSignpost == 0) signposts_[from->address] = from;
    if (address < from->range().end()) return from;
    from = from->above;
  }
  return nullptr;
}

void Heap::AddSlab() {
  const Slab<Chunk>& slab = slabs_.emplace_back(Slab<Chunk>::SizeAfter(slabs_.size()));
  records_ += slab.size();
  for (size_t i = slab.size(); i-- > 0;) Recycle(slab[i]);
}

Chunk& Heap::AddFence(Fences& fences, uint64_t address) { return *(fences[address] = &NewChunk()); }

Chunk* Heap::DropFence(Fences& fences, uint64_t address, Chunk* Chunk::* inward) {
  const auto entry = fences.extract(address);
  if (entry.empty()) return nullptr;
  Chunk* neighbour = entry.mapped()->*inward;
  Recycle(*entry.mapped());
  return neighbour;
}

}  // namespace sluice::internal
