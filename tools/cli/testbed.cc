#include "tools/cli/testbed.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "common_runtime/trace/trace.h"
#include "stream_executor/builtins/builtins.h"
#include "stream_executor/executor.h"
#include "stream_executor/host/host_platform.h"
#include "stream_executor/platform.h"
#include "stream_executor/platform_manager.h"
#include "stream_executor/status_macros.h"
#include "tools/cli/replay_flags.h"

namespace sluice::cli {
namespace {

// It costs only addresses, of which a process has 128 TiB. The factor is room for fragmentation.
uint64_t HostDeviceBytes(const ReplayFlags& flags, const Trace& trace) {
  constexpr uint64_t kSmallest = uint64_t{1} << 40;
  constexpr uint64_t kLargest = 64 * kSmallest;
  const uint64_t wanted = 16 * std::min(trace.peak_live_bytes, kLargest);
  return std::clamp(std::max(wanted, flags.limit_bytes.value_or(0)), kSmallest, kLargest);
}

}  // namespace

absl::StatusOr<Testbed> Testbed::Create(const ReplayFlags& flags, const Trace& trace) {
  auto platforms = std::make_unique<PlatformManager>();
  platforms->Register(host::CreatePlatform({.memory_bytes = HostDeviceBytes(flags, trace)}));
  SLUICE_RETURN_IF_ERROR(RegisterBuiltins(*platforms));
  SLUICE_ASSIGN_OR_RETURN(Platform* const platform, platforms->Find(flags.platform));
  SLUICE_ASSIGN_OR_RETURN(Executor* const executor, platform->GetExecutor(0));
  return Testbed{std::move(platforms), *executor,
                 flags.limit_bytes.value_or(executor->description().memory_bytes)};
}

}  // namespace sluice::cli
