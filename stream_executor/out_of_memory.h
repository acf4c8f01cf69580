#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stream_executor/memory_kind.h"

namespace sluice {

class Executor;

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

  // A MemoryPool's figures, as in AllocatorStats.
  struct Pool {
    std::string name;
    uint64_t pool_bytes = 0;
    // These two do not overlap.
    uint64_t bytes_in_use = 0;
    uint64_t sleeping_bytes = 0;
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
  // The pool that refused, and then its siblings, by what they hold: at most eight in all. Empty if
  // it is awake and has none.
  std::vector<Pool> pools;
};

// The report in a ResourceExhausted from an Allocator. Nothing for any other status.
std::optional<OutOfMemoryReport> GetOutOfMemoryReport(const absl::Status& status);

namespace internal {

void AttachReport(const OutOfMemoryReport& report, absl::Status& status);

// What a refused request still lacks, once its maker has given the driver its own idle memory.
struct Shortfall {
  // What the driver would have to supply. Zero if the driver is not the obstacle.
  uint64_t bytes = 0;
  // Whether to wait for the work that still uses dropped memory.
  bool awaits_uses = false;
  // Whether to try again even if nothing has gone back to the driver.
  bool may_fit_now = false;
};

// Gives the driver the caller's own idle memory, if that could help. It returns nothing if no
// memory could, because the request is over a limit.
using GiveBack = absl::FunctionRef<absl::StatusOr<std::optional<Shortfall>>()>;

// Calls `attempt`, and while that is ResourceExhausted makes room and calls it again. It stops when
// no memory has gone back to the driver since the last call, whichever thread would have sent it.
// Room comes from the cheapest source first: the device's caches, then `give_back`, and then
// dropped memory, for which the driver may wait for the device. Inside an allocator the caches are
// left to Allocator, which shrinks them once no lock is held.
absl::Status RetryMakingRoom(Executor& executor, MemoryKind kind,
                             absl::FunctionRef<absl::Status()> attempt, GiveBack give_back);

}  // namespace internal
}  // namespace sluice
