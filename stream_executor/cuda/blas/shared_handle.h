#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "cublas_v2.h"
#include "stream_executor/cuda/blas/cublas_library.h"
#include "stream_executor/executor.h"

namespace sluice::cuda {

// A cuBLAS handle whose stream, workspace, math mode and pointer mode are yet to be set. The
// executor's context is current.
//
// Destroying a handle waits for the whole device. So when the last reference goes, which must be
// after the handle's work has finished, it becomes a spare, and a later call here may take it.
absl::StatusOr<std::shared_ptr<cublasContext>> AcquireHandle(
    const std::shared_ptr<const CublasLibrary>& library, Executor& executor);

}  // namespace sluice::cuda
