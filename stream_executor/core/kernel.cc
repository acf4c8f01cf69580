#include "stream_executor/kernel.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/numeric/int128.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "stream_executor/backend.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/core/executor_core.h"
#include "stream_executor/core/loaded_kernel.h"
#include "stream_executor/device_description.h"
#include "stream_executor/kernel_properties.h"
#include "stream_executor/launch_config.h"
#include "stream_executor/status_macros.h"

namespace sluice {
namespace internal {
namespace {

LaunchLimits LimitsOf(const DeviceDescription& device, const KernelAttributes& kernel) {
  auto known = [](uint32_t limit) { return limit != 0 ? limit : UINT32_MAX; };
  auto known_extent = [&](Dim3 limit) {
    return Dim3(known(limit.x), known(limit.y), known(limit.z));
  };
  return {
      .grid = known_extent(device.max_grid),
      .block = known_extent(device.max_block),
      .threads = std::min(known(device.max_threads_per_block), known(kernel.max_threads_per_block)),
      .dynamic_shared_bytes =
          known(device.max_shared_bytes_per_block) - kernel.static_shared_bytes};
}

absl::uint128 Volume(Dim3 extent) { return absl::uint128(extent.x) * extent.y * extent.z; }

absl::Status CheckExtent(const char* what, Dim3 extent, Dim3 limit) {
  if (FitsIn(extent, limit)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      Volume(extent) == 0
          ? absl::StrFormat("the %s is %v, but no extent may be zero", what, extent)
          : absl::StrFormat("the %s is %v, but may be at most %v", what, extent, limit));
}

absl::Status CheckBlock(const LoadedKernel& kernel, const LaunchConfig& config) {
  const LaunchLimits& limits = kernel.limits;
  if (Volume(config.block) > limits.threads) {
    const bool is_kernels =
        limits.threads < kernel.executor.device.description().max_threads_per_block;
    return absl::InvalidArgumentError(absl::StrFormat(
        "the block is %v, but may have at most %d threads%s", config.block, limits.threads,
        is_kernels ? ", for the kernel's registers or its __launch_bounds__" : ""));
  }
  SLUICE_RETURN_IF_ERROR(CheckExtent("block", config.block, limits.block));
  if (config.shared_bytes <= limits.dynamic_shared_bytes) return absl::OkStatus();
  const uint32_t static_bytes = kernel.attributes.static_shared_bytes;
  return absl::InvalidArgumentError(absl::StrFormat(
      "a block asks for %d bytes of dynamic shared memory, but may have at most %d%s",
      config.shared_bytes, limits.dynamic_shared_bytes,
      static_bytes > 0 ? absl::StrCat(" beside the kernel's ", static_bytes, " static ones") : ""));
}

// The block is valid.
absl::Status CheckCluster(const LoadedKernel& kernel, const LaunchConfig& config) {
  if (!config.cluster.has_value()) return absl::OkStatus();
  const Dim3 cluster = *config.cluster;
  SLUICE_RETURN_IF_ERROR(CheckExtent("cluster", cluster, {UINT32_MAX, UINT32_MAX, UINT32_MAX}));
  if (const std::optional<Dim3> required = kernel.attributes.required_cluster) {
    if (cluster == *required) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrFormat(
        "the cluster is %v, but the kernel's __cluster_dims__ are %v", cluster, *required));
  }
  uint32_t limit = kernel.executor.device.description().max_blocks_per_cluster;
  if (limit == 0) {
    return absl::InvalidArgumentError(
        absl::StrFormat("the cluster is %v, but the device has no clusters", cluster));
  }
  if (Volume(cluster) > limit) {
    SLUICE_ASSIGN_OR_RETURN(limit, kernel.backend->MaxBlocksPerCluster(config));
  }
  if (Volume(cluster) <= limit) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrFormat("the cluster is %v, but may have at most %d blocks", cluster, limit));
}

// `config` with the cluster that it will run in, which the kernel may have fixed.
LaunchConfig AsRun(const LoadedKernel& kernel, LaunchConfig config) {
  if (!config.cluster.has_value()) config.cluster = kernel.attributes.required_cluster;
  return config;
}

absl::Status CheckCooperativeGrid(const LoadedKernel& kernel, const LaunchConfig& config) {
  if (!kernel.executor.device.description().has_cooperative_launch) {
    return absl::InvalidArgumentError("the device has no cooperative launch");
  }
  SLUICE_ASSIGN_OR_RETURN(const Occupancy occupancy, kernel.backend->GetOccupancy(config));
  if (Volume(config.grid) <= occupancy.blocks_per_device) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrFormat(
      "the cooperative grid is %v, but the device runs at most %d such blocks at once", config.grid,
      occupancy.blocks_per_device));
}

