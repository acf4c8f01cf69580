#pragma once

#include <cstdint>

#include "stream_executor/portable_kernel.h"

namespace sluice::test {

// Sets `*wrong` if any word is not `expected`.
SLUICE_KERNEL void VerifyWords(const uint32_t* words, int64_t count, uint32_t expected,
                               uint32_t* wrong) {
  for (const int64_t i : GridStride(count)) {
    if (words[i] != expected) *wrong = 1;
  }
}

}  // namespace sluice::test
