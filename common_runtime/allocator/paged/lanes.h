// The way to a pool's lanes from a stream or from an address, and the sums over them.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/base/optimization.h"
#include "absl/base/thread_annotations.h"
#include "absl/container/btree_map.h"
#include "common_runtime/allocator/paged/backing.h"
#include "common_runtime/allocator/paged/lane.h"
#include "common_runtime/allocator/paged/peak_meter.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/core/memory/event_sink.h"
#include "stream_executor/core/memory/slot_table.h"
#include "stream_executor/core/order/timeline.h"

namespace sluice::internal {

// A pool's lanes, one for each of the device's timelines that has asked for memory. A timeline
// serves a new stream only when the last one's work is done, so its lane can too. Thread-safe, and
// makes no driver call.
class Lanes {
 public:
  Lanes(SlotTable& slots, Backing& backing, std::shared_ptr<EventSink> sink);

  // Null if the timeline has no lane yet, or is another device's. Takes no lock.
  Lane* Find(const Timeline& timeline) const {
    const size_t index = timeline.index();
    if (ABSL_PREDICT_FALSE(index >= table_size_.load(std::memory_order_acquire))) return nullptr;
    Lane* lane = table_.load(std::memory_order_acquire)[index].load(std::memory_order_acquire);
    return ABSL_PREDICT_TRUE(lane != nullptr && lane->home() == &timeline) ? lane : nullptr;
  }
  // `timeline` is one of the device's.
  Lane& For(Timeline& timeline);
  std::vector<Lane*> All();
  bool has_several() const { return has_several_; }

  // Notes that blocks which start in `range` are now those of `lane`.
  void Assign(AddressRange range, Lane& lane);
  // The lane that has the block at `address`, if there is such a block. It may be null otherwise.
  Lane* At(const void* address);

  EventSink& sink() const { return *shared_.sink; }
  LaneQueue& donors() { return shared_.donors; }
  PeakMeter& meter() { return meter_; }
  Lane::Counters ReadCounters();
  // Of the freed blocks that no lane can use until the host has waited for the whole device.
  uint64_t stuck_bytes() const { return shared_.stuck_bytes; }

 private:
  using Table = std::vector<std::atomic<Lane*>>;

  // The latest of `tables_`, which is indexed by timeline. The size is raised last.
  std::atomic<size_t> table_size_{0};
  std::atomic<std::atomic<Lane*>*> table_{nullptr};
  std::atomic<bool> has_several_{false};
  Lane::Shared shared_;
  PeakMeter meter_{shared_.underspent};

  Mutex mutex_;
  std::vector<std::unique_ptr<Lane>> lanes_ ABSL_GUARDED_BY(mutex_);
  // Each is twice the last. A reader may still be in an earlier one.
  std::vector<Table> tables_ ABSL_GUARDED_BY(mutex_);
  // The lane from each address up to the next entry's. Below them all it is the first lane.
  absl::btree_map<uint64_t, Lane*> by_address_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sluice::internal
