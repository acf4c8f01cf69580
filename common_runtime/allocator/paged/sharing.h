// What passing a pool's memory to another process needs of the pool. Each function takes one from
// NewPool.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common_runtime/allocator/memory_pool.h"
#include "common_runtime/allocator/paged/page_table.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/buffer.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/source_location.h"
#include "stream_executor/stream.h"
#include "stream_executor/virtual_memory.h"

namespace sluice::internal {

// Blocks, as they lie when `pages` are mapped end to end.
struct SharedPages {
  struct Block {
    uint64_t offset = 0;
    uint64_t bytes = 0;
    std::string name;
  };

  std::shared_ptr<PageTable> table;
  std::vector<PhysicalPage> pages;
  std::vector<Block> blocks;
};

// The pool's own blocks.
absl::StatusOr<SharedPages> PagesOfPool(MemoryPool& pool);
// From now on the pool refuses requests that would be placed in its pages.
void SealPool(MemoryPool& pool);
// For part of a block that has pages of its own.
absl::StatusOr<SharedPages> PagesOfView(MemoryPool& pool,
                                        const DeviceMemory<const std::byte>& view);

// Makes a block of the pool of another process's pages, which `mapping` keeps at `range`. It keeps
// the pool awake.
absl::StatusOr<Buffer<std::byte>> AdoptPages(MemoryPool& pool, AddressRange range,
                                             std::shared_ptr<void> mapping, Stream& stream,
                                             SourceLocation location);

}  // namespace sluice::internal
