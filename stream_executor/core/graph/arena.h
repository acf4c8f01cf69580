// Placement for graphs: splits, joins and stitches the memory that a graph's pool has taken from
// one allocator. GraphMemory decides which of it a stream may have.
//
// A segment is one Buffer from the allocator, so it counts in that allocator's statistics and under
// its limit like any other. An alias maps pages of several segments side by side.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stream_executor/allocator.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/free_ranges.h"
#include "stream_executor/buffer.h"
#include "stream_executor/core/order/timeline_pool.h"
#include "stream_executor/stream_point.h"

namespace sluice::internal {

// Not thread-safe.
class Arena {
 public:
  using Segment = std::shared_ptr<const Buffer<std::byte>>;
  using Pieces = absl::InlinedVector<AddressRange, 1>;
  // Gets a new segment.
  using Source = absl::FunctionRef<absl::StatusOr<Buffer<std::byte>>(Need)>;
  // Free memory, by size class.
  using Holes = std::array<FreeRanges, 2>;

  class Alias;

  // The place of one block.
  struct Placement {
    uint64_t address = 0;
    SizeClass size_class = kSmall;
    // What it takes up in the segments.
    Pieces pieces;
    absl::InlinedVector<Segment, 1> segments;
    // Keeps a stitched block's address mapped.
    std::shared_ptr<Alias> alias;
  };

  // `allocator` is null for the driver's memory.
  Arena(std::shared_ptr<Allocator> allocator, TimelinePool& timelines)
      : allocator_(std::move(allocator)),
        stitcher_(allocator_ != nullptr ? StitcherOf(*allocator_) : nullptr),
        timelines_(timelines) {}

  // Makes the memory go back to its allocator, and lose its address, only after these uses.
  // Thread-safe, and may be called after the arena is gone.
  static void NoteUses(const Placement& placement, const StreamPoints& last_uses);

  // The size that a request takes up. The two methods after this are given its result.
  Need Round(Need need) const;
  // Takes the best fit out of `holes`, if there is one.
  std::optional<Placement> TakeFit(Need need, Holes& holes) const;
  // Serves a request that fits none of `holes`, by stitching them and by adding segments to them.
  absl::StatusOr<Placement> StitchOrGrow(Need need, Holes& holes, Source source);
  // Takes the place of an earlier block again, but for its alias. It is all in `holes`, of either
  // class.
  Placement Retake(const Placement& earlier, Holes& holes) const;
  void Free(const Placement& placement, Holes& holes) const;
  // Empties `from`.
  void Merge(Holes& from, Holes& into) const;

  void AddSegment(Buffer<std::byte> buffer, SizeClass size_class, Holes& holes);
  // For when no graph can run any more: gives up the aliases and segments that no Placement has.
  // The caller takes them out of its holes.
  std::vector<Segment> TakeUnusedSegments();

  // By start.
  const absl::btree_map<uint64_t, Segment>& segments() const { return segments_; }

 private:
  void AddHole(AddressRange range, FreeRanges& holes) const;
  absl::Status AddSegment(Need need, SizeClass size_class, Holes& holes, Source source);
  // False if that does not fit, which the allocator does not count as a refusal.
  absl::StatusOr<bool> TryAddSegment(Need need, SizeClass size_class, Holes& holes, Source source);
  Placement Take(uint64_t address, SizeClass size_class, Pieces pieces, Holes& holes) const;
  // Nothing if the request had better be given a plain segment of its own.
  absl::StatusOr<std::optional<Placement>> StitchPages(Need need, Holes& holes, Source source);
  // Gives the request's size class some of the other's holes, and takes a fit if there is one then.
  std::optional<Placement> TakeFromOtherClass(Need need, Holes& holes) const;
  std::optional<Placement> TakeKeptAlias(Need need, Holes& holes) const;
  // Returns how many bytes the pieces fall short.
  uint64_t ChoosePieces(Need need, const FreeRanges& holes, Pieces& pieces) const;

  const std::shared_ptr<Allocator> allocator_;
  // Null if the allocator cannot say which segments may join, or stitch them.
  Stitcher* const stitcher_;
  TimelinePool& timelines_;
  absl::btree_map<uint64_t, Segment> segments_;
  // By size. A graph's work names an alias's addresses, so each lasts as long as the arena.
  absl::btree_multimap<uint64_t, std::shared_ptr<Alias>> aliases_;
  // The segments that were taken for each size class.
  std::array<uint64_t, 2> segment_bytes_{};
};

}  // namespace sluice::internal
