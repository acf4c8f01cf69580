// The conformance suite's kernels, for the device and for the host.

#pragma once

#include <cstdint>

#include "stream_executor/dependent_launch.h"
#include "stream_executor/float16.h"
#include "stream_executor/float8.h"
#include "stream_executor/portable_kernel.h"

#ifdef __CUDACC__
#include "cooperative_groups.h"
#else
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

// `to` is `from` reversed, plus a `step` that it reads before it waits.
SLUICE_KERNEL void ReverseAndAdd(const int32_t* step, const int32_t* from, int32_t* to, int64_t n) {
  LetDependentsStart();
  const int32_t added = *step;
  WaitForPredecessor();
  for (const int64_t i : GridStride(n)) to[i] = from[n - 1 - i] + added;
}

struct Terms {
  const float* inputs[2];
  float* __restrict__ sum;
  int64_t count;
};

SLUICE_KERNEL void AddTerms(Pair scale, Terms terms) {
  for (const int64_t i : GridStride(terms.count)) {
    terms.sum[i] = static_cast<float>(scale.first) * (terms.inputs[0][i] + terms.inputs[1][i]);
  }
}

SLUICE_CONSTANT int32_t coefficients[3] = {1, 2, 3};
SLUICE_GLOBAL int64_t total = 0;

// For one thread.
SLUICE_KERNEL void AddCoefficientsToTotal() {
  for (const int32_t coefficient : coefficients) total += coefficient;
}

#ifdef __CUDACC__

SLUICE_KERNEL void StoreClusterShape(uint32_t* out) {
#if __CUDA_ARCH__ >= 900
  const dim3 cluster = cooperative_groups::this_cluster().dim_blocks();
  out[0] = cluster.x;
  out[1] = cluster.y;
  out[2] = cluster.z;
#endif
}

// It has a thread for each element.
SLUICE_KERNEL void ReverseAcrossBlocks(int32_t* values, int64_t n) {
  const int64_t i = *GridStride(n).begin();
  const int32_t value = values[i];
  cooperative_groups::this_grid().sync();
  values[n - 1 - i] = value;
}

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

inline void StoreClusterShape(const LaunchConfig& config, uint32_t* out) {
  const Dim3 cluster = config.cluster.value_or(Dim3());
  out[0] = cluster.x;
  out[1] = cluster.y;
  out[2] = cluster.z;
}

inline void ReverseAcrossBlocks(int32_t* values, int64_t n) { std::reverse(values, values + n); }

inline void StoreShape(const LaunchConfig& config, uint32_t* out) {
  const Dim3 grid = config.grid;
  const Dim3 block = config.block;
  const uint32_t shape[] = {grid.x, grid.y, grid.z, block.x, block.y, block.z};
  std::copy_n(shape, 6, out);
}

inline void ReverseInSharedMemory(int32_t* values, int64_t n) { std::reverse(values, values + n); }

#endif

}  // namespace sluice::conformance
