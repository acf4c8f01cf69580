#include "common_runtime/sharing/shared_memory.h"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "common_runtime/allocator/memory_pool.h"
#include "common_runtime/allocator/paged/sharing.h"
#include "common_runtime/sharing/descriptor_exchange.h"
#include "common_runtime/sharing/manifest.h"
#include "common_runtime/sharing/page_exchange.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/base/read_file.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/executor.h"
#include "stream_executor/source_location.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"
#include "stream_executor/virtual_memory.h"

namespace sluice {
namespace {

using internal::Manifest;

absl::StatusOr<Manifest> ReadManifest(const internal::Item& item, const Executor& device) {
  // Ten million blocks.
  constexpr uint64_t kMostBytes = uint64_t{1} << 30;
  if (item.bytes > kMostBytes) return absl::OutOfRangeError("the list of blocks is over 1 GiB");
  std::string text(item.bytes, '\0');
  SLUICE_RETURN_IF_ERROR(internal::ReadAt(item.file.number(), 0, text.data(), text.size()));
  SLUICE_ASSIGN_OR_RETURN(Manifest manifest, Manifest::Parse(text));
  if (manifest.device == Manifest::NameOf(device)) return manifest;
  return absl::InvalidArgumentError(
      absl::StrCat("the memory is on ", absl::CEscape(manifest.device), ", but the pool is on ",
                   Manifest::NameOf(device)));
}

}  // namespace

absl::StatusOr<SharedMemory> SharedMemory::Import(absl::string_view ticket, MemoryPool& pool,
                                                  Stream& stream, SourceLocation location) {
  SLUICE_ASSIGN_OR_RETURN(VirtualMemory* const memory, pool.executor().GetVirtualMemory());
  auto pages = std::make_shared<internal::ImportedPages>(*memory);
  Manifest manifest;
  bool has_manifest = false;
  auto take = [&](const internal::Item& item) {
    if (std::exchange(has_manifest, true)) return pages->Add(item);
    SLUICE_ASSIGN_OR_RETURN(manifest, ReadManifest(item, pool.executor()));
    return absl::OkStatus();
  };
  SLUICE_RETURN_IF_ERROR(internal::WithContext(
      "SharedMemory::Import", internal::FetchItems(ticket, internal::TicketKind::kMemory, take)));
  SLUICE_ASSIGN_OR_RETURN(const internal::AddressRange range, pages->Map(manifest.is_read_only));

  SharedMemory shared;
  SLUICE_ASSIGN_OR_RETURN(shared.pages_,
                          internal::AdoptPages(pool, range, std::move(pages), stream, location));
  shared.is_read_only_ = manifest.is_read_only;
  for (auto& [offset, bytes, name] : manifest.blocks) {
    SLUICE_ASSIGN_OR_RETURN(const auto view, shared.pages_.Slice(offset, bytes));
    const auto [entry, is_new] = shared.indices_.try_emplace(name, shared.blocks_.size());
    if (!is_new) entry->second = SIZE_MAX;
    shared.blocks_.push_back({std::move(name), view});
  }
  return shared;
}

absl::StatusOr<DeviceMemory<std::byte>> SharedMemory::BytesOf(size_t index, bool is_written) const {
  if (index >= blocks_.size()) {
    return absl::OutOfRangeError(
        absl::StrCat("there is no block ", index, ": the memory has ", blocks_.size()));
  }
  if (is_written && is_read_only_) {
    return absl::PermissionDeniedError("the owner has shared it read-only. Ask for a const view.");
  }
  const DeviceMemory<const std::byte>& view = blocks_[index].view;
  return pages_.Slice(view.data() - pages_.data(), view.size());
}

absl::StatusOr<size_t> SharedMemory::IndexOf(absl::string_view name) const {
  const auto entry = indices_.find(name);
  if (entry != indices_.end() && entry->second != SIZE_MAX) return entry->second;
  const std::string quoted = absl::StrCat("'", absl::Utf8SafeCEscape(name), "'");
  return entry == indices_.end()
             ? absl::NotFoundError(absl::StrCat("no shared block has the tag ", quoted))
             : absl::InvalidArgumentError(
                   absl::StrCat("several shared blocks have the tag ", quoted));
}

}  // namespace sluice
