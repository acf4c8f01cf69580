// The record of one range of addresses, which is either a block or free.
#pragma once

#include <cstdint>

#include "stream_executor/base/address_range.h"
#include "stream_executor/base/free_ranges.h"
#include "stream_executor/core/memory/owners.h"

namespace sluice::internal {

// Chunks start and end at multiples of this.
inline constexpr uint64_t kChunkUnit = 256;

// Coarse enough for an address to fit in 32 bits.
inline constexpr uint64_t kBusyUnit = uint64_t{2} << 20;

// A range of addresses in a Heap, linked to its neighbours. It fills one cache line. For a live
// block it is the only record.
struct alignas(64) Chunk {
  enum class State : uint8_t {
    // Ends a run of chunks, or is a spare record. It has no bytes.
    kFence,
    kFree,
    // The rest are taken, and the heap does not tell them apart.
    kBuffer,
    kRaw,
    // Allocator::DoDeallocate frees it: it is an adaptor's, or a raw block on its way there.
    kForAdaptor,
    // Freed, but other streams may still be using it.
    kParked,
    // About to be a block, or a piece of a stitched one.
    kReserved,
  };

  // The `owner_line` of a block that has a `tag`.
  static constexpr int32_t kTagged = -1;
  // The `size_class` of a block that is in neither heap.
  static constexpr uint16_t kStitched = 2;

  AddressRange range() const { return {address, bytes}; }
  bool is_free() const { return state == State::kFree; }
  bool is_block() const { return state >= State::kBuffer && state <= State::kForAdaptor; }
  // For a chunk that is taken. A stitched block lies in a view and in no heap. Its `below` is the
  // first of its pieces, which are chained through `next`.
  bool is_stitched() const { return size_class == kStitched; }
  Owner owner() const {
    return owner_line == kTagged ? OwnerOf(*tag) : Owner{owner_text, owner_line};
  }

  uint64_t address = 0;
  uint64_t bytes = 0;
  Chunk* below = nullptr;
  Chunk* above = nullptr;
  // Where the heap's stream was when any of this memory was last freed.
  uint64_t position = 0;
  // In its bin while free; otherwise for whoever took it.
  Chunk* next = nullptr;
  union {
    // While free: the pointer that leads here.
    Chunk** link = nullptr;
    const char* owner_text;
    Tag* tag;
  };
  union {
    // While free: from this many kBusyUnits up, the memory is known to be finished with. So a small
    // free does not make the large hole that it was cut from look busy.
    uint32_t busy_end = 0;
    int32_t owner_line;
  };
  union {
    // While free.
    uint16_t bin = 0;
    // While taken: which of its lane's heaps it is in.
    uint16_t size_class;
  };
  // The request was this many bytes smaller.
  uint8_t padding = 0;
  State state = State::kFence;
};

static_assert(sizeof(Chunk) == 64);

}  // namespace sluice::internal
