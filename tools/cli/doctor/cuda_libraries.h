#pragma once

#include <vector>

#include "tools/cli/doctor/library.h"

namespace sluice::cli {

// Defined by with_cuda.cc or without_cuda.cc, as the build selects.
std::vector<Library> FindCudaLibraries();

}  // namespace sluice::cli
