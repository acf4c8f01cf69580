// What an allocator needs to know about another library's graph capture.

#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/base/optimization.h"
#include "absl/status/statusor.h"
#include "cuda.h"
#include "stream_executor/cuda/driver.h"

namespace sluice::internal {

// Whether recording an event on the stream, or asking for its id, would disturb a capture. That is
// so for a capturing stream, and for the legacy stream while a blocking one captures. The stream's
// context is current.
inline absl::StatusOr<bool> IsInCapture(const cuda::Driver& driver, CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult result = driver.StreamIsCapturing.call(stream, &status);
  if (ABSL_PREDICT_TRUE(result == CUDA_SUCCESS)) return status != CU_STREAM_CAPTURE_STATUS_NONE;
  if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) return true;
  return driver.ToStatus(result, driver.StreamIsCapturing.name);
}

struct OpenCapture {
  uint64_t id = 0;
  CUgraph graph = nullptr;
};

// The capture that `stream` is in. Nothing if no graph will come of it.
absl::StatusOr<std::optional<OpenCapture>> CaptureOf(const cuda::Driver& driver, CUstream stream);

// Makes `graph` keep `object`, for as long as it or one made from it can run. The object is dropped
// as in a host callback.
absl::Status KeepWithGraph(const cuda::Driver& driver, CUgraph graph,
                           std::shared_ptr<const void> object);

// Whether the driver has yet to drop any such object. It does that a moment after a graph has been
// destroyed and its launches have finished, on a thread of its own.
bool DoGraphsKeepAnything();

}  // namespace sluice::internal
