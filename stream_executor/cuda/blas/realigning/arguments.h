// What the realigning kernels and the code that launches them agree on. kernels.cu has the method.

#pragma once

#include <cstdint>

#include "cuda.h"
#include "stream_executor/cuda/blas/epilogue/epilogue.h"
#include "stream_executor/cuda/blas/routing/schedule.h"
#include "stream_executor/data_type.h"

namespace sluice::cuda::realigning {

// The blocks of a cluster each take some rows of a tile.
inline constexpr int kClusterBlocks = 2;
inline constexpr int kBlockRows = Schedule::kTileRows / kClusterBlocks;
inline constexpr int kProductThreads = 384;
inline constexpr int kProductSharedBytes = 220 << 10;

// A block of SluiceAddPartialSums takes a square patch of a tile.
inline constexpr int kPatchSide = 32;
inline constexpr int kPatchThreads = 256;
inline constexpr int kPatchesPerTile =
    Schedule::kTileRows / kPatchSide * (Schedule::kTileColumns / kPatchSide);

inline constexpr int kElementBytes = 2;
// The elements in 16 bytes, which is the unit that the copy engine addresses.
inline constexpr int kUnit = 8;
// The side of a box of y.
inline constexpr int kPanelSide = 64;

// Lines of x that are `count` apart start equally far past a unit's boundary.
struct Phases {
  // The elements between that boundary and the start of the line.
  constexpr int ShiftOf(int line) const { return (first_shift + line * shift_per_line) % kUnit; }

  // 2, 4 or 8.
  int count = 2;
  int first_shift = 0;
  int shift_per_line = 0;
};

// What the copy engine moves at once.
struct Box {
  constexpr int bytes() const { return lines * line_elements * kElementBytes; }

  int lines;
  int line_elements;
};

// A slab is the part of x that a block reads in one step. Its lines are a unit longer than what is
// used of them, to allow for their shift.
constexpr Box SlabOf(bool is_along_k) {
  return is_along_k ? Box{kBlockRows, Schedule::kStepTerms + kUnit}
                    : Box{Schedule::kStepTerms, kBlockRows + kUnit};
}

// c = epilogue(alpha * x * y), and the argument of SluiceAddPartialSums.
struct Output {
  void* c = nullptr;
  int rows = 0;
  int columns = 0;
  int64_t leading_dimension = 0;
  bool is_row_major = true;
  float alpha = 1;
  Epilogue epilogue;
  Schedule schedule;
  // A row-major tile for each job that does not write c.
  float* partial_sums = nullptr;
};

// The argument of SluiceRealigningProduct.
struct Product {
  // Each phase of x, from the boundary before its first line. A box is that phase's part of a slab.
  CUtensorMap x[kUnit];
  // A box is a square of kPanelSide, with the 128-byte swizzle.
  CUtensorMap y;
  Phases phases;
  // f16 or bf16. If any job writes c, that has the same type and is not read.
  DataType type = DataType::kBF16;
  bool is_x_along_k = true;
  bool is_y_along_k = true;
  Output output;
};

}  // namespace sluice::cuda::realigning
