// The element types of BLAS, as values.

#pragma once

#include <complex>
#include <cstdint>
#include <type_traits>

#include "stream_executor/float16.h"
#include "stream_executor/float8.h"

namespace sluice {

// Later releases may add types.
enum class DataType : uint8_t {
  kF32,
  kF16,
  kBF16,
  kF64,
  // std::complex<float> and std::complex<double>.
  kC64,
  kC128,
  kI8,
  kI32,
  kF8E4M3,
  kF8E5M2,
};

// Zero for a value that is not one of the enumerators.
constexpr int64_t SizeOf(DataType type) {
  switch (type) {
    case DataType::kI8:
    case DataType::kF8E4M3:
    case DataType::kF8E5M2:
      return 1;
    case DataType::kF16:
    case DataType::kBF16:
      return 2;
    case DataType::kF32:
    case DataType::kI32:
      return 4;
    case DataType::kF64:
    case DataType::kC64:
      return 8;
    case DataType::kC128:
      return 16;
  }
  return 0;
}

constexpr bool IsComplex(DataType type) {
  return type == DataType::kC64 || type == DataType::kC128;
}

constexpr bool IsFloat8(DataType type) {
  return type == DataType::kF8E4M3 || type == DataType::kF8E5M2;
}

// The type of a complex type's parts, and any other type itself.
constexpr DataType RealTypeOf(DataType type) {
  if (!IsComplex(type)) return type;
  return type == DataType::kC64 ? DataType::kF32 : DataType::kF64;
}

// The type of the elements T, which may be const. A type that BLAS lacks does not compile.
template <typename T>
constexpr DataType DataTypeOf() {
  using Element = std::remove_const_t<T>;
  if constexpr (std::is_same_v<Element, Half>) {
    return DataType::kF16;
  } else if constexpr (std::is_same_v<Element, BFloat16>) {
    return DataType::kBF16;
  } else if constexpr (std::is_same_v<Element, double>) {
    return DataType::kF64;
  } else if constexpr (std::is_same_v<Element, std::complex<float>>) {
    return DataType::kC64;
  } else if constexpr (std::is_same_v<Element, std::complex<double>>) {
    return DataType::kC128;
  } else if constexpr (std::is_same_v<Element, int8_t>) {
    return DataType::kI8;
  } else if constexpr (std::is_same_v<Element, int32_t>) {
    return DataType::kI32;
  } else if constexpr (std::is_same_v<Element, Float8E4M3>) {
    return DataType::kF8E4M3;
  } else if constexpr (std::is_same_v<Element, Float8E5M2>) {
    return DataType::kF8E5M2;
  } else {
    static_assert(std::is_same_v<Element, float>,
                  "BLAS lacks this element type. It has float, double, std::complex of those, "
                  "int8_t, int32_t, and sluice::Half, BFloat16, Float8E4M3 and Float8E5M2. "
                  "DeviceMemory::As<T>() views memory as one of them.");
    return DataType::kF32;
  }
}

template <typename Sink>
void AbslStringify(Sink& sink, DataType type) {
  constexpr const char* kNames[] = {"f32",  "f16", "bf16", "f64",    "c64",
                                    "c128", "i8",  "i32",  "f8e4m3", "f8e5m2"};
  sink.Append(SizeOf(type) != 0 ? kNames[static_cast<int>(type)] : "unknown");
}

}  // namespace sluice
