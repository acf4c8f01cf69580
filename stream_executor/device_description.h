#pragma once

#include <cstdint>
#include <string>

#include "stream_executor/launch_config.h"

namespace sluice {

struct ComputeCapability {
  int major = 0;
  int minor = 0;
};

// The facts about a device that never change. One that does not apply is empty or zero.
struct DeviceDescription {
  std::string name;
  // Unique among a platform's devices. On CUDA, as nvidia-smi prints it: "GPU-1746c2f2-...".
  std::string uuid;
  // "domain:bus:device.function", in lower-case hexadecimal.
  std::string pci_bus_id;
  ComputeCapability compute_capability;
  uint64_t memory_bytes = 0;
  int multiprocessor_count = 0;
  uint32_t max_threads_per_block = 0;
  Dim3 max_grid{0, 0, 0};
  Dim3 max_block{0, 0, 0};
  // Static and dynamic together. A kernel need not opt in to have it all.
  uint32_t max_shared_bytes_per_block = 0;
  uint32_t shared_bytes_per_multiprocessor = 0;
  // Zero if the device has no clusters. It may allow a kernel more: see
  // Kernel::MaxBlocksPerCluster.
  uint32_t max_blocks_per_cluster = 0;
  bool has_cooperative_launch = false;
};

// A device's memory at one moment. `free_bytes` reflects other processes' use too.
struct MemoryInfo {
  uint64_t free_bytes = 0;
  uint64_t total_bytes = 0;
};

}  // namespace sluice
