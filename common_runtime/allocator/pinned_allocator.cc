#include "common_runtime/allocator/pinned_allocator.h"

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "common_runtime/allocator/paged/pool.h"
#include "common_runtime/allocator/paged/region_backing.h"
#include "common_runtime/allocator/sub_allocator.h"
#include "stream_executor/allocator.h"
#include "stream_executor/executor.h"
#include "stream_executor/memory_kind.h"

namespace sluice {

absl::StatusOr<std::shared_ptr<Allocator>> CreatePinnedAllocator(Executor& executor,
                                                                 PinnedOptions options) {
  const uint64_t machine_bytes =
      static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  const uint64_t limit = options.limit_bytes != 0 ? options.limit_bytes : machine_bytes / 4;
  return internal::NewPool(
      executor,
      internal::NewRegionBacking(
          SubAllocator::Create(executor, MemoryKind::kPinned, std::move(options.visitors)),
          {std::min(limit, internal::kLargestPoolBytes)}),
      {.name = "the pinned allocator", .kind = MemoryKind::kPinned});
}

}  // namespace sluice
