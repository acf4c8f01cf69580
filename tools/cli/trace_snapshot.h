#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "common_runtime/trace/progress_callback.h"
#include "common_runtime/trace/snapshot.h"
#include "common_runtime/trace/trace.h"
#include "stream_executor/executor.h"
#include "tools/cli/allocators.h"

namespace sluice::cli {

// Replays `trace` once, and keeps every event. Running out of memory is the snapshot's refusal.
absl::StatusOr<Snapshot> SnapshotOfReplay(const Trace& trace, const AllocatorChoice& allocator,
                                          Executor& executor, uint64_t limit_bytes,
                                          const ProgressCallback& progress);

}  // namespace sluice::cli
