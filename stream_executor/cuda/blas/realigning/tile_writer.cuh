// Copies a block's finished tile from shared memory to c, at any alignment.

#pragma once

#include <cstdint>

#include "stream_executor/cuda/blas/epilogue/epilogue.cuh"
#include "stream_executor/cuda/blas/realigning/arguments.h"
#include "stream_executor/cuda/blas/realigning/hopper.cuh"

namespace sluice::cuda::realigning {

// The elements from one row of the tile to the next, which spread its accesses over the banks. For
// a row-major c, the rows are in the order of their slots.
inline constexpr int kRowMajorPitch = Schedule::kTileColumns + kUnit;
inline constexpr int kColumnMajorPitch = Schedule::kTileColumns + 2;

// One of several warps that share a tile. A warp has little to hide latency with, so it works on
// several lines at once.
template <typename T>
class TileWriter {
 public:
  // The tile's first element is at that row and column of the output.
  __device__ TileWriter(const Output& output, const uint8_t* row_of_slot, T* tile, int top,
                        int left)
      : output_(output),
        row_of_slot_(row_of_slot),
        tile_(tile),
        top_(top),
        left_(left),
        rows_(min(output_.rows - top, kBlockRows)),
        columns_(min(output_.columns - left, Schedule::kTileColumns)),
        has_activation_(output_.epilogue.relu || output_.epilogue.gelu),
        has_epilogue_(has_activation_ || output_.epilogue.bias != nullptr) {}

  // Does the share of warp number `warp`, of `warps`.
  __device__ void Write(int warp, int warps) const {
    if (rows_ <= 0) return;
    if (output_.is_row_major) {
      WriteRows(warp, warps);
    } else {
      WriteColumns(warp, warps);
    }
  }

 private:
  static constexpr int kLinesAtOnce = 4;

  union Unit {
    uint4 words;
    T elements[kUnit];
  };

  // c's lines from one on, each from the same element. This form takes one instruction a line.
  class Lines {
   public:
    __device__ Lines(const Output& output, int first_line, int element)
        : first_(reinterpret_cast<uintptr_t>(static_cast<T*>(output.c) +
                                             first_line * output.leading_dimension + element)),
          stride_bytes_(output.leading_dimension * sizeof(T)) {}

    __device__ T* operator[](uint32_t line) const {
      return static_cast<T*>(__cvta_global_to_generic(first_ + uint64_t{line} * stride_bytes_));
    }

   private:
    const uintptr_t first_;
    const uint32_t stride_bytes_;
  };

  // A bias runs along c's lines. `length` elements of them lie in the tile, from `first` on.
  __device__ float Bias(int first, int i, uint32_t length) const {
    const auto* const bias = static_cast<const T*>(output_.epilogue.bias);
    return bias != nullptr && i < length ? float{bias[first + i]} : 0;
  }

  template <int kCount>
  __device__ void Finish(T (&elements)[kCount], const float (&biases)[kCount]) const {
    float sums[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) sums[i] = float{elements[i]} + biases[i];
    if (has_activation_) {
#pragma unroll
      for (float& sum : sums) sum = Activate<float>(output_.epilogue, sum);
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) elements[i] = sums[i];
  }

  __device__ void WriteRows(int warp, int warps) const {
    const int lane = hopper::Lane();
    float biases[kUnit];
#pragma unroll
    for (int i = 0; i < kUnit; ++i) biases[i] = Bias(left_, lane * kUnit + i, columns_);
    const Lines lines(output_, top_, left_);

    for (int slot = warp * kLinesAtOnce; slot < kBlockRows; slot += warps * kLinesAtOnce) {
      T* const from = tile_ + slot * kRowMajorPitch;
      if (has_epilogue_) {
#pragma unroll 2
        for (int i = 0; i < kLinesAtOnce; ++i) {
          uint4& words = reinterpret_cast<uint4*>(from + i * kRowMajorPitch)[lane];
          Unit unit{words};
          Finish(unit.elements, biases);
          words = unit.words;
        }
        __syncwarp();
      }
      RowCopy copies[kLinesAtOnce];
#pragma unroll
      for (int i = 0; i < kLinesAtOnce; ++i) {
        const int row = row_of_slot_[slot + i];
        copies[i].Read(from + i * kRowMajorPitch, lines[row], row < rows_ ? columns_ : 0);
      }
#pragma unroll
      for (const RowCopy& copy : copies) copy.Write();
    }
  }

