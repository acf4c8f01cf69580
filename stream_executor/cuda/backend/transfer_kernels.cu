// The fills and copies for which the driver has no call, or none that a graph can hold.

#include <cstdint>

#include "stream_executor/cuda/backend/transfer_arguments.h"

namespace sluice::cuda {
namespace {

constexpr uint32_t kTileWords = kTransferThreads * kTransferWordsPerThread;

// A range as whole aligned words, with fewer than a word's bytes on either side.
template <typename Word>
struct Split {
  __device__ Split(const uint8_t* start, uint64_t bytes)
      : head(min(bytes, -reinterpret_cast<uint64_t>(start) % sizeof(Word))),
        words((bytes - head) / sizeof(Word)),
        tail_start(head + words * sizeof(Word)) {}

  uint64_t head;
  uint64_t words;
  uint64_t tail_start;
};

// The two addresses are equal modulo the word's size.
template <typename Word>
__device__ void CopyInWords(uint8_t* destination, const uint8_t* source, uint32_t bytes) {
  const Split<Word> split(destination, bytes);
  auto* const to = reinterpret_cast<Word*>(destination + split.head);
  const auto* const from = reinterpret_cast<const Word*>(source + split.head);
  for (uint32_t first = blockIdx.x * kTileWords + threadIdx.x; first < split.words;
       first += gridDim.x * kTileWords) {
    // All the loads come first, so that they are in flight together.
    Word words[kTransferWordsPerThread];
#pragma unroll
    for (uint32_t i = 0; i < kTransferWordsPerThread; ++i) {
      if (const uint32_t at = first + i * kTransferThreads; at < split.words) words[i] = from[at];
    }
#pragma unroll
    for (uint32_t i = 0; i < kTransferWordsPerThread; ++i) {
      if (const uint32_t at = first + i * kTransferThreads; at < split.words) to[at] = words[i];
    }
  }
  if (blockIdx.x != 0) return;
  if (threadIdx.x < split.head) destination[threadIdx.x] = source[threadIdx.x];
  if (const uint64_t at = split.tail_start + threadIdx.x; at < bytes) destination[at] = source[at];
}

template <uint32_t kCapacity>
__device__ void CopyPiece(const CopyArguments<kCapacity>& batch) {
  uint8_t* const destination = batch.destinations[blockIdx.y];
  const uint8_t* const source = batch.sources[blockIdx.y];
  const uint32_t bytes = batch.bytes[blockIdx.y];
  const uint64_t skew =
      reinterpret_cast<uint64_t>(destination) ^ reinterpret_cast<uint64_t>(source);
  if (skew % sizeof(uint4) == 0) {
    CopyInWords<uint4>(destination, source, bytes);
  } else if (skew % sizeof(uint32_t) == 0) {
    CopyInWords<uint32_t>(destination, source, bytes);
  } else {
    CopyInWords<uint8_t>(destination, source, bytes);
  }
}

}  // namespace

// It has a block for each tile.
extern "C" __global__ void __launch_bounds__(kTransferThreads)
    SluiceFill(const __grid_constant__ FillArguments fill) {
  const Split<uint4> split(fill.destination, fill.bytes);
  auto* const to = reinterpret_cast<uint4*>(fill.destination + split.head);
  const auto* const words = reinterpret_cast<const uint4*>(fill.words);
  const uint64_t first = uint64_t{blockIdx.x} * kTileWords + threadIdx.x;
#pragma unroll
  for (uint32_t i = 0; i < kTransferWordsPerThread; ++i) {
    const uint64_t at = first + i * kTransferThreads;
    if (at < split.words) to[at] = fill.period == 1 ? words[0] : words[at % fill.period];
  }
  if (blockIdx.x != 0) return;
  const auto* const run = reinterpret_cast<const uint8_t*>(fill.words);
  const uint32_t run_bytes = fill.period * sizeof(uint4);
  if (threadIdx.x < split.head) {
    const uint32_t lead = -reinterpret_cast<uint64_t>(fill.destination) % sizeof(uint4);
    fill.destination[threadIdx.x] = run[run_bytes - lead + threadIdx.x];
  }
  if (const uint64_t at = split.tail_start + threadIdx.x; at < fill.bytes) {
    fill.destination[at] = run[(at - split.head) % run_bytes];
  }
}

extern "C" __global__ void __launch_bounds__(kTransferThreads)
    SluiceCopyFew(const __grid_constant__ CopyArguments<kFewPieces> batch) {
  CopyPiece(batch);
}

extern "C" __global__ void __launch_bounds__(kTransferThreads)
    SluiceCopyMany(const __grid_constant__ CopyArguments<kManyPieces> batch) {
  CopyPiece(batch);
}

}  // namespace sluice::cuda
