#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace sluice::cli {

// Reads "4096", "20GiB" or "1.5 gb". KiB to TiB are powers of 1024, and KB to TB of 1000. Rounds
// down to a byte, and refuses a result of zero.
absl::StatusOr<uint64_t> ParseByteSize(absl::string_view text);

}  // namespace sluice::cli
