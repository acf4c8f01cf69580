// Storage types for 8-bit floats, for host code and kernels alike. Convert to float for arithmetic:
//
//   quantized[i] = sluice::Float8E4M3(x[i] / scale);
//
// A conversion gives the same bits on the host and on every device. It rounds to nearest, ties to
// even, saturates at the largest finite value, and narrows every NaN to 0x7f. The types are laid
// out as CUDA's: see cuda/native_floats.h.

#pragma once

#include <cstdint>

#include "stream_executor/float16.h"

namespace sluice {

// Up to 448, with no infinity.
struct Float8E4M3 {
  Float8E4M3() = default;
  SLUICE_HOST_DEVICE explicit Float8E4M3(float value);
  SLUICE_HOST_DEVICE explicit operator float() const;

  uint8_t bits = 0;
};

// Up to 57,344: the upper half of a Half.
struct Float8E5M2 {
  Float8E5M2() = default;
  SLUICE_HOST_DEVICE explicit Float8E5M2(float value);
  SLUICE_HOST_DEVICE explicit operator float() const;

  uint8_t bits = 0;
};

// The device's instructions convert pairs, of which these use the lower half.

SLUICE_HOST_DEVICE inline Float8E4M3::Float8E4M3(float value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890
  uint16_t pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(value));
  bits = static_cast<uint8_t>(pair);
#else
  bits = static_cast<uint8_t>(internal::NarrowFloat<4, 3>::FromFloat(value, /*limit=*/0x7e));
#endif
}

SLUICE_HOST_DEVICE inline Float8E4M3::operator float() const {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890
  uint32_t pair;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(uint16_t{bits}));
  return static_cast<float>(internal::SameBits<Half>(static_cast<uint16_t>(pair)));
#else
  return internal::NarrowFloat<4, 3>::ToFloat(bits, /*largest=*/0x7e);
#endif
}

SLUICE_HOST_DEVICE inline Float8E5M2::Float8E5M2(float value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890
  uint16_t pair;
  asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(value));
  bits = static_cast<uint8_t>(pair);
#else
  bits = static_cast<uint8_t>(internal::NarrowFloat<5, 2>::FromFloat(value, /*limit=*/0x7b));
#endif
}

SLUICE_HOST_DEVICE inline Float8E5M2::operator float() const {
  return static_cast<float>(internal::SameBits<Half>(static_cast<uint16_t>(bits << 8)));
}

}  // namespace sluice
