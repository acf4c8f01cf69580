// From a file or text to an OptionsProto. Nothing here checks the values: runtime_plan.h does.

#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "common_runtime/runtime/options.pb.h"

namespace sluice::internal {

inline constexpr size_t kLargestOptionsBytes = size_t{256} << 10;

// Returns a file's text, converted to UTF-8 if it starts with a UTF-16 byte-order mark. A file of
// more than `limit_bytes` is InvalidArgument, and the rest of it is not read.
absl::StatusOr<std::string> ReadTextFile(const std::string& path, size_t limit_bytes);

// Reads text format or JSON, as RuntimeOptions::Parse describes. What it ignores goes in
// `warnings`.
absl::StatusOr<OptionsProto> ParseOptions(absl::string_view text,
                                          std::vector<std::string>* warnings = nullptr);

}  // namespace sluice::internal
