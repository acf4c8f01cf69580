// What a device says of a compiled kernel: see Kernel::attributes and Kernel::GetOccupancy.
//
//   SLUICE_ASSIGN_OR_RETURN(const Occupancy occupancy, kernel.GetOccupancy({1, 256}));
//   const LaunchConfig one_wave(occupancy.blocks_per_device, 256);

#pragma once

#include <cstdint>
#include <optional>

#include "stream_executor/launch_config.h"

namespace sluice {

// One that the platform does not know is zero.
struct KernelAttributes {
  // Registers or `__launch_bounds__` may make this less than the device's limit.
  uint32_t max_threads_per_block = 0;
  uint32_t registers_per_thread = 0;
  // It counts towards the device's limit for a block, with LaunchConfig::shared_bytes.
  uint32_t static_shared_bytes = 0;
  // The size that `__cluster_dims__` has fixed.
  std::optional<Dim3> required_cluster;
};

// How many blocks of one shape can run at once on an idle device.
struct Occupancy {
  uint32_t blocks_per_multiprocessor = 0;
  // This is also the largest cooperative grid. Clusters may leave some multiprocessors unused.
  uint32_t blocks_per_device = 0;
};

}  // namespace sluice
