// What lets a pool sleep: a record of its pages, and of every address at which each is mapped.
//
// The pool uses it as its VirtualMemory, and so has handles that outlast the device's own.
// *Evicting* gives the device all the pages back, and *restoring* puts new ones at the same
// addresses. In between, unmapping and releasing only change the record.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common_runtime/allocator/paged/lease.h"
#include "common_runtime/allocator/paged/page_source.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/core/memory/territories.h"
#include "stream_executor/file_descriptor.h"
#include "stream_executor/virtual_memory.h"

namespace sluice::internal {

// Pages that lie end to end from `address`.
struct MappedPages {
  uint64_t address = 0;
  std::vector<PhysicalPage> pages;
};

// It counts the device's pages in the source. Thread-safe.
class PageTable final : public VirtualMemory {
 public:
  // The addresses at which the pages were first mapped, in order, and joined where they meet in one
  // reservation. No page changes while this is called.
  using UseHomes = absl::FunctionRef<absl::Status(absl::Span<const AddressRange>)>;

  // `name` is the pool's, for messages.
  PageTable(VirtualMemory& device, Territories& territories, std::shared_ptr<PageSource> source,
            std::string name, bool is_exportable, bool is_sibling);
  ~PageTable() override;

  uint64_t granularity() const override { return device_.granularity(); }
  absl::StatusOr<void*> Reserve(uint64_t bytes) override;
  absl::Status Unreserve(void* address, uint64_t bytes) override;
  // FailedPrecondition while the table is evicted.
  absl::StatusOr<PhysicalPage> CreatePage(uint64_t bytes) override;
  absl::Status ReleasePage(PhysicalPage page) override;
  absl::Status Map(void* address, absl::Span<const PhysicalPage> pages) override;
  absl::Status Unmap(void* address, uint64_t bytes) override;
  // NotFound for a page that has been released.
  absl::StatusOr<FileDescriptor> ExportPage(PhysicalPage page) override;

  // The pages that have `range`. Nothing unless all of it is mapped.
  std::optional<MappedPages> PagesOf(AddressRange range);

  // Calls `save`, unless the table is evicted already, and changes nothing if that fails. After any
  // other error it counts as evicted, but keeps some pages until it is called again.
  absl::Status Evict(UseHomes save);
  // The caller has the source's growth mutex.
  absl::Status CreateMissingPages();
  // Follows that. If either fails, call Evict.
  absl::Status Restore(UseHomes load);

  VirtualMemory& device() const { return device_; }
  Lease& lease() { return lease_; }
  Territories& territories() const { return territories_; }
  Territories::Territory& territory() { return territory_; }
  bool is_exportable() const { return is_exportable_; }
  bool is_evicted() const { return is_evicted_; }
  // Of the pages that the device has, and of the rest.
  uint64_t resident_bytes() const { return resident_bytes_; }
  uint64_t missing_bytes();

 private:
  struct Page {
    uint64_t bytes = 0;
    // The device's handle.
    std::optional<uint64_t> resident;
    // Zero while it is not mapped there.
    uint64_t home = 0;
  };
  struct Mapping {
    PhysicalPage page;
    // Whether the device has it.
    bool is_live = false;
  };
  // By address.
  using Mappings = absl::btree_map<uint64_t, Mapping>;

  absl::Status Create(Page& page) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Release(Page& page) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Maps or unmaps on the device those in `range` that are not so already, a run at a time.
  absl::Status SetLive(AddressRange range, bool is_live) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::vector<AddressRange> Homes() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  VirtualMemory& device_;
  Territories& territories_;
  Territories::Territory territory_;
  const std::shared_ptr<PageSource> source_;
  const bool is_exportable_;
  Lease lease_;

  Mutex mutex_;
  // These two are written under the mutex.
  std::atomic<bool> is_evicted_{false};
  std::atomic<uint64_t> resident_bytes_{0};
  uint64_t latest_handle_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::flat_hash_map<uint64_t, Page> pages_ ABSL_GUARDED_BY(mutex_);
  Mappings mappings_ ABSL_GUARDED_BY(mutex_);
  // Each one's size, by its start.
  absl::flat_hash_map<uint64_t, uint64_t> reservations_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sluice::internal
