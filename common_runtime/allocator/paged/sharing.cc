#include "common_runtime/allocator/paged/sharing.h"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "common_runtime/allocator/memory_pool.h"
#include "common_runtime/allocator/paged/extent.h"
#include "common_runtime/allocator/paged/page_table.h"
#include "common_runtime/allocator/paged/pool.h"
#include "common_runtime/allocator/paged/pool_memory.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/observer.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/virtual_memory.h"

namespace sluice::internal {
namespace {

// Lays out blocks that come in the order of their addresses. Neighbours share their pages.
class Layout {
 public:
  explicit Layout(std::shared_ptr<PageTable> table) { shared_.table = std::move(table); }

  void Add(AddressRange block, std::string name, const MappedPages& mapped) {
    uint64_t address = mapped.address;
    for (const PhysicalPage page : mapped.pages) {
      if (address >= reached_) {
        shared_.pages.push_back(page);
        bytes_ += page.bytes;
        reached_ = address + page.bytes;
      }
      address += page.bytes;
    }
    shared_.blocks.push_back({bytes_ - (reached_ - block.start), block.bytes, std::move(name)});
  }

  SharedPages Finish() && { return std::move(shared_); }

 private:
  SharedPages shared_;
  // The size of the pages so far, and the address at which the last one ends.
  uint64_t bytes_ = 0;
  uint64_t reached_ = 0;
};

}  // namespace

void SealPool(MemoryPool& pool) { MemoryOf(pool).Seal(); }

absl::StatusOr<SharedPages> PagesOfPool(MemoryPool& pool) {
  SLUICE_ASSIGN_OR_RETURN(auto table, KeepForExport(pool));
  Layout layout(std::move(table));
  for (MemoryPool::Block& block : pool.ListBlocks()) {
    const AddressRange range{ToAddress(block.address), block.bytes};
    // Another process's memory is not in the table, and is not passed on.
    if (const std::optional<MappedPages> mapped = BackingOf(pool).table()->PagesOf(range)) {
      layout.Add(range, std::move(block.owner), *mapped);
    }
  }
  return std::move(layout).Finish();
}

absl::StatusOr<SharedPages> PagesOfView(MemoryPool& pool,
                                        const DeviceMemory<const std::byte>& view) {
  SLUICE_ASSIGN_OR_RETURN(auto table, KeepForExport(pool));
  if (view.empty()) return absl::InvalidArgumentError("the view is empty");
  if (IsStale(Operand::Of(view, Access::kRead).origin)) {
    return absl::FailedPreconditionError("the view is stale: its buffer has been freed");
  }
  const AddressRange range{ToAddress(view.data()), view.size()};
  const std::optional<MemoryPool::Block> block = pool.FindBlock(view.data());
  if (!block.has_value()) {
    return absl::InvalidArgumentError(absl::StrCat("the view is in no block of ", pool.name()));
  }
  if (MemoryOf(pool).extents().Find(range.start) == nullptr) {
    return absl::FailedPreconditionError(
        "the buffer's pages may hold other blocks. Get it from MemoryPool::AllocateApart or "
        "AllocateGrowable, or share the whole pool.");
  }
  const std::optional<MappedPages> mapped = BackingOf(pool).table()->PagesOf(range);
  if (!mapped.has_value() || range.end() > ToAddress(block->address) + block->bytes) {
    return absl::OutOfRangeError("the view passes the buffer's size");
  }
  Layout layout(std::move(table));
  layout.Add(range, block->owner, *mapped);
  return std::move(layout).Finish();
}

}  // namespace sluice::internal
