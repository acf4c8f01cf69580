#include <cstdint>

#include "stream_executor/cuda/native_floats.h"
#include "stream_executor/portable_kernel.h"

namespace sluice::cuda {

// Sets `differs` if T and CUDA's type convert any of the 2^32 floats differently, either way.
template <typename T>
SLUICE_DEVICE_FUNCTION void Compare(uint32_t* differs) {
  using Native = decltype(ToNative(T()));
  for (const int64_t i : GridStride(int64_t{1} << 32)) {
    const float value = __uint_as_float(static_cast<uint32_t>(i));
    const T ours(value);
    if (ours.bits != FromNative(Native(value)).bits ||
        __float_as_uint(static_cast<float>(ours)) !=
            __float_as_uint(static_cast<float>(ToNative(ours)))) {
      *differs = 1;
    }
  }
}

SLUICE_KERNEL_INSTANCE(CompareHalf, 1, Compare<Half>);
SLUICE_KERNEL_INSTANCE(CompareBFloat16, 1, Compare<BFloat16>);
SLUICE_KERNEL_INSTANCE(CompareFloat8E4M3, 1, Compare<Float8E4M3>);
SLUICE_KERNEL_INSTANCE(CompareFloat8E5M2, 1, Compare<Float8E5M2>);

// Takes CUDA's type, and passes each square through shared memory as Sluice's.
SLUICE_KERNEL void SquareAndSwap(__half* pair) {
  __shared__ Half squares[2];
  squares[threadIdx.x] = FromNative(__hmul(pair[threadIdx.x], pair[threadIdx.x]));
  __syncthreads();
  pair[threadIdx.x] = ToNative(squares[1 - threadIdx.x]);
}

}  // namespace sluice::cuda
