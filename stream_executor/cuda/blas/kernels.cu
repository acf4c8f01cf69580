// The plugin's own kernels. See kernel_arguments.h.

#include <cstdint>

#include "stream_executor/cuda/blas/epilogue/epilogue.cuh"
#include "stream_executor/cuda/blas/kernel_arguments.h"

namespace sluice::cuda {
namespace {

__device__ int ClampToChunk(int64_t bytes) {
  return static_cast<int>(max(min(bytes, int64_t{kChunkBytes}), int64_t{0}));
}

// An aligned chunk that is partly outside the operand, whose neighbours may not be mapped.
__device__ uint4 LoadOuterChunk(uintptr_t address, uintptr_t begin, uintptr_t end) {
  uint4 chunk{};
  // Unrolled or called, this rare path takes registers from the common one.
#pragma unroll 1
  for (int i = kChunkBytes - 1; i >= 0; --i) {
    const bool is_inside = address + i >= begin && address + i < end;
    const uint32_t byte = is_inside ? *reinterpret_cast<const uint8_t*>(address + i) : 0;
    chunk = {chunk.x << 8 | byte, __funnelshift_l(chunk.x, chunk.y, 8),
             __funnelshift_l(chunk.y, chunk.z, 8), __funnelshift_l(chunk.z, chunk.w, 8)};
  }
  return chunk;
}

__device__ uint4 LoadChunk(const RepackJob& job, uintptr_t address) {
  if (address >= job.repack.from.address && address + kChunkBytes <= job.from_end) {
    return __ldg(reinterpret_cast<const uint4*>(address));
  }
  return LoadOuterChunk(address, job.repack.from.address, job.from_end);
}

// 16 bytes of a source line from any offset, read as the two aligned chunks that hold them. Start
// and Take are apart so that a thread can have several loads in flight.
class Fetch {
 public:
  __device__ void Start(const RepackJob& job, int64_t matrix, int64_t line, int64_t offset) {
    const Lines& from = job.repack.from;
    if (line < 0 || line >= from.count) return;
    valid_ = ClampToChunk(from.line_bytes - offset);
    const uintptr_t address =
        from.address + matrix * from.batch_stride + line * from.stride + offset;
    shift_ = address % kChunkBytes;
    if (valid_ > 0) low_ = LoadChunk(job, address - shift_);
    if (shift_ + valid_ > kChunkBytes) high_ = LoadChunk(job, address - shift_ + kChunkBytes);
  }

  // Zeros past the line's end; anything before its start.
  __device__ uint4 Take() const {
    if (shift_ == 0 && valid_ == kChunkBytes) return low_;
    uint32_t words[8] = {low_.x, low_.y, low_.z, low_.w, high_.x, high_.y, high_.z, high_.w};
    // Selects, since an index that varies would move the array out of registers.
#pragma unroll
    for (int i = 0; i < 6; ++i) words[i] = (shift_ & 8) != 0 ? words[i + 2] : words[i];
#pragma unroll
    for (int i = 0; i < 5; ++i) words[i] = (shift_ & 4) != 0 ? words[i + 1] : words[i];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const uint32_t mask = __funnelshift_lc(~0U, 0, max(valid_ - 4 * i, 0) * 8);
      words[i] = __funnelshift_r(words[i], words[i + 1], shift_ % 4 * 8) & mask;
    }
    return {words[0], words[1], words[2], words[3]};
  }

 private:
  uint4 low_{};
  uint4 high_{};
  int shift_ = 0;
  int valid_ = 0;
};

// The nth aligned chunk that a written line touches.
class Destination {
 public:
  __device__ Destination(const Lines& to, int64_t matrix, int64_t line, int64_t chunk) {
    const uintptr_t start = to.address + matrix * to.batch_stride + line * to.stride;
    offset_ = chunk * kChunkBytes - static_cast<int64_t>(start % kChunkBytes);
    address_ = start + offset_;
    end_ = ClampToChunk(to.line_bytes - offset_);
  }

  // From the line's start: negative in the first chunk of a misaligned line.
  __device__ int64_t offset() const { return offset_; }

  // Writes the bytes that are inside the line.
  __device__ void Store(uint4 value) const {
    if (offset_ >= 0 && end_ == kChunkBytes) {
      *reinterpret_cast<uint4*>(address_) = value;
      return;
    }
    if (end_ == 0) return;
    const int begin = ClampToChunk(-offset_);
    const uint32_t words[4] = {value.x, value.y, value.z, value.w};
#pragma unroll
    for (int i = 0; i < kChunkBytes; ++i) {
      if (i >= begin && i < end_)
        reinterpret_cast<uint8_t*>(address_)[i] = words[i / 4] >> (i % 4 * 8);
    }
  }

