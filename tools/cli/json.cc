#include "tools/cli/json.h"

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/numeric/bits.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/string_view.h"

namespace sluice::cli {
namespace {

// The length of the UTF-8 character that starts `text`, or zero if none does.
size_t CharacterLength(absl::string_view text) {
  const auto lead = static_cast<uint8_t>(text.front());
  const size_t length = absl::countl_one(lead);
  if (length == 0) return 1;
  if (length == 1 || length > 4 || length > text.size()) return 0;
  uint32_t code = lead & (0x7F >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xC0) != 0x80) return 0;
    code = code << 6 | (next & 0x3F);
  }
  constexpr uint32_t kSmallest[] = {0x80, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
  return code < kSmallest[length - 2] || code > 0x10FFFF || is_surrogate ? 0 : length;
}

}  // namespace

std::string JsonString(absl::string_view text) {
  std::string json = "\"";
  while (!text.empty()) {
    const auto lead = static_cast<uint8_t>(text.front());
    const size_t length = CharacterLength(text);
    if (length == 0 || lead < ' ') {
      absl::StrAppendFormat(&json, "\\u%04x", length == 0 ? 0xFFFD : lead);
    } else {
      absl::StrAppend(&json, lead == '"' || lead == '\\' ? "\\" : "", text.substr(0, length));
    }
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return json + '"';
}

}  // namespace sluice::cli
