#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "common_runtime/allocator/guard_allocator.h"
#include "common_runtime/allocator/memory_pool.h"
#include "common_runtime/runtime/device_setup.h"
#include "stream_executor/allocator.h"
#include "stream_executor/executor.h"

namespace sluice::internal {

struct DeviceAllocator {
  // With the debug wrappers.
  std::shared_ptr<Allocator> outermost;
  // Null unless it is the paged allocator, on the device's own memory.
  std::shared_ptr<MemoryPool> pool;
  // Null unless the options ask for it.
  std::shared_ptr<GuardAllocator> guard;
};

absl::StatusOr<DeviceAllocator> CreateDeviceAllocator(Executor& executor, const DeviceSetup& setup);

}  // namespace sluice::internal