 private:
  uintptr_t address_ = 0;
  int64_t offset_ = 0;
  int end_ = 0;
};

// The job of this block, and the block's index in it.
__device__ const RepackJob& FindJob(const RepackJobs& all, uint32_t& block) {
  int index = 0;
  for (block = blockIdx.x; block >= all.jobs[index].blocks; ++index)
    block -= all.jobs[index].blocks;
  return all.jobs[index];
}

template <typename T>
__device__ void TransposeTile(const RepackJobs& all) {
  constexpr int kPerChunk = kChunkBytes / sizeof(T);
  constexpr int kSlots = kTileBytes / kChunkBytes;
  constexpr int kWidth = kTileBytes / sizeof(T);
  // One chunk's worth of rows before the tile's own, since a misaligned line's chunks start early.
  constexpr int kRows = (kTileChunks + 1) * kPerChunk;
  constexpr int kRowsPerPass = kHelperThreads / kSlots;
  constexpr int kPasses = (kRows + kRowsPerPass - 1) / kRowsPerPass;
  __shared__ uint4 tile[kRows][kSlots];
  // Neighbouring threads read rows that are kPerChunk apart: this spreads those over the banks.
  auto slot = [&](int row, int index) -> uint4& {
    return tile[row][index ^ (row / kPerChunk % kSlots)];
  };

  uint32_t block = 0;
  const RepackJob& job = FindJob(all, block);
  const uint32_t column = block / job.tiles_per_band;
  const uint32_t band = column / job.tiles_along;
  const int64_t matrix = band / job.bands;
  const int64_t first_chunk = int64_t{column % job.tiles_along} * kTileChunks;
  const int64_t first_line =
      int64_t{band % job.bands * job.tiles_per_band + block % job.tiles_per_band} * kWidth;
  if (first_line >= job.repack.to.count) return;

  const int64_t first_row = (first_chunk - 1) * kPerChunk;
  const int my_row = threadIdx.x / kSlots;
  const int my_slot = threadIdx.x % kSlots;
  Fetch fetches[kPasses];
#pragma unroll
  for (int pass = 0; pass < kPasses; ++pass) {
    const int row = pass * kRowsPerPass + my_row;
    if (row < kRows)
      fetches[pass].Start(job, matrix, first_row + row,
                          first_line * sizeof(T) + my_slot * kChunkBytes);
  }
#pragma unroll
  for (int pass = 0; pass < kPasses; ++pass) {
    const int row = pass * kRowsPerPass + my_row;
    if (row < kRows) slot(row, my_slot) = fetches[pass].Take();
  }
  __syncthreads();

  for (int line = threadIdx.x / kTileChunks;
       line < kWidth && first_line + line < job.repack.to.count;
       line += kHelperThreads / kTileChunks) {
    const Destination to(job.repack.to, matrix, first_line + line,
                         first_chunk + threadIdx.x % kTileChunks);
    const auto row =
        static_cast<uint32_t>(to.offset() - first_row * static_cast<int64_t>(sizeof(T))) /
        sizeof(T);
    uint32_t words[4] = {};
#pragma unroll
    for (int i = 0; i < kPerChunk; ++i) {
      const T element =
          reinterpret_cast<const T*>(&slot(row + i, line / kPerChunk))[line % kPerChunk];
      words[i * sizeof(T) / 4] |= uint32_t{element} << (i * sizeof(T) % 4 * 8);
    }
    to.Store({words[0], words[1], words[2], words[3]});
  }
}

}  // namespace

extern "C" __global__ __launch_bounds__(kHelperThreads) void SluiceRepack(
    const __grid_constant__ RepackJobs all) {
  uint32_t block = 0;
  const RepackJob& job = FindJob(all, block);
  const auto lines_per_matrix = static_cast<uint32_t>(job.repack.to.count);
  const uint32_t chunk = block * kHelperThreads + threadIdx.x;
  const uint32_t line_of_all = chunk / job.chunks_per_line;
  const uint32_t matrix = line_of_all < lines_per_matrix ? 0 : line_of_all / lines_per_matrix;
  if (matrix >= job.repack.batch_count) return;
  const uint32_t line = line_of_all - matrix * lines_per_matrix;
  const Destination to(job.repack.to, matrix, line, chunk % job.chunks_per_line);
  Fetch fetch;
  fetch.Start(job, matrix, line, to.offset());
  to.Store(fetch.Take());
}

extern "C" __global__ __launch_bounds__(kHelperThreads) void SluiceTranspose1(
    const __grid_constant__ RepackJobs all) {
  TransposeTile<uint8_t>(all);
}

extern "C" __global__ __launch_bounds__(kHelperThreads) void SluiceTranspose2(
    const __grid_constant__ RepackJobs all) {
  TransposeTile<uint16_t>(all);
}

extern "C" __global__ __launch_bounds__(kHelperThreads) void SluiceTranspose4(
    const __grid_constant__ RepackJobs all) {
  TransposeTile<uint32_t>(all);
}

// x runs over rows, and y over the columns of all the matrices.
extern "C" __global__ void SluiceFinish(const FinishArguments arguments) {
  const Epilogue& epilogue = arguments.epilogue;
  for (int64_t y = int64_t{blockIdx.y} * blockDim.y + threadIdx.y;
       y < arguments.columns * arguments.batch_count; y += int64_t{gridDim.y} * blockDim.y) {
    const int64_t matrix = y < arguments.columns ? 0 : y / arguments.columns;
    const int64_t column = y - matrix * arguments.columns;
    for (int64_t row = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; row < arguments.rows;
         row += int64_t{gridDim.x} * blockDim.x) {
      const int64_t index =
          matrix * arguments.batch_stride + column * arguments.leading_dimension + row;
      if (epilogue.type == DataType::kF64) {
        FinishAs<double>(epilogue, 0.0, arguments.c, index, row, column);
      } else if (epilogue.type == DataType::kI32) {
        FinishAs<int32_t>(epilogue, uint32_t{0}, arguments.c, index, row, column);
      } else {
        FinishFloat(epilogue, 0, arguments.c, index, row, column);
      }
    }
  }
}

extern "C" __global__ void SluiceStoreAddresses(const __grid_constant__ AddressList list) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i >= list.count) return;
  list.to[i] =
      list.count > AddressList::kCapacity ? list.values[0] + i * list.step : list.values[i];
}

}  // namespace sluice::cuda
