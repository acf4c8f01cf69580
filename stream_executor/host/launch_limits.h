// An H100's limits on a launch. The Host platform and the fake driver keep them, so that a test on
// a CPU refuses what the GPU would.

#pragma once

#include <algorithm>
#include <cstdint>

#include "stream_executor/kernel_properties.h"
#include "stream_executor/launch_config.h"

namespace sluice::host {

inline constexpr Dim3 kMaxGrid(INT32_MAX, 65535, 65535);
inline constexpr Dim3 kMaxBlock(1024, 1024, 64);
inline constexpr int kMaxThreadsPerBlock = 1024;
inline constexpr int kMaxSharedBytes = 227 << 10;
inline constexpr int kSharedBytesPerMultiprocessor = 228 << 10;
inline constexpr int kMultiprocessors = 132;
// Every card that has clusters allows the first. An H100 allows the second if a kernel opts in.
inline constexpr int kPortableBlocksPerCluster = 8;
inline constexpr int kMaxBlocksPerCluster = 16;

constexpr uint32_t BlocksPerCluster(const LaunchConfig& config) {
  const Dim3 cluster = config.cluster.value_or(Dim3());
  return cluster.x * cluster.y * cluster.z;
}

// For a kernel that has few registers and no static shared memory. The block is within the limits.
constexpr Occupancy OccupancyOf(const LaunchConfig& config,
                                uint32_t multiprocessors = kMultiprocessors) {
  constexpr uint32_t kWarp = 32;
  constexpr uint32_t kWarpsPerMultiprocessor = 64;
  constexpr uint32_t kBlocksPerMultiprocessor = 32;
  constexpr uint32_t kReservedSharedBytes = kSharedBytesPerMultiprocessor - kMaxSharedBytes;
  const uint32_t warps = (config.block.x * config.block.y * config.block.z + kWarp - 1) / kWarp;
  const uint32_t blocks =
      std::min({kBlocksPerMultiprocessor, kWarpsPerMultiprocessor / warps,
                kSharedBytesPerMultiprocessor / (config.shared_bytes + kReservedSharedBytes)});
  const uint32_t cluster = BlocksPerCluster(config);
  return {blocks, blocks * multiprocessors / cluster * cluster};
}

}  // namespace sluice::host
