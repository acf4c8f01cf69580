// The one place from which an allocator's listeners hear of its blocks.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/base/optimization.h"
#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "stream_executor/allocation_listener.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/core/order/timeline.h"
#include "stream_executor/stream_point.h"

namespace sluice::internal {

// Numbers the blocks and the streams, and pairs each free with its allocation, so that no listener
// has to. Buffers may outlive their allocator, so they share it. Thread-safe, and makes no driver
// call. Listeners are called with no lock of this class held.
class EventSink {
 public:
  void Add(std::shared_ptr<AllocationListener> listener);
  void Remove(const AllocationListener& listener);
  bool active() const { return ABSL_PREDICT_FALSE(active_.load(std::memory_order_relaxed)); }

  // These fill in the rest of the event.
  void NoteAllocation(AllocationEvent event, const Timeline& stream);
  void NoteFree(void* address, const StreamPoints& last_uses, uint64_t held_bytes);
  // Returns `error`, with what the listeners have added.
  absl::Status NoteRefusal(const AllocationEvent& event, const absl::Status& error);

 private:
  struct Subscription {
    std::shared_ptr<AllocationListener> listener;
    // The id of the first block that it is told of.
    uint64_t first_id = 0;
  };
  using List = std::vector<Subscription>;

  struct Reported {
    uint64_t id = 0;
    uint64_t bytes = 0;
    uint32_t stream = 0;
  };

  uint32_t NumberOf(const Timeline& stream) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  static void Tell(const List& list, void (AllocationListener::*method)(const AllocationEvent&),
                   const AllocationEvent& event);

  std::atomic<bool> active_{false};
  Mutex mutex_;
  // Replaced, never changed, so that it can be walked without the lock.
  std::shared_ptr<const List> list_ ABSL_GUARDED_BY(mutex_) = std::make_shared<List>();
  uint64_t next_id_ ABSL_GUARDED_BY(mutex_) = 0;
  // These two are empty while nothing listens.
  absl::flat_hash_map<void*, Reported> reported_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<const void*, uint32_t> streams_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sluice::internal
