// The CUDA platform's streams, and the events that they take.

#pragma once

#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "cuda.h"
#include "stream_executor/backend.h"
#include "stream_executor/cuda/backend/transfers.h"
#include "stream_executor/cuda/context.h"

namespace sluice::cuda {

// `kernels` is null, or outlives the stream.
absl::StatusOr<std::unique_ptr<StreamBackend>> NewStream(const Context& context, int priority,
                                                         const TransferKernels* kernels);
absl::StatusOr<std::unique_ptr<StreamBackend>> BorrowStream(
    const Context& context, CUstream stream, const TransferKernels* kernels = nullptr);
absl::StatusOr<std::unique_ptr<EventBackend>> NewEvent(const Context& context, bool timing);
// `event` must be from NewEvent, and keeps the handle.
CUevent EventHandle(EventBackend& event);

// InvalidArgument if `stream` is another context's. It may be capturing.
absl::Status CheckStreamContext(const Context& context, CUstream stream);

}  // namespace sluice::cuda
