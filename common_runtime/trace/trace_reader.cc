#include "common_runtime/trace/trace_reader.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/string_view.h"
#include "absl/strings/strip.h"
#include "common_runtime/trace/csv.h"
#include "common_runtime/trace/line_reader.h"
#include "common_runtime/trace/owner_table.h"
#include "common_runtime/trace/progress_callback.h"
#include "common_runtime/trace/trace.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/base/quote.h"
#include "stream_executor/status_macros.h"

namespace sluice {
namespace {

using internal::AtLine;
using internal::CsvRow;
using internal::LineReader;
using internal::OwnerTable;
using internal::Quote;

// What a trace's header row says about the rows below it.
struct TraceHeader {
  struct Column {
    absl::string_view name;
    size_t index = 0;
  };

  bool is_rmm = false;
  char separator = ',';
  size_t width = 0;
  Column op;
  Column id;
  Column bytes;
  Column stream;
  // Only Sluice's format has these columns, and they are optional.
  std::optional<size_t> tag_index;
  std::optional<size_t> tag_escaped_index;
};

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

// Finds the index of each column of `header` in the current line, which names them all.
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

// Since version 2 of its protocol, a pickle starts with that number.
bool StartsLikePickle(absl::string_view line) {
  return line.size() >= 2 && line[0] == '\x80' && line[1] >= 2 && line[1] <= 5;
}

// Reads up to and including the header, which must be among the first `max_lines`. The lines above
// it are titles, and are skipped.
absl::StatusOr<TraceHeader> ReadTraceHeader(LineReader& lines, uint64_t max_lines) {
  CsvRow row;
  // In case no header comes, this says what the line that was closest to one lacked.
  std::string problem;
  size_t fewest_missing = 3;
  while (lines.number() < max_lines) {
    SLUICE_ASSIGN_OR_RETURN(const bool more, lines.Next());
    if (!more) break;
    if (lines.number() == 1 && StartsLikePickle(lines.line())) {
      return absl::InvalidArgumentError(
          "the file is a Python pickle. If it is a PyTorch memory snapshot, turn it into a trace "
          "with: python -m sluice.convert FILE");
    }
    if (absl::StrContains(lines.line(), '\0')) {
      return absl::InvalidArgumentError(
          "the file is binary or UTF-16, not plain text. Save it as CSV in UTF-8");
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
      // This row looks like an event, which would be lost if it were skipped as a title.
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

// Checks that frees match allocations, and numbers blocks and streams densely.
class TraceBuilder {
 public:
  struct Call {
    uint64_t id;
    uint64_t bytes;
    uint64_t stream;
    // An error about a later call cites this line.
    uint32_t line;
    // An allocation's tag, which may be empty. Either every allocation has one, or none does.
    std::optional<absl::string_view> tag;
  };

  // With `ids_are_pointers`, the log may have begun late, so the free of an id that it has never
  // named is skipped. `max_streams` is at most 2^16.
  TraceBuilder(bool ids_are_pointers, uint32_t max_streams)
      : ids_are_pointers_(ids_are_pointers), max_streams_(max_streams) {}

  // After an error the builder is of no further use.
  absl::Status Allocate(const Call& call);
  absl::Status Free(const Call& call);
  void Fail(uint64_t bytes) { trace_.failed_requests.push_back({bytes, trace_.events.size()}); }

  Trace Finish() &&;

 private:
  static constexpr uint32_t kFreed = UINT32_MAX;

  // The latest call that named an id. Only pointers are remembered after their free.
  struct Mention {
    uint32_t allocation = kFreed;  // An index into the events.
    uint32_t line = 0;
  };

  absl::Status Append(const Call& call, uint32_t block, bool is_free);
  std::string Name(uint64_t id) const;

  const bool ids_are_pointers_;
  const uint32_t max_streams_;
  Trace trace_;
  OwnerTable tags_;
  uint64_t live_bytes_ = 0;
  absl::flat_hash_map<uint64_t, Mention> ids_;
  absl::flat_hash_map<uint64_t, uint16_t> streams_;
  std::vector<uint32_t> spare_blocks_;
};

absl::Status TraceBuilder::Allocate(const Call& call) {
  Mention& mention = ids_[call.id];
  if (mention.allocation != kFreed) {
    return absl::InvalidArgumentError(absl::StrCat(
        Name(call.id), " is allocated again, but is still live from line ", mention.line));
  }
  if (__builtin_add_overflow(live_bytes_, call.bytes, &live_bytes_)) {
    return absl::InvalidArgumentError(
        absl::StrCat("with these ", call.bytes, " bytes, the live blocks' sum overflows 64 bits"));
  }
  trace_.peak_live_bytes = std::max(trace_.peak_live_bytes, live_bytes_);
  mention = {static_cast<uint32_t>(trace_.events.size()), call.line};
  if (call.tag.has_value()) trace_.allocation_tags.push_back(tags_.Add(*call.tag));

  if (spare_blocks_.empty()) return Append(call, trace_.block_count++, /*is_free=*/false);
  const uint32_t block = spare_blocks_.back();
  spare_blocks_.pop_back();
  return Append(call, block, /*is_free=*/false);
}

absl::Status TraceBuilder::Free(const Call& call) {
  const auto entry = ids_.find(call.id);
  if (entry == ids_.end()) {
    if (!ids_are_pointers_) {
      return absl::InvalidArgumentError(absl::StrCat(
          Name(call.id), " is freed, but is not live: it was freed already, or never allocated"));
    }
    ids_[call.id] = {kFreed, call.line};
    ++trace_.skipped_frees;
    return absl::OkStatus();
  }
  Mention& mention = entry->second;
  if (mention.allocation == kFreed) {
    return absl::InvalidArgumentError(
        absl::StrCat(Name(call.id), " was freed already, on line ", mention.line));
  }
  const TraceEvent allocation = trace_.events[mention.allocation];
  if (call.bytes != allocation.bytes) {
    return absl::InvalidArgumentError(absl::StrCat(Name(call.id), " is freed with ", call.bytes,
                                                   " bytes, but line ", mention.line,
                                                   " allocated it with ", allocation.bytes));
  }
  if (ids_are_pointers_) {
    mention = {kFreed, call.line};
  } else {
    ids_.erase(entry);
  }
  live_bytes_ -= call.bytes;
  spare_blocks_.push_back(allocation.block);
  return Append(call, allocation.block, /*is_free=*/true);
}

Trace TraceBuilder::Finish() && {
  if (!trace_.allocation_tags.empty()) trace_.tags = tags_.names();
  return std::move(trace_);
}

absl::Status TraceBuilder::Append(const Call& call, uint32_t block, bool is_free) {
  const auto [stream, is_new] = streams_.try_emplace(call.stream, trace_.stream_count);
  if (is_new && ++trace_.stream_count > max_streams_) {
    return absl::OutOfRangeError(
        absl::StrCat("the trace has more than the limit of ", max_streams_, " streams"));
  }
  trace_.events.push_back({call.bytes, block, stream->second, is_free});
  return absl::OkStatus();
}

std::string TraceBuilder::Name(uint64_t id) const {
  return ids_are_pointers_ ? absl::StrCat("pointer 0x", absl::Hex(id)) : absl::StrCat("id ", id);
}

constexpr absl::string_view kNull = "(nil)";

absl::StatusOr<uint64_t> ReadDecimal(const CsvRow& row, const TraceHeader& header,
                                     const TraceHeader::Column& column) {
  absl::StatusOr<uint64_t> value = internal::ParseWholeNumber(row[column.index], header.separator);
  if (value.ok()) return value;
  return absl::InvalidArgumentError(absl::StrCat(column.name, " ", value.status().message()));
}

absl::StatusOr<uint64_t> ReadPointer(const CsvRow& row, const TraceHeader::Column& column) {
  const absl::string_view text = row[column.index];
  if (absl::EqualsIgnoreCase(text, kNull)) return 0;
  if (uint64_t value = 0; absl::SimpleHexAtoi(text, &value)) return value;
  return absl::InvalidArgumentError(absl::StrCat(
      column.name, " ", Quote(text), " is not a 64-bit hexadecimal number, such as 0x7f00"));
}

absl::StatusOr<bool> IsTagEscaped(const CsvRow& row, const TraceHeader& header) {
  if (!header.tag_escaped_index.has_value() || row[*header.tag_escaped_index].empty()) return false;
  SLUICE_ASSIGN_OR_RETURN(const uint64_t flag,
                          ReadDecimal(row, header, {"tag_escaped", *header.tag_escaped_index}));
  return flag != 0;
}

absl::Status AddSluiceRow(const CsvRow& row, const TraceHeader& header, uint32_t line,
                          TraceBuilder& builder) {
  const absl::string_view op = row[header.op.index];
  const bool is_free = absl::EqualsIgnoreCase(op, "free");
  if (!is_free && !absl::EqualsIgnoreCase(op, "alloc")) {
    return absl::InvalidArgumentError(absl::StrCat("op ", Quote(op), " is not 'alloc' or 'free'"));
  }
  TraceBuilder::Call call{.line = line};
  SLUICE_ASSIGN_OR_RETURN(call.id, ReadDecimal(row, header, header.id));
  SLUICE_ASSIGN_OR_RETURN(call.bytes, ReadDecimal(row, header, header.bytes));
  SLUICE_ASSIGN_OR_RETURN(call.stream, ReadDecimal(row, header, header.stream));
  if (is_free) return builder.Free(call);
  if (!header.tag_index.has_value()) return builder.Allocate(call);
  SLUICE_ASSIGN_OR_RETURN(const bool is_escaped, IsTagEscaped(row, header));
  // A spreadsheet may have dropped the apostrophe already.
  const absl::string_view cell = absl::StripPrefix(row[*header.tag_index], is_escaped ? "'" : "");
  const std::string tag = absl::StrReplaceAll(cell, {{"\"\"", "\""}});
  call.tag = tag;
  return builder.Allocate(call);
}

absl::Status AddRmmRow(const CsvRow& row, const TraceHeader& header, uint32_t line,
                       TraceBuilder& builder) {
  const absl::string_view action = row[header.op.index];
  const bool is_free = absl::EqualsIgnoreCase(action, "free");
  if (!is_free && !absl::EqualsIgnoreCase(action, "allocate")) {
    if (absl::EqualsIgnoreCase(action, "allocate failure")) {
      builder.Fail(ReadDecimal(row, header, header.bytes).value_or(0));
      return absl::OkStatus();
    }
    return absl::InvalidArgumentError(
        absl::StrCat("Action ", Quote(action), " is not 'allocate', 'free' or 'allocate failure'"));
  }
  const absl::string_view stream = row[header.stream.index];
  const bool is_pointer =
      absl::StartsWithIgnoreCase(stream, "0x") || absl::EqualsIgnoreCase(stream, kNull);
  TraceBuilder::Call call{.line = line};
  SLUICE_ASSIGN_OR_RETURN(call.id, ReadPointer(row, header.id));
  SLUICE_ASSIGN_OR_RETURN(call.bytes, ReadDecimal(row, header, header.bytes));
  SLUICE_ASSIGN_OR_RETURN(call.stream, is_pointer ? ReadPointer(row, header.stream)
                                                  : ReadDecimal(row, header, header.stream));
  if (call.id != 0) return is_free ? builder.Free(call) : builder.Allocate(call);
  // Null stands for any number of empty blocks, which never reach an allocator.
  if (is_free || call.bytes == 0) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("an allocation of ", call.bytes, " bytes has a null Pointer"));
}

absl::Status AddRow(const CsvRow& row, const TraceHeader& header, uint32_t line,
                    TraceBuilder& builder) {
  if (row.cells().empty()) return absl::OkStatus();
  // The row's cells may have shifted, as they do after a 1,024 that is not in quotes.
  if (row.cells().size() > header.width) {
    return absl::InvalidArgumentError(
        absl::StrCat("the row has ", row.cells().size(), " cells, but the header has ",
                     header.width, ". Name every column, and quote a cell that holds a separator"));
  }
  return header.is_rmm ? AddRmmRow(row, header, line, builder)
                       : AddSluiceRow(row, header, line, builder);
}

absl::Status TooManyRowsError(const TraceLimits& limits) {
  return absl::OutOfRangeError(absl::StrCat("the trace has more than the limit of ", limits.rows,
                                            " rows. Keep only its first part"));
}

// Counting lines is several times quicker than parsing them and takes no memory, so a file that is
// too large is refused this way first. A pipe cannot be read twice, so its count is zero.
absl::StatusOr<uint64_t> CountLines(const std::string& path, const TraceLimits& limits,
                                    uint64_t last_line, const ProgressCallback& progress) {
  struct stat info{};
  if (stat(path.c_str(), &info) != 0 || !S_ISREG(info.st_mode)) return 0;
  SLUICE_ASSIGN_OR_RETURN(LineReader lines,
                          LineReader::Open(path, limits.line_bytes, limits.file_bytes));
  while (lines.number() <= last_line) {
    SLUICE_ASSIGN_OR_RETURN(const bool more, lines.Next());
    if (!more) return lines.number();
    if (progress && lines.number() % kLinesPerProgressCall == 0) progress(lines.number(), 0);
  }
  return TooManyRowsError(limits);
}

absl::StatusOr<Trace> Read(const std::string& path, const TraceLimits& limits,
                           const ProgressCallback& progress) {
  SLUICE_ASSIGN_OR_RETURN(LineReader lines,
                          LineReader::Open(path, limits.line_bytes, limits.file_bytes));
  SLUICE_ASSIGN_OR_RETURN(const TraceHeader header, ReadTraceHeader(lines, limits.header_line));
  const uint64_t last_line = lines.number() + limits.rows;
  SLUICE_ASSIGN_OR_RETURN(const uint64_t line_count, CountLines(path, limits, last_line, progress));

  TraceBuilder builder(/*ids_are_pointers=*/header.is_rmm, limits.streams);
  CsvRow row;
  while (true) {
    SLUICE_ASSIGN_OR_RETURN(const bool more, lines.Next());
    if (!more) return std::move(builder).Finish();
    const uint64_t line = lines.number();
    if (line > last_line) return TooManyRowsError(limits);
    if (progress && line % kLinesPerProgressCall == 0) progress(line, line_count);
    SLUICE_RETURN_IF_ERROR(row.Read(lines, header.separator));
    const absl::Status status = AddRow(row, header, static_cast<uint32_t>(line), builder);
    if (!status.ok()) return AtLine(line, status);
  }
}

}  // namespace

absl::StatusOr<Trace> ReadTrace(const std::string& path, const TraceLimits& limits,
                                const ProgressCallback& progress) {
  absl::StatusOr<Trace> trace = Read(path, limits, progress);
  if (!trace.ok()) return internal::WithContext(internal::ShowPath(path), trace.status());
  return trace;
}

}  // namespace sluice
