// The input is a plain text file. trace_reader_fuzzer covers gzip.

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/log/absl_check.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/string_view.h"
#include "absl/strings/strip.h"
#include "common_runtime/trace/line_reader.h"
#include "tools/fuzz/target.h"

namespace sluice::internal {
namespace {

// How much LineReader reads at once.
constexpr size_t kReadBytes = 256 << 10;

// A LineReader must give `expected`, up to the first line that is too long.
void CheckLines(absl::string_view text, const std::vector<std::string>& expected,
                size_t max_line_bytes) {
  const fuzz::MemoryFile file(text);
  LineReader lines = LineReader::Open(file.path(), max_line_bytes, text.size()).value();
  uint64_t number = 0;
  for (absl::string_view line : expected) {
    ++number;
    const absl::StatusOr<bool> more = lines.Next();
    if (line.size() > max_line_bytes) {
      fuzz::CheckRefusal(more.status(), {absl::StatusCode::kOutOfRange});
      ABSL_CHECK(absl::StartsWith(more.status().message(), absl::StrCat("line ", number, ":")));
      return;
    }
    if (number == 1) absl::ConsumePrefix(&line, "\xEF\xBB\xBF");
    ABSL_CHECK(more.value());
    ABSL_CHECK_EQ(lines.line(), line);
    ABSL_CHECK_EQ(lines.number(), number);
  }
  ABSL_CHECK(!lines.Next().value());
}

void Check(absl::string_view text) {
  if (absl::StartsWith(text, "\x1F\x8B") || text.size() >= kReadBytes) return;
  std::vector<std::string> lines =
      absl::StrSplit(absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}}), '\n');
  if (lines.back().empty()) lines.pop_back();
  CheckLines(text, lines, /*max_line_bytes=*/16);

  // Again, below a line that leaves the middle of `text` at the end of the first read.
  const std::string padding(kReadBytes - text.size() / 2 - 1, 'x');
  lines.insert(lines.begin(), padding);
  CheckLines(absl::StrCat(padding, "\n", text), lines, kReadBytes);
}

}  // namespace
}  // namespace sluice::internal

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  sluice::internal::Check(sluice::fuzz::AsText(data, size));
  return 0;
}
