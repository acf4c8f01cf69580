#include "stream_executor/cuda/backend/cuda_kernel.h"

#include <array>
#include <cstdint>
#include <memory>

#include "absl/base/attributes.h"
#include "absl/base/optimization.h"
#include "absl/memory/memory.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"
#include "cuda.h"
#include "stream_executor/backend.h"
#include "stream_executor/cuda/call.h"
#include "stream_executor/cuda/context.h"
#include "stream_executor/cuda/driver.h"
#include "stream_executor/kernel_properties.h"
#include "stream_executor/launch_config.h"
#include "stream_executor/status_macros.h"

namespace sluice::cuda {
namespace {

// The first architecture that has clusters and dependent launch.
constexpr uint32_t kHopper = 90;
// The first driver whose graphs can hold a dependent launch.
constexpr int kDependentGraphsDriver = 12030;

// A LaunchConfig in the driver's terms.
class NativeConfig {
 public:
  NativeConfig(const LaunchConfig& config, CUstream stream)
      : native_{
            config.grid.x,  config.grid.y,       config.grid.z, config.block.x,     config.block.y,
            config.block.z, config.shared_bytes, stream,        attributes_.data(), 0} {
    if (config.cluster.has_value()) {
      Add(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION).clusterDim = {config.cluster->x, config.cluster->y,
                                                               config.cluster->z};
    }
    if (config.is_cooperative) Add(CU_LAUNCH_ATTRIBUTE_COOPERATIVE).cooperative = 1;
  }
  NativeConfig(const NativeConfig&) = delete;
  NativeConfig& operator=(const NativeConfig&) = delete;

  void AllowEarlyStart() {
    Add(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
        .programmaticStreamSerializationAllowed = 1;
  }
  const CUlaunchConfig* get() const { return &native_; }

 private:
  CUlaunchAttributeValue& Add(CUlaunchAttributeID id) {
    CUlaunchAttribute& attribute = attributes_[native_.numAttrs++];
    attribute.id = id;
    return attribute.value;
  }

  std::array<CUlaunchAttribute, 3> attributes_{};
  CUlaunchConfig native_;
};

// The driver says little more than "invalid value", whatever it is about a launch that it refuses.
ABSL_ATTRIBUTE_COLD ABSL_ATTRIBUTE_NOINLINE absl::Status WithLaunchAdvice(
    const LaunchConfig& config, const absl::Status& status) {
  if (!absl::IsInvalidArgument(status)) return status;
  return absl::InvalidArgumentError(absl::StrFormat(
      "%s. Check that the kernel has no more parameters than it was given, and that it can run "
      "with a grid of %v, a block of %v, %s and %d bytes of shared memory.",
      status.message(), config.grid, config.block,
      config.cluster.has_value() ? absl::StrFormat("a cluster of %v", *config.cluster)
                                 : "no cluster",
      config.shared_bytes));
}

}  // namespace

absl::StatusOr<std::unique_ptr<KernelBackend>> CudaKernel::Create(const Context& context,
                                                                  CUfunction function) {
  auto kernel = absl::WrapUnique(new CudaKernel(context, function));
  SLUICE_RETURN_IF_ERROR(kernel->Initialize());
  return kernel;
}

absl::StatusOr<uint32_t> CudaKernel::GetAttribute(CUfunction_attribute attribute) const {
  int value = 0;
  SLUICE_RETURN_IF_ERROR(Call(context_, &Driver::FuncGetAttribute, &value, attribute, function_));
  return value;
}

absl::Status CudaKernel::Initialize() {
  SLUICE_ASSIGN_OR_RETURN(attributes_.max_threads_per_block,
                          GetAttribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK));
  SLUICE_ASSIGN_OR_RETURN(attributes_.registers_per_thread,
                          GetAttribute(CU_FUNC_ATTRIBUTE_NUM_REGS));
  SLUICE_ASSIGN_OR_RETURN(attributes_.static_shared_bytes,
                          GetAttribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES));

