#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "stream_executor/allocator.h"

namespace sluice {

// For debugging: sets every bit of a block when it is allocated and again after its last use, in
// stream order. That is a NaN in each floating-point type, so a read of memory that was never
// written, or has been freed, shows in the results. Stack it on the guard allocator to have both.
absl::StatusOr<std::shared_ptr<Allocator>> CreateNanResetAllocator(
    std::shared_ptr<Allocator> inner);

}  // namespace sluice
