#include "stream_executor/cuda/backend/platform_backend.h"

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "cuda.h"
#include "stream_executor/backend.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/blas_backend.h"
#include "stream_executor/collectives_backend.h"
#include "stream_executor/cuda/backend/executor_backend.h"
#include "stream_executor/cuda/context.h"
#include "stream_executor/cuda/cuda_platform.h"
#include "stream_executor/cuda/driver.h"
#include "stream_executor/device_description.h"
#include "stream_executor/launch_config.h"
#include "stream_executor/platform.h"
#include "stream_executor/status_macros.h"

namespace sluice::cuda {
namespace {

std::string FormatUuid(const CUuuid& uuid) {
  const std::string hex = absl::BytesToHexString({uuid.bytes, sizeof(uuid.bytes)});
  return absl::StrCat("GPU-", hex.substr(0, 8), "-", hex.substr(8, 4), "-", hex.substr(12, 4), "-",
                      hex.substr(16, 4), "-", hex.substr(20));
}

absl::StatusOr<DeviceDescription> Describe(const Driver& driver, CUdevice device) {
  DeviceDescription description;
  constexpr int kMaxText = 255;
  std::array<char, kMaxText + 1> text{};
  SLUICE_RETURN_IF_ERROR(driver.Call(&Driver::DeviceGetName, text.data(), kMaxText, device));
  description.name = text.data();
  SLUICE_RETURN_IF_ERROR(driver.Call(&Driver::DeviceGetPCIBusId, text.data(), kMaxText, device));
  description.pci_bus_id = absl::AsciiStrToLower(text.data());

  CUuuid uuid{};
  SLUICE_RETURN_IF_ERROR(driver.Call(&Driver::DeviceGetUuid, &uuid, device));
  description.uuid = FormatUuid(uuid);

  size_t memory_bytes = 0;
  SLUICE_RETURN_IF_ERROR(driver.Call(&Driver::DeviceTotalMem, &memory_bytes, device));
  description.memory_bytes = memory_bytes;

  absl::Status status;
  auto get = [&](CUdevice_attribute attribute) {
    int value = 0;
    status.Update(driver.Call(&Driver::DeviceGetAttribute, &value, attribute, device));
    return value;
  };
  description.compute_capability = {get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
                                    get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)};
  description.multiprocessor_count = get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  description.max_threads_per_block = get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  description.max_grid =
      Dim3(get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X), get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y),
           get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z));
  description.max_block =
      Dim3(get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X), get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y),
           get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z));
  description.max_shared_bytes_per_block =
      get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  description.shared_bytes_per_multiprocessor =
      get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
  // The driver has no attribute for this size, which CUDA promises of every card with clusters.
  constexpr uint32_t kPortableClusterBlocks = 8;
  description.max_blocks_per_cluster =
      get(CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH) != 0 ? kPortableClusterBlocks : 0;
  description.has_cooperative_launch = get(CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH) != 0;
  SLUICE_RETURN_IF_ERROR(status);
  return description;
}

class CudaPlatform final : public PlatformBackend {
 public:
  explicit CudaPlatform(std::function<absl::StatusOr<GetProcAddressFunction>()> open_driver)
      : open_driver_(std::move(open_driver)) {}

  absl::string_view name() const override { return "CUDA"; }
  absl::string_view device_type() const override { return "GPU"; }

  absl::StatusOr<int> DeviceCount() override {
    internal::MutexLock lock(mutex_);
    if (driver_ == nullptr) {
      SLUICE_ASSIGN_OR_RETURN(const GetProcAddressFunction get_address, open_driver_());
      SLUICE_ASSIGN_OR_RETURN(auto driver, Driver::Load(get_address));
      SLUICE_RETURN_IF_ERROR(driver->Call(&Driver::DeviceGetCount, &device_count_));
      driver_ = std::move(driver);
    }
    return device_count_;
  }

  absl::StatusOr<DeviceDescription> DescribeDevice(int ordinal) override {
    SLUICE_ASSIGN_OR_RETURN(const CUdevice device, GetDevice(ordinal));
    return Describe(driver(), device);
  }

  absl::StatusOr<std::unique_ptr<ExecutorBackend>> CreateExecutor(int ordinal) override {
    SLUICE_ASSIGN_OR_RETURN(const CUdevice device, GetDevice(ordinal));
    SLUICE_ASSIGN_OR_RETURN(auto context, Context::Retain(driver(), device));
    return NewExecutor(std::move(context));
  }

  std::string PluginAdvice(absl::string_view kind) const override {
    if (kind == CollectivesBackend::kPluginKind) {
      return "Depend on @sluice//stream_executor/cuda/collectives and call "
             "sluice::cuda::RegisterNccl(platform).";
    }
    if (kind != BlasBackend::kPluginKind) return "";
    return "Depend on @sluice//stream_executor/cuda/blas and call "
           "sluice::cuda::RegisterCublas(platform).";
  }

 private:
  const Driver& driver() {
    internal::MutexLock lock(mutex_);
    return *driver_;
  }

  absl::StatusOr<CUdevice> GetDevice(int ordinal) {
    CUdevice device = 0;
    SLUICE_RETURN_IF_ERROR(driver().Call(&Driver::DeviceGet, &device, ordinal));
    return device;
  }

  const std::function<absl::StatusOr<GetProcAddressFunction>()> open_driver_;
  internal::Mutex mutex_;
  std::unique_ptr<const Driver> driver_ ABSL_GUARDED_BY(mutex_);
  int device_count_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace

std::unique_ptr<PlatformBackend> NewPlatformBackend(
    std::function<absl::StatusOr<GetProcAddressFunction>()> open_driver) {
  return std::make_unique<CudaPlatform>(std::move(open_driver));
}

std::unique_ptr<Platform> CreatePlatform() {
  return std::make_unique<Platform>(NewPlatformBackend([] { return OpenDriver("libcuda.so.1"); }));
}

}  // namespace sluice::cuda
