#pragma once

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace sluice::cuda {

// Why the CUDA platform cannot start, or cannot run the program's code. Later releases may add
// values.
enum class DriverProblem : uint8_t {
  // These are Unavailable: the machine has no GPU to offer.
  kNoLibrary,
  kStubLibrary,
  kNoDevice,
  // These are FailedPrecondition: it has a driver that needs mending.
  kTooOld,
  kKernelModuleMismatch,
};

// The problem behind an error from Platform::DeviceCount, Executor::LoadModule or Blas::Create, or
// from a call that wraps one. The last two give kTooOld if the driver is for an earlier major
// version of CUDA than the toolkit of the build. The error's message has the versions that were
// found, and a remedy.
std::optional<DriverProblem> GetDriverProblem(const absl::Status& status);

}  // namespace sluice::cuda

namespace sluice::internal {
absl::Status DriverProblemError(cuda::DriverProblem problem, absl::string_view message);
}  // namespace sluice::internal
