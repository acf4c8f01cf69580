#include "common_runtime/sharing/page_exchange.h"

#include <cstddef>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common_runtime/allocator/paged/lease.h"
#include "common_runtime/sharing/descriptor_exchange.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/file_descriptor.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/virtual_memory.h"

namespace sluice::internal {

absl::StatusOr<Item> OfferedPages::Open(size_t index) const {
  if (index == 0) {
    SLUICE_ASSIGN_OR_RETURN(FileDescriptor lease, table->lease().Open());
    return Item{std::move(lease)};
  }
  SLUICE_ASSIGN_OR_RETURN(FileDescriptor page, table->ExportPage(pages[index - 1]));
  return Item{std::move(page), pages[index - 1].bytes};
}

absl::Status OfferedPages::Check() const {
  SLUICE_RETURN_IF_ERROR(Open(0).status());
  return Open(1).status();
}

absl::Status ImportedPages::Add(const Item& item) {
  if (lease_ == nullptr) {
    SLUICE_ASSIGN_OR_RETURN(lease_, Lease::Take(item.file));
    return absl::OkStatus();
  }
  SLUICE_ASSIGN_OR_RETURN(const PhysicalPage imported, memory_.ImportPage(item.file, item.bytes));
  bytes_ += pages_.emplace_back(imported).bytes;
  return absl::OkStatus();
}

absl::StatusOr<AddressRange> ImportedPages::Map(bool is_read_only) {
  SLUICE_ASSIGN_OR_RETURN(address_, memory_.Reserve(bytes_));
  SLUICE_RETURN_IF_ERROR(is_read_only ? memory_.MapReadOnly(address_, pages_)
                                      : memory_.Map(address_, pages_));
  is_mapped_ = true;
  return AddressRange{ToAddress(address_), bytes_};
}

ImportedPages::~ImportedPages() {
  if (InForkedChild()) return;
  absl::Status status = is_mapped_ ? memory_.Unmap(address_, bytes_) : absl::OkStatus();
  for (const PhysicalPage page : pages_) {
    if (status.ok()) LogIfError("Releasing another process's page", memory_.ReleasePage(page));
  }
  if (address_ != nullptr) status.Update(memory_.Unreserve(address_, bytes_));
  LogIfError("Unmapping another process's pages", status);
}

}  // namespace sluice::internal
