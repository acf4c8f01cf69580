#pragma once

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "stream_executor/allocator.h"
#include "stream_executor/executor.h"

namespace sluice {

struct UnifiedOptions {
  // The most that it holds. Zero means what is free on the card now. More than that oversubscribes
  // the card, which the driver allows but which can hang it.
  uint64_t limit_bytes = 0;
};

// Pools unified memory. It reuses and gives back memory as the pinned allocator does.
absl::StatusOr<std::shared_ptr<Allocator>> CreateUnifiedAllocator(
    Executor& executor, const UnifiedOptions& options = {});

}  // namespace sluice
