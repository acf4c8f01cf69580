// The inside of a Kernel, and the rules for the shape of its launches.

#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/base/optimization.h"
#include "absl/status/status.h"
#include "stream_executor/backend.h"
#include "stream_executor/kernel_properties.h"
#include "stream_executor/launch_config.h"

namespace sluice::internal {

struct ExecutorCore;
class LoadedModule;

inline bool FitsIn(Dim3 extent, Dim3 limit) {
  return extent.x - 1 < limit.x && extent.y - 1 < limit.y && extent.z - 1 < limit.z;
}

// The tighter of a device's limits and a kernel's. One that neither has is the largest number.
struct LaunchLimits {
  bool AdmitsBlock(Dim3 extent) const {
    const uint64_t plane = uint64_t{extent.x} * extent.y;
    return FitsIn(extent, block) && plane <= threads && plane * extent.z <= threads;
  }

  Dim3 grid;
  Dim3 block;
  uint32_t threads = 0;
  uint32_t dynamic_shared_bytes = 0;
};

// Immutable. What a routine launch reads of it is in its first cache line.
struct alignas(ABSL_CACHELINE_SIZE) LoadedKernel {
  LoadedKernel(ExecutorCore& owner, std::string symbol, std::shared_ptr<LoadedModule> code,
               std::unique_ptr<KernelBackend> function);
  ~LoadedKernel();

  // Whether CheckLaunch would accept `config` without asking the device.
  bool IsRoutine(const LaunchConfig& config) const {
    return !config.cluster.has_value() && !config.is_cooperative && !has_required_cluster &&
           FitsIn(config.grid, limits.grid) && limits.AdmitsBlock(config.block) &&
           config.shared_bytes <= limits.dynamic_shared_bytes;
  }
  // InvalidArgument, with the limit that `config` passes.
  absl::Status CheckLaunch(const LaunchConfig& config) const;

  ExecutorCore& executor;
  std::unique_ptr<KernelBackend> backend;
  const LaunchLimits limits;
  const bool has_required_cluster;
  const KernelAttributes attributes;
  const std::string name;
  const std::shared_ptr<LoadedModule> module;
};

}  // namespace sluice::internal
