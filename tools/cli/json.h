#pragma once

#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

namespace sluice::cli {

// `text` as a JSON string, with its quotes. A byte that is not part of valid UTF-8 becomes U+FFFD.
std::string JsonString(absl::string_view text);

// A JSON value, kept as its indented text. Members stay in their order.
class Json {
 public:
  using Members = std::vector<std::pair<absl::string_view, Json>>;

  static Json Object(const Members& members);
  static Json Array(const std::vector<Json>& elements);
  // The array of `convert` applied to each of `values`.
  template <typename Values, typename Convert>
  static Json ArrayOf(const Values& values, Convert convert) {
    std::vector<Json> elements;
    elements.reserve(values.size());
    for (const auto& value : values) elements.push_back(convert(value));
    return Array(elements);
  }
  // With one decimal. `value` is finite.
  static Json Decimal(double value);
  static Json StringOrNull(absl::string_view text) { return text.empty() ? Json() : Json(text); }

  // Null.
  Json() = default;
  // NOLINTBEGIN(google-explicit-constructor): lets a list of members read as JSON does.
  Json(bool value) : text_(value ? "true" : "false") {}
  template <typename Integer, typename = std::enable_if_t<std::is_integral_v<Integer>>>
  Json(Integer value) : text_(absl::StrCat(value)) {}
  Json(absl::string_view value) : text_(JsonString(value)) {}
  Json(const std::string& value) : text_(JsonString(value)) {}
  Json(const char* value) : text_(JsonString(value)) {}
  template <typename T>
  Json(const std::optional<T>& value) : Json(value.has_value() ? Json(*value) : Json()) {}
  // NOLINTEND(google-explicit-constructor)

  // It ends in a newline.
  std::string ToString() const { return text_ + '\n'; }

 private:
  static Json FromText(std::string text);

  std::string text_ = "null";
};

}  // namespace sluice::cli
