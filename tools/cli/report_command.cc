#include "tools/cli/report_command.h"

#include <sys/stat.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "absl/strings/strip.h"
#include "absl/types/span.h"
#include "common_runtime/trace/progress_callback.h"
#include "common_runtime/trace/replace_file.h"
#include "common_runtime/trace/replay.h"
#include "common_runtime/trace/snapshot.h"
#include "common_runtime/trace/snapshot_reader.h"
#include "common_runtime/trace/trace.h"
#include "common_runtime/trace/trace_reader.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/base/quote.h"
#include "stream_executor/executor.h"
#include "stream_executor/status_macros.h"
#include "tools/cli/command.h"
#include "tools/cli/json_output.h"
#include "tools/cli/report/page.h"
#include "tools/cli/report/summary.h"
#include "tools/cli/testbed.h"

namespace sluice::cli {
namespace {

using internal::FormatBytes;
using internal::ShowPath;

absl::string_view BaseName(absl::string_view path) { return path.substr(path.rfind('/') + 1); }

bool AreSameFile(const std::string& first, const std::string& second) {
  struct stat a{};
  struct stat b{};
  return stat(first.c_str(), &a) == 0 && stat(second.c_str(), &b) == 0 && S_ISREG(a.st_mode) &&
         a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

Snapshot::Refusal LastFailedRequest(const Trace& trace, const Snapshot& replay) {
  const auto [bytes, earlier_events] = trace.failed_requests.back();
  return {
      .bytes = bytes,
      .held_bytes = earlier_events > 0 ? replay.events[earlier_events - 1].held_bytes : 0,
      .message = absl::StrCat("This request failed in the recorded program, and was not replayed.\n"
                              "Failed requests in the log: ",
                              trace.failed_requests.size()),
      .later_events = trace.events.size() - earlier_events};
}

// Replays `trace` once, and keeps every event. The snapshot's refusal is the replay's own, or else
// the last that the recorded program met.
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
  std::vector<Snapshot::PlacedBlock> blocks(trace.block_count);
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
  } else if (!trace.failed_requests.empty()) {
    snapshot.refusal = LastFailedRequest(trace, snapshot);
  }
  return snapshot;
}

std::string SummaryTable(const ReportRequest& request, const Summary& summary,
                         absl::Span<const FailedRequest> failed) {
  std::string table;
  AddRow(table, "page", ShowPath(request.output));
  AddRow(table, "events", summary.events);
  AddRow(table, "peak live", FormatBytes(summary.peak.live_bytes));
  AddRow(table, "peak reserved", FormatBytes(summary.peak_held_bytes));
  AddFailedRequestsRow(table, failed);
  if (summary.refusal.has_value() && !summary.refusal->is_from_log) {
    AddRow(table, "out of memory", "at event ", summary.refusal->moment.event, ", for ",
           FormatBytes(summary.refusal->bytes));
  }
  return table;
}

Outcome WritePage(const ReportRequest& request, const Snapshot& snapshot,
                  absl::Span<const FailedRequest> failed, const Invocation& invocation) {
  const Summary summary = Summarize(snapshot, {}, invocation.progress.For("Drawing"));
  std::string page = FormatPage(PageJson(BaseName(request.input), summary));
  if (request.output == kStandardOutput) return {.out = std::move(page)};
  const absl::Status written = internal::ReplaceFile(invocation.Resolve(request.output), page);
  if (!written.ok()) return Outcome::Failure(written);
  return {.out = request.wants_json ? ReportJson(request.input, request.output, summary, failed)
                                    : SummaryTable(request, summary, failed)};
}

Outcome ReportOnSnapshot(const ReportRequest& request, const Invocation& invocation) {
  if (!request.testbed_flag.empty()) {
    return Outcome::BadUsage(absl::InvalidArgumentError(absl::StrCat(
        request.testbed_flag, " is for a trace, but ", ShowPath(request.input), " is a snapshot")));
  }
  const absl::StatusOr<Snapshot> snapshot =
      ReadSnapshot(invocation.Resolve(request.input), {}, invocation.progress.For("Reading"));
  if (!snapshot.ok()) return Outcome::BadFile(snapshot.status());
  return WritePage(request, *snapshot, {}, invocation);
}

Outcome ReportOnTrace(const ReportRequest& request, const Invocation& invocation) {
  const absl::StatusOr<Trace> trace =
      ReadTrace(invocation.Resolve(request.input), {}, invocation.progress.For("Reading"));
  if (!trace.ok()) return Outcome::BadFile(trace.status());
  const absl::StatusOr<Testbed> testbed = Testbed::Create(request.testbed, *trace);
  if (!testbed.ok()) return Outcome::Failure(testbed.status());
  const absl::StatusOr<Snapshot> snapshot =
      SnapshotOfReplay(*trace, request.testbed.allocator, testbed->executor, testbed->limit_bytes,
                       invocation.progress.For("Replaying"));
  if (!snapshot.ok()) return Outcome::Failure(snapshot.status());
  return WritePage(request, *snapshot, trace->failed_requests, invocation);
}

}  // namespace

std::string DefaultPagePath(absl::string_view input) {
  return absl::StrCat(absl::StripSuffix(BaseName(input), ".gz"), ".html");
}

Outcome RunReport(const ReportRequest& request, const Invocation& invocation) {
  const std::string input = invocation.Resolve(request.input);
  if (AreSameFile(input, invocation.Resolve(request.output))) {
    return Outcome::BadUsage(
        absl::InvalidArgumentError("the page would replace its own input: give another --output"));
  }
  return IsSnapshot(input) ? ReportOnSnapshot(request, invocation)
                           : ReportOnTrace(request, invocation);
}

}  // namespace sluice::cli
