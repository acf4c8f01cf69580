// What python/sluice calls in libsluice_torch.so. Private to that package.

#include <cstdint>

#include "absl/base/no_destructor.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common_runtime/interop/tensors/engine.h"
#include "common_runtime/interop/tensors/process_engine.h"
#include "common_runtime/interop/tensors/tensor_allocator.h"
#include "common_runtime/runtime/error_reference.h"
#include "stream_executor/allocator.h"
#include "stream_executor/base/fork.h"

namespace sluice::tensors {
namespace {

ProcessEngine& TheEngine() {
  static absl::NoDestructor<ProcessEngine> engine;
  return *engine;
}

int ToCode(const absl::Status& status) {
  return status.ok() ? 0 : static_cast<int>(ErrorReference::ForThisThread().Set(status));
}

}  // namespace

extern "C" {

// For the layer.
Engine* sluice_torch_engine() { return &TheEngine(); }

// Each of the rest returns zero or the code of the thread's error.

int sluice_torch_set_limit(uint64_t bytes) { return ToCode(TheEngine().SetLimit(bytes)); }

// `figures` gets the fields of Python's Stats, in order. A device that is not in use has zeros.
int sluice_torch_stats(int device, uint64_t* figures) {
  TensorAllocator* const allocator = TheEngine().FindAllocator(device);
  const AllocatorStats stats =
      allocator != nullptr ? allocator->GetAllocatorStats() : AllocatorStats();
  for (const uint64_t figure :
       {stats.allocations, stats.bytes_in_use, stats.peak_bytes_in_use, stats.pool_bytes,
        stats.peak_pool_bytes, stats.largest_allocation_bytes, stats.moved_bytes}) {
    *figures++ = figure;
  }
  return ToCode(internal::RefuseAfterFork("stats"));
}

int sluice_torch_start_trace(int device, const char* path) {
  const absl::StatusOr<TensorAllocator*> allocator = TheEngine().EnsureAllocator(device);
  return ToCode(allocator.ok() ? (*allocator)->StartTrace(path) : allocator.status());
}

// A forked child leaves the file to its parent.
int sluice_torch_stop_trace(int device) {
  TensorAllocator* const allocator = TheEngine().FindAllocator(device);
  return allocator != nullptr ? ToCode(allocator->StopTrace()) : 0;
}

}  // extern "C"
}  // namespace sluice::tensors
