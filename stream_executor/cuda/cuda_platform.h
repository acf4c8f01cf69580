#pragma once

#include <memory>

#include "stream_executor/platform.h"

namespace sluice::cuda {

// The platform named "CUDA", of device type "GPU", over the installed NVIDIA driver (CUDA 12.0 or
// later). The driver is loaded on first use: if it cannot start, Platform::DeviceCount says why
// (see driver_problem.h). A device's primary context is retained by its first GetExecutor.
std::unique_ptr<Platform> CreatePlatform();

}  // namespace sluice::cuda
