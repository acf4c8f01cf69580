#pragma once

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace sluice::cuda {

// Why the CUDA platform cannot start. Later releases may add values.
enum class DriverProblem : uint8_t {
  // These are Unavailable: the machine has no GPU to offer.
  kNoLibrary,
  kStubLibrary,
  kNoDevice,
  // These are FailedPrecondition: it has a driver that needs mending.
  kTooOld,
  kKernelModuleMismatch,
};

// The problem behind an error from Platform::DeviceCount, or from a call that wraps it. The error's
// message has the versions that were found, and a remedy.
std::optional<DriverProblem> GetDriverProblem(const absl::Status& status);

}  // namespace sluice::cuda

namespace sluice::internal {
absl::Status DriverProblemError(cuda::DriverProblem problem, absl::string_view message);
}  // namespace sluice::internal
