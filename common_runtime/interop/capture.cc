#include "common_runtime/interop/capture.h"

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "cuda.h"
#include "stream_executor/base/caller.h"
#include "stream_executor/cuda/cleanup.h"
#include "stream_executor/cuda/driver.h"
#include "stream_executor/status_macros.h"

namespace sluice::internal {
namespace {

using cuda::Driver;

std::atomic<int64_t> kept_objects{0};

void Drop(void* reference) {
  const HostCallbackScope scope;
  delete static_cast<std::shared_ptr<const void>*>(reference);
  --kept_objects;
}

}  // namespace

absl::StatusOr<std::optional<OpenCapture>> CaptureOf(const Driver& driver, CUstream stream) {
  CUstreamCaptureStatus state = CU_STREAM_CAPTURE_STATUS_NONE;
  cuuint64_t id = 0;
  CUgraph graph = nullptr;
  const CUresult result =
      driver.StreamGetCaptureInfo.call(stream, &state, &id, &graph, nullptr, nullptr);
  if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) return std::nullopt;
  SLUICE_RETURN_IF_ERROR(driver.ToStatus(result, driver.StreamGetCaptureInfo.name));
  if (state != CU_STREAM_CAPTURE_STATUS_ACTIVE) return std::nullopt;
  return OpenCapture{id, graph};
}

absl::Status KeepWithGraph(const Driver& driver, CUgraph graph,
                           std::shared_ptr<const void> object) {
  auto* reference = new std::shared_ptr<const void>(std::move(object));
  CUuserObject holder = nullptr;
  absl::Status status = driver.Call(&Driver::UserObjectCreate, &holder, reference, Drop, 1,
                                    CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
  if (!status.ok()) {
    delete reference;
    return status;
  }
  ++kept_objects;
  status = driver.Call(&Driver::GraphRetainUserObject, graph, holder, 1, CU_GRAPH_USER_OBJECT_MOVE);
  if (status.ok()) return status;
  cuda::LogCleanupError(driver.Call(&Driver::UserObjectRelease, holder, 1));
  return status;
}

bool DoGraphsKeepAnything() { return kept_objects > 0; }

}  // namespace sluice::internal
