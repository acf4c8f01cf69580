// Mistakes in a launch, and with the status macros. See compile_error_test.bzl.

#include <cstdint>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/kernel.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"

namespace sluice {

void Scale(float* x, float factor);

#ifdef VIEW_OF_THE_SAME_SIZE
using Element = int32_t;
#elif defined(CONST_VIEW_FOR_AN_OUTPUT)
using Element = const float;
#else
using Element = float;
#endif

absl::Status LaunchScale(Stream& stream, const KernelFor<decltype(Scale)>& scale,
                         const DeviceMemory<Element>& x, const absl::StatusOr<float>& given) {
  float factor = 1;
#ifdef ASSIGNMENT_UNDER_A_BARE_IF
  if (x.empty()) SLUICE_ASSIGN_OR_RETURN(factor, given);
#else
  if (x.empty()) {
    SLUICE_ASSIGN_OR_RETURN(factor, given);
  }
#endif
  // This one is a single statement.
  if (factor != 1)
    SLUICE_RETURN_IF_ERROR(stream.Launch(scale, {1, 1}, x, factor));
  else
    return absl::CancelledError();
  return absl::OkStatus();
}

}  // namespace sluice
