// The memory of some graphs, or of a MemPool: an Arena, in which what a stream frees serves only
// that stream.
//
// A graph's pool has *pages*. Its segments are blocks of a NamedPool, which it joins and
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
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "common_runtime/allocator/sub_allocator.h"
#include "common_runtime/interop/tensors/engine.h"
#include "common_runtime/interop/tensors/named_pool.h"
#include "stream_executor/allocator.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/free_ranges.h"
#include "stream_executor/buffer.h"
#include "stream_executor/core/graph/arena.h"
#include "stream_executor/core/order/timeline_pool.h"

namespace sluice::tensors {

// Not thread-safe.
class PrivatePool {
 public:
  using Arena = internal::Arena;

  // It is of `home`'s pages if `source` is null.
  PrivatePool(PoolId pool, NamedPool& home, std::shared_ptr<SubAllocator> source,
              internal::TimelinePool& timelines)
      : id(pool),
        named(&home),
        plain_source(std::move(source)),
        timelines_(timelines),
        arena_(std::in_place, plain_source == nullptr ? home.pages : nullptr, timelines) {}

  // Comes before each capture. An unused MemPool that has no allocator becomes a pool of `home`'s
  // pages, and then the result is true.
  bool ServeGraphs(NamedPool& home);

  // Takes a free place, if one fits as it is.
  std::optional<Arena::Placement> TakeFit(uint64_t bytes, NativeStream stream);
  // For a pool of pages, in which none does. `source` gives segments that lie end to end.
  using Source = absl::FunctionRef<absl::StatusOr<std::vector<Buffer<std::byte>>>(internal::Need)>;
  absl::StatusOr<Arena::Placement> StitchOrGrow(uint64_t bytes, NativeStream stream, Source source);
  // These three are for a plain pool, in which none does. The first says whether it had better give
  // up its unused segments.
  bool IsOutgrown() const;
  uint64_t PlanSegmentFor(uint64_t bytes);
  Arena::Placement TakeFromNewSegment(Buffer<std::byte> segment, uint64_t bytes,
                                      NativeStream stream);

  // As in Arena.
  Arena::Placement Retake(const Arena::Placement& earlier, NativeStream stream) {
    return arena_->Retake(earlier, holes_[stream]);
  }
  void Free(const Arena::Placement& placement, NativeStream stream) {
    arena_->Free(placement, holes_[stream]);
  }
  std::vector<Arena::Segment> TakeUnusedSegments();
  void ForEachHole(
      absl::FunctionRef<void(internal::AddressRange, internal::SizeClass, bool is_whole_segment)>
          visit) const;
  bool has_segments() const { return !arena_->segments().empty(); }

  const PoolId id;
  // The default one, if it is plain.
  NamedPool* named;
  // If it can sleep: the pool, of default pages, for what libraries allocate in its captures and
  // then use elsewhere. It is that pool's one user.
  PrivatePool* companion = nullptr;
  std::shared_ptr<SubAllocator> plain_source;
  // Whether its segments are the driver's, and no graph can name them.
  bool may_shed = false;
  // The latest era in which a capture may have read a tensor of it that is now free.
  uint64_t kept_in_era = 0;
  // These three are as in Engine.
  int users = 0;
  bool lends = false;
  bool keeps_segments_whole = false;
  // Changes when the pool gives up segments, which makes its checkpoints void.
  std::shared_ptr<void> epoch = std::make_shared<char>();

 private:
  internal::TimelinePool& timelines_;
  // Set before a plain segment is asked for, since the lock is not held meanwhile.
  bool has_used_segments_ = false;
  // Never empty.
  std::optional<Arena> arena_;
  absl::flat_hash_map<NativeStream, Arena::Holes> holes_;
};

}  // namespace sluice::tensors
