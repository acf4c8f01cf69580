// Finds the chunk of a live block from its address.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "common_runtime/allocator/paged/chunk.h"
#include "stream_executor/base/slab.h"

namespace sluice::internal {

// Finds a taken chunk by its address. It chains through the chunks themselves, so that a raw free
// touches one cache line more than a Buffer's does, and a block costs at most 16 bytes here. Not
// thread-safe.
class ChunkIndex {
 public:
  void Insert(Chunk& chunk) {
    if (is_full()) Grow();
    InsertWithRoom(chunk);
  }
  bool is_full() const { return size_ == buckets_.size(); }
  void InsertWithRoom(Chunk& chunk) {
    ++size_;
    Chain(chunk);
  }

  // The pointer that leads to the chunk at `address`. It holds null if there is none.
  Chunk*& Find(uint64_t address) {
    Chunk** link = &BucketOf(address);
    while (*link != nullptr && (*link)->address != address) link = &(*link)->next;
    return *link;
  }

  // `link` is from Find, and holds a chunk.
  Chunk& Erase(Chunk*& link) {
    --size_;
    return *std::exchange(link, link->next);
  }

 private:
  static constexpr int kFirstBits = 12;

  Chunk*& BucketOf(uint64_t address) {
    constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
    return buckets_[address / kChunkUnit * kGoldenRatio >> shift_];
  }
  void Chain(Chunk& chunk) { chunk.next = std::exchange(BucketOf(chunk.address), &chunk); }
  void Grow();

  size_t size_ = 0;
  int shift_ = 64 - kFirstBits;
  Slab<Chunk*> buckets_{size_t{1} << kFirstBits};
};

}  // namespace sluice::internal
