// The declarations of the kernels with which kernel_gpu_test.cc checks docs/kernels.md.

#pragma once

#include <cstdint>

#include "cuda.h"
#include "stream_executor/portable_kernel.h"

namespace sluice::cuda {

inline constexpr int kTileSide = 32;
inline constexpr int kStaticSharedWords = 1024;
inline constexpr int kBoundedThreads = 128;

// Reverses kStaticSharedWords values, with one block of at most kBoundedThreads.
SLUICE_KERNEL void ReverseWithinBounds(int32_t* values);
// Each block stores the index of the next in its cluster, which it reads from that one's shared
// memory. The second has clusters of two.
SLUICE_KERNEL void ReadNeighbour(uint32_t* out);
SLUICE_KERNEL void ReadNeighbourInPairs(uint32_t* out);
// Copies the square of kTileSide floats at this place of the descriptor's matrix, with one block.
SLUICE_KERNEL void LoadTile(SLUICE_GRID_CONSTANT CUtensorMap matrix, int32_t column, int32_t row,
                            float* out);
// The first waits for up to 50 ms for the second to set `flag`, and stores whether it did. The
// second sets it at once, and later copies what the first has stored.
SLUICE_KERNEL void AwaitFlag(const int32_t* flag, int32_t* was_set);
SLUICE_KERNEL void SetFlagEarly(int32_t* flag, const int32_t* was_set, int32_t* copy);

}  // namespace sluice::cuda
