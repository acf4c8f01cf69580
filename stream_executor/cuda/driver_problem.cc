#include "stream_executor/cuda/driver_problem.h"

#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/cord.h"
#include "absl/strings/string_view.h"

namespace sluice {
namespace {

constexpr absl::string_view kPayload = "sluice/cuda_driver_problem";

}  // namespace

std::optional<cuda::DriverProblem> cuda::GetDriverProblem(const absl::Status& status) {
  const std::optional<absl::Cord> payload = status.GetPayload(kPayload);
  if (!payload.has_value() || payload->size() != 1) return std::nullopt;
  return static_cast<DriverProblem>((*payload)[0]);
}

absl::Status internal::DriverProblemError(cuda::DriverProblem problem, absl::string_view message) {
  const bool is_broken = problem == cuda::DriverProblem::kTooOld ||
                         problem == cuda::DriverProblem::kKernelModuleMismatch;
  absl::Status error =
      is_broken ? absl::FailedPreconditionError(message) : absl::UnavailableError(message);
  error.SetPayload(kPayload, absl::Cord(std::string(1, static_cast<char>(problem))));
  return error;
}

}  // namespace sluice
