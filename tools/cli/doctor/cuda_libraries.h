#pragma once

#include <vector>

#include "tools/cli/doctor/library.h"

namespace sluice::cli {

// These are defined by with_cuda.cc or without_cuda.cc, as the build selects.

std::vector<Library> FindCudaLibraries();

// The build's CUDA_VERSION, or zero without CUDA.
int ToolkitVersion();

}  // namespace sluice::cli
