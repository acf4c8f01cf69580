// A backing of plain regions, for pinned and unified memory and for devices that have no pages.
#pragma once

#include <memory>

#include "common_runtime/allocator/paged/backing.h"
#include "common_runtime/allocator/paged/page_source.h"
#include "common_runtime/allocator/sub_allocator.h"

namespace sluice::internal {

// Plain regions, each at most 2 MiB larger than the request that it is taken for, unless that is
// small beside the pool. They never move, and no block spans two.
std::unique_ptr<Backing> NewRegionBacking(std::unique_ptr<SubAllocator> regions,
                                          std::shared_ptr<PageSource> source);

}  // namespace sluice::internal