  // A thread's part of the copy of a row: an aligned unit, and an element from one of the ends.
  class RowCopy {
   public:
    __device__ void Read(const T* from, T* to, int length) {
      const int lane = hopper::Lane();
      to_ = to;
      length_ = length;
      head_ = -static_cast<uint32_t>(reinterpret_cast<uintptr_t>(to)) / sizeof(T) % kUnit;
      low_ = reinterpret_cast<const uint4*>(from)[lane];
      high_ = reinterpret_cast<const uint4*>(from)[lane + 1];
      odd_index_ = lane < head_ ? lane : lane + (max(length - head_, 0) & -kUnit);
      odd_element_ = from[min(odd_index_, Schedule::kTileColumns)];
    }

    __device__ void Write() const {
      uint32_t words[8] = {low_.x, low_.y, low_.z, low_.w, high_.x, high_.y, high_.z, high_.w};
      // Selects, since an index that varies would move the array out of registers.
#pragma unroll
      for (int i = 0; i < 6; ++i) words[i] = (head_ & 4) != 0 ? words[i + 2] : words[i];
#pragma unroll
      for (int i = 0; i < 5; ++i) words[i] = (head_ & 2) != 0 ? words[i + 1] : words[i];
#pragma unroll
      for (int i = 0; i < 4; ++i) words[i] = __funnelshift_r(words[i], words[i + 1], head_ * 16);
      if (const int start = head_ + hopper::Lane() * kUnit; start + kUnit <= length_) {
        *reinterpret_cast<uint4*>(to_ + start) = {words[0], words[1], words[2], words[3]};
      }
      if (odd_index_ < length_) to_[odd_index_] = odd_element_;
    }

   private:
    T* to_;
    int length_;
    // The elements before the first aligned unit.
    int head_;
    uint4 low_;
    uint4 high_;
    int odd_index_;
    T odd_element_;
  };

  // A thread keeps to the same rows, and copies single elements.
  __device__ void WriteColumns(int warp, int warps) const {
    constexpr int kPasses = kBlockRows / hopper::kWarpThreads;
    const int lane = hopper::Lane();
    float biases[kPasses];
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      biases[pass] = Bias(top_, lane + pass * hopper::kWarpThreads, rows_);
    }
    const Lines lines(output_, left_, top_ + lane);

    for (int column = warp * kLinesAtOnce; column < columns_; column += warps * kLinesAtOnce) {
      T elements[kLinesAtOnce][kPasses];
#pragma unroll
      for (int i = 0; i < kLinesAtOnce * kPasses; ++i) {
        const int row = lane + i % kPasses * hopper::kWarpThreads;
        elements[i / kPasses][i % kPasses] = tile_[row * kColumnMajorPitch + column + i / kPasses];
      }
#pragma unroll
      for (int i = 0; i < kLinesAtOnce; ++i) {
        if (has_epilogue_) Finish(elements[i], biases);
        T* const to = lines[column + i];
#pragma unroll
        for (int pass = 0; pass < kPasses; ++pass) {
          const int row = lane + pass * hopper::kWarpThreads;
          if (row < rows_ && column + i < columns_) to[row - lane] = elements[i][pass];
        }
      }
    }
  }

  const Output& output_;
  const uint8_t* const row_of_slot_;
  T* const tile_;
  const int top_;
  const int left_;
  const int rows_;
  const int columns_;
  const bool has_activation_;
  const bool has_epilogue_;
};

}  // namespace sluice::cuda::realigning
