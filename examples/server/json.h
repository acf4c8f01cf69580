// Reads JSON that cannot be trusted. A wrong type gives a status or nothing, and never throws.

#pragma once

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "nlohmann/json.hpp"

namespace server {

using Json = nlohmann::json;

// The error for the file or request that `source` names.
template <typename... Parts>
absl::Status Malformed(absl::string_view source, const Parts&... problem) {
  return absl::InvalidArgumentError(absl::StrCat(source, ": ", problem...));
}

// Null if there is no such field, or `object` is not one.
inline const Json& Field(const Json& object, const char* key) {
  static const Json* const null = new Json;
  const auto found = object.find(key);
  return found != object.end() ? *found : *null;
}

inline std::optional<int64_t> IntegerIn(const Json& value, uint64_t least, uint64_t most) {
  if (!value.is_number_unsigned()) return std::nullopt;
  const auto integer = value.get<uint64_t>();
  if (integer < least || integer > most) return std::nullopt;
  return static_cast<int64_t>(integer);
}

inline absl::StatusOr<Json> ReadJsonFile(const std::string& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rb"),
                                                             std::fclose);
  if (file == nullptr) return absl::ErrnoToStatus(errno, absl::StrCat("cannot open ", path));
  Json json = Json::parse(file.get(), /*cb=*/nullptr, /*allow_exceptions=*/false);
  if (!json.is_object()) return Malformed(path, "it is cut off, or is not a JSON object");
  return json;
}

}  // namespace server
