// The memory of some graphs, or of a MemPool: an Arena, in which what a stream frees serves only
// that stream.
//
// A graph's pool has *pages*. Its segments are blocks of the default pool, which it joins and
// stitches. A MemPool is *plain*. Each of its segments is one allocation and each tensor lies in
// one, because NCCL registers whole allocations, and sleep modes unmap them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "common_runtime/allocator/sub_allocator.h"
#include "common_runtime/interop/tensors/engine.h"
#include "stream_executor/allocator.h"
#include "stream_executor/buffer.h"
#include "stream_executor/core/graph/arena.h"
#include "stream_executor/core/order/timeline_pool.h"

namespace sluice::tensors {

// Not thread-safe, but for its constants.
class PrivatePool {
 public:
  using Arena = internal::Arena;

  // One of `pages` and `source` is null.
  PrivatePool(PoolId pool, std::shared_ptr<Allocator> pages, std::shared_ptr<SubAllocator> source,
              internal::TimelinePool& timelines)
      : id(pool), plain_source(std::move(source)), arena_(std::move(pages), timelines) {}

  // Takes a free place, if one fits as it is.
  std::optional<Arena::Placement> TakeFit(uint64_t bytes, NativeStream stream);
  // For a pool of pages, in which none does.
  absl::StatusOr<Arena::Placement> StitchOrGrow(uint64_t bytes, NativeStream stream,
                                                Arena::Source source);
  // These two are for a plain pool, in which none does.
  uint64_t SegmentBytesFor(uint64_t bytes) const;
  Arena::Placement TakeFromNewSegment(Buffer<std::byte> segment, uint64_t bytes,
                                      NativeStream stream);

  // As in Arena.
  Arena::Placement Retake(const Arena::Placement& earlier, NativeStream stream) {
    return arena_.Retake(earlier, holes_[stream]);
  }
  void Free(const Arena::Placement& placement, NativeStream stream) {
    arena_.Free(placement, holes_[stream]);
  }
  std::vector<Arena::Segment> TakeUnusedSegments();
  bool has_segments() const { return !arena_.segments().empty(); }

  const PoolId id;
  const std::shared_ptr<SubAllocator> plain_source;
  // These three are as in Engine.
  int users = 0;
  bool lends = false;
  bool keeps_segments_whole = false;
  // Changes when the pool gives up segments, which makes its checkpoints void.
  std::shared_ptr<void> epoch = std::make_shared<char>();

 private:
  Arena arena_;
  absl::flat_hash_map<NativeStream, Arena::Holes> holes_;
};

}  // namespace sluice::tensors
