#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace sluice::internal {

// Reads a whole number as a spreadsheet may write it, if that is exact and has one meaning: 1024,
// 1024.0, 1,024, 1.048.576, 1 024 or 1.024E+03. An error quotes `text` and goes on to say what is
// wrong with it.
//
// `separator` is the file's. Where commas separate cells, a point marks decimals. Elsewhere either
// mark may, which leaves 1.000 and 1,000 ambiguous.
absl::StatusOr<uint64_t> ParseWholeNumber(absl::string_view text, char separator);

}  // namespace sluice::internal
