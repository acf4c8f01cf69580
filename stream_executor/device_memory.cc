#include "stream_executor/device_memory.h"

#include <cstdint>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "stream_executor/internal/block.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/observer.h"

namespace sluice::internal {

bool Overlap(const MemoryAccess& a, const MemoryAccess& b) {
  const auto a_start = reinterpret_cast<uintptr_t>(a.address);
  const auto b_start = reinterpret_cast<uintptr_t>(b.address);
  if (a.bytes == 0 || b.bytes == 0) return false;
  return a_start <= b_start ? b_start - a_start < a.bytes : a_start - b_start < b.bytes;
}

absl::Status SliceError(uint64_t offset, uint64_t count, uint64_t size) {
  return absl::OutOfRangeError(absl::StrCat("a slice of ", count, " elements from offset ", offset,
                                            " passes the end of a view of ", size));
}

absl::Status CheckHostAccess(const Origin& origin) {
  if (origin.kind == MemoryKind::kDevice) {
    return absl::FailedPreconditionError(
        "the host cannot address device memory. Use Stream::CopyToHost, or allocate pinned or "
        "unified memory.");
  }
  if (origin.block != nullptr && origin.block->generation() != origin.generation) {
    return absl::FailedPreconditionError("the view is stale: its buffer has been freed");
  }
  return absl::OkStatus();
}

}  // namespace sluice::internal
