// The memory of one pool: how a lane gets more of it, and how it goes back to the driver. Buffers
// need it, so it outlives the pool while there are any, and siblings can still take its free pages.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common_runtime/allocator/paged/backing.h"
#include "common_runtime/allocator/paged/chunk.h"
#include "common_runtime/allocator/paged/commons.h"
#include "common_runtime/allocator/paged/extent_index.h"
#include "common_runtime/allocator/paged/lane.h"
#include "common_runtime/allocator/paged/lanes.h"
#include "common_runtime/allocator/paged/page_stitcher.h"
#include "common_runtime/allocator/paged/refill.h"
#include "stream_executor/allocator.h"
#include "stream_executor/base/deadline.h"
#include "stream_executor/base/free_ranges.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/core/executor_core.h"
#include "stream_executor/core/memory/event_sink.h"
#include "stream_executor/executor.h"
#include "stream_executor/out_of_memory.h"
#include "stream_executor/stream.h"

namespace sluice::internal {

// Thread-safe.
class PoolMemory {
 public:
  // Which idle pages or regions a release gives the driver.
  struct Release {
    // Whether to wait for the whole device first, if any free memory needs that.
    bool may_wait_for_device = false;
    // It gives none unless they come to the first, and stops once it has given the second.
    uint64_t least_bytes = 0;
    uint64_t enough_bytes = UINT64_MAX;
    // Set if no work can be using any, whatever the streams have been given since.
    bool is_all_idle = false;
  };

  // `name` is the pool's. For `prefers_waiting`, see CrossStreamReuse.
  PoolMemory(std::string name, std::unique_ptr<Backing> backing, std::shared_ptr<EventSink> sink,
             bool prefers_waiting);
  PoolMemory(const PoolMemory&) = delete;
  PoolMemory& operator=(const PoolMemory&) = delete;
  // Leaves the memory with the reclaimer, until its last uses have passed.
  ~PoolMemory();

  Lanes& lanes() { return lanes_; }
  Backing& backing() { return *backing_; }
  ExtentIndex& extents() { return extents_; }
  EventSink& sink() { return lanes_.sink(); }
  bool has_pages() const { return backing_->views() != nullptr; }
  // Null for a pool of regions.
  PageStitcher* stitcher() { return has_pages() ? &stitcher_ : nullptr; }

  // Reserves a chunk in `lane`, which is that of `stream`, by any means. Errors are those of
  // Allocator::DoAllocate.
  absl::StatusOr<Chunk*> Reserve(uint64_t bytes, uint64_t alignment, Lane& lane, Stream& stream);
  // Follows each block that is issued off the fast path.
  void Settle(Lane& lane);
  // Calls `take`, which takes `bytes` under the limit apart from any lane, once there is room for
  // them. Errors are as for Reserve.
  absl::Status TakeRoom(uint64_t bytes, bool is_on_card, absl::FunctionRef<absl::Status()> take);

  // A pool that is asleep or sealed is *closed*: its fast path is, and so is Reserve.
  void SetAsleep(bool is_asleep);
  void Seal();
  bool is_asleep() const { return is_asleep_; }
  bool is_closed() const { return is_asleep_ || is_sealed_; }
  absl::Status CheckOpen() const;
  // The last uses of the free memory. It adds to `homes` the streams that have blocks or free
  // memory.
  StreamPoints ListUses(std::vector<Timeline*>& homes);

  // Returns how much it gave.
  absl::StatusOr<uint64_t> ReleaseIdleUnits(Release release);

  // Of the pages or regions in which nothing is live, whether or not work still uses them.
  uint64_t FreeUnitBytes();
  // What the source's other pools hold, and how much of that is free in the same sense.
  struct Others {
    uint64_t held_bytes = 0;
    uint64_t free_bytes = 0;
  };
  Others SurveySiblings();
  // As OutOfMemoryReport::pools.
  std::vector<OutOfMemoryReport::Pool> DescribePools();
  uint64_t largest_common_bytes() const { return commons_.largest_bytes(); }
  void ResetPeaks();

