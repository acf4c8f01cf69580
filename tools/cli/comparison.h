// Every allocator on one trace.

#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "common_runtime/trace/replay.h"
#include "common_runtime/trace/trace.h"
#include "stream_executor/executor.h"
#include "tools/cli/progress.h"

namespace sluice::cli {

// Cards are tried in multiples of the smallest page.
inline constexpr uint64_t kCardStepBytes = 2 << 20;

struct Contender {
  absl::string_view allocator;
  // Under the comparison's limit. An error is a failure other than running out of memory.
  absl::StatusOr<ReplayResult> result;
  // Whatever that limit is: one on which a replay completed, where a step less did not. Nothing if
  // the whole device is too small.
  std::optional<uint64_t> smallest_card_bytes;
  // Its figures are those of the Host platform's driver, which wastes nothing, as no card's does.
  bool is_ideal = false;
};

// In the order of AllocatorChoices.
std::vector<Contender> Compare(const Trace& trace, Executor& executor, uint64_t limit_bytes,
                               Progress& progress);

}  // namespace sluice::cli
