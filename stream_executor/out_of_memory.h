#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace sluice {

// Why a request did not fit. Later releases may add causes.
enum class OutOfMemoryCause : uint8_t {
  // The live blocks and the request exceed the allocator's limit, or the card.
  kLimit,
  // Enough is free, but in pieces that the allocator cannot join.
  kFragmentation,
  // Enough has been freed, but work that uses it has not finished.
  kPendingOnStreams,
  // The limit leaves room, but other allocators, libraries or processes have the memory.
  kHeldByOthers,
};

// An allocator's state just after it refused a request.
struct OutOfMemoryReport {
  struct Owner {
    // AllocateOptions::tag or, for blocks with none, "file:line".
    std::string tag;
    uint64_t bytes = 0;
    uint64_t blocks = 0;
  };

  OutOfMemoryCause cause = OutOfMemoryCause::kLimit;
  uint64_t requested_bytes = 0;
  uint64_t bytes_in_use = 0;
  // Held, whether in use or not.
  uint64_t pool_bytes = 0;
  uint64_t limit_bytes = 0;
  uint64_t largest_free_block_bytes = 0;
  // Freed, and out of reach until streams have caught up.
  uint64_t pending_bytes = 0;
  // Both are zero if the driver did not answer.
  uint64_t device_free_bytes = 0;
  uint64_t device_total_bytes = 0;
  // At most eight, largest first.
  std::vector<Owner> top_owners;
};

// The report in a ResourceExhausted from an Allocator. Nothing for any other status.
std::optional<OutOfMemoryReport> GetOutOfMemoryReport(const absl::Status& status);

namespace internal {

void AttachReport(const OutOfMemoryReport& report, absl::Status& status);

}  // namespace internal
}  // namespace sluice
