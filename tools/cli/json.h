#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace sluice::cli {

// `text` as a JSON string, with its quotes. A byte that is not part of valid UTF-8 becomes U+FFFD.
std::string JsonString(absl::string_view text);

}  // namespace sluice::cli
