// Stitching: how a request that fits no hole is served from several.
//
// A page keeps its home address, where blocks are placed. A view maps pages from several holes side
// by side at a second address. A stitched block lies in a view, and its pieces count as taken at
// home. The view is kept after the free, and serves any later request for which a stretch of it is
// free at home, with no driver call.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/btree_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common_runtime/allocator/paged/address_space.h"
#include "common_runtime/allocator/paged/backing.h"
#include "common_runtime/allocator/paged/chunk.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/free_ranges.h"
#include "stream_executor/base/spin_lock.h"
#include "stream_executor/executor.h"
#include "stream_executor/stream_point.h"
#include "stream_executor/virtual_memory.h"

namespace sluice::internal {

// A free chunk, with a copy of its range for quick searching.
struct Hole {
  AddressRange range;
  Chunk* chunk;
};

class View {
 public:
  // Ends a block that lies in this view. Work may use its address until `uses` have passed.
  // Thread-safe, and makes no driver call.
  void Leave(absl::Span<const StreamPoint> uses);

 private:
  friend class Views;

  // Pages that are neighbours at home too.
  struct Run {
    uint64_t address;
    AddressRange home;
  };

  AddressRange range_;
  // In address order. There are gaps between them where pages have been trimmed.
  absl::InlinedVector<Run, 4> runs_;
  // A block may start in the page in which it ends. A longer one must not take those bytes twice.
  bool repeats_a_page_ = false;
  bool has_served_lately_ = true;

  SpinLock lock_;
  size_t blocks_ ABSL_GUARDED_BY(lock_) = 1;
  StreamPoints last_uses_ ABSL_GUARDED_BY(lock_);
};

// The memory for one stitched block.
struct Stitching {
  View* view = nullptr;
  uint64_t address = 0;
  // The parts of holes that make up the block, in its order.
  absl::InlinedVector<Hole, 8> pieces;
};

// A pool's views. Their number and size are bounded, and so is the driver's time that goes to
// making them. Not thread-safe, but for the two statistics.
class Views {
 public:
  // `pages` outlives this object. It reserves addresses when it needs them.
  Views(Executor& executor, VirtualMemory& memory, const Units& pages, AddressSpace::Steps steps)
      : memory_(memory), pages_(pages), space_(executor, memory, steps) {}
  ~Views();

  bool empty() const { return views_.empty(); }
  // No page is smaller.
  uint64_t granularity() const { return granularity_; }

  // Finds a stretch of a kept view that lies in `holes`, which are in address order. The block then
  // counts as in that view. The oldest view wins, so that a workload that repeats itself makes the
  // same choices again.
  bool Find(Need need, absl::Span<const Hole> holes, Stitching& stitching);
  // Maps a new view of `stitching`'s pieces, which meet at the ends of pages, and sets its view and
  // address. If `alignment` is more than kChunkUnit, the first piece starts a page.
  absl::Status Create(uint64_t alignment, Stitching& stitching);

  // The home addresses of what a view maps from `address` on, as far as they are neighbours too.
  // Nothing if no view has `address`.
  std::optional<AddressRange> HomeFrom(uint64_t address) const;

  // The budget is counted in pages, each of which takes the driver about 30 us to map. Growth to a
  // new height earns a few for each page, and allocations earn a little each.
  void EarnForGrowth(size_t pages);
  void EarnForAllocations(uint64_t allocations);
  bool has_budget() const { return budget_ > 0; }

  // If there are too many views, unmaps a few that nothing uses and that have not served lately.
  // Returns whether some could go only after a wait for the whole device, and none else could.
  absl::StatusOr<bool> Evict(uint64_t held_bytes);
  // Unmaps the pages in `idle`, which nothing uses, from every view. It may also drop the unused
  // views.
  absl::Status Evacuate(const FreeRanges& idle, bool drops_unused);

  uint64_t address_space_bytes() const { return space_.reserved_bytes(); }
  uint64_t mapped_so_far_bytes() const { return mapped_so_far_bytes_; }

 private:
  enum class Use : uint8_t { kNone, kInUse, kUntilDeviceWait };

  static bool FindIn(const View& view, Need need, absl::Span<const Hole> holes,
                     Stitching& stitching);
  // Asks the streams that have used the view.
  static Use UseOf(View& view);
  absl::Status Unmap(View& view);
  // Unmaps only those of the view's pages that are in `home`.
  absl::Status UnmapPagesIn(const FreeRanges& home, View& view);
  // Forgets the views that have no pages left.
  void DropEmpty();

  VirtualMemory& memory_;
  const uint64_t granularity_ = memory_.granularity();
  const Units& pages_;
  AddressSpace space_;
  // Oldest first.
  std::vector<std::unique_ptr<View>> views_;
  absl::btree_map<uint64_t, const View*> by_end_;
  uint64_t view_bytes_ = 0;
  size_t next_to_evict_ = 0;
  double budget_ = 0;
  std::atomic<uint64_t> mapped_so_far_bytes_{0};
};

}  // namespace sluice::internal
