// The allocators that --allocator can name.

#pragma once

#include <cstdint>
#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "common_runtime/trace/replay.h"
#include "common_runtime/trace/trace.h"
#include "stream_executor/allocator.h"
#include "stream_executor/executor.h"

namespace sluice::cli {

struct AllocatorChoice {
  absl::string_view name;
  // An allocator of device memory that takes it as needed, up to the limit.
  absl::StatusOr<std::shared_ptr<Allocator>> (*create)(Executor& executor, uint64_t limit_bytes);
  // Whether it is the driver that places its blocks.
  bool defers_to_driver = false;

  // Replays `trace` on a new allocator of this kind, whose memory the device then has back.
  absl::StatusOr<ReplayResult> Replay(const Trace& trace, Executor& executor, uint64_t limit_bytes,
                                      const ReplayOptions& options) const;
};

// The first is the default.
absl::Span<const AllocatorChoice> AllocatorChoices();

// On Host the driver is malloc, which writes beside each block, so a block takes up to a page of
// the machine's memory. ResourceExhausted if the trace's blocks would take more than three quarters
// of `host_bytes` before they reach `limit_bytes`, since the system might then kill the process.
absl::Status CheckHostCanHoldBlocks(const Trace& trace, uint64_t limit_bytes, uint64_t host_bytes);

}  // namespace sluice::cli
