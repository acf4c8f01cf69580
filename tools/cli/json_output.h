// All the JSON that the sluice program writes. What --json prints is public, and docs/command.md
// lists it: a key may be added, but is never renamed or removed.
//
// Users' text may hold any bytes. Those that are not UTF-8 become U+FFFD.

#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "common_runtime/trace/replay.h"
#include "common_runtime/trace/trace.h"
#include "tools/cli/comparison.h"
#include "tools/cli/doctor/checkup.h"
#include "tools/cli/doctor/machine.h"
#include "tools/cli/report/summary.h"
#include "tools/cli/testbed.h"

namespace sluice::cli {

// These four return what --json prints, which is indented and ends in a newline.
std::string CheckupJson(const Machine& machine, const Checkup& checkup);
std::string ReplayJson(const ReplaySetting& setting, absl::string_view allocator,
                       const ReplayResult& result);
std::string ComparisonJson(const ReplaySetting& setting, absl::Span<const Contender> contenders);
std::string ReportJson(absl::string_view input, absl::string_view output, const Summary& summary,
                       absl::Span<const FailedRequest> failed);

// Returns the data of a report's page, which is not public. report/types.d.ts describes it.
std::string PageJson(absl::string_view title, const Summary& summary);

}  // namespace sluice::cli
