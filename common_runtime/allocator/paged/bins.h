// A heap's free chunks, by size.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "absl/base/optimization.h"
#include "absl/functional/function_ref.h"
#include "absl/numeric/bits.h"
#include "common_runtime/allocator/paged/chunk.h"

namespace sluice::internal {

// Free chunks by size. Each power of two is cut into 32 bins, and a two-level bitmap finds the next
// one that has a chunk, so every operation takes constant time. Not thread-safe.
class Bins {
 public:
  // Sizes are below this.
  static constexpr uint64_t kSizeLimit = uint64_t{1} << 47;

  // A `most_per_bin` that keeps a search quick however many holes there are.
  static constexpr size_t kQuickSearch = 32;

  Bins() { heads_.fill(&end_); }
  Bins(const Bins&) = delete;
  Bins& operator=(const Bins&) = delete;

  void Insert(Chunk& chunk) {
    const size_t bin = BinOf(chunk.bytes);
    chunk.bin = bin;
    chunk.link = &heads_[bin];
    chunk.next = std::exchange(heads_[bin], &chunk);
    chunk.next->link = &chunk.next;
    occupied_[bin / 64] |= uint64_t{1} << bin % 64;
    occupied_words_ |= uint64_t{1} << bin / 64;
  }

  void Erase(const Chunk& chunk) {
    *chunk.link = chunk.next;
    chunk.next->link = chunk.link;
    NoteRemoval(chunk.bin, heads_[chunk.bin] == &end_);
  }

  // A chunk of at least `bytes` that is within a bin of the best fit, or null. It looks at only the
  // newest chunk of the request's own bin, so it may miss one that is barely large enough.
  Chunk* Find(uint64_t bytes) const {
    const size_t bin = BinToServe(bytes);
    return bin < kCount ? heads_[bin] : nullptr;
  }
  // Find and Erase in one, which need not read the chunk to learn where it is.
  Chunk* Extract(uint64_t bytes) {
    const size_t bin = BinToServe(bytes);
    if (ABSL_PREDICT_FALSE(bin >= kCount)) return nullptr;
    Chunk& chunk = *heads_[bin];
    Chunk* const next = heads_[bin] = chunk.next;
    next->link = &heads_[bin];
    NoteRemoval(bin, next == &end_);
    return &chunk;
  }

  // Visits the chunks of at least `bytes`, smaller bins first, until `visit` returns true. Returns
  // that chunk, or null. It looks at no more than `most_per_bin` in each bin.
  Chunk* Search(uint64_t bytes, size_t most_per_bin, absl::FunctionRef<bool(Chunk&)> visit) const;
  // Visits the chunks, larger bins first, for as long as `visit` returns true.
  template <typename Visit>
  void VisitLargest(Visit visit) const {
    for (uint64_t words = occupied_words_; words != 0; words ^= absl::bit_floor(words)) {
      const size_t word = absl::bit_width(words) - 1;
      for (uint64_t bits = occupied_[word]; bits != 0; bits ^= absl::bit_floor(bits)) {
        Chunk* chunk = heads_[word * 64 + absl::bit_width(bits) - 1];
        for (; chunk != &end_; chunk = chunk->next) {
          if (!visit(*chunk)) return;
        }
      }
    }
  }
  bool empty() const { return occupied_words_ == 0; }
  // Exact unless many chunks share the highest bin, and then within a bin's width.
  uint64_t LargestBytes() const;

 private:
  static constexpr int kSplitBits = 5;
  static constexpr size_t kCount = (47 - 8 - kSplitBits + 1) << kSplitBits;

  static size_t BinOf(uint64_t bytes) {
    const uint64_t units = bytes / kChunkUnit;
    const int shift = 63 - kSplitBits - absl::countl_zero(units | uint64_t{1} << kSplitBits);
    return (static_cast<size_t>(shift) << kSplitBits) + (units >> shift);
  }

  size_t BinToServe(uint64_t bytes) const {
    const size_t own = BinOf(bytes);
    return NextOccupied(own + (heads_[own]->bytes < bytes ? 1 : 0));
  }

  // Has no branch, because whether a bin empties is as good as random.
  void NoteRemoval(size_t bin, bool is_now_empty) {
    const uint64_t word = occupied_[bin / 64] ^= uint64_t{is_now_empty} << bin % 64;
    occupied_words_ ^= uint64_t{word == 0} << bin / 64;
  }

  // The first bin from `bin` on that has a chunk, or kCount.
  size_t NextOccupied(size_t bin) const {
    const size_t word = bin / 64;
    if (const uint64_t rest = occupied_[word] >> bin % 64) return bin + absl::countr_zero(rest);
    const uint64_t later_words = occupied_words_ & ~uint64_t{1} << word;
    if (ABSL_PREDICT_FALSE(later_words == 0)) return kCount;
    const size_t later = absl::countr_zero(later_words);
    return later * 64 + absl::countr_zero(occupied_[later]);
  }

  // Ends every list, so that linking needs no test for null.
  Chunk end_;
  uint64_t occupied_words_ = 0;
  std::array<uint64_t, kCount / 64 + 1> occupied_{};
  std::array<Chunk*, kCount> heads_;
};

}  // namespace sluice::internal
