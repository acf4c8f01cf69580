// The one way in which room is made for a request that has been refused.
#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stream_executor/core/executor_core.h"
#include "stream_executor/core/order/reclaimer.h"
#include "stream_executor/device_description.h"
#include "stream_executor/executor.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/out_of_memory.h"
#include "stream_executor/status_macros.h"

namespace sluice::internal {
namespace {

// Other threads may take the room each time, or keep releasing memory that is of no use.
constexpr int kMostAttemptsAtRoom = 16;

// Releasing dropped memory may wait for the device, so it is done only if it could help.
bool CouldDroppedMemoryHelp(ExecutorCore& parts, MemoryKind kind, uint64_t bytes) {
  const uint64_t dropped = parts.reclaimer.pending_bytes();
  if (bytes == 0 || dropped == 0) return false;
  if (kind == MemoryKind::kPinned) return true;
  const absl::StatusOr<MemoryInfo> card = parts.device.backend().GetMemoryInfo();
  return card.ok() && card->free_bytes + dropped >= bytes;
}

}  // namespace

absl::Status RetryMakingRoom(Executor& executor, MemoryKind kind,
                             absl::FunctionRef<absl::Status()> attempt, GiveBack give_back) {
  ExecutorCore& parts = CoreOf(executor);
  Reclaimer& reclaimer = parts.reclaimer;
  for (int attempts = 1;; ++attempts) {
    const uint64_t released_before = reclaimer.released_bytes();
    absl::Status status = attempt();
    if (!absl::IsResourceExhausted(status) || attempts == kMostAttemptsAtRoom) return status;
    if (kind != MemoryKind::kPinned) parts.caches.Shrink();
    SLUICE_ASSIGN_OR_RETURN(const std::optional<Shortfall> shortfall, give_back());
    if (!shortfall.has_value()) return status;
    if (CouldDroppedMemoryHelp(parts, kind, shortfall->bytes)) {
      shortfall->awaits_uses ? reclaimer.ReleaseMemory() : reclaimer.ReleasePassed();
      reclaimer.AwaitOtherReleases();
    }
    reclaimer.AwaitAllocatorsReleases(kind);
    if (!shortfall->may_fit_now && reclaimer.released_bytes() == released_before) return status;
  }
}

}  // namespace sluice::internal
