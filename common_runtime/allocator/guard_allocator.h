#pragma once

#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stream_executor/allocator.h"
#include "stream_executor/allocator_adaptor.h"

namespace sluice {

// For debugging: keeps 256 known bytes before and after each block, and reports a write to them.
// Blocks keep their alignment. A block's guards are copied out in stream order when it is freed,
// and compared by a later call, so nothing waits for the block's streams. Damage is logged as an
// error. The statistics are the inner allocator's, which count the guards.
class GuardAllocator : public AllocatorAdaptor {
 public:
  // Waits for the device's streams, and checks every live block and every freed one. DataLoss,
  // naming the block, the side and the offset, for the first damage since the last call. A damaged
  // block is reported again until it has been freed.
  virtual absl::Status Check() = 0;

 private:
  friend absl::StatusOr<std::shared_ptr<GuardAllocator>> CreateGuardAllocator(
      std::shared_ptr<Allocator> inner);

  class Impl;

  explicit GuardAllocator(std::shared_ptr<Allocator> inner)
      : AllocatorAdaptor(std::move(inner), "the guard allocator") {}
};

absl::StatusOr<std::shared_ptr<GuardAllocator>> CreateGuardAllocator(
    std::shared_ptr<Allocator> inner);

}  // namespace sluice
