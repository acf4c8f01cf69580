// The fake cuBLAS: handles, and a plain GEMM.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"
#include "cublas_v2.h"
#include "cuda.h"
#include "stream_executor/cuda/fake/call.h"
#include "stream_executor/cuda/fake/functions.h"
#include "stream_executor/cuda/fake/state.h"
#include "stream_executor/float16.h"

namespace sluice::cuda::fake {
namespace {

cublasStatus_t ToCublas(CUresult result) {
  switch (result) {
    case CUDA_SUCCESS:
      return CUBLAS_STATUS_SUCCESS;
    case CUDA_ERROR_OUT_OF_MEMORY:
      return CUBLAS_STATUS_ALLOC_FAILED;
    case CUDA_ERROR_INVALID_VALUE:
      return CUBLAS_STATUS_INVALID_VALUE;
    case CUDA_ERROR_NOT_SUPPORTED:
      return CUBLAS_STATUS_NOT_SUPPORTED;
    default:
      return CUBLAS_STATUS_EXECUTION_FAILED;
  }
}

cublasStatus_t OnHandle(absl::string_view function, cublasHandle_t handle,
                        absl::FunctionRef<CUresult(Call&, BlasHandle&)> body,
                        Needs needs = Needs::kContext) {
  return ToCublas(Call::Run(function, needs, [&](Call& call) {
    return call.With(call.state().blas_handles, handle,
                     [&](BlasHandle& blas) { return body(call, blas); });
  }));
}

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
  return ToCublas(Call::Run("cublasCreate", Needs::kContext, [&](Call& call) {
    *handle = call.state().blas_handles.Insert({call.context()});
    return CUDA_SUCCESS;
  }));
}

cublasStatus_t Destroy(cublasHandle_t handle) {
  auto destroy = [&](Call& call, BlasHandle& blas) {
    call.AwaitContext(*blas.context);
    call.state().blas_handles.Erase(handle);
    return CUDA_SUCCESS;
  };
  return OnHandle("cublasDestroy", handle, destroy, Needs::kContextToCleanUp);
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

// A column-major matrix, as a GEMM sees it after any transposition.
struct GemmOperand {
  int64_t IndexOf(int64_t row, int64_t column) const {
    return operation == CUBLAS_OP_N ? column * stride + row : row * stride + column;
  }

  bool Holds(int64_t rows, int64_t columns) const {
    return stride >= std::max<int64_t>(1, operation == CUBLAS_OP_N ? rows : columns);
  }

  float Get(int64_t row, int64_t column) const {
    const int64_t i = IndexOf(row, column);
    if (type == CUDA_R_16F) return static_cast<float>(static_cast<Half*>(data)[i]);
    if (type == CUDA_R_16BF) return static_cast<float>(static_cast<BFloat16*>(data)[i]);
    return static_cast<float*>(data)[i];
  }

  void Set(int64_t row, int64_t column, float value) const {
    const int64_t i = IndexOf(row, column);
    if (type == CUDA_R_16F) {
      static_cast<Half*>(data)[i] = Half(value);
    } else if (type == CUDA_R_16BF) {
      static_cast<BFloat16*>(data)[i] = BFloat16(value);
    } else {
      static_cast<float*>(data)[i] = value;
    }
  }

  void* data;
  cudaDataType type;
  int64_t stride;
  cublasOperation_t operation;
};

void Multiply(int64_t m, int64_t n, int64_t k, float alpha, const GemmOperand& a,
              const GemmOperand& b, float beta, const GemmOperand& c) {
  for (int64_t column = 0; column < n; ++column) {
    for (int64_t row = 0; row < m; ++row) {
      float sum = 0;
      for (int64_t i = 0; i < k && alpha != 0; ++i) sum += a.Get(row, i) * b.Get(i, column);
      c.Set(row, column, alpha * sum + (beta == 0 ? 0 : beta * c.Get(row, column)));
    }
  }
}

cublasStatus_t GemmEx(cublasHandle_t handle, cublasOperation_t a_operation,
                      cublasOperation_t b_operation, int64_t m, int64_t n, int64_t k,
                      const void* alpha, const void* a_data, cudaDataType a_type, int64_t lda,
                      const void* b_data, cudaDataType b_type, int64_t ldb, const void* beta,
                      void* c_data, cudaDataType c_type, int64_t ldc, cublasComputeType_t compute,
                      cublasGemmAlgo_t /*algorithm*/) {
  const GemmOperand a{const_cast<void*>(a_data), a_type, lda, a_operation};
  const GemmOperand b{const_cast<void*>(b_data), b_type, ldb, b_operation};
  const GemmOperand c{c_data, c_type, ldc, CUBLAS_OP_N};
  return OnHandle("cublasGemmEx", handle, [&](Call& call, BlasHandle& blas) {
    if (m < 0 || n < 0 || k < 0 || !a.Holds(m, k) || !b.Holds(k, n) || !c.Holds(m, n)) {
      return CUDA_ERROR_INVALID_VALUE;
    }
    const bool known_type = a_type == CUDA_R_32F || a_type == CUDA_R_16F || a_type == CUDA_R_16BF;
    const bool known_compute = compute == CUBLAS_COMPUTE_32F ||
                               (compute == CUBLAS_COMPUTE_32F_FAST_TF32 && a_type == CUDA_R_32F);
    if (!known_type || !known_compute || b_type != a_type ||
        (c_type != a_type && c_type != CUDA_R_32F) ||
        blas.pointer_mode != CUBLAS_POINTER_MODE_HOST) {
      return CUDA_ERROR_NOT_SUPPORTED;
    }
    // The real one falls back to a pool of its own, which no allocator's statistics would show.
    if (!call.state().CanAccess(blas.context, reinterpret_cast<CUdeviceptr>(blas.workspace), 1)) {
      return call.Misuse(CUDA_ERROR_INVALID_VALUE, "the handle has no live workspace");
    }
    return call.WithStream(blas.stream, [&](Stream& stream) {
      stream.Run(
          [=, scale = *static_cast<const float*>(alpha), keep = *static_cast<const float*>(beta)] {
            Multiply(m, n, k, scale, a, b, keep, c);
          });
      return CUDA_SUCCESS;
    });
  });
}

template <typename Real>
void* AddressAs(Real function) {
  return reinterpret_cast<void*>(function);
}

}  // namespace

void* FindCublasSymbol(const char* symbol) {
#define SLUICE_EXPORT(real, fake)             \
  {                                           \
    #real, AddressAs<decltype(&(real))>(fake) \
  }
  const std::pair<absl::string_view, void*> exports[] = {
      SLUICE_EXPORT(cublasCreate_v2, Create),
      SLUICE_EXPORT(cublasDestroy_v2, Destroy),
      SLUICE_EXPORT(cublasGemmEx_64, GemmEx),
      SLUICE_EXPORT(cublasGetMathMode, GetMathMode),
      SLUICE_EXPORT(cublasGetStatusName, GetStatusName),
      SLUICE_EXPORT(cublasGetStream_v2, GetStream),
      SLUICE_EXPORT(cublasSetMathMode, SetMathMode),
      SLUICE_EXPORT(cublasSetPointerMode_v2, SetPointerMode),
      SLUICE_EXPORT(cublasSetStream_v2, SetStream),
      SLUICE_EXPORT(cublasSetWorkspace_v2, SetWorkspace),
  };
#undef SLUICE_EXPORT
  for (const auto& [name, address] : exports) {
    if (name == symbol) return address;
  }
  return nullptr;
}

}  // namespace sluice::cuda::fake
