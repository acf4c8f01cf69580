#include "tools/cli/json.h"

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/numeric/bits.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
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

// One item to a line, between the two characters of `brackets`.
std::string Enclose(absl::string_view brackets, const std::vector<std::string>& items) {
  if (items.empty()) return std::string(brackets);
  const std::string body = absl::StrReplaceAll(absl::StrJoin(items, ",\n"), {{"\n", "\n  "}});
  return absl::StrCat(brackets.substr(0, 1), "\n  ", body, "\n", brackets.substr(1));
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

Json Json::Object(const Members& members) {
  std::vector<std::string> items;
  items.reserve(members.size());
  for (const auto& [key, value] : members) {
    items.push_back(absl::StrCat(JsonString(key), ": ", value.text_));
  }
  return FromText(Enclose("{}", items));
}

Json Json::Array(const std::vector<Json>& elements) {
  std::vector<std::string> items;
  items.reserve(elements.size());
  for (const Json& element : elements) items.push_back(element.text_);
  const bool is_flat =
      absl::c_none_of(items, [](const std::string& item) { return item[0] == '{'; });
  return FromText(is_flat ? absl::StrCat("[", absl::StrJoin(items, ","), "]")
                          : Enclose("[]", items));
}

Json Json::Decimal(double value) { return FromText(absl::StrFormat("%.1f", value)); }

Json Json::FromText(std::string text) {
  Json json;
  json.text_ = std::move(text);
  return json;
}

}  // namespace sluice::cli
