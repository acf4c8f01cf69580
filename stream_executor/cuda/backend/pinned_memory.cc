#include "stream_executor/cuda/backend/pinned_memory.h"

#include <cstdint>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "cuda.h"
#include "stream_executor/base/host_pages.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/base/physical_memory.h"
#include "stream_executor/cuda/call.h"
#include "stream_executor/cuda/driver.h"
#include "stream_executor/status_macros.h"

namespace sluice::cuda {

absl::StatusOr<void*> PinnedMemory::Allocate(uint64_t bytes) {
  if (bytes >= internal::HostPages::kHugePageBytes) {
    SLUICE_RETURN_IF_ERROR(internal::CheckHostHasRoom(bytes));
    SLUICE_ASSIGN_OR_RETURN(internal::HostPages pages, internal::HostPages::Map(bytes));
    pages.Touch();
    // Some systems refuse to register memory, and still allocate it.
    if (void* const address = pages.data(); Register(address, pages.bytes()).ok()) {
      const internal::MutexLock lock(mutex_);
      registered_[address] = std::move(pages);
      return address;
    }
  }
  void* address = nullptr;
  SLUICE_RETURN_IF_ERROR(Call<RelaxedScope>(context_, &Driver::MemHostAlloc, &address, bytes,
                                            CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP));
  return address;
}

absl::Status PinnedMemory::Free(void* address) {
  auto pages = [&] {
    const internal::MutexLock lock(mutex_);
    return registered_.extract(address);
  }();
  if (pages.empty()) return GiveBack(context_, &Driver::MemFreeHost, address);
  absl::Status status = Unregister(address);
  if (!status.ok()) pages.mapped().Abandon();
  return status;
}

absl::Status PinnedMemory::Register(void* address, uint64_t bytes) {
  int has_same_address = 0;
  SLUICE_RETURN_IF_ERROR(context_.driver().Call(
      &Driver::DeviceGetAttribute, &has_same_address,
      CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, context_.device()));
  if (has_same_address == 0) {
    return absl::UnimplementedError(
        "the device cannot use registered memory at the host's address");
  }
  SLUICE_ASSIGN_OR_RETURN(
      const bool is_new,
      Ask<RelaxedScope>(context_, CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED,
                        &Driver::MemHostRegister, address, bytes,
                        CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP));
  return is_new ? absl::OkStatus() : absl::AlreadyExistsError("some of it is registered already");
}

absl::Status PinnedMemory::Unregister(void* address) {
  return GiveBack(context_, &Driver::MemHostUnregister, address);
}

}  // namespace sluice::cuda
