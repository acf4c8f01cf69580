#include "common_runtime/trace/trace_header.h"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/string_view.h"
#include "common_runtime/trace/csv_row.h"
#include "common_runtime/trace/line_reader.h"
#include "common_runtime/trace/snapshot_format.h"
#include "stream_executor/status_macros.h"

namespace sluice::internal {
namespace {

constexpr TraceHeader kFormats[] = {
    {.is_rmm = false, .op = {"op"}, .id = {"id"}, .bytes = {"bytes"}, .stream = {"stream"}},
    {.is_rmm = true, .op = {"Action"}, .id = {"Pointer"}, .bytes = {"Size"}, .stream = {"Stream"}},
};
constexpr absl::string_view kAdvice =
    "A trace starts with 'op,id,bytes,stream', or with RMM's "
    "'Thread,Time,Action,Pointer,Size,Stream'";

size_t Count(const CsvRow& row, absl::string_view word) {
  return absl::c_count_if(
      row.cells(), [&](absl::string_view cell) { return absl::EqualsIgnoreCase(cell, word); });
}

std::optional<size_t> Find(const CsvRow& row, absl::string_view word) {
  for (size_t index = 0; index < row.cells().size(); ++index) {
    if (absl::EqualsIgnoreCase(row[index], word)) return index;
  }
  return std::nullopt;
}

std::vector<absl::string_view> MissingColumns(const CsvRow& row, const TraceHeader& format) {
  std::vector<absl::string_view> missing;
  for (const TraceHeader::Column& column : {format.op, format.id, format.bytes, format.stream}) {
    if (Count(row, column.name) == 0) missing.push_back(column.name);
  }
  return missing;
}

// The current line has all the columns of `header`.
absl::StatusOr<TraceHeader> PlaceColumns(LineReader& lines, TraceHeader header, char separator) {
  CsvRow row;
  SLUICE_RETURN_IF_ERROR(row.Read(lines, separator));
  header.separator = separator;
  header.width = row.width();
  for (TraceHeader::Column* column : {&header.op, &header.id, &header.bytes, &header.stream}) {
    if (Count(row, column->name) != 1) {
      return AtLine(lines.number(), absl::InvalidArgumentError(absl::StrCat(
                                        "several columns are named '", column->name, "'")));
    }
    column->index = Find(row, column->name).value_or(0);
  }
  if (!header.is_rmm) {
    header.tag_index = Find(row, "tag");
    header.tag_escaped_index = Find(row, "tag_escaped");
    if (!header.tag_escaped_index.has_value()) header.tag_escaped_index = Find(row, "tag escaped");
  }
  return header;
}

}  // namespace

absl::StatusOr<TraceHeader> ReadTraceHeader(LineReader& lines, uint64_t max_lines) {
  CsvRow row;
  // The best explanation so far, in case no header comes.
  std::string problem;
  size_t fewest_missing = 3;
  while (lines.number() < max_lines) {
    SLUICE_ASSIGN_OR_RETURN(const bool more, lines.Next());
    if (!more) break;
    if (absl::StrContains(lines.line(), '\0')) {
      return absl::InvalidArgumentError(
          "the file is binary or UTF-16, not plain text. Save it as CSV in UTF-8");
    }
    if (absl::StartsWith(lines.line(), kSnapshotSignature)) {
      return absl::InvalidArgumentError(
          "it is a snapshot, not a trace. 'sluice report' reads one from a regular file");
    }
    for (const char separator : {',', ';', '\t', '|'}) {
      row.Split(lines.line(), separator);
      for (const TraceHeader& format : kFormats) {
        const std::vector<absl::string_view> missing = MissingColumns(row, format);
        if (missing.empty()) return PlaceColumns(lines, format, separator);
        if (missing.size() >= fewest_missing) continue;
        fewest_missing = missing.size();
        problem = absl::StrCat("line ", lines.number(), ": the header has no column '",
                               absl::StrJoin(missing, "' or '"), "'");
      }
      // Skipping this as a title would lose an event.
      if (row.cells().size() >= 4 && Count(row, "alloc") + Count(row, "allocate") > 0) {
        if (problem.empty()) {
          problem = absl::StrCat("line ", lines.number(), ": an event comes before any header");
        }
        return absl::InvalidArgumentError(absl::StrCat(problem, ". ", kAdvice));
      }
    }
  }
  if (lines.number() == 0) {
    problem = "the file is empty";
  } else if (problem.empty()) {
    problem = absl::StrCat("there is no header up to line ", lines.number());
  }
  return absl::InvalidArgumentError(absl::StrCat(problem, ". ", kAdvice));
}

}  // namespace sluice::internal
