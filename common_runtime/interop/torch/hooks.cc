// What python/sluice/torch.py calls, and what it gives PyTorch to call. Private to that package.

#include <cstddef>
#include <cstdint>

#include "absl/base/attributes.h"
#include "absl/base/optimization.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common_runtime/allocator/paged_allocator.h"
#include "common_runtime/interop/per_device.h"
#include "common_runtime/interop/torch/exceptions.h"
#include "common_runtime/interop/torch/tensor_allocator.h"
#include "common_runtime/runtime/error_reference.h"
#include "cuda.h"
#include "stream_executor/allocator.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/status_macros.h"

namespace sluice::torch {
namespace {

ABSL_CONST_INIT internal::PerDevice<TensorAllocator> allocators;
// Set before PyTorch has the hooks.
ABSL_CONST_INIT ExceptionTypes exception_types;
ABSL_CONST_INIT PagedOptions options;

void ThrowIfError(const absl::Status& status) {
  if (ABSL_PREDICT_FALSE(!status.ok())) Throw(exception_types, status);
}

TensorAllocator& AllocatorOrThrow(int device) {
  const absl::StatusOr<TensorAllocator*> allocator = allocators.FindOrCreate(device, options);
  ThrowIfError(allocator.status());
  return **allocator;
}

int ToCode(const absl::Status& status) {
  return status.ok() ? 0 : static_cast<int>(ErrorReference::ForThisThread().Set(status));
}

absl::Status Configure(const char* library, uint64_t limit_bytes) {
  SLUICE_ASSIGN_OR_RETURN(exception_types, FindExceptionTypes(library));
  options.limit_bytes = limit_bytes;
  return absl::OkStatus();
}

}  // namespace

extern "C" {

// For Python. Each returns zero or the code of the thread's error.

int sluice_torch_configure(const char* c10_cuda_library, uint64_t limit_bytes) {
  return ToCode(Configure(c10_cuda_library, limit_bytes));
}

// `figures` gets the fields of Python's Stats, in order. A device that is not in use has zeros.
int sluice_torch_stats(int device, uint64_t* figures) {
  TensorAllocator* const allocator = allocators.Find(device);
  const AllocatorStats stats =
      allocator != nullptr ? allocator->native().pool().stats() : AllocatorStats();
  for (const uint64_t figure :
       {stats.allocations, stats.bytes_in_use, stats.peak_bytes_in_use, stats.pool_bytes,
        stats.peak_pool_bytes, stats.largest_allocation_bytes, stats.moved_bytes}) {
    *figures++ = figure;
  }
  return ToCode(internal::RefuseAfterFork("stats"));
}

int sluice_torch_start_trace(int device, const char* path) {
  const absl::StatusOr<TensorAllocator*> allocator = allocators.FindOrCreate(device, options);
  return ToCode(allocator.ok() ? (*allocator)->StartTrace(path) : allocator.status());
}

// A forked child leaves the file to its parent.
int sluice_torch_stop_trace(int device) {
  TensorAllocator* const allocator = allocators.Find(device);
  return allocator != nullptr ? ToCode(allocator->StopTrace()) : 0;
}

// For PyTorch, which turns what these throw into Python's exceptions.

void* sluice_torch_alloc(size_t bytes, int device, CUstream stream) {
  if (bytes == 0) return nullptr;
  const absl::StatusOr<void*> address = AllocatorOrThrow(device).Allocate(bytes, stream);
  ThrowIfError(address.status());
  return *address;
}

// Runs in destructors.
void sluice_torch_free(void* address, size_t /*bytes*/, int device, CUstream stream) {
  TensorAllocator* const allocator = allocators.Find(device);
  if (address == nullptr || allocator == nullptr) return;
  internal::LogIfError("Freeing a tensor", allocator->Free(address, stream));
}

// The tensor's memory may be another library's, which is left alone.
void sluice_torch_record_stream(void* address, CUstream stream) {
  for (TensorAllocator* allocator : allocators.All()) {
    const absl::Status status = allocator->RecordStream(address, stream);
    if (absl::IsNotFound(status)) continue;
    ThrowIfError(internal::WithContext("record_stream", status));
    return;
  }
}

void sluice_torch_empty_cache() {
  for (TensorAllocator* allocator : allocators.All()) ThrowIfError(allocator->EmptyCache());
}

// PyTorch calls these two before a capture begins and after it has ended. They leave out its later
// arguments, which are C++ types that the caller destroys.
void sluice_torch_begin_capture(int device) {
  ThrowIfError(AllocatorOrThrow(device).BeginCapture());
}

void sluice_torch_end_capture(int device) {
  // PyTorch may end a capture that failed more than once.
  if (TensorAllocator* allocator = allocators.Find(device)) allocator->EndCapture().IgnoreError();
}

// With no hook, PyTorch would ignore the limit.
void sluice_torch_set_memory_fraction(double fraction, int /*device*/) {
  if (fraction == 1) return;
  ThrowIfError(absl::UnimplementedError(
      "the limit cannot change once the allocator is installed. Pass limit_bytes to "
      "sluice.torch.install in place of calling set_per_process_memory_fraction"));
}

}  // extern "C"
}  // namespace sluice::torch
