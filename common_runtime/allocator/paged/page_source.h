// What sibling pools share: the limit, and the count of what they have taken from the driver.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "stream_executor/base/mutex.h"
#include "stream_executor/base/weak_list.h"

namespace sluice::internal {

class PoolMemory;

// Each pool's Backing keeps it, and makes the driver calls. Thread-safe.
class PageSource {
 public:
  explicit PageSource(uint64_t limit_bytes, uint64_t headroom_bytes = 0, bool is_exportable = false)
      : headroom_bytes_(headroom_bytes), is_exportable_(is_exportable), limit_bytes_(limit_bytes) {}

  uint64_t limit_bytes() const { return limit_bytes_; }
  void set_limit_bytes(uint64_t bytes) { limit_bytes_ = bytes; }
  // What is left free on the card.
  uint64_t headroom_bytes() const { return headroom_bytes_; }
  // Whether its pages can be passed to another process.
  bool is_exportable() const { return is_exportable_; }
  uint64_t held_bytes() const { return held_bytes_; }
  uint64_t peak_held_bytes() const { return peak_held_bytes_; }
  bool is_over_limit() const { return held_bytes() > limit_bytes(); }
  uint64_t bytes_under_limit() const {
    const uint64_t limit = limit_bytes_;
    return limit - std::min(limit, held_bytes());
  }

  // A pool holds this from when it reads the room until it has counted what it took.
  Mutex& growth_mutex() { return growth_mutex_; }
  void CountTaken(uint64_t bytes) {
    peak_held_bytes_ = std::max(peak_held_bytes(), held_bytes_ += bytes);
  }
  void CountReturned(uint64_t bytes) { held_bytes_ -= bytes; }
  void ResetPeak() {
    const MutexLock lock(growth_mutex_);
    peak_held_bytes_ = held_bytes();
  }

  // It includes the pools that only Buffers keep alive.
  WeakList<PoolMemory>& pools() { return pools_; }

 private:
  const uint64_t headroom_bytes_;
  const bool is_exportable_;
  std::atomic<uint64_t> limit_bytes_;
  std::atomic<uint64_t> held_bytes_{0};
  std::atomic<uint64_t> peak_held_bytes_{0};
  Mutex growth_mutex_;
  WeakList<PoolMemory> pools_;
};

}  // namespace sluice::internal
