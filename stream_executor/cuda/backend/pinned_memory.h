// Host memory that a card can reach.
#pragma once

#include <cstdint>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stream_executor/base/host_pages.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/cuda/context.h"

namespace sluice::cuda {

// The driver pins small pages, one at a time. So a large region is made of huge pages here, and
// then registered, which is many times quicker. The methods are as in ExecutorBackend. Thread-safe.
class PinnedMemory {
 public:
  explicit PinnedMemory(const Context& context) : context_(context) {}

  absl::StatusOr<void*> Allocate(uint64_t bytes);
  absl::Status Free(void* address);
  absl::Status Register(void* address, uint64_t bytes);
  absl::Status Unregister(void* address);

 private:
  const Context& context_;
  internal::Mutex mutex_;
  absl::flat_hash_map<void*, internal::HostPages> registered_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sluice::cuda
