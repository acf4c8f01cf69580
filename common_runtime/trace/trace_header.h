#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "common_runtime/trace/line_reader.h"

namespace sluice::internal {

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
  // Only in Sluice's format, where they are optional.
  std::optional<size_t> tag_index;
  std::optional<size_t> tag_escaped_index;
};

// Reads up to and including the header, which must be among the first `max_lines`. The lines above
// it are titles, and are skipped.
absl::StatusOr<TraceHeader> ReadTraceHeader(LineReader& lines, uint64_t max_lines);

}  // namespace sluice::internal
