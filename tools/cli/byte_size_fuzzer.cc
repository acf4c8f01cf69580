// The input is a size.

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/log/absl_check.h"
#include "absl/numeric/int128.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "tools/cli/byte_size.h"
#include "tools/fuzz/target.h"

namespace sluice::cli {
namespace {

// `unit` is in lower case.
uint64_t UnitBytes(absl::string_view unit) {
  if (unit.empty() || unit == "b") return 1;
  size_t power = absl::string_view("kmgt").find(unit[0]);
  ABSL_CHECK(power != unit.npos && (unit.substr(1) == "b" || unit.substr(1) == "ib")) << unit;
  uint64_t bytes = 1;
  for (++power; power > 0; --power) bytes *= unit.size() == 3 ? 1024 : 1000;
  return bytes;
}

// Works out an accepted size as one fraction, if 128 bits hold it.
void CheckValue(absl::string_view text, uint64_t bytes) {
  constexpr int kMostDigits = 26;
  absl::uint128 numerator = 0;
  absl::uint128 denominator = 1;
  int digits = 0;
  bool after_point = false;
  std::string unit;
  for (const char c : text) {
    if (absl::ascii_isdigit(c)) {
      if (++digits > kMostDigits) return;
      numerator = numerator * 10 + (c - '0');
      if (after_point) denominator *= 10;
    } else if (c == '.') {
      ABSL_CHECK(!after_point);
      after_point = true;
    } else if (!absl::ascii_isspace(c)) {
      unit += absl::ascii_tolower(c);
    }
  }
  ABSL_CHECK_EQ(numerator * UnitBytes(unit) / denominator, bytes);
}

void Check(absl::string_view text) {
  const absl::StatusOr<uint64_t> bytes = ParseByteSize(text);
  if (!bytes.ok()) return fuzz::CheckRefusal(bytes.status());
  ABSL_CHECK_GT(*bytes, 0u);
  CheckValue(text, *bytes);
  ABSL_CHECK_EQ(ParseByteSize(absl::StrCat(*bytes)).value(), *bytes);
}

}  // namespace
}  // namespace sluice::cli

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  sluice::cli::Check(sluice::fuzz::AsText(data, size));
  return 0;
}
