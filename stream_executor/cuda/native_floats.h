// Passes Half, BFloat16 and the 8-bit floats to and from CUDA's own types, in host code or kernels.
// Values keep their bits, and pointers keep their addresses:
//
//   SLUICE_KERNEL void Square(sluice::Half* x) {
//     const __half value = sluice::cuda::ToNative(x[threadIdx.x]);
//     x[threadIdx.x] = sluice::cuda::FromNative(__hmul(value, value));
//   }
//
// A converted pointer is for another kernel or a library: one function must not reach the same
// memory through both types. For a kernel that takes `__half*`, convert the view: `x.As<__half>()`.

#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include "stream_executor/float16.h"
#include "stream_executor/float8.h"

namespace sluice::cuda {

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types.
#define SLUICE_INTERNAL_CONVERSION(Name, From, To)                                       \
  static_assert(sizeof(From) == sizeof(To) && alignof(From) == alignof(To));             \
  SLUICE_HOST_DEVICE inline To Name(From value) {                                        \
    return ::sluice::internal::SameBits<To>(value);                                      \
  }                                                                                      \
  SLUICE_HOST_DEVICE inline To* Name(From* data) { return reinterpret_cast<To*>(data); } \
  SLUICE_HOST_DEVICE inline const To* Name(const From* data) {                           \
    return reinterpret_cast<const To*>(data);                                            \
  }
// NOLINTEND(bugprone-macro-parentheses)

SLUICE_INTERNAL_CONVERSION(ToNative, Half, __half)
SLUICE_INTERNAL_CONVERSION(ToNative, BFloat16, __nv_bfloat16)
SLUICE_INTERNAL_CONVERSION(ToNative, Float8E4M3, __nv_fp8_e4m3)
SLUICE_INTERNAL_CONVERSION(ToNative, Float8E5M2, __nv_fp8_e5m2)

SLUICE_INTERNAL_CONVERSION(FromNative, __half, Half)
SLUICE_INTERNAL_CONVERSION(FromNative, __nv_bfloat16, BFloat16)
SLUICE_INTERNAL_CONVERSION(FromNative, __nv_fp8_e4m3, Float8E4M3)
SLUICE_INTERNAL_CONVERSION(FromNative, __nv_fp8_e5m2, Float8E5M2)

#undef SLUICE_INTERNAL_CONVERSION

}  // namespace sluice::cuda
