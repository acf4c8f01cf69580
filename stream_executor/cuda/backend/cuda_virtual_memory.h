// The VirtualMemory interface over cuMemCreate and cuMemMap, which the paged allocator uses.

#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "cuda.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/cuda/context.h"
#include "stream_executor/file_descriptor.h"
#include "stream_executor/virtual_memory.h"

namespace sluice::cuda {

// Its pages can be registered for RDMA, as cuMemAlloc's memory can, wherever the driver allows it.
class CudaVirtualMemory final : public VirtualMemory {
 public:
  explicit CudaVirtualMemory(const Context& context);

  // Must succeed before any of VirtualMemory's methods is called, and does nothing after that.
  // Unimplemented if the device has no virtual memory.
  absl::Status Initialize();
  // Lets `peer` use what is mapped now and what is mapped later, which cuCtxEnablePeerAccess does
  // not. Needs no Initialize.
  absl::Status ShareWith(CUdevice peer);

  uint64_t granularity() const override { return granularity_; }
  absl::StatusOr<void*> Reserve(uint64_t bytes) override;
  absl::Status Unreserve(void* address, uint64_t bytes) override;
  absl::StatusOr<PhysicalPage> CreatePage(uint64_t bytes) override;
  absl::Status ReleasePage(PhysicalPage page) override;
  absl::Status Map(void* address, absl::Span<const PhysicalPage> pages) override;
  absl::Status Unmap(void* address, uint64_t bytes) override;
  absl::StatusOr<PhysicalPage> CreateExportablePage(uint64_t bytes) override;
  absl::StatusOr<FileDescriptor> ExportPage(PhysicalPage page) override;
  absl::StatusOr<PhysicalPage> ImportPage(const FileDescriptor& exported, uint64_t bytes) override;
  absl::Status MapReadOnly(void* address, absl::Span<const PhysicalPage> pages) override;

 private:
  struct Mapped {
    CUdeviceptr end = 0;
    CUmemAccess_flags access = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
  };

  absl::Status MapWith(CUmemAccess_flags access, void* address,
                       absl::Span<const PhysicalPage> pages);
  absl::StatusOr<PhysicalPage> CreatePage(uint64_t bytes, CUmemAllocationHandleType exported_as);
  absl::StatusOr<PhysicalPage> RequestPage(uint64_t bytes, CUmemAllocationHandleType exported_as,
                                           bool for_rdma) const;

  const Context& context_;
  CUmemAllocationProp page_properties_{};
  // These three are written once, under the lock.
  uint64_t granularity_ = 0;
  bool reports_rdma_ = false;
  bool can_export_ = false;
  std::atomic<bool> has_granted_rdma_{false};
  internal::Mutex mutex_;
  // The devices that may use the pages: this one and its peers.
  std::vector<CUmemAccessDesc> users_ ABSL_GUARDED_BY(mutex_);
  // Each range that is mapped, by its start, so that a later peer can be given access.
  std::map<CUdeviceptr, Mapped> mapped_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sluice::cuda
