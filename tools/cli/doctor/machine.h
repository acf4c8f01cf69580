#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "stream_executor/cuda/installation.h"
#include "stream_executor/platform.h"
#include "tools/cli/doctor/library.h"

namespace sluice::cli {

// What the doctor examines. A test makes one around the fake driver.
struct Machine {
  // This one. It loads the driver and each library, from where Sluice itself would.
  static absl::StatusOr<Machine> Find();

  Platform& cuda;
  Platform& host;
  cuda::Installation driver;
  std::vector<Library> libraries;
  // The CUDA_VERSION that Sluice was built with, or zero.
  int toolkit_version = 0;
};

}  // namespace sluice::cli
