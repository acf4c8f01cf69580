#pragma once

#include <cstdint>

#include "absl/base/thread_annotations.h"
#include "stream_executor/allocator.h"
#include "stream_executor/executor.h"
#include "stream_executor/internal/mutex.h"

namespace sluice::internal {

// The statistics of an allocator that keeps no pool of its own, with a limit on the bytes in use.
// Thread-safe.
class Accounts {
 public:
  explicit Accounts(uint64_t limit_bytes) { stats_.limit_bytes = limit_bytes; }

  // Counts `bytes` as in use, unless they would pass the limit. Confirm or Refund follows.
  bool Admit(uint64_t bytes);
  void Confirm(uint64_t bytes);
  void Refund(uint64_t bytes);
  void SetPoolBytes(uint64_t bytes);

  AllocatorStats stats();

 private:
  Mutex mutex_;
  AllocatorStats stats_ ABSL_GUARDED_BY(mutex_);
};

// `limit_bytes`, or the card's memory if that is zero.
uint64_t LimitOrCard(uint64_t limit_bytes, const Executor& executor);

}  // namespace sluice::internal
