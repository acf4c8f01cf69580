// A device's pages as items of a DescriptorServer.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common_runtime/sharing/descriptor_exchange.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/file_descriptor.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/virtual_memory.h"

namespace sluice::internal {

inline absl::StatusOr<Item> ItemOf(VirtualMemory& memory, PhysicalPage page) {
  SLUICE_ASSIGN_OR_RETURN(FileDescriptor file, memory.ExportPage(page));
  return Item{std::move(file), page.bytes};
}

// Another process's pages, mapped end to end. They stay valid even if that process is killed. No
// work may be using them when this is destroyed.
class ImportedPages {
 public:
  explicit ImportedPages(VirtualMemory& memory) : memory_(memory) {}
  ImportedPages(const ImportedPages&) = delete;
  ImportedPages& operator=(const ImportedPages&) = delete;
  ~ImportedPages();

  absl::Status Add(const Item& page);
  // Follows the last Add.
  absl::StatusOr<AddressRange> Map(bool is_read_only);

 private:
  VirtualMemory& memory_;
  std::vector<PhysicalPage> pages_;
  uint64_t bytes_ = 0;
  void* address_ = nullptr;
  bool is_mapped_ = false;
};

}  // namespace sluice::internal
