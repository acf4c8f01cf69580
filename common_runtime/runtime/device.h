#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/base/optimization.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "common_runtime/allocator/memory_pool.h"
#include "common_runtime/device/device_id.h"
#include "stream_executor/allocate_options.h"
#include "stream_executor/allocator.h"
#include "stream_executor/blas.h"
#include "stream_executor/buffer.h"
#include "stream_executor/device_description.h"
#include "stream_executor/executor.h"
#include "stream_executor/module.h"
#include "stream_executor/platform.h"
#include "stream_executor/source_location.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"
#include "stream_executor/stream_options.h"

namespace sluice {

class ContextBuffers;
class LaunchContext;
class OptionsProto;

namespace internal {
struct DeviceSetup;
}  // namespace internal

// A logical device: a card, or a share of one, with its own allocator and BLAS. It lives as long as
// its Runtime. Thread-safe.
//
// Each part is made on first use, so a device that is only listed takes nothing from its card. If
// that fails, the next call tries again.
class Device {
 public:
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  LogicalDeviceId id() const;
  PlatformDeviceId platform_id() const;
  // "/device:GPU:1".
  const std::string& name() const;
  // Of the whole card.
  const DeviceDescription& description() const;
  // Of its streams: lower is more urgent.
  int priority() const;

  // The card's, which other devices and Runtimes share. What it allocates is outside the limit.
  absl::StatusOr<Executor*> GetExecutor();

  // `options.priority` is added to the device's. The stream may outlive the Runtime.
  absl::StatusOr<std::unique_ptr<Stream>> CreateStream(StreamOptions options = {});

  // Executor::LoadModule. The module serves every device on the card.
  absl::StatusOr<Module> LoadModule(absl::string_view image);

  // Allocator::Allocate, under this device's limit. The buffer may outlive the Runtime.
  template <typename T>
  absl::StatusOr<Buffer<T>> Allocate(uint64_t count, Stream& stream,
                                     const AllocateOptions& options = {},
                                     SourceLocation location = SourceLocation::Current()) {
    if (ABSL_PREDICT_FALSE(allocator_.load(std::memory_order_acquire) == nullptr)) {
      SLUICE_RETURN_IF_ERROR(GetAllocator().status());
    }
    return allocator_.load(std::memory_order_acquire)
        ->Allocate<T>(count, stream, options, location);
  }

  // The allocator behind Allocate, inside any debug wrappers.
  absl::StatusOr<std::shared_ptr<Allocator>> GetAllocator();
  // A sibling of that allocator's pool, under this device's limit and outside the debug wrappers,
  // for memory that sleeps, grows or is shared. Its `source_stats` are the whole device's.
  // FailedPrecondition unless the options choose the paged allocator, with no unified memory.
  absl::StatusOr<std::shared_ptr<MemoryPool>> CreatePool(absl::string_view name,
                                                         const SiblingOptions& options = {});
  // For the card's streams. Its limit and statistics are those of all the Runtime's devices. At the
  // limit it unpins the other cards' idle regions, which waits for those cards.
  absl::StatusOr<std::shared_ptr<Allocator>> GetPinnedAllocator();

  // Its workspaces count against this device's limit. NotFound if the platform has no plugin.
  absl::StatusOr<Blas*> GetBlas();

  // One context for all threads, on a stream of its own and with no workspace.
  absl::StatusOr<const LaunchContext*> GetDefaultContext();

  // GuardAllocator::Check. FailedPrecondition without the option `debug.guard`.
  absl::Status CheckGuards();

 private:
  friend class LaunchContext;
  friend class Runtime;
  struct Parts;

  explicit Device(internal::DeviceSetup setup);

  const OptionsProto& options() const;
  ContextBuffers& ThisThreadsBuffers();

  std::atomic<Allocator*> allocator_{nullptr};
  std::unique_ptr<Parts> parts_;
};

}  // namespace sluice
