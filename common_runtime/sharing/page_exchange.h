// A pool's pages as items of a DescriptorServer: the pool's Lease, and then each page.

#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common_runtime/allocator/paged/page_table.h"
#include "common_runtime/sharing/descriptor_exchange.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/virtual_memory.h"

namespace sluice::internal {

// There is at least one page.
struct OfferedPages {
  size_t items() const { return 1 + pages.size(); }
  absl::StatusOr<Item> Open(size_t index) const;
  // Gives the owner the error that an importer would get, since only the owner can mend it.
  absl::Status Check() const;

  PageTable* table = nullptr;
  std::vector<PhysicalPage> pages;
};

// Another process's pages, mapped end to end. They stay valid even if that process is killed. No
// work may be using them when this is destroyed.
class ImportedPages {
 public:
  explicit ImportedPages(VirtualMemory& memory) : memory_(memory) {}
  ImportedPages(const ImportedPages&) = delete;
  ImportedPages& operator=(const ImportedPages&) = delete;
  ~ImportedPages();

  // Takes the items of an OfferedPages, in order.
  absl::Status Add(const Item& item);
  // Follows the last Add.
  absl::StatusOr<AddressRange> Map(bool is_read_only);

 private:
  VirtualMemory& memory_;
  std::shared_ptr<void> lease_;
  std::vector<PhysicalPage> pages_;
  uint64_t bytes_ = 0;
  void* address_ = nullptr;
  bool is_mapped_ = false;
};

}  // namespace sluice::internal
