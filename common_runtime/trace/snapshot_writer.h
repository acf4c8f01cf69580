#pragma once

#include <string>

#include "common_runtime/trace/snapshot.h"

namespace sluice {

// The contents of a file that ReadSnapshot reads. No block of `snapshot` is empty.
std::string FormatSnapshot(const Snapshot& snapshot);

}  // namespace sluice
