#include <vector>

#include "tools/cli/doctor/cuda_libraries.h"
#include "tools/cli/doctor/library.h"

namespace sluice::cli {

std::vector<Library> FindCudaLibraries() { return {}; }

}  // namespace sluice::cli
