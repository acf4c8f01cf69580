// What kernels.cu and the code that launches it agree on.

#pragma once

#include <cstdint>

#include "stream_executor/cuda/blas/epilogue/epilogue.h"
#include "stream_executor/cuda/blas/routing/repack.h"

namespace sluice::cuda {

inline constexpr int kHelperThreads = 256;
// The repacking kernels write aligned chunks of this size, whatever the lines' alignment.
inline constexpr int kChunkBytes = 16;
// A transposing block reads this many bytes of each line, and writes this many chunks of each.
inline constexpr int kTileBytes = 128;
inline constexpr int kTileChunks = 16;

struct RepackJob {
  Repack repack;
  // The end of the last line that it reads.
  uintptr_t from_end = 0;
  // The most chunks that a written line touches.
  uint32_t chunks_per_line = 0;
  // For transposing: the tiles along a written line, how many tiles across the lines make a band,
  // and the bands. A band's tiles run together, so that reads are long as well as writes.
  uint32_t tiles_along = 0;
  uint32_t tiles_per_band = 0;
  uint32_t bands = 0;
  // Its share of the launch. The jobs' blocks follow each other.
  uint32_t blocks = 0;
};

// For SluiceRepack and SluiceTranspose<bytes>.
struct RepackJobs {
  RepackJob jobs[kMostRepacks];
};

// For SluiceFinish, which applies an epilogue to a sum of zero.
struct FinishArguments {
  void* c = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t batch_count = 0;
  int64_t leading_dimension = 0;
  int64_t batch_stride = 0;
  Epilogue epilogue;
};

// For SluiceStoreAddresses, which gets a list into device memory without a host buffer that would
// have to outlive the call.
struct AddressList {
  // A launch's arguments have at most 4 KiB.
  static constexpr int64_t kCapacity = 480;

  uintptr_t* to = nullptr;
  // Above the capacity, element i is values[0] + i * step.
  int64_t count = 0;
  uintptr_t step = 0;
  uintptr_t values[kCapacity]{};
};

}  // namespace sluice::cuda
