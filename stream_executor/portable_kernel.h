// Lets one definition serve as both a CUDA kernel and its host function:
//
//   SLUICE_KERNEL void Scale(float* x, float factor, int64_t n) {
//     for (int64_t i : sluice::GridStride(n)) x[i] *= factor;
//   }
//
// Put it in a header. Include that from a `.cu` file for the device, and from C++ to pass `Scale`
// to Module::GetKernel. The host calls the function once per launch, so this suits kernels whose
// iterations are independent; one that needs shared memory or barriers needs its own host function.

#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define SLUICE_KERNEL extern "C" __global__
// Marks a function that kernels call.
#define SLUICE_DEVICE_FUNCTION __device__ inline
#else
#define SLUICE_KERNEL inline
#define SLUICE_DEVICE_FUNCTION inline
#endif

namespace sluice {

// The indices in [0, count) that fall to the calling thread of a one-dimensional launch. On the
// host, all of them.
class GridStride {
  struct Iterator {
    SLUICE_DEVICE_FUNCTION int64_t operator*() const { return index; }
    SLUICE_DEVICE_FUNCTION void operator++() { index += Step(); }
    SLUICE_DEVICE_FUNCTION bool operator!=(Iterator end) const { return index < end.index; }

    int64_t index;
  };

 public:
  SLUICE_DEVICE_FUNCTION explicit GridStride(int64_t count) : count_(count) {}

  SLUICE_DEVICE_FUNCTION Iterator begin() const { return {First()}; }
  SLUICE_DEVICE_FUNCTION Iterator end() const { return {count_}; }

 private:
#ifdef __CUDACC__
  __device__ static int64_t First() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
  __device__ static int64_t Step() { return int64_t{gridDim.x} * blockDim.x; }
#else
  static int64_t First() { return 0; }
  static int64_t Step() { return 1; }
#endif

  int64_t count_;
};

}  // namespace sluice
