// Addresses that have been reserved from the driver, and which of them are not in use.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "absl/container/btree_map.h"
#include "absl/status/status.h"
#include "common_runtime/allocator/paged/chunk.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/free_ranges.h"
#include "stream_executor/executor.h"
#include "stream_executor/virtual_memory.h"

namespace sluice::internal {

// Nothing may be mapped in it when it is destroyed. Not thread-safe, but for `reserved_bytes`.
class AddressSpace {
 public:
  // It reserves as much at a time as it has already, within these bounds.
  struct Steps {
    uint64_t least_bytes = 0;
    uint64_t most_bytes = 0;
  };

  AddressSpace(Executor& executor, VirtualMemory& memory, Steps steps)
      : executor_(executor), memory_(memory), steps_(steps) {}
  AddressSpace(const AddressSpace&) = delete;
  AddressSpace& operator=(const AddressSpace&) = delete;
  ~AddressSpace();

  // Makes sure of a gap of `bytes`. If the driver refuses a whole step, it takes less.
  absl::Status EnsureGap(uint64_t bytes);
  const FreeRanges& gaps() const { return gaps_; }
  void Take(AddressRange range) { gaps_.Remove(range); }
  void Give(AddressRange range) { gaps_.Add(range, JoinsOf(range)); }

  // A mapping cannot span two reservations, although they may be neighbours.
  Joins JoinsOf(AddressRange range) const {
    return {!reservations_.contains(range.start), !reservations_.contains(range.end())};
  }
  uint64_t reserved_bytes() const { return reserved_bytes_; }

 private:
  Executor& executor_;
  VirtualMemory& memory_;
  const Steps steps_;
  // Each one's size, by its start.
  absl::btree_map<uint64_t, uint64_t> reservations_;
  FreeRanges gaps_;
  std::atomic<uint64_t> reserved_bytes_{0};
};

}  // namespace sluice::internal
