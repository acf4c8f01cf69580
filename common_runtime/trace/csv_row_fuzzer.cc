// The input's first byte chooses the separator, and the rest is a file of rows.

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/log/absl_check.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/string_view.h"
#include "common_runtime/trace/csv_row.h"
#include "common_runtime/trace/line_reader.h"
#include "tools/fuzz/target.h"

namespace sluice::internal {
namespace {

// Writing the cells out in quotes and splitting them again changes nothing.
void CheckRoundTrip(const CsvRow& row, char separator) {
  ABSL_CHECK_LE(row.cells().size(), row.width());
  ABSL_CHECK(row.cells().empty() || !row.cells().back().empty());
  std::string text;
  for (size_t i = 0; i < row.width(); ++i) {
    // A lone quote, as in `5" disk`, cannot be written inside quotes.
    if (absl::StrContains(absl::StrReplaceAll(row[i], {{"\"\"", ""}}), '"')) return;
    if (i > 0) text += separator;
    absl::StrAppend(&text, " \"", absl::StripAsciiWhitespace(row[i]), "\" ");
  }
  CsvRow again;
  ABSL_CHECK(again.Split(text, separator));
  ABSL_CHECK_EQ(again.width(), row.width());
  for (size_t i = 0; i < row.width(); ++i) {
    ABSL_CHECK_EQ(again[i], absl::StripAsciiWhitespace(row[i]));
  }
}

void Check(absl::string_view input) {
  if (input.empty() || absl::StartsWith(input.substr(1), "\x1F\x8B")) return;
  const char separator = ",;\t|"[input[0] & 3];
  const fuzz::MemoryFile file(input.substr(1));
  auto open = [&] { return LineReader::Open(file.path(), input.size(), input.size()).value(); };
  LineReader lines = open();
  LineReader expected_lines = open();
  CsvRow row;
  while (lines.Next().value()) {
    // The slow way to read a row: add lines until it splits.
    ABSL_CHECK(expected_lines.Next().value());
    std::string text(expected_lines.line());
    CsvRow expected;
    while (!expected.Split(text, separator)) {
      if (!expected_lines.Next().value()) return fuzz::CheckRefusal(row.Read(lines, separator));
      absl::StrAppend(&text, "\n", expected_lines.line());
    }
    ABSL_CHECK_OK(row.Read(lines, separator));
    ABSL_CHECK_EQ(lines.number(), expected_lines.number());
    ABSL_CHECK(row.cells() == expected.cells());
    ABSL_CHECK_EQ(row.width(), expected.width());
    CheckRoundTrip(row, separator);
  }
}

}  // namespace
}  // namespace sluice::internal

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  sluice::internal::Check(sluice::fuzz::AsText(data, size));
  return 0;
}
