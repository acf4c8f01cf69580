#pragma once

#include "tools/cli/command.h"

namespace sluice::cli {

Command DoctorCommand();

}  // namespace sluice::cli
