// What `sluice doctor` prints. The text is for people, and its layout may change. JSON is for
// programs: keys may be added, but are never renamed or removed.

#pragma once

#include <string>

#include "tools/cli/doctor/checkup.h"
#include "tools/cli/doctor/machine.h"

namespace sluice::cli {

std::string CheckupText(const Machine& machine, const Checkup& checkup);
std::string CheckupJson(const Machine& machine, const Checkup& checkup);

}  // namespace sluice::cli
