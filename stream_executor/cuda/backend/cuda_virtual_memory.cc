#include "stream_executor/cuda/backend/cuda_virtual_memory.h"

#include <fcntl.h>

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>

#include "absl/log/absl_log.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "cuda.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/base/health.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/cuda/activation.h"
#include "stream_executor/cuda/backend/memory_request.h"
#include "stream_executor/cuda/call.h"
#include "stream_executor/cuda/cleanup.h"
#include "stream_executor/cuda/context.h"
#include "stream_executor/cuda/driver.h"
#include "stream_executor/file_descriptor.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/virtual_memory.h"

namespace sluice::cuda {
namespace {

using internal::MutexLock;

constexpr CUmemAllocationHandleType kDescriptor = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

// Splits the range that straddles `cut`, if one does, and returns the first from there on.
template <typename Ranges>
auto SplitAt(Ranges& ranges, CUdeviceptr cut) {
  const auto after = ranges.lower_bound(cut);
  if (after == ranges.begin() || std::prev(after)->second.end <= cut) return after;
  const auto whole = std::prev(after)->second;
  std::prev(after)->second.end = cut;
  return ranges.emplace_hint(after, cut, whole);
}

}  // namespace

CudaVirtualMemory::CudaVirtualMemory(const Context& context)
    : context_(context), users_{FullAccessFor(context.device())} {
  page_properties_.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  page_properties_.location = LocationOf(context.device());
}

absl::Status CudaVirtualMemory::Initialize() {
  MutexLock lock(mutex_);
  if (granularity_ != 0) return absl::OkStatus();
  int supported = 0;
  SLUICE_RETURN_IF_ERROR(context_.driver().Call(
      &Driver::DeviceGetAttribute, &supported,
      CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, context_.device()));
  if (supported == 0) return absl::UnimplementedError("the device has no virtual memory");
  int rdma = 0;
  SLUICE_RETURN_IF_ERROR(context_.driver().Call(
      &Driver::DeviceGetAttribute, &rdma,
      CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, context_.device()));
  int exports = 0;
  SLUICE_RETURN_IF_ERROR(context_.driver().Call(
      &Driver::DeviceGetAttribute, &exports,
      CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, context_.device()));
  size_t granularity = 0;
  SLUICE_RETURN_IF_ERROR(Call(context_, &Driver::MemGetAllocationGranularity, &granularity,
                              &page_properties_, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  granularity_ = granularity;
  reports_rdma_ = rdma != 0;
  can_export_ = exports != 0;
  return absl::OkStatus();
}

absl::Status CudaVirtualMemory::ShareWith(CUdevice peer) {
  MutexLock lock(mutex_);
  for (const CUmemAccessDesc& user : users_) {
    if (user.location.id == peer) return absl::OkStatus();
  }
  for (const auto& [start, range] : mapped_) {
    const CUmemAccessDesc access{LocationOf(peer), range.access};
    SLUICE_RETURN_IF_ERROR(
        Call(context_, &Driver::MemSetAccess, start, range.end - start, &access, 1));
  }
  users_.push_back(FullAccessFor(peer));
  return absl::OkStatus();
}

absl::StatusOr<void*> CudaVirtualMemory::Reserve(uint64_t bytes) {
  SLUICE_RETURN_IF_ERROR(CheckRequestSize(bytes));
  CUdeviceptr address = 0;
  SLUICE_RETURN_IF_ERROR(
      Call(context_, &Driver::MemAddressReserve, &address, bytes, granularity_, 0, 0));
  return reinterpret_cast<void*>(address);
}

absl::Status CudaVirtualMemory::Unreserve(void* address, uint64_t bytes) {
  return GiveBack(context_, &Driver::MemAddressFree, reinterpret_cast<CUdeviceptr>(address), bytes);
}

absl::StatusOr<PhysicalPage> CudaVirtualMemory::CreatePage(uint64_t bytes) {
  return CreatePage(bytes, CU_MEM_HANDLE_TYPE_NONE);
}

absl::StatusOr<PhysicalPage> CudaVirtualMemory::CreateExportablePage(uint64_t bytes) {
  return CreatePage(bytes, can_export_ ? kDescriptor : CU_MEM_HANDLE_TYPE_NONE);
}

absl::StatusOr<FileDescriptor> CudaVirtualMemory::ExportPage(PhysicalPage page) {
  if (!can_export_) return VirtualMemory::ExportPage(page);
  int number = -1;
  SLUICE_RETURN_IF_ERROR(
      Call(context_, &Driver::MemExportToShareableHandle, &number, page.handle, kDescriptor, 0));
  // A program that this process starts must not keep the memory.
  fcntl(number, F_SETFD, FD_CLOEXEC);
  return FileDescriptor(number);
}

absl::StatusOr<PhysicalPage> CudaVirtualMemory::ImportPage(const FileDescriptor& exported,
                                                           uint64_t bytes) {
  CUmemGenericAllocationHandle handle = 0;
  SLUICE_RETURN_IF_ERROR(Call(context_, &Driver::MemImportFromShareableHandle, &handle,
                              reinterpret_cast<void*>(intptr_t{exported.number()}), kDescriptor));
  return PhysicalPage{handle, bytes};
}

absl::StatusOr<PhysicalPage> CudaVirtualMemory::CreatePage(uint64_t bytes,
                                                           CUmemAllocationHandleType exported_as) {
  SLUICE_RETURN_IF_ERROR(CheckRequestSize(bytes));
  if (!reports_rdma_) return RequestPage(bytes, exported_as, /*for_rdma=*/false);
  absl::StatusOr<PhysicalPage> page = RequestPage(bytes, exported_as, /*for_rdma=*/true);
  if (page.ok()) has_granted_rdma_ = true;
  if (has_granted_rdma_ || internal::IsDeviceFailure(page.status())) return page;
  // Some drivers and containers report RDMA and still refuse it, with any code, even that for a
  // lack of memory. The refusal may pass, so the next page asks for RDMA again.
  SLUICE_ASSIGN_OR_RETURN(const PhysicalPage plain,
                          RequestPage(bytes, exported_as, /*for_rdma=*/false));
  ABSL_LOG_FIRST_N(WARNING, 1) << "The NVIDIA driver refuses pages that can be registered for "
                                  "RDMA, so Sluice uses ones that cannot: "
                               << page.status().message();
  return plain;
}

absl::StatusOr<PhysicalPage> CudaVirtualMemory::RequestPage(uint64_t bytes,
                                                            CUmemAllocationHandleType exported_as,
                                                            bool for_rdma) const {
  CUmemAllocationProp properties = page_properties_;
  properties.requestedHandleTypes = exported_as;
  properties.allocFlags.gpuDirectRDMACapable = for_rdma ? 1 : 0;
  CUmemGenericAllocationHandle handle = 0;
  SLUICE_RETURN_IF_ERROR(Call(context_, &Driver::MemCreate, &handle, bytes, &properties, 0));
  return PhysicalPage{handle, bytes};
}

absl::Status CudaVirtualMemory::ReleasePage(PhysicalPage page) {
  return GiveBack(context_, &Driver::MemRelease, page.handle);
}

absl::Status CudaVirtualMemory::Map(void* address, absl::Span<const PhysicalPage> pages) {
  return MapWith(CU_MEM_ACCESS_FLAGS_PROT_READWRITE, address, pages);
}

absl::Status CudaVirtualMemory::MapReadOnly(void* address, absl::Span<const PhysicalPage> pages) {
  return MapWith(CU_MEM_ACCESS_FLAGS_PROT_READ, address, pages);
}

absl::Status CudaVirtualMemory::MapWith(CUmemAccess_flags access, void* address,
                                        absl::Span<const PhysicalPage> pages) {
  if (pages.empty()) return absl::InvalidArgumentError("there are no pages to map");
  const ScopedActivation scope(context_);
  SLUICE_RETURN_IF_ERROR(scope.status());
  const Driver& driver = context_.driver();
  const auto start = reinterpret_cast<CUdeviceptr>(address);
  CUdeviceptr end = start;
  absl::Status status;
  for (const PhysicalPage& page : pages) {
    status = driver.Call(&Driver::MemMap, end, page.bytes, 0, page.handle, 0);
    if (!status.ok()) break;
    end += page.bytes;
  }
  if (status.ok()) {
    MutexLock lock(mutex_);
    for (CUmemAccessDesc& user : users_) user.flags = access;
    status = driver.Call(&Driver::MemSetAccess, start, end - start, users_.data(), users_.size());
    if (status.ok()) mapped_[start] = {end, access};
  }
  if (!status.ok() && end != start) {
    LogCleanupError(GiveBack(context_, &Driver::MemUnmap, start, end - start));
  }
  return status;
}

absl::Status CudaVirtualMemory::Unmap(void* address, uint64_t bytes) {
  SLUICE_RETURN_IF_ERROR(internal::RefuseAfterFork("Unmap"));
  const auto start = reinterpret_cast<CUdeviceptr>(address);
  MutexLock lock(mutex_);
  SLUICE_RETURN_IF_ERROR(GiveBack(context_, &Driver::MemUnmap, start, bytes));
  const auto last = SplitAt(mapped_, start + bytes);
  mapped_.erase(SplitAt(mapped_, start), last);
  return absl::OkStatus();
}

}  // namespace sluice::cuda
