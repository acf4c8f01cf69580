#include "common_runtime/allocator/paged/page_table.h"

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common_runtime/allocator/paged/page_source.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/core/memory/territories.h"
#include "stream_executor/file_descriptor.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/virtual_memory.h"

namespace sluice::internal {
namespace {

constexpr AddressRange kAllAddresses{0, UINT64_MAX};

}  // namespace

PageTable::PageTable(VirtualMemory& device, Territories& territories,
                     std::shared_ptr<PageSource> source, std::string name, bool is_exportable,
                     bool is_sibling)
    : device_(device),
      territories_(territories),
      territory_(std::move(name), /*reserves_users=*/is_sibling),
      source_(std::move(source)),
      is_exportable_(is_exportable) {}

// Whatever is left, the driver has refused to take back.
PageTable::~PageTable() {
  source_->CountReturned(resident_bytes_);
  for (const auto& [start, bytes] : reservations_) territories_.RemoveTract(start);
  territories_.SetAsleep(territory_, false);
}

absl::StatusOr<void*> PageTable::Reserve(uint64_t bytes) {
  SLUICE_ASSIGN_OR_RETURN(void* const address, device_.Reserve(bytes));
  territories_.AddTract(territory_, {ToAddress(address), bytes});
  const MutexLock lock(mutex_);
  reservations_[ToAddress(address)] = bytes;
  return address;
}

absl::Status PageTable::Unreserve(void* address, uint64_t bytes) {
  const MutexLock lock(mutex_);
  reservations_.erase(ToAddress(address));
  territories_.RemoveTract(ToAddress(address));
  return device_.Unreserve(address, bytes);
}

absl::Status PageTable::Create(Page& page) {
  SLUICE_ASSIGN_OR_RETURN(const PhysicalPage created, is_exportable_
                                                          ? device_.CreateExportablePage(page.bytes)
                                                          : device_.CreatePage(page.bytes));
  page.resident = created.handle;
  resident_bytes_ += page.bytes;
  source_->CountTaken(page.bytes);
  return absl::OkStatus();
}

absl::Status PageTable::Release(Page& page) {
  if (!page.resident.has_value()) return absl::OkStatus();
  SLUICE_RETURN_IF_ERROR(device_.ReleasePage({*page.resident, page.bytes}));
  page.resident.reset();
  resident_bytes_ -= page.bytes;
  source_->CountReturned(page.bytes);
  return absl::OkStatus();
}

absl::StatusOr<PhysicalPage> PageTable::CreatePage(uint64_t bytes) {
  const MutexLock lock(mutex_);
  if (is_evicted_) return absl::FailedPreconditionError("the pool is asleep");
  Page page{bytes};
  SLUICE_RETURN_IF_ERROR(Create(page));
  pages_[++latest_handle_] = page;
  return PhysicalPage{latest_handle_, bytes};
}

absl::Status PageTable::ReleasePage(PhysicalPage page) {
  const MutexLock lock(mutex_);
  return Release(pages_.extract(page.handle).mapped());
}

absl::Status PageTable::SetLive(AddressRange range, bool is_live) {
  const auto last = mappings_.lower_bound(range.end());
  for (auto next = mappings_.lower_bound(range.start); next != last;) {
    const auto first = next;
    AddressRange run{first->first, 0};
    std::vector<PhysicalPage> pages;
    for (; next != last && next->first == run.end() && next->second.is_live != is_live &&
           (next == first || !reservations_.contains(next->first));
         ++next) {
      const PhysicalPage page = next->second.page;
      if (is_live) pages.push_back({pages_.at(page.handle).resident.value_or(0), page.bytes});
      run.bytes += page.bytes;
    }
    if (next == first) {
      ++next;
      continue;
    }
    SLUICE_RETURN_IF_ERROR(is_live ? device_.Map(ToPointer(run.start), pages)
                                   : device_.Unmap(ToPointer(run.start), run.bytes));
    for (auto each = first; each != next; ++each) each->second.is_live = is_live;
  }
  return absl::OkStatus();
}

absl::Status PageTable::Map(void* address, absl::Span<const PhysicalPage> pages) {
  const MutexLock lock(mutex_);
  AddressRange range{ToAddress(address), 0};
  for (const PhysicalPage page : pages) {
    mappings_[range.end()] = {page};
    range.bytes += page.bytes;
  }
  absl::Status status = is_evicted_ ? absl::OkStatus() : SetLive(range, true);
  const auto first = mappings_.find(range.start);
  const auto last = mappings_.lower_bound(range.end());
  if (!status.ok()) {
    mappings_.erase(first, last);
    return status;
  }
  for (auto each = first; each != last; ++each) {
    uint64_t& home = pages_.at(each->second.page.handle).home;
    if (home == 0) home = each->first;
  }
  return status;
}

absl::Status PageTable::Unmap(void* address, uint64_t bytes) {
  const MutexLock lock(mutex_);
  const AddressRange range{ToAddress(address), bytes};
  SLUICE_RETURN_IF_ERROR(SetLive(range, false));
  const auto first = mappings_.lower_bound(range.start);
  const auto last = mappings_.lower_bound(range.end());
  for (auto each = first; each != last; ++each) {
    const auto page = pages_.find(each->second.page.handle);
    if (page != pages_.end() && page->second.home == each->first) page->second.home = 0;
  }
  mappings_.erase(first, last);
  return absl::OkStatus();
}

absl::StatusOr<FileDescriptor> PageTable::ExportPage(PhysicalPage page) {
  const MutexLock lock(mutex_);
  const auto entry = pages_.find(page.handle);
  const std::optional<uint64_t> resident =
      entry != pages_.end() ? entry->second.resident : std::nullopt;
  if (!resident.has_value()) return absl::NotFoundError("it has freed that memory");
  return device_.ExportPage({*resident, page.bytes});
}

std::optional<MappedPages> PageTable::PagesOf(AddressRange range) {
  const MutexLock lock(mutex_);
  auto next = mappings_.upper_bound(range.start);
  if (next == mappings_.begin()) return std::nullopt;
  MappedPages mapped{(--next)->first};
  for (uint64_t reached = mapped.address; reached < range.end(); ++next) {
    if (next == mappings_.end() || next->first != reached) return std::nullopt;
    reached += mapped.pages.emplace_back(next->second.page).bytes;
  }
  return mapped;
}

std::vector<AddressRange> PageTable::Homes() const {
  std::vector<AddressRange> homes;
  for (const auto& [address, mapping] : mappings_) {
    if (pages_.at(mapping.page.handle).home != address) continue;
    if (homes.empty() || homes.back().end() != address || reservations_.contains(address)) {
      homes.push_back({address, 0});
    }
    homes.back().bytes += mapping.page.bytes;
  }
  return homes;
}

absl::Status PageTable::Evict(UseHomes save) {
  const MutexLock lock(mutex_);
  if (!is_evicted_) SLUICE_RETURN_IF_ERROR(save(Homes()));
  is_evicted_ = true;
  SLUICE_RETURN_IF_ERROR(SetLive(kAllAddresses, false));
  absl::Status status;
  for (auto& [handle, page] : pages_) status.Update(Release(page));
  return status;
}

uint64_t PageTable::missing_bytes() {
  const MutexLock lock(mutex_);
  uint64_t bytes = 0;
  for (const auto& [handle, page] : pages_) bytes += page.resident.has_value() ? 0 : page.bytes;
  return bytes;
}

absl::Status PageTable::CreateMissingPages() {
  const MutexLock lock(mutex_);
  for (auto& [handle, page] : pages_) {
    if (!page.resident.has_value()) SLUICE_RETURN_IF_ERROR(Create(page));
  }
  return absl::OkStatus();
}

absl::Status PageTable::Restore(UseHomes load) {
  const MutexLock lock(mutex_);
  SLUICE_RETURN_IF_ERROR(SetLive(kAllAddresses, true));
  SLUICE_RETURN_IF_ERROR(load(Homes()));
  is_evicted_ = false;
  return absl::OkStatus();
}

}  // namespace sluice::internal
