#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "common_runtime/allocator/sub_allocator.h"
#include "stream_executor/allocator.h"
#include "stream_executor/executor.h"
#include "stream_executor/memory_kind.h"

namespace sluice {

struct BfcOptions {
  // The most that the allocator takes from its sub-allocator. Required.
  uint64_t limit_bytes = 0;
  // Take regions of doubling size, from 1 MiB, in place of the whole limit at the first request.
  bool allow_growth = false;
  // Give back wholly unused regions when that lets a request fit.
  bool garbage_collection = true;
};

// Best fit with coalescing, in regions from a sub-allocator. On one stream it places blocks as
// TensorFlow's allocator of this name does: sizes round up to 256 bytes, and a block is the whole
// of its chunk unless that is twice the request or 128 MiB more.
//
// A freed block is reused at once by the stream that alone used it, and by others once its uses
// have finished. If nothing else fits and the pool cannot grow, the requesting stream is made to
// wait for those uses. The host can touch pinned and unified memory, so a block of those kinds is
// reused only after its uses have finished, and it is the caller that waits. The caller also waits
// for a region's pending work if collecting that region would make room.
class BfcAllocator : public Allocator {
 public:
  struct BlockInfo {
    uint64_t requested_bytes = 0;
    uint64_t allocated_bytes = 0;
    // Counts the allocator's requests from 1.
    uint64_t id = 0;
  };

  // The chunks of at least `smallest_bytes` that are too small for the next bin.
  struct Bin {
    uint64_t smallest_bytes = 0;
    uint64_t free_chunks = 0;
    uint64_t free_bytes = 0;
    uint64_t used_chunks = 0;
    uint64_t used_bytes = 0;
    uint64_t requested_bytes = 0;
  };

  // InvalidArgument unless a live block starts at `address`.
  virtual absl::StatusOr<BlockInfo> GetBlockInfo(const void* address) = 0;

  // For debugging. Bin i starts at 256 * 2^i bytes.
  virtual std::vector<Bin> GetBins() = 0;

 private:
  friend absl::StatusOr<std::shared_ptr<BfcAllocator>> CreateBfcAllocator(
      std::unique_ptr<SubAllocator> sub_allocator, const BfcOptions& options);

  class Impl;

  BfcAllocator(Executor& executor, MemoryKind kind)
      : Allocator(executor, kind, "the BFC allocator") {}
};

// Over the executor's device memory, or over any other source of regions. Takes no memory yet.
absl::StatusOr<std::shared_ptr<BfcAllocator>> CreateBfcAllocator(Executor& executor,
                                                                 const BfcOptions& options);
absl::StatusOr<std::shared_ptr<BfcAllocator>> CreateBfcAllocator(
    std::unique_ptr<SubAllocator> sub_allocator, const BfcOptions& options);

}  // namespace sluice
