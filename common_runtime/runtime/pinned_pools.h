#pragma once

#include <cstdint>
#include <memory>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "common_runtime/allocator/memory_pool.h"
#include "stream_executor/allocator.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/base/weak_list.h"
#include "stream_executor/executor.h"

namespace sluice::internal {

// A pinned allocator for each card of a Runtime, under one limit on the memory that they hold
// together. Thread-safe.
class PinnedPools {
 public:
  PinnedPools(uint64_t limit_bytes, bool has_several_cards);

  // Makes it on first use. It may outlive this object.
  absl::StatusOr<std::shared_ptr<Allocator>> For(Executor& executor);

 private:
  class Member;

  const uint64_t limit_bytes_;
  // Null with one card, whose own figures are those of all.
  const std::shared_ptr<WeakList<MemoryPool>> pools_;
  Mutex mutex_;
  absl::flat_hash_map<Executor*, std::shared_ptr<Allocator>> allocators_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sluice::internal