 private:
  // Whether the memory that has been freed serves a request that was just refused: now, because
  // streams have caught up since, or later, when they do.
  enum class Outlook : uint8_t { kNoFit, kFitsNow, kFitsLater };

  // Null if the request does not fit.
  absl::StatusOr<Chunk*> ReserveAfterRefill(Need need, Lane& lane, Stream& stream);
  // Waits for the whole device if so much that no lane can use is waiting for that, that the pool
  // should not grow around it.
  absl::Status BoundWhatIsStuck();
  // Regions cannot be stitched, so a pool of them sheds those that it has outgrown.
  absl::Status ShedRegionsIfWasteful(Need need, Lane& lane);

  // The pool's part in RetryMakingRoom.
  absl::StatusOr<std::optional<Shortfall>> GiveBackFor(Need need, Outlook& outlook);
  std::vector<std::shared_ptr<PoolMemory>> Siblings();
  // Has `pools` give the driver about `bytes`, and returns whether they gave any. If they have
  // nothing idle, they set aside what is busy.
  absl::StatusOr<bool> TakeFrom(const std::vector<std::shared_ptr<PoolMemory>>& pools,
                                uint64_t bytes);
  // Takes about `bytes` of busy whole units out of the lanes, where their streams would keep
  // reusing them, and returns how much is set aside. They go to the commons once their uses have
  // passed, or back if no sibling asks for them any more.
  uint64_t SetAside(uint64_t bytes);
  void CollectSetAside() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Returns a lot that was withdrawn: to the commons if it is idle, and otherwise to its lane.
  void PutBack(const Lot& lot) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // What Backing::Room will be once the work has finished that uses dropped memory, of which the
  // card has `dropped_bytes`, and that which uses the siblings' free units.
  uint64_t LaterRoom(uint64_t room, uint64_t dropped_bytes, Others others) const;
  absl::StatusOr<Outlook> OutlookFor(Need need, uint64_t dropped_bytes, Others others);
  // The limit may have been lowered while the free pages were busy.
  absl::Status EnforceLimit(Need need);

  // The whole units in `ranges`: the largest, as many as make `enough_bytes`.
  FreeRanges UnitsIn(const FreeRanges& ranges, uint64_t enough_bytes) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // The free memory that `accepts` chooses, wherever it is.
  FreeRanges SurveyAll(Need need, absl::FunctionRef<bool(const Lot&)> accepts)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  uint64_t UnitBytesIn(const FreeRanges& ranges) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Waits for the whole device if any free memory needs that, and moves it to the commons.
  absl::Status GatherAfterDeviceWait() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::string name_;
  std::unique_ptr<Backing> backing_;
  ExecutorCore& parts_;
  Lanes lanes_;
  ExtentIndex extents_;
  // These two are set under the mutex.
  std::atomic<bool> is_asleep_{false};
  std::atomic<bool> is_sealed_{false};

  // Guards the backing and the commons, and makes threads refill one at a time. No free takes it,
  // and no thread has two pools'. It is held over a wait for the device only where other refills
  // would fail or wait without that memory anyway.
  Mutex mutex_;
  Commons commons_{lanes_, *backing_};
  PageStitcher stitcher_{*backing_, mutex_};
  Refill::Context refills_ ABSL_GUARDED_BY(mutex_);
  std::vector<Lot> set_aside_ ABSL_GUARDED_BY(mutex_);
  Deadline set_aside_until_ ABSL_GUARDED_BY(mutex_){absl::ZeroDuration()};
  // How often set-aside memory has come back. A refused request is worth repeating if this has
  // risen.
  std::atomic<uint64_t> returns_{0};
  // Over the limit, this many requests do not look for pages to release.
  std::atomic<int64_t> requests_until_release_{0};
  std::atomic<int> threads_refilling_{0};
  // The last to have left the fast path.
  std::atomic<const Lane*> latest_lane_{nullptr};
};

}  // namespace sluice::internal
