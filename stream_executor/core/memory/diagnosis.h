// Turns the figures of a refused request into a cause and a message: the verdict of an
// out-of-memory report.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/out_of_memory.h"

namespace sluice::internal {

// What a verdict needs beyond the report's figures.
struct OutOfMemoryContext {
  // "the paged allocator on CUDA device 0".
  std::string allocator;
  MemoryKind kind = MemoryKind::kDevice;
  uint64_t alignment = kDefaultAlignment;
  uint64_t headroom_bytes = 0;
  // What the other pools that share the limit hold, and cannot give up.
  uint64_t sibling_bytes = 0;
};

// Decides the report's cause, and returns the ResourceExhausted that explains and carries it.
absl::Status Diagnose(OutOfMemoryReport report, const OutOfMemoryContext& context);

}  // namespace sluice::internal
