// What sibling pools share: the limit, and the count of what they have taken from the driver.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "stream_executor/base/mutex.h"
#include "stream_executor/base/weak_list.h"

namespace sluice::internal {

class PoolMemory;

inline void RaiseTo(std::atomic<uint64_t>& peak, uint64_t value) {
  for (uint64_t known = peak; known < value && !peak.compare_exchange_weak(known, value);) {
  }
}

// Each pool's Backing keeps it, and makes the driver calls. Thread-safe.
class PageSource {
 public:
  explicit PageSource(uint64_t limit_bytes, uint64_t headroom_bytes = 0)
      : headroom_bytes_(headroom_bytes), limit_bytes_(limit_bytes) {}

  uint64_t limit_bytes() const { return limit_bytes_; }
  void set_limit_bytes(uint64_t bytes) { limit_bytes_ = bytes; }
  // What is left free on the card.
  uint64_t headroom_bytes() const { return headroom_bytes_; }
  uint64_t held_bytes() const { return held_bytes_; }
  uint64_t peak_held_bytes() const { return peak_held_bytes_; }
  bool is_over_limit() const { return held_bytes() > limit_bytes(); }
  uint64_t bytes_under_limit() const {
    const uint64_t limit = limit_bytes_;
    return limit - std::min(limit, held_bytes());
  }

  // A pool holds this from when it reads the room until it has counted what it took.
  Mutex& growth_mutex() { return growth_mutex_; }
  void CountTaken(uint64_t bytes) { held_bytes_ += bytes; }
  // Follows a growth that is kept.
  void NotePeak() { RaiseTo(peak_held_bytes_, held_bytes()); }
  void CountReturned(uint64_t bytes) { held_bytes_ -= bytes; }
  void ResetPeak() {
    const MutexLock lock(growth_mutex_);
    peak_held_bytes_ = held_bytes();
  }

  // It includes the pools that only Buffers keep alive.
  WeakList<PoolMemory>& pools() { return pools_; }

 private:
  const uint64_t headroom_bytes_;
  std::atomic<uint64_t> limit_bytes_;
  std::atomic<uint64_t> held_bytes_{0};
  std::atomic<uint64_t> peak_held_bytes_{0};
  Mutex growth_mutex_;
  WeakList<PoolMemory> pools_;
};

}  // namespace sluice::internal
