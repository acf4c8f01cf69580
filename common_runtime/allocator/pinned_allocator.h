#pragma once

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "common_runtime/allocator/sub_allocator.h"
#include "stream_executor/allocator.h"
#include "stream_executor/executor.h"

namespace sluice {

class MemoryPool;

struct PinnedOptions {
  // The most that it pins. Zero means a quarter of the machine's memory.
  uint64_t limit_bytes = 0;
  RegionVisitors visitors;
};

// Pools pinned host memory, for asynchronous copies. A large request takes at most 2 MiB more of
// the limit than it asks for. A freed block is reused only once its uses have finished. At the
// limit, a request waits for that if it makes room. On CUDA, Trim waits for the device if it has
// anything to unpin, and so does a request that has to unpin idle regions to fit under the limit.
// Idle regions also go back when the pool holds twice its peak use and the device is idle.
absl::StatusOr<std::shared_ptr<Allocator>> CreatePinnedAllocator(Executor& executor,
                                                                 PinnedOptions options = {});

namespace internal {
uint64_t DefaultPinnedLimitBytes();
// With a `sibling` from this function, which may be another device's, it shares that one's limit.
std::shared_ptr<MemoryPool> NewPinnedPool(Executor& executor, PinnedOptions options,
                                          MemoryPool* sibling = nullptr);
// Of the regions of such a pool in which nothing is live, whether or not work still uses them.
uint64_t FreeRegionBytes(MemoryPool& pinned_pool);
}  // namespace internal

}  // namespace sluice
