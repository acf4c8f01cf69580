#include "tools/cli/replay_command.h"

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "common_runtime/trace/replay.h"
#include "common_runtime/trace/trace.h"
#include "common_runtime/trace/trace_reader.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/base/quote.h"
#include "stream_executor/executor.h"
#include "tools/cli/command.h"
#include "tools/cli/comparison.h"
#include "tools/cli/json_output.h"
#include "tools/cli/progress.h"
#include "tools/cli/testbed.h"

namespace sluice::cli {
namespace {

using internal::FormatBytes;

std::string SettingRows(const ReplaySetting& setting) {
  std::string table;
  AddRow(table, "trace", internal::ShowPath(setting.path));
  AddRow(table, "events", setting.trace.events.size());
  AddRow(table, "streams", setting.trace.stream_count);
  if (setting.trace.skipped_frees > 0) {
    AddRow(table, "skipped frees", setting.trace.skipped_frees,
           " (allocated before logging began)");
  }
  AddFailedRequestsRow(table, setting.trace.failed_requests);
  AddRow(table, "platform", setting.platform, " (", setting.device, ")");
  AddRow(table, "limit", FormatBytes(setting.limit_bytes));
  return table;
}

std::string FirstPass(const ReplayResult& result) {
  return absl::StrFormat("%.3f ms", absl::ToDoubleMilliseconds(result.first_pass_time));
}

std::string PerCall(const ReplayResult& result) {
  return absl::StrFormat("%.1f ns", result.ns_per_call);
}

// The size is exact, so that it can be given to --limit.
std::string FormatCard(std::optional<uint64_t> bytes) {
  return bytes.has_value() ? absl::StrCat(*bytes >> 20, " MiB") : "none";
}

std::string ContenderRow(const Contender& contender) {
  const std::string name = absl::StrFormat("%-12s", contender.allocator);
  if (!contender.result.ok()) {
    return absl::StrCat(name, "   failed: ", contender.result.status().message(), "\n");
  }
  const ReplayResult& result = *contender.result;
  const std::string start =
      absl::StrFormat("%s%16s", name, FormatCard(contender.smallest_card_bytes));
  if (!result.completed) {
    return absl::StrCat(start, "   out of memory at event ", result.failed_event, "\n");
  }
  const std::string ratio =
      result.peak_live_bytes == 0
          ? "-"
          : absl::StrFormat("%.2fx", static_cast<double>(result.peak_reserved_bytes) /
                                         static_cast<double>(result.peak_live_bytes));
  return absl::StrFormat("%s%16s%12s%14s%14s\n", start, FormatBytes(result.peak_reserved_bytes),
                         ratio, FirstPass(result), PerCall(result));
}

std::string Conclusion(absl::Span<const Contender> contenders) {
  const std::optional<uint64_t> smallest = SmallestCard(contenders);
  if (!smallest.has_value()) return "No allocator fits the trace on this device.\n";
  std::vector<absl::string_view> names;
  for (const Contender& contender : contenders) {
    if (!contender.is_ideal && contender.smallest_card_bytes == smallest)
      names.push_back(contender.allocator);
  }
  return absl::StrCat("The smallest card that fits has ", FormatCard(smallest),
                      " free, besides contexts and libraries (", absl::StrJoin(names, ", "),
                      ").\n");
}

std::string ReplayTable(const ReplaySetting& setting, absl::string_view allocator,
                        const ReplayResult& result) {
  std::string table = SettingRows(setting);
  AddRow(table, "allocator", allocator);
  if (result.completed) {
    AddRow(table, "completed", "yes");
    AddRow(table, "peak live", FormatBytes(result.peak_live_bytes));
  } else {
    AddRow(table, "completed", "no: out of memory at event ", result.failed_event);
    AddRow(table, "cause", result.failure);
    AddRow(table, "peak live", FormatBytes(result.peak_live_bytes), " (the whole trace needs ",
           FormatBytes(setting.trace.peak_live_bytes), ")");
  }
  AddRow(table, "peak reserved", FormatBytes(result.peak_reserved_bytes));
  AddRow(table, "first pass", FirstPass(result));
  AddRow(table, "per call", PerCall(result));
  return table;
}

std::string ComparisonTable(const ReplaySetting& setting, absl::Span<const Contender> contenders) {
  std::string table = SettingRows(setting);
  AddRow(table, "peak live", FormatBytes(setting.trace.peak_live_bytes));
  absl::StrAppendFormat(&table, "\n%-12s%16s%16s%12s%14s%14s\n", "allocator", "smallest card",
                        "peak reserved", "over live", "first pass", "per call");
  for (const Contender& contender : contenders) table += ContenderRow(contender);
  absl::StrAppend(&table, "\n", Conclusion(contenders));
  if (setting.platform == "host") {
    table += "That leaves out async and passthrough, whose driver on host is an ideal one.\n";
  }
  return table;
}

Outcome ReplayOnOne(const ReplayRequest& request, const ReplaySetting& setting, Executor& executor,
                    Progress& progress) {
  const AllocatorChoice& allocator = request.testbed.allocator;
  const absl::StatusOr<ReplayResult> result = allocator.Replay(
      setting.trace, executor, setting.limit_bytes, {.progress = progress.For("Replaying")});
  if (!result.ok()) return Outcome::Failure(result.status());
  const auto format = request.wants_json ? ReplayJson : ReplayTable;
  return {result->completed ? kExitSuccess : kExitFailure,
          format(setting, allocator.name, *result)};
}

Outcome ReplayOnAll(const ReplayRequest& request, const ReplaySetting& setting, Executor& executor,
                    Progress& progress) {
  const std::vector<Contender> contenders =
      Compare(setting.trace, executor, setting.limit_bytes, progress);
  const bool any_completed = absl::c_any_of(
      contenders, [](const Contender& each) { return each.result.ok() && each.result->completed; });
  const bool any_failed = absl::c_any_of(contenders, [](const Contender& each) {
    return !each.result.ok() && !absl::IsUnimplemented(each.result.status());
  });
  const auto format = request.wants_json ? ComparisonJson : ComparisonTable;
  return {any_completed && !any_failed ? kExitSuccess : kExitFailure, format(setting, contenders)};
}

}  // namespace

Outcome RunReplay(const ReplayRequest& request, const Invocation& invocation) {
  const absl::StatusOr<Trace> trace =
      ReadTrace(invocation.Resolve(request.trace_path), {}, invocation.progress.For("Reading"));
  if (!trace.ok()) return Outcome::BadFile(trace.status());
  const absl::StatusOr<Testbed> testbed = Testbed::Create(request.testbed, *trace);
  if (!testbed.ok()) return Outcome::Failure(testbed.status());

  Executor& executor = testbed->executor;
  const ReplaySetting setting{*trace, request.trace_path, request.testbed.platform,
                              executor.description().name, testbed->limit_bytes};
  const auto replay = request.compares ? ReplayOnAll : ReplayOnOne;
  return replay(request, setting, executor, invocation.progress);
}

}  // namespace sluice::cli
