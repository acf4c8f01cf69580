#include "common_runtime/trace/csv_row.h"

#include <algorithm>
#include <cstdint>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "common_runtime/trace/line_reader.h"
#include "stream_executor/status_macros.h"

namespace sluice::internal {
namespace {

// The quote that ends a cell whose text starts at `next`, or `end`.
const char* FindClosingQuote(const char* next, const char* end) {
  for (; next != end; ++next) {
    if (*next != '"') continue;
    if (next + 1 == end || next[1] != '"') break;
    ++next;
  }
  return next;
}

}  // namespace

bool CsvRow::Split(absl::string_view text, char separator) {
  cells_.clear();
  width_ = 1;
  const char* const end = text.data() + text.size();
  for (const char* next = text.data(); next != end;) {
    if (*next == separator) {
      ++width_;
      ++next;
      continue;
    }
    if (*next == ' ' || *next == '\t') {
      ++next;
      continue;
    }
    const char* const start = next;
    const char* const quote = *start == '"' ? FindClosingQuote(start + 1, end) : start;
    if (quote == end) return false;
    next = std::find(quote, end, separator);
    absl::string_view cell =
        absl::StripTrailingAsciiWhitespace(absl::string_view(start, next - start));
    // With text after its closing quote, a cell stays as it is for an error to show.
    if (quote != start && quote == &cell.back()) {
      cell = absl::StripAsciiWhitespace(cell.substr(1, cell.size() - 2));
    }
    if (cell.empty()) continue;
    cells_.resize(width_ - 1);
    cells_.push_back(cell);
  }
  return true;
}

absl::Status CsvRow::Read(LineReader& lines, char separator) {
  if (Split(lines.line(), separator)) return absl::OkStatus();

  const uint64_t first_line = lines.number();
  joined_lines_ = lines.line();
  while (joined_lines_.size() <= lines.max_line_bytes()) {
    SLUICE_ASSIGN_OR_RETURN(const bool more, lines.Next());
    if (!more) break;
    absl::StrAppend(&joined_lines_, "\n", lines.line());
    // Splitting the whole row after every line would take quadratic time. A line starts inside a
    // quoted cell, and the count of its quotes does not say where it ends: some may be plain text.
    const bool ends_row = CsvRow().Split(absl::StrCat("\"", lines.line()), separator);
    if (ends_row && Split(joined_lines_, separator)) return absl::OkStatus();
  }
  return AtLine(first_line, absl::InvalidArgumentError("a cell opens a quote and never closes it"));
}

}  // namespace sluice::internal
