// The allocator behind the paged, pinned and unified ones. A routine call is served by the lane of
// its stream. When that has nothing that fits, a refill finds memory in other lanes or gets it from
// the backing, which deals with the driver.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "common_runtime/allocator/memory_pool.h"
#include "common_runtime/allocator/paged/backing.h"
#include "common_runtime/allocator/paged/page_stitcher.h"
#include "common_runtime/allocator/paged_allocator.h"
#include "stream_executor/executor.h"

namespace sluice::internal {

struct PoolOptions {
  // For messages: "the paged allocator".
  std::string name;
  // See CrossStreamReuse.
  bool prefers_waiting = false;
};

std::shared_ptr<MemoryPool> NewPool(std::unique_ptr<Backing> backing, PoolOptions options);

// As CreateMemoryPool. If `is_exportable`, its pages can be passed to another process.
absl::StatusOr<std::shared_ptr<MemoryPool>> NewDevicePool(Executor& executor,
                                                          const PagedOptions& options,
                                                          bool is_exportable);

// The next five take a pool from NewPool. The first gives the size of its pages or regions in which
// nothing is live, whether or not work still uses them.
uint64_t FreeUnitBytes(MemoryPool& pool);
Backing& BackingOf(MemoryPool& pool);
// Null for a pool of regions.
PageStitcher* PageStitcherOf(MemoryPool& pool);

PoolMemory& MemoryOf(MemoryPool& pool);
// The pool's page table, which keeps its memory. It fails unless the pool can be exported now.
absl::StatusOr<std::shared_ptr<PageTable>> KeepForExport(MemoryPool& pool);

// Makes two of an untagged raw block, the first of `bytes`, which is a multiple of 256 and less
// than its size. False, with nothing changed, if it is stitched. Listeners do not hear of it.
bool SplitRawBlock(MemoryPool& pool, void* address, uint64_t bytes);

// The most that a pool can hold.
inline constexpr uint64_t kLargestPoolBytes = uint64_t{1} << 46;

}  // namespace sluice::internal
