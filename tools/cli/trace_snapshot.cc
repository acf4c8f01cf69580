#include "tools/cli/trace_snapshot.h"

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "common_runtime/trace/progress_callback.h"
#include "common_runtime/trace/replay.h"
#include "common_runtime/trace/snapshot.h"
#include "common_runtime/trace/trace.h"
#include "stream_executor/executor.h"
#include "stream_executor/status_macros.h"
#include "tools/cli/allocators.h"

namespace sluice::cli {

absl::StatusOr<Snapshot> SnapshotOfReplay(const Trace& trace, const AllocatorChoice& allocator,
                                          Executor& executor, uint64_t limit_bytes,
                                          const ProgressCallback& progress) {
  Snapshot snapshot{.allocator = absl::StrCat("a replay with the ", allocator.name,
                                              " allocator on ", executor.description().name),
                    .limit_bytes = limit_bytes};
  if (!trace.tags.empty()) snapshot.owners = trace.tags;
  snapshot.events.reserve(trace.events.size());

  size_t allocations = 0;
  auto next_owner = [&]() -> uint16_t {
    return trace.tags.empty() ? 0 : trace.allocation_tags[allocations++];
  };
  std::vector<Snapshot::Block> blocks(trace.block_count);
  auto record = [&](const TraceEvent& event, const void* address, uint64_t held_bytes) {
    if (!event.is_free) {
      blocks[event.block] = {reinterpret_cast<uintptr_t>(address), event.bytes, event.stream,
                             next_owner()};
    }
    snapshot.events.push_back({blocks[event.block], held_bytes, event.is_free});
  };
  SLUICE_ASSIGN_OR_RETURN(
      const ReplayResult result,
      allocator.Replay(trace, executor, limit_bytes,
                       {.warm_passes = 0, .progress = progress, .on_event = record}));
  if (!result.completed) {
    snapshot.refusal = {trace.events[result.failed_event - 1].bytes,
                        result.reserved_at_failure_bytes, next_owner(), result.failure};
  }
  return snapshot;
}

}  // namespace sluice::cli
