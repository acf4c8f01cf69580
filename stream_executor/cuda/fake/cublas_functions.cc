// The fake cuBLAS's handles, and its table of symbols.

#include <cstddef>
#include <cstdint>

#include "absl/base/no_destructor.h"
#include "cublas_v2.h"
#include "cuda.h"
#include "stream_executor/cuda/fake/blas_call.h"
#include "stream_executor/cuda/fake/call.h"
#include "stream_executor/cuda/fake/functions.h"
#include "stream_executor/cuda/fake/state.h"

namespace sluice::cuda::fake {
namespace {

// It is not charged to the device.
constexpr uint64_t kBytesToCreateAHandle = 8 << 20;

const char* GetStatusName(cublasStatus_t status) {
  switch (status) {
    case CUBLAS_STATUS_ALLOC_FAILED:
      return "CUBLAS_STATUS_ALLOC_FAILED";
    case CUBLAS_STATUS_INVALID_VALUE:
      return "CUBLAS_STATUS_INVALID_VALUE";
    case CUBLAS_STATUS_NOT_SUPPORTED:
      return "CUBLAS_STATUS_NOT_SUPPORTED";
    case CUBLAS_STATUS_EXECUTION_FAILED:
      return "CUBLAS_STATUS_EXECUTION_FAILED";
    default:
      return "a status that the fake does not give";
  }
}

cublasStatus_t Create(cublasHandle_t* handle) {
  return ToCublasStatus(Call::Run("cublasCreate", Needs::kContext, [&](Call& call) {
    if (call.state().FreeBytes(*call.context()) < kBytesToCreateAHandle)
      return CUDA_ERROR_OUT_OF_MEMORY;
    *handle = call.state().blas_handles.Insert({call.context()});
    return CUDA_SUCCESS;
  }));
}

cublasStatus_t Destroy(cublasHandle_t handle) {
  auto destroy = [&](Call& call, BlasHandle& blas) {
    for (Capture& capture : call.state().captures) {
      capture.invalidated = true;
      call.Misuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                  "it synchronises the device during a capture");
    }
    call.AwaitContext(*blas.context);
    call.state().blas_handles.Erase(handle);
    return CUDA_SUCCESS;
  };
  return OnHandle("cublasDestroy", handle, destroy, Needs::kAnyContext);
}

cublasStatus_t SetStream(cublasHandle_t handle, cudaStream_t stream) {
  return OnHandle("cublasSetStream", handle, [&](Call&, BlasHandle& blas) {
    blas.stream = stream;
    blas.workspace = nullptr;
    return CUDA_SUCCESS;
  });
}

cublasStatus_t GetStream(cublasHandle_t handle, cudaStream_t* stream) {
  return OnHandle("cublasGetStream", handle, [&](Call&, BlasHandle& blas) {
    *stream = blas.stream;
    return CUDA_SUCCESS;
  });
}

cublasStatus_t SetWorkspace(cublasHandle_t handle, void* workspace, size_t bytes) {
  return OnHandle("cublasSetWorkspace", handle, [&](Call& call, BlasHandle& blas) {
    const auto address = reinterpret_cast<CUdeviceptr>(workspace);
    if (address % 256 != 0 || !call.state().CanAccess(blas.context, address, bytes)) {
      return call.Misuse(CUDA_ERROR_INVALID_VALUE, "the workspace is misaligned or not allocated");
    }
    blas.workspace = workspace;
    return CUDA_SUCCESS;
  });
}

cublasStatus_t SetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  return OnHandle("cublasSetMathMode", handle, [&](Call&, BlasHandle& blas) {
    blas.math_mode = mode;
    return CUDA_SUCCESS;
  });
}

cublasStatus_t GetMathMode(cublasHandle_t handle, cublasMath_t* mode) {
  return OnHandle("cublasGetMathMode", handle, [&](Call&, BlasHandle& blas) {
    *mode = blas.math_mode;
    return CUDA_SUCCESS;
  });
}

cublasStatus_t SetPointerMode(cublasHandle_t handle, cublasPointerMode_t mode) {
  return OnHandle("cublasSetPointerMode", handle, [&](Call&, BlasHandle& blas) {
    blas.pointer_mode = mode;
    return CUDA_SUCCESS;
  });
}

BlasExports AllExports() {
  BlasExports exports;
  SLUICE_FAKE_BLAS_EXPORT(cublasCreate_v2, Create);
  SLUICE_FAKE_BLAS_EXPORT(cublasDestroy_v2, Destroy);
  SLUICE_FAKE_BLAS_EXPORT(cublasGetMathMode, GetMathMode);
  SLUICE_FAKE_BLAS_EXPORT(cublasGetStatusName, GetStatusName);
  SLUICE_FAKE_BLAS_EXPORT(cublasGetStream_v2, GetStream);
  SLUICE_FAKE_BLAS_EXPORT(cublasSetMathMode, SetMathMode);
  SLUICE_FAKE_BLAS_EXPORT(cublasSetPointerMode_v2, SetPointerMode);
  SLUICE_FAKE_BLAS_EXPORT(cublasSetStream_v2, SetStream);
  SLUICE_FAKE_BLAS_EXPORT(cublasSetWorkspace_v2, SetWorkspace);
  ExportBlasRoutines(exports);
  ExportBlasLt(exports);
  return exports;
}

}  // namespace

void* FindCublasSymbol(const char* symbol) {
  static const absl::NoDestructor<BlasExports> exports(AllExports());
  const auto found = exports->find(symbol);
  return found != exports->end() ? found->second : nullptr;
}

}  // namespace sluice::cuda::fake
