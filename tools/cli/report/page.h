#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "tools/cli/json.h"
#include "tools/cli/report/summary.h"

namespace sluice::cli {

// An HTML page that loads nothing else. Every string reaches it as data, and is shown as text.
std::string FormatPage(absl::string_view title, const Summary& summary);

// Each with its "name", "bytes" and "blocks".
Json OwnersJson(const Summary::Moment& moment);

}  // namespace sluice::cli
