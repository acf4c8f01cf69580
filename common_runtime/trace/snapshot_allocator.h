// Saves what led to running out of memory, for `sluice report` to draw. See docs/traces.md.

#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stream_executor/allocator.h"

namespace sluice {

struct SnapshotOptions {
  // Where the snapshot goes.
  std::string path;
  // How many of the latest allocations and frees it has, besides every live block. Each takes 40
  // bytes of host memory. At most 5,000,000.
  uint32_t history_events = 100'000;
};

// An adaptor that writes a snapshot for `sluice report` each time that `inner` refuses a request:
// the live blocks, their owners and the calls that led there. The refusal waits for the file, which
// replaces the one before, and its message ends with the path or with why writing failed.
absl::StatusOr<std::shared_ptr<Allocator>> CreateSnapshotAllocator(std::shared_ptr<Allocator> inner,
                                                                   const SnapshotOptions& options);

namespace internal {
// The same with no adaptor, for an allocator that has no blocks yet.
absl::Status SaveSnapshotsOf(Allocator& allocator, const SnapshotOptions& options);
}  // namespace internal

}  // namespace sluice
