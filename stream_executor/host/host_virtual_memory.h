// The VirtualMemory interface on a CPU, for the Host platform and the fake CUDA driver.

#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/file_descriptor.h"
#include "stream_executor/host/host_memory.h"
#include "stream_executor/host/mapping_quota.h"
#include "stream_executor/virtual_memory.h"

namespace sluice::host {

// Virtual memory in the process's own address space. Pages are ranges of one sparse file in memory,
// so they take physical memory only where they are touched. A call that breaks VirtualMemory's
// rules is InvalidArgument and changes nothing. An exportable page is a file of its own, and so
// takes a descriptor.
//
// Unmap never fails for want of mappings. While they are scarce it leaves the system's mapping in
// place until the addresses are mapped again or unreserved, so a stray access does not fault.
class HostVirtualMemory final : public VirtualMemory {
 public:
  // This is a GPU's granularity.
  static constexpr uint64_t kGranularity = uint64_t{2} << 20;

  // Pages are charged to `budget`, and mappings to `quota`. Both outlive this object.
  explicit HostVirtualMemory(MemoryBudget& budget, MappingQuota& quota = MappingQuota::OfProcess())
      : budget_(budget), quota_(quota) {}
  HostVirtualMemory(const HostVirtualMemory&) = delete;
  HostVirtualMemory& operator=(const HostVirtualMemory&) = delete;
  ~HostVirtualMemory() override;

  uint64_t granularity() const override { return kGranularity; }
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
  struct Page {
    uint64_t offset = 0;
    uint64_t bytes = 0;
    int mappings = 0;
    // Open if the page is exportable.
    FileDescriptor own_file;
    bool is_imported = false;
  };

  // Pages that are neighbours in a file, which one mapping can cover.
  struct Run {
    int file = -1;
    uint64_t offset = 0;
    uint64_t bytes = 0;
  };

  absl::Status MapWith(int protection, void* address, absl::Span<const PhysicalPage> pages);
  PhysicalPage AddPage(Page page) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::vector<Run> RunsOf(absl::Span<const PhysicalPage> pages) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Adds `bytes` to the end of the file, and returns their offset.
  absl::StatusOr<uint64_t> GrowFile(uint64_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status CheckLive(PhysicalPage page) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status CheckMappable(uintptr_t start, absl::Span<const PhysicalPage> pages) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool AnyMapped(uintptr_t start, uintptr_t end) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  MemoryBudget& budget_;
  MappingQuota& quota_;
  internal::Mutex mutex_;
  // Opened for the first page. Offsets are not reused: a hole costs nothing.
  FileDescriptor file_ ABSL_GUARDED_BY(mutex_);
  uint64_t file_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  // Keyed by handle.
  absl::flat_hash_map<uint64_t, Page> pages_ ABSL_GUARDED_BY(mutex_);
  // These two are keyed by first address.
  std::map<uintptr_t, uint64_t> reserved_bytes_ ABSL_GUARDED_BY(mutex_);
  std::map<uintptr_t, PhysicalPage> mappings_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sluice::host
