#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stream_executor/executor.h"
#include "stream_executor/memory_kind.h"

namespace sluice {

// Called for each region just after it is obtained and just before it is given back: the place to
// register memory for RDMA. They may run on several threads at once, but never in a host callback,
// and must not call the allocator. `on_free` may run after the allocator is destroyed, once pending
// work has finished.
struct RegionVisitors {
  using Visitor = std::function<void(void* address, uint64_t bytes)>;

  std::vector<Visitor> on_allocate;
  std::vector<Visitor> on_free;
};

// Where a pooling allocator gets its large regions. Derive from it to pool memory of your own.
class SubAllocator {
 public:
  // Regions of device, unified or pinned memory, from the executor's driver.
  static std::unique_ptr<SubAllocator> Create(Executor& executor, MemoryKind kind,
                                              RegionVisitors visitors = {});

  SubAllocator(const SubAllocator&) = delete;
  SubAllocator& operator=(const SubAllocator&) = delete;
  virtual ~SubAllocator() = default;

  Executor& executor() const { return executor_; }
  MemoryKind kind() const { return kind_; }

  // Aligned to kDefaultAlignment. ResourceExhausted if the memory is not there.
  absl::StatusOr<void*> Allocate(uint64_t bytes);
  // No pending work may use the region.
  absl::Status Free(void* address, uint64_t bytes);
  // The same for a destructor, since it does not wait for the device. It keeps `source` for as long
  // as it needs to.
  static void Abandon(std::shared_ptr<SubAllocator> source, void* address, uint64_t bytes);

 protected:
  SubAllocator(Executor& executor, MemoryKind kind, RegionVisitors visitors = {})
      : executor_(executor), kind_(kind), visitors_(std::move(visitors)) {}

  // Must be thread-safe.
  virtual absl::StatusOr<void*> DoAllocate(uint64_t bytes) = 0;
  virtual absl::Status DoFree(void* address, uint64_t bytes) = 0;
  // Takes an abandoned region back without waiting for the device, if it can. Otherwise DoFree gets
  // the region once the device is idle, or its memory is needed.
  virtual bool TryRecycle(void* /*address*/, uint64_t /*bytes*/) { return false; }

 private:
  Executor& executor_;
  const MemoryKind kind_;
  const RegionVisitors visitors_;
};

}  // namespace sluice
