#pragma once

#include <string>

#include "absl/types/span.h"
#include "tools/cli/command.h"

namespace sluice::cli {

// Runs the command that the first argument names, and returns the exit code.
int Run(absl::Span<const std::string> arguments, const Environment& environment);

}  // namespace sluice::cli
