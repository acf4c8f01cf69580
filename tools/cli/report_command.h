#pragma once

#include "tools/cli/command.h"

namespace sluice::cli {

Command ReportCommand();

}  // namespace sluice::cli
