// The paged allocator as an object that can list its blocks, and that can have siblings: pools with
// addresses, free memory and statistics of their own, under one limit.
//
//   SLUICE_ASSIGN_OR_RETURN(auto scratch, CreateMemoryPool(executor, {.limit_bytes = limit}));
//   SLUICE_ASSIGN_OR_RETURN(auto weights, scratch->CreateSibling("weights"));
//
// Use a sibling to keep blocks out of each other's pages. To give a share of one pool a limit of
// its own, use a budget, which is tighter.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "common_runtime/allocator/paged_allocator.h"
#include "stream_executor/allocator.h"
#include "stream_executor/executor.h"

namespace sluice {

// A pool and its siblings have one page source, which has the limit and the headroom. SetLimit on
// any of them sets it for all. A request that finds no room takes the others' free pages. If work
// still uses those, it waits on the host, as for any memory that is pending. Thread-safe.
class MemoryPool : public Allocator {
 public:
  struct Block {
    void* address = nullptr;
    // The size that was asked for.
    uint64_t bytes = 0;
    // Its tag, or else "file:line".
    std::string owner;
  };

  // Of all the source's pools together.
  struct SourceStats {
    uint64_t held_bytes = 0;
    // ResetPeaks on any of the pools lowers it.
    uint64_t peak_held_bytes = 0;
  };

  // A new pool with the same source and options. It holds nothing at first, not even addresses, and
  // may outlive this one. `name` is for messages, and is not empty.
  virtual absl::StatusOr<std::shared_ptr<MemoryPool>> CreateSibling(absl::string_view name) = 0;

  // The rest give nothing in a forked child.

  virtual SourceStats source_stats() = 0;
  // The live blocks, by address. A graph's memory is listed as the pieces that the graph took.
  virtual std::vector<Block> ListBlocks() = 0;
  // The live block that has the byte at `address`.
  virtual std::optional<Block> FindBlock(const void* address) = 0;

 protected:
  using Allocator::Allocator;
};

// The first pool of a new page source. It is the same allocator that CreatePagedAllocator gives.
absl::StatusOr<std::shared_ptr<MemoryPool>> CreateMemoryPool(Executor& executor,
                                                             const PagedOptions& options = {});

}  // namespace sluice
