// Storage types for 16-bit floats, for host code and kernels alike. Convert to float for
// arithmetic:
//
//   y[i] = sluice::BFloat16(2 * static_cast<float>(x[i]));
//
// A conversion gives the same bits on the host and on every device. It rounds to nearest, ties to
// even, and narrows every NaN to 0x7fff. The types are laid out as CUDA's: see
// cuda/native_floats.h.

#pragma once

#include <cstdint>
#include <cstring>

// Marks a function that both host code and kernels call.
#ifdef __CUDACC__
#define SLUICE_HOST_DEVICE __host__ __device__
#else
#define SLUICE_HOST_DEVICE
#endif

namespace sluice {

// IEEE 754 binary16.
struct Half {
  Half() = default;
  SLUICE_HOST_DEVICE explicit Half(float value);
  SLUICE_HOST_DEVICE explicit operator float() const;

  uint16_t bits = 0;
};

// The upper half of a float.
struct BFloat16 {
  BFloat16() = default;
  SLUICE_HOST_DEVICE explicit BFloat16(float value);
  SLUICE_HOST_DEVICE explicit operator float() const;

  uint16_t bits = 0;
};

namespace internal {

inline constexpr uint32_t kFloatMagnitude = 0x7fffffff;
inline constexpr uint32_t kFloatInfinity = 0x7f800000;

template <typename To, typename From>
SLUICE_HOST_DEVICE To SameBits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(static_cast<void*>(&to), &from, sizeof(to));
  return to;
}

SLUICE_HOST_DEVICE constexpr uint32_t ShiftRightRoundingToEven(uint32_t value, int shift) {
  const uint32_t odd = (value >> shift) & 1;
  return (value + (1U << (shift - 1)) - 1 + odd) >> shift;
}

// Converts a format whose exponent is narrower than a float's, where no instruction does. No result
// depends on the rounding mode, or on whether the processor flushes subnormals to zero.
template <int kExponentBits, int kMantissaBits>
class NarrowFloat {
 public:
  // A magnitude whose bits would be above `limit` becomes `limit`.
  SLUICE_HOST_DEVICE static uint32_t FromFloat(float value, uint32_t limit) {
    const auto wide = SameBits<uint32_t>(value);
    if ((wide & kFloatMagnitude) > kFloatInfinity) return kSign - 1;
    const uint32_t magnitude = Round(wide & kFloatMagnitude);
    return (wide > kFloatMagnitude ? kSign : 0) | (magnitude < limit ? magnitude : limit);
  }

  // A magnitude above `largest` is NaN, but for `infinity`, if the format has one.
  SLUICE_HOST_DEVICE static float ToFloat(uint32_t bits, uint32_t largest, uint32_t infinity = 0) {
    const uint32_t magnitude = bits & ~kSign;
    uint32_t wide = (magnitude << kDroppedBits) + (kBiasDifference << 23);
    if (magnitude > largest) {
      if (magnitude != infinity) return SameBits<float>(kFloatMagnitude);
      wide = kFloatInfinity;
    } else if (magnitude < (1U << kMantissaBits)) {
      constexpr float kSubnormalUnit = 1.0F / (1U << (kBias - 1 + kMantissaBits));
      wide = SameBits<uint32_t>(static_cast<float>(magnitude) * kSubnormalUnit);
    }
    return SameBits<float>(bits == magnitude ? wide : wide | ~kFloatMagnitude);
  }

 private:
  static constexpr uint32_t kSign = 1U << (kExponentBits + kMantissaBits);
  static constexpr int kBias = (1 << (kExponentBits - 1)) - 1;
  static constexpr int kBiasDifference = 127 - kBias;
  static constexpr int kDroppedBits = 23 - kMantissaBits;

  SLUICE_HOST_DEVICE static uint32_t Round(uint32_t magnitude) {
    const int exponent = static_cast<int>(magnitude >> 23) - kBiasDifference;
    if (exponent > 0) {
      return ShiftRightRoundingToEven(magnitude - (kBiasDifference << 23), kDroppedBits);
    }
    // The result is subnormal, so the leading one moves into its mantissa.
    const int shift = kDroppedBits + 1 - exponent;
    return shift > 24 ? 0 : ShiftRightRoundingToEven((magnitude & 0x7fffff) | 0x800000, shift);
  }
};

}  // namespace internal

SLUICE_HOST_DEVICE inline Half::Half(float value) {
#ifdef __CUDA_ARCH__
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
  bits = static_cast<uint16_t>(internal::NarrowFloat<5, 10>::FromFloat(value, /*limit=*/0x7c00));
#endif
}

SLUICE_HOST_DEVICE inline Half::operator float() const {
#ifdef __CUDA_ARCH__
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
#else
  return internal::NarrowFloat<5, 10>::ToFloat(bits, /*largest=*/0x7bff, /*infinity=*/0x7c00);
#endif
}

SLUICE_HOST_DEVICE inline BFloat16::BFloat16(float value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
  const auto wide = internal::SameBits<uint32_t>(value);
  const bool is_nan = (wide & internal::kFloatMagnitude) > internal::kFloatInfinity;
  bits = static_cast<uint16_t>(is_nan ? 0x7fff : internal::ShiftRightRoundingToEven(wide, 16));
#endif
}

SLUICE_HOST_DEVICE inline BFloat16::operator float() const {
  return internal::SameBits<float>(uint32_t{bits} << 16);
}

}  // namespace sluice
