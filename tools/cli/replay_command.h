#pragma once

#include "tools/cli/command.h"

namespace sluice::cli {

Command ReplayCommand();

}  // namespace sluice::cli
