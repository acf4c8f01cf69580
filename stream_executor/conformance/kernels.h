// The conformance suite's kernels, for the device and for the host.

#pragma once

#include <cstdint>

#include "stream_executor/float16.h"
#include "stream_executor/float8.h"
#include "stream_executor/portable_kernel.h"

#ifndef __CUDACC__
#include <algorithm>

#include "stream_executor/launch_config.h"
#endif

namespace sluice::conformance {

struct Pair {
  int32_t first;
  double second;
};

SLUICE_KERNEL void DoNothing() {}

SLUICE_KERNEL void Axpy(float a, const float* x, float* y, int64_t n) {
  for (const int64_t i : GridStride(n)) y[i] += a * x[i];
}

template <typename From, typename To>
SLUICE_DEVICE_FUNCTION void Convert(const From* from, To* to, int64_t n) {
  for (const int64_t i : GridStride(n)) to[i] = static_cast<To>(from[i]);
}
SLUICE_KERNEL_INSTANCE(FloatToHalf, 3, Convert<float, Half>);
SLUICE_KERNEL_INSTANCE(HalfToFloat, 3, Convert<Half, float>);
SLUICE_KERNEL_INSTANCE(FloatToBFloat16, 3, Convert<float, BFloat16>);
SLUICE_KERNEL_INSTANCE(BFloat16ToFloat, 3, Convert<BFloat16, float>);
SLUICE_KERNEL_INSTANCE(FloatToE4M3, 3, Convert<float, Float8E4M3>);
SLUICE_KERNEL_INSTANCE(E4M3ToFloat, 3, Convert<Float8E4M3, float>);
SLUICE_KERNEL_INSTANCE(FloatToE5M2, 3, Convert<float, Float8E5M2>);
SLUICE_KERNEL_INSTANCE(E5M2ToFloat, 3, Convert<Float8E5M2, float>);

// Its parameters have every size and alignment.
SLUICE_KERNEL void StoreArguments(int8_t a, double b, int16_t c, Pair pair, const void* optional,
                                  double* out) {
  out[0] = a;
  out[1] = b;
  out[2] = c;
  out[3] = pair.first;
  out[4] = pair.second;
  out[5] = optional == nullptr ? 0 : 1;
}

#ifdef __CUDACC__

SLUICE_KERNEL void StoreShape(uint32_t* out) {
  const uint32_t shape[] = {gridDim.x, gridDim.y, gridDim.z, blockDim.x, blockDim.y, blockDim.z};
  const bool first =
      blockIdx.x + blockIdx.y + blockIdx.z + threadIdx.x + threadIdx.y + threadIdx.z == 0;
  for (int i = 0; first && i < 6; ++i) out[i] = shape[i];
}

// One block, with room for `n` elements in dynamic shared memory.
SLUICE_KERNEL void ReverseInSharedMemory(int32_t* values, int64_t n) {
  extern __shared__ int32_t staged[];
  for (const int64_t i : GridStride(n)) staged[i] = values[i];
  __syncthreads();
  for (const int64_t i : GridStride(n)) values[i] = staged[n - 1 - i];
}

#else

inline void StoreShape(const LaunchConfig& config, uint32_t* out) {
  const auto& [grid, block, shared_bytes, location] = config;
  const uint32_t shape[] = {grid.x, grid.y, grid.z, block.x, block.y, block.z};
  std::copy_n(shape, 6, out);
}

inline void ReverseInSharedMemory(int32_t* values, int64_t n) { std::reverse(values, values + n); }

#endif

}  // namespace sluice::conformance