// The first steps of a question about blocks of this shape.
absl::Status CheckQuery(const char* name, const LoadedKernel* kernel, const LaunchConfig& config) {
  if (kernel == nullptr)
    return absl::InvalidArgumentError(absl::StrCat(name, ": the kernel is empty"));
  SLUICE_RETURN_IF_ERROR(kernel->executor.device.CheckUsable(name));
  return WithContext(kernel->name, CheckBlock(*kernel, config));
}

}  // namespace

LoadedKernel::LoadedKernel(ExecutorCore& owner, std::string symbol,
                           std::shared_ptr<LoadedModule> code,
                           std::unique_ptr<KernelBackend> function)
    : executor(owner),
      backend(std::move(function)),
      limits(LimitsOf(owner.device.description(), backend->attributes())),
      has_required_cluster(backend->attributes().required_cluster.has_value()),
      attributes(backend->attributes()),
      name(std::move(symbol)),
      module(std::move(code)) {}

// The back end's kernel must go before its module.
LoadedKernel::~LoadedKernel() { backend.reset(); }

absl::Status LoadedKernel::CheckLaunch(const LaunchConfig& config) const {
  SLUICE_RETURN_IF_ERROR(CheckExtent("grid", config.grid, limits.grid));
  SLUICE_RETURN_IF_ERROR(CheckBlock(*this, config));
  SLUICE_RETURN_IF_ERROR(CheckCluster(*this, config));
  const LaunchConfig as_run = AsRun(*this, config);
  const Dim3 grid = config.grid;
  const Dim3 cluster = as_run.cluster.value_or(Dim3());
  if (grid.x % cluster.x != 0 || grid.y % cluster.y != 0 || grid.z % cluster.z != 0) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the grid is %v, which is not made of whole clusters of %v", grid, cluster));
  }
  return config.is_cooperative ? CheckCooperativeGrid(*this, as_run) : absl::OkStatus();
}

}  // namespace internal

KernelAttributes KernelBase::attributes() const {
  return loaded_ != nullptr ? loaded_->attributes : KernelAttributes();
}

void* KernelBase::native_handle() const {
  return loaded_ != nullptr ? loaded_->backend->native_handle() : nullptr;
}

absl::StatusOr<Occupancy> KernelBase::GetOccupancy(const LaunchConfig& config) const {
  SLUICE_RETURN_IF_ERROR(internal::CheckQuery("GetOccupancy", loaded_.get(), config));
  SLUICE_RETURN_IF_ERROR(
      internal::WithContext(loaded_->name, internal::CheckCluster(*loaded_, config)));
  return loaded_->backend->GetOccupancy(internal::AsRun(*loaded_, config));
}

absl::StatusOr<uint32_t> KernelBase::MaxBlocksPerCluster(const LaunchConfig& config) const {
  SLUICE_RETURN_IF_ERROR(internal::CheckQuery("MaxBlocksPerCluster", loaded_.get(), config));
  if (loaded_->executor.device.description().max_blocks_per_cluster == 0) return 0;
  if (const std::optional<Dim3> required = loaded_->attributes.required_cluster) {
    return static_cast<uint32_t>(internal::Volume(*required));
  }
  return loaded_->backend->MaxBlocksPerCluster(config);
}

absl::StatusOr<uint32_t> KernelBase::SuggestBlockSize(uint32_t dynamic_shared_bytes) const {
  constexpr uint32_t kWarp = 32;
  LaunchConfig config(1, 1, dynamic_shared_bytes);
  SLUICE_RETURN_IF_ERROR(internal::CheckQuery("SuggestBlockSize", loaded_.get(), config));
  uint32_t best_size = 0;
  uint64_t most_threads = 0;
  // It tries the limit, and then each multiple of a warp below that.
  for (uint32_t size = std::min(loaded_->limits.threads, loaded_->limits.block.x); size > 0;
       size = (size - 1) / kWarp * kWarp) {
    config.block = size;
    SLUICE_ASSIGN_OR_RETURN(const Occupancy occupancy, loaded_->backend->GetOccupancy(config));
    const uint64_t threads = uint64_t{size} * occupancy.blocks_per_multiprocessor;
    if (threads <= most_threads) continue;
    best_size = size;
    most_threads = threads;
  }
  return best_size;
}

}  // namespace sluice
