#include "stream_executor/cuda/fake/blas_call.h"

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "cublas_v2.h"
#include "cuda.h"
#include "stream_executor/cuda/blas/cublas_enums.h"
#include "stream_executor/cuda/fake/blas_math.h"
#include "stream_executor/cuda/fake/call.h"
#include "stream_executor/cuda/fake/state.h"
#include "stream_executor/data_type.h"

namespace sluice::cuda::fake {
namespace {

constexpr uint64_t kBytesToLoadAKernel = 4 << 20;

}  // namespace

cublasStatus_t ToCublasStatus(CUresult result) {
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

DataType FromCublas(cudaDataType_t type) {
  for (const auto& [ours, theirs] : kCudaTypes) {
    if (theirs == type) return ours;
  }
  return DataType::kI32;  // Which no GEMM reads.
}

cublasStatus_t OnHandle(absl::string_view function, cublasHandle_t handle,
                        absl::FunctionRef<CUresult(Call&, BlasHandle&)> body, Needs needs) {
  return ToCublasStatus(Call::Run(function, needs, [&](Call& call) {
    return call.With(call.state().blas_handles, handle,
                     [&](BlasHandle& blas) { return body(call, blas); });
  }));
}

bool IsSupported(const View& a, const View& b, const View& c, cublasComputeType_t compute) {
  auto is_aligned = [](const View& view, int64_t bytes) {
    return (reinterpret_cast<uintptr_t>(view.data) | view.stride * SizeOf(view.type)) % bytes == 0;
  };
  if (IsFloat8(a.type) && IsFloat8(b.type)) {
    auto is_whole = [&](const View& view) {
      return is_aligned(view, 16) && view.line_length() * SizeOf(view.type) % 16 == 0;
    };
    return compute == CUBLAS_COMPUTE_32F && (a.type == DataType::kF8E4M3 || b.type != a.type) &&
           a.operation == CUBLAS_OP_T && b.operation == CUBLAS_OP_N && is_whole(a) && is_whole(b) &&
           is_whole(c);
  }
  if (a.type != b.type || a.type == DataType::kI32) return false;
  if (a.type == DataType::kI8) {
    return compute == CUBLAS_COMPUTE_32I && c.type == DataType::kI32 && is_aligned(a, 4) &&
           is_aligned(b, 4);
  }
  if (SizeOf(a.type) == 2)
    return compute == CUBLAS_COMPUTE_32F && (c.type == a.type || c.type == DataType::kF32);
  if (RealTypeOf(a.type) == DataType::kF64) {
    return (compute == CUBLAS_COMPUTE_64F || compute == CUBLAS_COMPUTE_64F_PEDANTIC) &&
           c.type == a.type;
  }
  return (compute == CUBLAS_COMPUTE_32F || compute == CUBLAS_COMPUTE_32F_PEDANTIC ||
          compute == CUBLAS_COMPUTE_32F_FAST_TF32) &&
         c.type == a.type;
}

Product ProductBatch::At(int64_t index) const {
  Product product = first;
  product.a = first.a.Advanced(index * strides[0]);
  product.b = first.b.Advanced(index * strides[1]);
  product.c = first.c.Advanced(index * strides[2]);
  return product;
}

bool ProductBatch::IsSupported(cublasComputeType_t compute) const {
  const Product second = At(count > 1 ? 1 : 0);
  return fake::IsSupported(first.a, first.b, first.c, compute) &&
         fake::IsSupported(second.a, second.b, second.c, compute);
}

std::vector<View> ProductBatch::OuterViews() const {
  const Product last = At(count - 1);
  return {first.a, first.b, first.c, last.a, last.b, last.c};
}

void ProductBatch::Compute() const {
  for (int64_t i = 0; i < count; ++i) At(i).Compute();
}

CUresult Launch(Call& call, absl::string_view kernel, CUstream stream, const void* workspace,
                absl::Span<const View> operands, absl::AnyInvocable<void()> work) {
  State& state = call.state();
  Context& context = *call.context();
  for (const View& view : operands) {
    if (!view.IsValid()) return CUDA_ERROR_INVALID_VALUE;
    if (view.SpanBytes() > 0 &&
        !state.CanAccess(&context, reinterpret_cast<CUdeviceptr>(view.data), view.SpanBytes())) {
      return call.Misuse(CUDA_ERROR_INVALID_VALUE, "an operand is not inside an allocation");
    }
  }
  // The real one falls back to a pool of its own, which no allocator's statistics would show.
  if (!state.CanAccess(&context, reinterpret_cast<CUdeviceptr>(workspace), 1)) {
    return call.Misuse(CUDA_ERROR_INVALID_VALUE, "there is no live workspace");
  }
  std::string name = absl::StrCat(kernel, " ", operands.front().type);
  if (!context.blas_kernels.contains(name)) {
    if (state.FreeBytes(context) < kBytesToLoadAKernel) return CUDA_ERROR_LAUNCH_FAILED;
    context.blas_kernels.insert(std::move(name));
  }
  return call.WithStream(stream, [&](Stream& target) {
    target.Run(std::move(work));
    return CUDA_SUCCESS;
  });
}

}  // namespace sluice::cuda::fake
