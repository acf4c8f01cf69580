// The input is a cell.

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string>

#include "absl/log/absl_check.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "absl/strings/strip.h"
#include "common_runtime/trace/whole_number.h"
#include "tools/fuzz/target.h"

namespace sluice::internal {
namespace {

// The value has the digits that were written, less zeros at either end.
void CheckDigits(absl::string_view text, uint64_t value) {
  std::string digits;
  for (const char c : text.substr(0, text.find_first_of("eE"))) {
    if (absl::ascii_isdigit(c) && (c != '0' || !digits.empty())) digits += c;
  }
  absl::string_view rest = digits;
  ABSL_CHECK(value == 0 || absl::ConsumePrefix(&rest, absl::StrCat(value))) << value;
  ABSL_CHECK_EQ(rest.find_first_not_of('0'), rest.npos) << value;
}

// Where commas separate cells, a number in C's notation has C's value.
void CheckAgainstStrtod(const std::string& text, uint64_t value) {
  char* end = nullptr;
  const double expected = std::strtod(text.c_str(), &end);
  if (end == text.c_str() + text.size()) ABSL_CHECK_EQ(static_cast<double>(value), expected);
}

void CheckRoundTrips(uint64_t value) {
  const std::string plain = absl::StrCat(value);
  auto grouped = [&](absl::string_view mark) {
    std::string text = plain;
    for (size_t end = text.size(); end > 3; end -= 3) text.insert(end - 3, mark);
    return text;
  };
  const std::string scientific =
      absl::StrCat(plain.substr(0, 1), ".", plain.substr(1), "E+", plain.size() - 1);
  for (const std::string& text :
       {plain, grouped(","), grouped(".") + ",0", grouped("\u00A0"), scientific}) {
    ABSL_CHECK_EQ(ParseWholeNumber(text, ',').value(), value) << text;
  }
}

void Check(absl::string_view text) {
  const absl::StatusOr<uint64_t> by_comma = ParseWholeNumber(text, ',');
  const absl::StatusOr<uint64_t> by_semicolon = ParseWholeNumber(text, ';');
  for (const absl::StatusOr<uint64_t>& value : {by_comma, by_semicolon}) {
    if (value.ok()) {
      CheckDigits(text, *value);
    } else {
      fuzz::CheckRefusal(value.status());
    }
  }
  if (!by_comma.ok()) return;
  if (by_semicolon.ok()) ABSL_CHECK_EQ(*by_semicolon, *by_comma);
  CheckAgainstStrtod(std::string(text), *by_comma);
  CheckRoundTrips(*by_comma);
}

}  // namespace
}  // namespace sluice::internal

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  sluice::internal::Check(sluice::fuzz::AsText(data, size));
  return 0;
}
