// Sluice's enumerations as cuBLAS's.

#pragma once

#include <utility>

#include "cublas_v2.h"
#include "stream_executor/blas_backend.h"
#include "stream_executor/blas_options.h"
#include "stream_executor/data_type.h"

namespace sluice::cuda {

inline constexpr std::pair<DataType, cudaDataType_t> kCudaTypes[] = {
    {DataType::kF32, CUDA_R_32F},        {DataType::kF16, CUDA_R_16F},
    {DataType::kBF16, CUDA_R_16BF},      {DataType::kF64, CUDA_R_64F},
    {DataType::kC64, CUDA_C_32F},        {DataType::kC128, CUDA_C_64F},
    {DataType::kI8, CUDA_R_8I},          {DataType::kI32, CUDA_R_32I},
    {DataType::kF8E4M3, CUDA_R_8F_E4M3}, {DataType::kF8E5M2, CUDA_R_8F_E5M2}};

constexpr cudaDataType_t ToCublas(DataType type) {
  for (const auto& [ours, theirs] : kCudaTypes) {
    if (ours == type) return theirs;
  }
  return CUDA_R_32F;
}

constexpr cublasOperation_t ToCublas(Transpose transpose) {
  if (transpose == Transpose::kNone) return CUBLAS_OP_N;
  return transpose == Transpose::kTranspose ? CUBLAS_OP_T : CUBLAS_OP_C;
}

constexpr cublasFillMode_t ToCublas(Triangle triangle) {
  return triangle == Triangle::kLower ? CUBLAS_FILL_MODE_LOWER : CUBLAS_FILL_MODE_UPPER;
}

// The type of alpha and beta, and of the sums.
constexpr DataType ScaleTypeFor(DataType output) {
  return SizeOf(output) == 2 ? DataType::kF32 : output;
}

inline cublasComputeType_t ComputeTypeOf(const GemmCall& call, bool is_pedantic) {
  if (call.c.type == DataType::kI32) return CUBLAS_COMPUTE_32I;
  if (RealTypeOf(call.c.type) == DataType::kF64) {
    return is_pedantic ? CUBLAS_COMPUTE_64F_PEDANTIC : CUBLAS_COMPUTE_64F;
  }
  if (call.precision == Precision::kTensorFloat32) return CUBLAS_COMPUTE_32F_FAST_TF32;
  return is_pedantic && RealTypeOf(call.a.type) == DataType::kF32 ? CUBLAS_COMPUTE_32F_PEDANTIC
                                                                  : CUBLAS_COMPUTE_32F;
}

}  // namespace sluice::cuda
