#pragma once

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "stream_executor/allocator.h"
#include "stream_executor/executor.h"

namespace sluice {

// What a request does when the only memory that fits is still in use on another stream.
enum class CrossStreamReuse : uint8_t {
  // The pool grows, so streams stay independent. The stream waits only if the pool cannot grow.
  kWhenFinished,
  // The stream waits for that work, so the pool stays smaller and streams overlap less.
  kBehindWait,
};

struct PagedOptions {
  // The most that it holds, rounded down to a page. Zero, or more than the card, means the card.
  uint64_t limit_bytes = 0;
  // It takes no memory that would leave the card with less than this free.
  uint64_t headroom_bytes = 0;
  CrossStreamReuse cross_stream_reuse = CrossStreamReuse::kWhenFinished;
  // Larger pages make growth quicker. Smaller ones leave less around live blocks that can be
  // neither stitched nor trimmed. The driver's granularity, 2 MiB on CUDA, is the least.
  uint64_t largest_page_bytes = uint64_t{32} << 20;
};

// The default allocator for device memory. All streams share one range of addresses, and memory is
// mapped behind it page by page, as it is needed. A request that fits no hole gets free pages from
// several, mapped side by side; live blocks never move. It holds no memory at first, and
// never makes the host wait for the streams that use its memory. memory_pool.h has more ways to use
// it.
//
// Without virtual memory, without enough addresses, or with a limit of less than a page, it pools
// plain regions instead, and AllocatorStats::address_space_bytes is zero.
absl::StatusOr<std::shared_ptr<Allocator>> CreatePagedAllocator(Executor& executor,
                                                                const PagedOptions& options = {});

}  // namespace sluice
