#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace sluice::cli {

struct Flag {
  // With its dashes.
  absl::string_view name;
  bool takes_value = false;
};

struct Arguments {
  // The last value given for each flag; empty for one that takes none.
  absl::flat_hash_map<std::string, std::string> flags;
  std::vector<std::string> operands;
};

// Reads "--flag=value" and "--flag value", anywhere before a "--". Abseil's flags would not do:
// they belong to the process and not to a command, and exit with their own code on an error.
absl::StatusOr<Arguments> ParseArguments(absl::Span<const std::string> arguments,
                                         absl::Span<const Flag> known);

// The only operand, which is not empty. `noun` names it in an error.
absl::StatusOr<std::string> SoleOperand(const Arguments& arguments, absl::string_view noun);

}  // namespace sluice::cli
