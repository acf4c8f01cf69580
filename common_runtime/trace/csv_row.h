#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "common_runtime/trace/line_reader.h"

namespace sluice::internal {

// The cells of a row, without the quotes and spaces around them. Quotes inside a cell stay doubled.
// The cells point into the text that was split.
class CsvRow {
 public:
  // False if the last cell opens a quote and does not close it.
  bool Split(absl::string_view text, char separator);

  // Splits the reader's current line, and takes further lines while a quoted cell goes on.
  absl::Status Read(LineReader& lines, char separator);

  // Up to the last that is not empty.
  absl::Span<const absl::string_view> cells() const { return cells_; }
  // Counts the empty cells at the end too.
  size_t width() const { return width_; }
  // Empty past the end of the row.
  absl::string_view operator[](size_t index) const {
    return index < cells_.size() ? cells_[index] : absl::string_view();
  }

 private:
  std::vector<absl::string_view> cells_;
  size_t width_ = 0;
  std::string joined_lines_;
};

}  // namespace sluice::internal
