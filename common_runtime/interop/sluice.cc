#include "common_runtime/interop/sluice.h"

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "absl/base/attributes.h"
#include "absl/base/optimization.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "common_runtime/allocator/memory_pool.h"
#include "common_runtime/interop/native_allocator.h"
#include "common_runtime/interop/per_device.h"
#include "common_runtime/runtime/error_reference.h"
#include "cuda.h"
#include "stream_executor/allocator.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/status_macros.h"

struct sluice_pool {
  const std::shared_ptr<sluice::internal::NativeAllocator> allocator;
  // The caller's. Graphs may keep others.
  std::atomic<int64_t> blocks{0};
};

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

template <typename Call>
int Run(sluice_pool* pool, Call call) {
  absl::Status status = internal::RefuseAfterFork("The pool");
  if (status.ok()) {
    status =
        pool != nullptr ? call(*pool->allocator) : absl::InvalidArgumentError("the pool is null");
  }
  return status.ok() ? 0 : SetLastError(status);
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
  return sluice::Run(device, [](NativeAllocator& allocator) {
    absl::Status status;
    for (const auto& pool : allocator.ListPools()) status.Update(pool->Trim());
    return status;
  });
}

int sluice_memory_usage(int device, size_t* bytes_in_use, size_t* bytes_held) {
  return sluice::Run(device, [&](NativeAllocator& allocator) {
    size_t in_use = 0;
    size_t held = 0;
    for (const auto& pool : allocator.ListPools()) {
      const sluice::AllocatorStats stats = pool->stats();
      in_use += stats.bytes_in_use;
      held += stats.pool_bytes;
    }
    if (bytes_in_use != nullptr) *bytes_in_use = in_use;
    if (bytes_held != nullptr) *bytes_held = held;
    return absl::OkStatus();
  });
}

sluice_pool* sluice_pool_create(int device, const char* name) {
  sluice_pool* pool = nullptr;
  sluice::Run(device, [&](NativeAllocator& allocator) {
    SLUICE_ASSIGN_OR_RETURN(auto sibling, allocator.CreateSibling(absl::NullSafeStringView(name)));
    pool = new sluice_pool{std::move(sibling)};
    return absl::OkStatus();
  });
  return pool;
}

int sluice_pool_destroy(sluice_pool* pool) {
  if (pool == nullptr) return 0;
  return sluice::Run(pool, [&](NativeAllocator& /*allocator*/) {
    if (const int64_t blocks = pool->blocks; blocks > 0) {
      return absl::FailedPreconditionError(absl::StrCat("the pool still has ", blocks, " blocks"));
    }
    delete pool;
    return absl::OkStatus();
  });
}

void* sluice_pool_alloc(sluice_pool* pool, size_t bytes, CUstream stream) {
  void* address = nullptr;
  if (bytes == 0) return address;
  sluice::Run(pool, [&](NativeAllocator& allocator) {
    SLUICE_ASSIGN_OR_RETURN(address, allocator.Allocate(bytes, stream));
    ++pool->blocks;
    return absl::OkStatus();
  });
  return address;
}

void sluice_pool_free(sluice_pool* pool, void* address, CUstream stream) {
  if (address == nullptr || sluice::internal::InForkedChild()) return;
  const int code = sluice::Run(pool, [&](NativeAllocator& allocator) {
    absl::Status status = allocator.Free(address, stream);
    // After any other error the block has gone all the same.
    if (!absl::IsInvalidArgument(status)) --pool->blocks;
    return status;
  });
  if (code != 0) sluice::internal::LogIfError("sluice_pool_free", sluice::LastError());
}

int sluice_pool_sleep(sluice_pool* pool, int contents, CUstream stream) {
  static_assert(sluice::Contents{SLUICE_DISCARD} == sluice::Contents::kDiscard &&
                sluice::Contents{SLUICE_UNCHANGED} == sluice::Contents::kUnchanged);
  return sluice::Run(pool, [&](NativeAllocator& allocator) {
    if (contents < SLUICE_KEEP || contents > SLUICE_UNCHANGED) {
      return absl::InvalidArgumentError(absl::StrCat(
          "`contents` must be SLUICE_KEEP, SLUICE_DISCARD or SLUICE_UNCHANGED, not ", contents));
    }
    return allocator.Sleep(static_cast<sluice::Contents>(contents), stream);
  });
}

int sluice_pool_wake(sluice_pool* pool, int keeps_host_copy) {
  return sluice::Run(pool, [&](NativeAllocator& allocator) {
    return allocator.pool().Wake({.keeps_host_copy = keeps_host_copy != 0});
  });
}
