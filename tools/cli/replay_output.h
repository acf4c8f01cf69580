// What `sluice replay` prints. A table is for people, and its layout may change. JSON is for
// programs: keys may be added, but are never renamed or removed.

#pragma once

#include <cstdint>
#include <string>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "common_runtime/trace/replay.h"
#include "common_runtime/trace/trace.h"
#include "tools/cli/comparison.h"

namespace sluice::cli {

// What was replayed, and on what.
struct ReplaySetting {
  const Trace& trace;
  std::string path;
  std::string platform;
  std::string device;
  uint64_t limit_bytes = 0;
};

std::string ReplayTable(const ReplaySetting& setting, absl::string_view allocator,
                        const ReplayResult& result);
std::string ReplayJson(const ReplaySetting& setting, absl::string_view allocator,
                       const ReplayResult& result);

std::string ComparisonTable(const ReplaySetting& setting, absl::Span<const Contender> contenders);
std::string ComparisonJson(const ReplaySetting& setting, absl::Span<const Contender> contenders);

}  // namespace sluice::cli