  // The driver refuses more than 48 KiB unless a kernel has opted in. This only raises that cap.
  int shared_bytes = 0;
  SLUICE_RETURN_IF_ERROR(context_.driver().Call(
      &Driver::DeviceGetAttribute, &shared_bytes,
      CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, context_.device()));
  SLUICE_RETURN_IF_ERROR(Call(context_, &Driver::FuncSetAttribute, function_,
                              CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                              shared_bytes - static_cast<int>(attributes_.static_shared_bytes)));

  // This goes by the code and not by the card. A new card can run PTX that was made for an old one,
  // and WaitForPredecessor does nothing in that.
  SLUICE_ASSIGN_OR_RETURN(const uint32_t architecture, GetAttribute(CU_FUNC_ATTRIBUTE_PTX_VERSION));
  if (architecture < kHopper) return absl::OkStatus();
  can_start_early_ = context_.driver().cuda_version >= kDependentGraphsDriver;

  Dim3 cluster;
  SLUICE_ASSIGN_OR_RETURN(cluster.x, GetAttribute(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH));
  if (cluster.x != 0) {
    SLUICE_ASSIGN_OR_RETURN(cluster.y, GetAttribute(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT));
    SLUICE_ASSIGN_OR_RETURN(cluster.z, GetAttribute(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH));
    attributes_.required_cluster = cluster;
  }
  return Call(context_, &Driver::FuncSetAttribute, function_,
              CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
}

absl::StatusOr<Occupancy> CudaKernel::GetOccupancy(const LaunchConfig& config) {
  const Dim3 block = config.block;
  int blocks = 0;
  SLUICE_RETURN_IF_ERROR(Call(context_, &Driver::OccupancyMaxActiveBlocksPerMultiprocessor, &blocks,
                              function_, static_cast<int>(block.x * block.y * block.z),
                              config.shared_bytes));
  const auto per_multiprocessor = static_cast<uint32_t>(blocks);
  if (!config.cluster.has_value()) {
    int multiprocessors = 0;
    SLUICE_RETURN_IF_ERROR(context_.driver().Call(&Driver::DeviceGetAttribute, &multiprocessors,
                                                  CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
                                                  context_.device()));
    return Occupancy{per_multiprocessor, per_multiprocessor * multiprocessors};
  }
  const Dim3 cluster = *config.cluster;
  const NativeConfig one_cluster(
      LaunchConfig(cluster, block, config.shared_bytes).WithCluster(cluster), nullptr);
  int clusters = 0;
  SLUICE_RETURN_IF_ERROR(
      Call(context_, &Driver::OccupancyMaxActiveClusters, &clusters, function_, one_cluster.get()));
  return Occupancy{per_multiprocessor, clusters * cluster.x * cluster.y * cluster.z};
}

absl::StatusOr<uint32_t> CudaKernel::MaxBlocksPerCluster(const LaunchConfig& config) {
  const NativeConfig one_block({1, config.block, config.shared_bytes}, nullptr);
  int blocks = 0;
  SLUICE_RETURN_IF_ERROR(Call(context_, &Driver::OccupancyMaxPotentialClusterSize, &blocks,
                              function_, one_block.get()));
  return blocks;
}

absl::Status CudaKernel::Refusal(const LaunchConfig& config, CUresult result) const {
  const Driver& driver = context_.driver();
  return WithLaunchAdvice(config, driver.ToStatus(result, driver.LaunchKernel.name));
}

ABSL_ATTRIBUTE_NOINLINE absl::Status CudaKernel::LaunchInScope(CUstream stream,
                                                               const LaunchConfig& config,
                                                               void** arguments) const {
  const Dim3& grid = config.grid;
  const Dim3& block = config.block;
  absl::Status status;
  if (config.has_options()) {
    NativeConfig native(config, stream);
    if (config.is_dependent && can_start_early_) native.AllowEarlyStart();
    status = Call(context_, &Driver::LaunchKernelEx, native.get(), function_, arguments, nullptr);
  } else {
    status = Call(context_, &Driver::LaunchKernel, function_, grid.x, grid.y, grid.z, block.x,
                  block.y, block.z, config.shared_bytes, stream, arguments, nullptr);
  }
  if (ABSL_PREDICT_FALSE(!status.ok())) status = WithLaunchAdvice(config, status);
  return status;
}

}  // namespace sluice::cuda
