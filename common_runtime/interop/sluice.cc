#include "common_runtime/interop/sluice.h"

#include <cstddef>

#include "absl/base/attributes.h"
#include "absl/base/optimization.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common_runtime/interop/native_allocator.h"
#include "common_runtime/interop/per_device.h"
#include "common_runtime/runtime/error_reference.h"
#include "cuda.h"
#include "stream_executor/allocator.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/base/messages.h"

namespace sluice {
namespace {

using internal::NativeAllocator;

ABSL_CONST_INIT internal::PerDevice<NativeAllocator> allocators;

ABSL_ATTRIBUTE_COLD ABSL_ATTRIBUTE_NOINLINE int SetLastError(const absl::Status& status) {
  return static_cast<int>(ErrorReference::ForThisThread().Set(status));
}

const absl::Status& LastError() { return ErrorReference::ForThisThread().status(); }

ABSL_ATTRIBUTE_NOINLINE NativeAllocator* CreateOrSetError(int device) {
  const absl::StatusOr<NativeAllocator*> allocator = allocators.FindOrCreate(device);
  if (!allocator.ok()) SetLastError(allocator.status());
  return allocator.value_or(nullptr);
}

// Null, with the last error set, if there is no such device or this is a forked child.
inline NativeAllocator* AllocatorFor(int device) {
  NativeAllocator* allocator = allocators.Find(device);
  return ABSL_PREDICT_TRUE(allocator != nullptr) ? allocator : CreateOrSetError(device);
}

template <typename Call>
int Run(int device, Call call) {
  NativeAllocator* allocator = AllocatorFor(device);
  if (ABSL_PREDICT_FALSE(allocator == nullptr)) return static_cast<int>(LastError().code());
  const absl::Status status = call(*allocator);
  return ABSL_PREDICT_TRUE(status.ok()) ? 0 : SetLastError(status);
}

template <auto kMethod>
ABSL_ATTRIBUTE_NOINLINE void* Allocate(size_t bytes, int device, CUstream stream) {
  NativeAllocator* allocator = bytes != 0 ? AllocatorFor(device) : nullptr;
  if (ABSL_PREDICT_FALSE(allocator == nullptr)) return nullptr;
  const absl::StatusOr<void*> address = (allocator->*kMethod)(bytes, stream);
  if (ABSL_PREDICT_TRUE(address.ok())) return *address;
  SetLastError(address.status());
  return nullptr;
}

template <auto kMethod>
ABSL_ATTRIBUTE_NOINLINE void Free(void* address, int device, CUstream stream) {
  if (address == nullptr || internal::InForkedChild()) return;
  if (Run(device,
          [&](NativeAllocator& allocator) { return (allocator.*kMethod)(address, stream); }) == 0)
    return;
  // The caller has no result to check.
  internal::LogIfError("sluice_free", LastError());
}

}  // namespace
}  // namespace sluice

using sluice::internal::NativeAllocator;

void* sluice_alloc(size_t bytes, int device, CUstream stream) {
  return sluice::Allocate<&NativeAllocator::Allocate>(bytes, device, stream);
}

void sluice_free(void* address, size_t /*bytes*/, int device, CUstream stream) {
  sluice::Free<&NativeAllocator::Free>(address, device, stream);
}

void* sluice_alloc_announced(size_t bytes, int device, CUstream stream) {
  NativeAllocator* const allocator = sluice::allocators.Find(device);
  if (ABSL_PREDICT_TRUE(allocator != nullptr)) {
    void* const address = allocator->TryAllocateAnnounced(bytes, stream);
    if (ABSL_PREDICT_TRUE(address != nullptr)) return address;
  }
  return sluice::Allocate<&NativeAllocator::AllocateAnnounced>(bytes, device, stream);
}

void sluice_free_announced(void* address, size_t /*bytes*/, int device, CUstream stream) {
  NativeAllocator* const allocator = sluice::allocators.Find(device);
  if (ABSL_PREDICT_TRUE(allocator != nullptr && allocator->TryFreeAnnounced(address, stream)))
    return;
  sluice::Free<&NativeAllocator::FreeAnnounced>(address, device, stream);
}

int sluice_announce_capture_begin(int device) {
  return sluice::Run(device, [](NativeAllocator& allocator) { return allocator.BeginCapture(); });
}

int sluice_announce_capture_end(int device) {
  return sluice::Run(device, [](NativeAllocator& allocator) { return allocator.EndCapture(); });
}

int sluice_announce_stream_destroy(int device, CUstream stream) {
  return sluice::Run(device, [&](NativeAllocator& allocator) {
    allocator.ForgetStream(stream);
    return absl::OkStatus();
  });
}

int sluice_trim(int device) {
  return sluice::Run(device, [](NativeAllocator& allocator) { return allocator.pool().Trim(); });
}

int sluice_memory_usage(int device, size_t* bytes_in_use, size_t* bytes_held) {
  return sluice::Run(device, [&](NativeAllocator& allocator) {
    const sluice::AllocatorStats stats = allocator.pool().stats();
    if (bytes_in_use != nullptr) *bytes_in_use = stats.bytes_in_use;
    if (bytes_held != nullptr) *bytes_held = stats.pool_bytes;
    return absl::OkStatus();
  });
}
