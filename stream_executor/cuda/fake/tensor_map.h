#pragma once

#include <cstdint>
#include <cstring>

#include "cuda.h"

namespace sluice::cuda::fake {

// What the fake keeps in a CUtensorMap: a matrix of 16-bit elements.
struct TensorMap {
  static TensorMap In(const CUtensorMap& opaque) {
    TensorMap map{};
    std::memcpy(&map, &opaque, sizeof(map));
    return map;
  }

  // Zero outside the matrix.
  uint16_t At(uint64_t element, uint64_t line) const {
    if (element >= line_elements || line >= lines) return 0;
    return reinterpret_cast<const uint16_t*>(address + line * stride_bytes)[element];
  }

  uintptr_t address;
  uint64_t line_elements;
  uint64_t lines;
  uint64_t stride_bytes;
};

}  // namespace sluice::cuda::fake
