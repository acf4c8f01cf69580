#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace sluice::internal {

// Gives the file at `path` these contents, or leaves it as it was. An existing file keeps its
// permissions, a link to one is followed, and a device, a pipe or the file of standard output or
// error is written in place. An error names the file.
absl::Status ReplaceFile(const std::string& path, absl::string_view contents);

}  // namespace sluice::internal
