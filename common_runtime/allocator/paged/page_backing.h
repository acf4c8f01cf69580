// A backing of pages that are mapped into reserved addresses.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "common_runtime/allocator/paged/backing.h"
#include "common_runtime/allocator/paged/page_source.h"
#include "stream_executor/executor.h"

namespace sluice::internal {

// The driver's cost is per page, whatever its size, and the memory that a live block keeps from
// being stitched is also per page. So a page is no larger than its request, and a small share of
// both what the pool has held and what it could hold: growth on an empty card is quick, and a pool
// in tight room stays fine-grained.
//
// Fails if the device has no virtual memory, if the limit is less than a page, or if not even the
// limit's worth of addresses can be reserved. The limit and `largest_page_bytes` are rounded down
// to the granularity.
absl::StatusOr<std::unique_ptr<Backing>> NewPageBacking(Executor& executor,
                                                        std::shared_ptr<PageSource> source,
                                                        uint64_t largest_page_bytes,
                                                        const std::string& name,
                                                        bool is_exportable);

}  // namespace sluice::internal
