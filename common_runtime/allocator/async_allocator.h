#pragma once

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "stream_executor/allocator.h"
#include "stream_executor/executor.h"

namespace sluice {

struct AsyncOptions {
  // The most that may be in use; the driver's pool may hold more. Zero means the card.
  uint64_t limit_bytes = 0;
};

// The driver's stream-ordered pool, as behind cudaMallocAsync. The pool is this allocator's own,
// and keeps its memory until Trim. Unimplemented if the device has no such pools.
absl::StatusOr<std::shared_ptr<Allocator>> CreateAsyncAllocator(Executor& executor,
                                                                const AsyncOptions& options = {});

}  // namespace sluice
