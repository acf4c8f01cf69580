// Finds one of a pool's extents from an address in it.
#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/container/btree_map.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/mutex.h"

namespace sluice::internal {

class Extent;

// It keeps none alive. Thread-safe.
class ExtentIndex {
 public:
  void Add(AddressRange range, std::weak_ptr<Extent> extent) {
    const MutexLock lock(mutex_);
    by_end_[range.end()] = {range.start, std::move(extent)};
  }
  void Remove(AddressRange range) {
    const MutexLock lock(mutex_);
    by_end_.erase(range.end());
  }
  // Null if there is none.
  std::shared_ptr<Extent> Find(uint64_t address) {
    const MutexLock lock(mutex_);
    const auto entry = by_end_.upper_bound(address);
    return entry != by_end_.end() && entry->second.first <= address ? entry->second.second.lock()
                                                                    : nullptr;
  }

 private:
  Mutex mutex_;
  absl::btree_map<uint64_t, std::pair<uint64_t, std::weak_ptr<Extent>>> by_end_
      ABSL_GUARDED_BY(mutex_);
};

}  // namespace sluice::internal
