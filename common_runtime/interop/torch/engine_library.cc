// What python/sluice calls in libsluice_torch.so. Private to that package.

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common_runtime/allocator/memory_pool.h"
#include "common_runtime/interop/tensors/engine.h"
#include "common_runtime/interop/tensors/graph_addresses.h"
#include "common_runtime/interop/tensors/named_pool.h"
#include "common_runtime/interop/tensors/process_engine.h"
#include "common_runtime/interop/tensors/tensor_allocator.h"
#include "common_runtime/runtime/error_reference.h"
#include "stream_executor/allocator.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"

namespace sluice::tensors {
namespace {

ProcessEngine& TheEngine() {
  static absl::NoDestructor<ProcessEngine> engine;
  return *engine;
}

int ToCode(const absl::Status& status) {
  return status.ok() ? 0 : static_cast<int>(ErrorReference::ForThisThread().Set(status));
}

int WithAllocator(int device, absl::FunctionRef<absl::Status(TensorAllocator&)> call) {
  const absl::StatusOr<TensorAllocator*> allocator = TheEngine().EnsureAllocator(device);
  return ToCode(allocator.ok() ? call(**allocator) : allocator.status());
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
        stats.peak_pool_bytes, stats.largest_allocation_bytes, stats.moved_bytes,
        stats.sleeping_bytes, stats.host_copy_bytes}) {
    *figures++ = figure;
  }
  return ToCode(internal::RefuseAfterFork("stats"));
}

int sluice_torch_start_trace(int device, const char* path) {
  return WithAllocator(device,
                       [&](TensorAllocator& allocator) { return allocator.StartTrace(path); });
}

// A forked child leaves the file to its parent.
int sluice_torch_stop_trace(int device) {
  TensorAllocator* const allocator = TheEngine().FindAllocator(device);
  return allocator != nullptr ? ToCode(allocator->StopTrace()) : 0;
}

int sluice_torch_create_pool(int device, const char* name, NamedPoolId* pool) {
  return WithAllocator(device, [&](TensorAllocator& allocator) {
    SLUICE_ASSIGN_OR_RETURN(*pool, allocator.CreateNamedPool(name));
    return absl::OkStatus();
  });
}

// A forked child leaves it to its parent.
int sluice_torch_release_pool(int device, NamedPoolId pool) {
  if (TensorAllocator* const allocator = TheEngine().FindAllocator(device))
    allocator->ReleaseNamedPool(pool);
  return 0;
}

int sluice_torch_enter_pool(int device, NamedPoolId pool) {
  ProcessEngine::Enter(device, pool);
  return 0;
}

int sluice_torch_leave_pool(int device, NamedPoolId pool) {
  return ToCode(ProcessEngine::Leave(device, pool));
}

int sluice_torch_sleep(int device, NamedPoolId pool, int contents) {
  return WithAllocator(device, [&](TensorAllocator& allocator) {
    return allocator.Sleep(pool, static_cast<Contents>(contents));
  });
}

int sluice_torch_wake(int device, NamedPoolId pool, int keeps_host_copy) {
  return WithAllocator(device, [&](TensorAllocator& allocator) {
    return allocator.Wake(pool, keeps_host_copy != 0);
  });
}

int sluice_torch_is_asleep(int device, NamedPoolId pool, bool* is_asleep) {
  return WithAllocator(device, [&](TensorAllocator& allocator) {
    *is_asleep = allocator.IsAsleep(pool);
    return absl::OkStatus();
  });
}

// Replaces each address by its named pool, or by zero.
int sluice_torch_find_pools(int device, uint64_t* addresses, uint64_t count) {
  return WithAllocator(device, [&](TensorAllocator& allocator) {
    for (uint64_t i = 0; i < count; ++i) addresses[i] = allocator.NamedPoolAt(addresses[i]);
    return absl::OkStatus();
  });
}

int sluice_torch_clear_stale_addresses() {
  ClearStaleAddresses();
  return 0;
}

int sluice_torch_entered_pool(int device, NamedPoolId* pool) {
  *pool = ProcessEngine::EnteredPool(device);
  return 0;
}

// Calls `take` with all that may be an address in the stream's open capture.
int sluice_torch_list_captured_addresses(int device, NativeStream stream,
                                         void (*take)(const uint64_t* addresses, uint64_t count)) {
  return WithAllocator(device, [&](TensorAllocator& allocator) {
    SLUICE_ASSIGN_OR_RETURN(const auto found, AddressesInCapture(allocator.executor(), stream));
    const std::vector<uint64_t> addresses(found.begin(), found.end());
    take(addresses.data(), addresses.size());
    return absl::OkStatus();
  });
}

// Each part is three numbers: its offset in the file, its address and its size. No work is using
// that memory.
int sluice_torch_copy_from_file(int device, const char* path, const uint64_t* parts,
                                uint64_t count) {
  return WithAllocator(device, [&](TensorAllocator& allocator) {
    std::vector<FilePart> reads;
    for (const uint64_t* part = parts; reads.size() < count; part += 3) {
      reads.push_back(
          {part[0], DeviceMemory<std::byte>::Adopt(
                        static_cast<std::byte*>(internal::ToPointer(part[1])), part[2])});
    }
    SLUICE_ASSIGN_OR_RETURN(const auto stream, allocator.executor().CreateStream());
    return stream->CopyFromFile(path, reads);
  });
}

}  // extern "C"
}  // namespace sluice::tensors
