// The arguments of the back end's own kernels, for the host that makes them, the device that takes
// them, and the fake driver's twins.

#pragma once

#include <cstdint>

namespace sluice::cuda {

inline constexpr char kFillKernel[] = "SluiceFill";
inline constexpr char kCopyFewKernel[] = "SluiceCopyFew";
inline constexpr char kCopyManyKernel[] = "SluiceCopyMany";

// A block moves a tile at a time, in the widest words that one instruction can.
inline constexpr uint32_t kTransferThreads = 256;
inline constexpr uint32_t kTransferWordsPerThread = 4;
struct alignas(16) TransferWord {
  uint32_t parts[4];
};
inline constexpr uint64_t kTransferTileBytes =
    sizeof(TransferWord) * kTransferWordsPerThread * kTransferThreads;

struct FillArguments {
  static constexpr uint32_t kLongestPeriod = 15;

  // What goes in the first `period` aligned words of the destination, and so in each later run of
  // them. The bytes before those are the end of such a run.
  TransferWord words[kLongestPeriod];
  uint32_t period;
  uint8_t* destination;
  uint64_t bytes;
};

// A launch takes longer with larger arguments, so there are two kernels. The second's fill the
// 4 KiB that every driver allows.
inline constexpr uint32_t kFewPieces = 16;
inline constexpr uint32_t kManyPieces = 204;

// Row `y` of the grid makes copy `y`.
template <uint32_t kCapacity>
struct CopyArguments {
  uint8_t* destinations[kCapacity];
  const uint8_t* sources[kCapacity];
  uint32_t bytes[kCapacity];
};

}  // namespace sluice::cuda
