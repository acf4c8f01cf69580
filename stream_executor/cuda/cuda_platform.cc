#include "stream_executor/cuda/cuda_platform.h"

#include <memory>

#include "stream_executor/cuda/driver.h"
#include "stream_executor/cuda/platform_backend.h"
#include "stream_executor/platform.h"

namespace sluice::cuda {

std::unique_ptr<Platform> CreatePlatform() {
  return std::make_unique<Platform>(NewPlatformBackend([] { return OpenDriver("libcuda.so.1"); }));
}

}  // namespace sluice::cuda
