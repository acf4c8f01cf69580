#pragma once

#include <string>

#include "absl/types/span.h"
#include "tools/cli/command.h"

namespace sluice::cli {

// `sluice replay`, given the arguments after its name. Returns the exit code.
int RunReplay(absl::Span<const std::string> arguments, const Environment& environment);

}  // namespace sluice::cli
