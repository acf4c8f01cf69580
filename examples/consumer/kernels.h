// One definition serves the GPU, through kernels.cu, and the CPU.

#pragma once

#include <cstdint>

#include "stream_executor/portable_kernel.h"

namespace consumer {

SLUICE_KERNEL void Relu(float* x, int64_t count) {
  for (const int64_t i : sluice::GridStride(count)) {
    if (x[i] < 0) x[i] = 0;
  }
}

}  // namespace consumer
