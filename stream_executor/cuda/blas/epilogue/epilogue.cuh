// Applies an Epilogue on the device. `Wide` is the type of the sums.

#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

#include "stream_executor/cuda/blas/epilogue/epilogue.h"
#include "stream_executor/data_type.h"

namespace sluice::cuda {

template <typename T, typename Wide>
__device__ Wide BiasAt(const Epilogue& epilogue, int64_t row, int64_t column) {
  if (epilogue.bias == nullptr) return 0;
  const int64_t index = epilogue.bias_is_column ? row : column;
  if constexpr (std::is_same_v<T, float>) {
    if (epilogue.bias_type == DataType::kF16) {
      return static_cast<const __half*>(epilogue.bias)[index];
    }
    if (epilogue.bias_type == DataType::kBF16) {
      return static_cast<const __nv_bfloat16*>(epilogue.bias)[index];
    }
  }
  return static_cast<Wide>(static_cast<const T*>(epilogue.bias)[index]);
}

template <typename T, typename Wide>
__device__ T Activate(const Epilogue& epilogue, Wide value) {
  if constexpr (std::is_floating_point_v<Wide>) {
    if (epilogue.relu && value < 0) value = 0;
    if (epilogue.gelu) {
      value *=
          (1 + tanh(Wide(0.7978845608028654) * (value + Wide(0.044715) * value * value * value))) /
          2;
    }
  } else if (epilogue.relu && static_cast<T>(value) < 0) {
    value = 0;
  }
  return static_cast<T>(value);
}

// Finishes element `index` of c, which is at that row and column.
template <typename T, typename Wide>
__device__ void FinishAs(const Epilogue& epilogue, Wide sum, void* c, int64_t index, int64_t row,
                         int64_t column) {
  T& element = static_cast<T*>(c)[index];
  if (epilogue.keep != 0) sum += static_cast<Wide>(epilogue.keep) * static_cast<Wide>(element);
  element = Activate<T>(epilogue, sum + BiasAt<T, Wide>(epilogue, row, column));
}

// The same for f16, bf16 or f32, whichever the epilogue names.
__device__ inline void FinishFloat(const Epilogue& epilogue, float sum, void* c, int64_t index,
                                   int64_t row, int64_t column) {
  if (epilogue.type == DataType::kF16) {
    FinishAs<__half>(epilogue, sum, c, index, row, column);
  } else if (epilogue.type == DataType::kBF16) {
    FinishAs<__nv_bfloat16>(epilogue, sum, c, index, row, column);
  } else {
    FinishAs<float>(epilogue, sum, c, index, row, column);
  }
}

}  // namespace sluice::cuda
