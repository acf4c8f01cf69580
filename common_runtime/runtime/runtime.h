#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "common_runtime/device/device_id.h"
#include "common_runtime/device/device_id_manager.h"
#include "common_runtime/runtime/device.h"
#include "common_runtime/runtime/launch_context.h"
#include "common_runtime/runtime/runtime_options.h"
#include "stream_executor/checker/race_checker.h"
#include "stream_executor/platform.h"

namespace sluice {
namespace internal {
class RaceChecking;
}  // namespace internal

// The logical devices that one set of options describes. A process may have several, each with its
// own ids, limits and allocators. Thread-safe.
class Runtime {
 public:
  // Registers the built-in platforms with the global PlatformManager, and uses the one there that
  // the options name. It creates no context and holds no device memory yet. A bad or conflicting
  // setting is InvalidArgument, naming it and its origin.
  static absl::StatusOr<std::unique_ptr<Runtime>> Create(RuntimeOptions options = {});
  // On a platform that the caller keeps alive for as long as the Runtime and all that it has made.
  static absl::StatusOr<std::unique_ptr<Runtime>> Create(Platform& platform,
                                                         RuntimeOptions options = {});

  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  // Gives back the devices' memory, and does not wait for their work. What is still in use follows
  // later: at the latest, in the next Executor::Synchronize that leaves the card idle. Buffers,
  // streams and allocator handles stay valid, and so does each card's context. Safe in a host
  // callback.
  ~Runtime();

  Platform& platform() const { return platform_; }
  // With the effective value of every setting.
  const RuntimeOptions& options() const { return options_; }
  const DeviceIdManager& ids() const { return ids_; }
  // Null without the option `debug.race_checker`. It is finished when the last Runtime that shares
  // it is destroyed: keep it until then to see the leaks, and do not call Finish.
  std::shared_ptr<RaceChecker> race_checker() const;

  // By logical id. There is at least one.
  absl::Span<Device* const> devices() const { return devices_; }
  // The first of them.
  Device& default_device() const { return *devices_.front(); }

  // These two are NotFound, saying what there is, if no device matches.
  absl::StatusOr<Device*> FindDevice(LogicalDeviceId id) const;
  // Takes "/job:worker/replica:0/task:0/device:GPU:1", "/device:GPU:1", "/gpu:1" or "GPU:1", and
  // ignores the job, the replica and the task. Or it takes a card's UUID, and gives the first
  // device on that card. Letter case does not matter.
  absl::StatusOr<Device*> FindDevice(absl::string_view name_or_uuid) const;

 private:
  Runtime(Platform& platform, RuntimeOptions options)
      : platform_(platform), options_(std::move(options)) {}

  absl::Status NoSuchDevice(absl::string_view wanted) const;

  Platform& platform_;
  const RuntimeOptions options_;
  DeviceIdManager ids_;
  // Before the devices, so that it sees their frees.
  std::shared_ptr<internal::RaceChecking> race_checking_;
  std::vector<std::unique_ptr<Device>> owned_devices_;
  std::vector<Device*> devices_;
};

}  // namespace sluice
