#include "common_runtime/allocator/unified_allocator.h"

#include <algorithm>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "common_runtime/allocator/paged/pool.h"
#include "common_runtime/allocator/paged/region_backing.h"
#include "common_runtime/allocator/sub_allocator.h"
#include "stream_executor/allocator.h"
#include "stream_executor/device_description.h"
#include "stream_executor/executor.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/status_macros.h"

namespace sluice {

absl::StatusOr<std::shared_ptr<Allocator>> CreateUnifiedAllocator(Executor& executor,
                                                                  const UnifiedOptions& options) {
  SLUICE_ASSIGN_OR_RETURN(const MemoryInfo card, executor.GetMemoryInfo());
  const uint64_t limit = options.limit_bytes != 0 ? options.limit_bytes : card.free_bytes;
  return internal::NewPool(
      executor,
      internal::NewRegionBacking(SubAllocator::Create(executor, MemoryKind::kUnified),
                                 {std::min(limit, internal::kLargestPoolBytes)}),
      {.name = "the unified allocator", .kind = MemoryKind::kUnified});
}

}  // namespace sluice
