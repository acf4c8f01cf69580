#pragma once

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "common_runtime/trace/trace.h"
#include "stream_executor/executor.h"
#include "stream_executor/platform_manager.h"
#include "tools/cli/replay_flags.h"

namespace sluice::cli {

// The device that a trace is replayed on.
struct Testbed {
  // A host device is made large enough for `trace`.
  static absl::StatusOr<Testbed> Create(const ReplayFlags& flags, const Trace& trace);

  std::unique_ptr<PlatformManager> platforms;
  Executor& executor;
  // From the flags, or else the device's memory.
  uint64_t limit_bytes = 0;
};

}  // namespace sluice::cli
