// A raw block is *tracked* once its reuse depends on more than its free: a use of it has been
// recorded, or a graph has lent it or keeps it. It is then a Buffer like any other, which its
// allocator holds for the caller, and this is how the allocator finds that Buffer from its address.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/container/node_hash_map.h"
#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/buffer.h"
#include "stream_executor/core/order/timeline_pool.h"

namespace sluice::internal {

struct TrackedBlock {
  Buffer<std::byte> buffer;
  // For the C interface: the other library's capture that the block was lent in.
  std::optional<uint64_t> foreign_capture;
};

// Thread-safe. A pointer that it returns is valid until the block is taken out.
class TrackedBlocks {
 public:
  // Turns a live raw block into a Buffer. It gives an empty one if there is no such block.
  using Converter = absl::AnyInvocable<Buffer<std::byte>(void*)>;

  TrackedBlocks(TimelinePool& timelines, Converter convert)
      : timelines_(timelines), convert_(std::move(convert)) {}
  // Frees the blocks, after the work that any of the device's streams has now.
  ~TrackedBlocks();

  // Tracks the block if need be. Errors are those of DeallocateRaw.
  absl::StatusOr<TrackedBlock*> Track(void* address);
  // Makes a Buffer a raw block, and returns its address.
  void* Add(TrackedBlock block);
  // Dropping the result frees the block. Nothing if it is not tracked.
  std::optional<TrackedBlock> Take(void* address);

 private:
  TimelinePool& timelines_;
  Converter convert_;
  // Spares the lock while there are none.
  std::atomic<bool> has_blocks_{false};
  Mutex mutex_;
  absl::node_hash_map<void*, TrackedBlock> blocks_ ABSL_GUARDED_BY(mutex_);
};

absl::Status NotRawError(void* address);

}  // namespace sluice::internal
