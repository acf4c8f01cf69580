#include "stream_executor/host/host_platform.h"

#include <cstdint>
#include <memory>
#include <string>
#include <thread>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "stream_executor/backend.h"
#include "stream_executor/base/physical_memory.h"
#include "stream_executor/blas_backend.h"
#include "stream_executor/collectives_backend.h"
#include "stream_executor/device_description.h"
#include "stream_executor/host/host_executor.h"
#include "stream_executor/host/launch_limits.h"
#include "stream_executor/platform.h"

namespace sluice::host {
namespace {

class HostPlatform final : public PlatformBackend {
 public:
  explicit HostPlatform(const HostOptions& options)
      : device_count_(options.device_count),
        memory_bytes_(options.memory_bytes != 0 ? options.memory_bytes
                                                : internal::PhysicalMemoryBytes()) {}

  absl::string_view name() const override { return kPlatformName; }
  absl::string_view device_type() const override { return "CPU"; }

  absl::StatusOr<int> DeviceCount() override {
    if (device_count_ >= 0) return device_count_;
    return absl::InvalidArgumentError(
        absl::StrCat("HostOptions::device_count is negative: ", device_count_));
  }

  absl::StatusOr<DeviceDescription> DescribeDevice(int ordinal) override {
    DeviceDescription description;
    description.name = "Host CPU";
    description.uuid = absl::StrCat("CPU-", ordinal);
    description.memory_bytes = memory_bytes_;
    description.multiprocessor_count = static_cast<int>(std::thread::hardware_concurrency());
    description.max_threads_per_block = kMaxThreadsPerBlock;
    description.max_grid = kMaxGrid;
    description.max_block = kMaxBlock;
    description.max_shared_bytes_per_block = kMaxSharedBytes;
    description.shared_bytes_per_multiprocessor = kSharedBytesPerMultiprocessor;
    description.max_blocks_per_cluster = kPortableBlocksPerCluster;
    description.has_cooperative_launch = true;
    return description;
  }

  absl::StatusOr<std::unique_ptr<ExecutorBackend>> CreateExecutor(int /*ordinal*/) override {
    return NewExecutor(memory_bytes_);
  }

  std::string PluginAdvice(absl::string_view kind) const override {
    if (kind == CollectivesBackend::kPluginKind) {
      return "Depend on @sluice//stream_executor/host/collectives and call "
             "sluice::host::RegisterCollectives(platform).";
    }
    if (kind != BlasBackend::kPluginKind) return "";
    return "Depend on @sluice//stream_executor/host/blas and call "
           "sluice::host::RegisterOpenBlas(platform).";
  }

 private:
  const int device_count_;
  const uint64_t memory_bytes_;
};

}  // namespace

std::unique_ptr<Platform> CreatePlatform(const HostOptions& options) {
  return std::make_unique<Platform>(std::make_unique<HostPlatform>(options));
}

}  // namespace sluice::host
