#pragma once

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "stream_executor/allocator.h"
#include "stream_executor/executor.h"

namespace sluice {

struct PassthroughOptions {
  // The most that it holds. Zero means the card.
  uint64_t limit_bytes = 0;
};

// For debugging: one driver allocation of the exact size for each request, so that
// compute-sanitizer sees each buffer. A freed block goes back when the device is next idle. If much
// is waiting for that, or a request does not fit, the request waits for the device.
absl::StatusOr<std::shared_ptr<Allocator>> CreatePassthroughAllocator(
    Executor& executor, const PassthroughOptions& options = {});

}  // namespace sluice
