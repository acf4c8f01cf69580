#include "common_runtime/allocator/paged/page_backing.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/numeric/bits.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common_runtime/allocator/memory_pool.h"
#include "common_runtime/allocator/paged/address_space.h"
#include "common_runtime/allocator/paged/backing.h"
#include "common_runtime/allocator/paged/chunk.h"
#include "common_runtime/allocator/paged/page_source.h"
#include "common_runtime/allocator/paged/page_table.h"
#include "common_runtime/allocator/paged/views.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/core/executor_core.h"
#include "stream_executor/executor.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/virtual_memory.h"

namespace sluice::internal {
namespace {

// A page is at most these shares of what the pool has held, and of what it could hold.
constexpr uint64_t kPagesInHeld = 64;
constexpr uint64_t kPagesInCapacity = 1024;
// Past this size, a page is a smaller share of what the pool has held.
constexpr uint64_t kUsualPageBytes = uint64_t{8} << 20;
constexpr uint64_t kLargePagesInHeld = 128;
// A long-lived pool's pages are of this share of what it holds, up to this size.
constexpr uint64_t kPagesInLongLived = 16;
constexpr uint64_t kLargestLongLivedPageBytes = uint64_t{128} << 20;
// Each size class, and each stream that keeps its memory, grows in addresses of its own.
constexpr uint64_t kAddressesPerByte = 4;
// A process may have thousands of siblings, so they start with few addresses.
constexpr uint64_t kSiblingsFirstStep = uint64_t{1} << 30;

class PageBacking final : public Backing {
 public:
  PageBacking(Executor& executor, VirtualMemory& memory, std::shared_ptr<PageSource> source,
              uint64_t largest_page_bytes, AddressSpace::Steps steps, const std::string& name,
              const SiblingOptions& options, bool is_sibling = false)
      : Backing(executor, MemoryKind::kDevice, std::move(source)),
        memory_(memory, CoreOf(executor).slots.territories(), shared_source(), name,
                options.is_shareable, is_sibling),
        granularity_(memory.granularity()),
        largest_page_bytes_(std::max(granularity_, AlignDown(largest_page_bytes, granularity_))),
        is_long_lived_(options.is_long_lived),
        space_(executor, memory_, steps),
        views_(std::in_place, executor, memory_, units(), steps) {}
  ~PageBacking() override;

  absl::Status ReserveAddresses() { return space_.EnsureGap(limit_bytes()); }

  std::unique_ptr<Backing> NewSibling(const std::string& name,
                                      const SiblingOptions& options) const override {
    const uint64_t most = limit_bytes() * kAddressesPerByte;
    return std::make_unique<PageBacking>(
        executor(), memory_.device(), shared_source(), largest_page_bytes_,
        AddressSpace::Steps{std::min(kSiblingsFirstStep, most), most}, name, options,
        /*is_sibling=*/true);
  }
  uint64_t held_bytes() const override {
    return memory_.is_evicted() ? memory_.resident_bytes() : Backing::held_bytes();
  }
  uint64_t largest_page_bytes() const override {
    return is_long_lived_ ? std::max(granularity_, kLargestLongLivedPageBytes)
                          : largest_page_bytes_;
  }

  PageTable* table() override { return &memory_; }
  Views* views() override { return &*views_; }
  Joins JoinsOf(AddressRange range) const override { return space_.JoinsOf(range); }
  std::optional<AddressRange> GapAround(uint64_t address) const override {
    return space_.gaps().Overlapping({address, 1});
  }
  absl::StatusOr<std::vector<Unit>> Detach(AddressRange range) override;
  absl::Status Release(const Unit& page) override {
    return memory_.ReleasePage({page.handle, page.range.bytes});
  }
  void SetLimit(uint64_t bytes) override { Backing::SetLimit(AlignDown(bytes, granularity_)); }
  uint64_t address_space_bytes() const override {
    return space_.reserved_bytes() + views_->address_space_bytes();
  }

 private:
  absl::StatusOr<std::optional<AddressRange>> GrowWithin(uint64_t room, uint64_t bytes, Need need,
                                                         uint64_t address) override;
  // At least `bytes` of unused addresses, from `address` on if possible.
  absl::StatusOr<AddressRange> FindSite(uint64_t bytes, uint64_t address);
  uint64_t PageBytes(Need need, uint64_t growth, uint64_t room) const;
  // Adds to `pages`, and returns their size, which is less than `bytes` if the card is full.
  absl::StatusOr<uint64_t> CreatePages(uint64_t bytes, uint64_t page_bytes,
                                       std::vector<PhysicalPage>& pages);

  PageTable memory_;
  const uint64_t granularity_;
  const uint64_t largest_page_bytes_;
  const bool is_long_lived_;
  uint64_t most_held_bytes_ = 0;
  AddressSpace space_;
  // Optional only so that the destructor can unmap the views before it releases their pages.
  std::optional<Views> views_;
};

PageBacking::~PageBacking() {
  views_.reset();
  absl::Status status;
  for (const auto& [start, page] : units()) {
    const absl::Status unmapped = memory_.Unmap(ToPointer(start), page.range.bytes);
    status.Update(unmapped.ok() ? Release(page) : unmapped);
  }
  LogIfError("Freeing a pool's pages", status);
}

absl::StatusOr<AddressRange> PageBacking::FindSite(uint64_t bytes, uint64_t address) {
  if (const auto gap = GapAround(address); gap.has_value() && gap->end() - address >= bytes) {
    return AddressRange::Between(address, gap->end());
  }
  SLUICE_RETURN_IF_ERROR(space_.EnsureGap(bytes));
  const AddressRange gap = space_.gaps().Largest();
  // Whatever lies below the gap may be growing into it, and is left half.
  const bool has_neighbour = space_.JoinsOf(gap).below;
  const uint64_t left = has_neighbour ? AlignDown((gap.bytes - bytes) / 2, granularity_) : 0;
  return AddressRange::Between(gap.start + left, gap.end());
}

uint64_t PageBacking::PageBytes(Need need, uint64_t growth, uint64_t room) const {
  const uint64_t held = std::max(most_held_bytes_, held_bytes() + growth);
  if (is_long_lived_ && ClassOf(need.bytes) == kLarge) {
    const uint64_t share = (held_bytes() + growth) / kPagesInLongLived;
    return std::clamp(absl::bit_floor(share), granularity_, largest_page_bytes());
  }
  const uint64_t most = std::min({largest_page_bytes_, AlignUp(need.bytes, granularity_),
                                  held / kPagesInHeld, (held_bytes() + room) / kPagesInCapacity,
                                  std::max(kUsualPageBytes, held / kLargePagesInHeld)});
  return std::max(granularity_, absl::bit_floor(most));
}

absl::StatusOr<uint64_t> PageBacking::CreatePages(uint64_t bytes, uint64_t page_bytes,
                                                  std::vector<PhysicalPage>& pages) {
  uint64_t created = 0;
  while (created < bytes) {
    const uint64_t next_bytes = std::min(page_bytes, bytes - created);
    const absl::StatusOr<PhysicalPage> page = memory_.CreatePage(next_bytes);
    if (absl::IsResourceExhausted(page.status())) {
      if (next_bytes == granularity_) break;
      page_bytes = granularity_;
      continue;
    }
    SLUICE_RETURN_IF_ERROR(page.status());
    pages.push_back(*page);
    created += next_bytes;
  }
  return created;
}

absl::StatusOr<std::optional<AddressRange>> PageBacking::GrowWithin(uint64_t room, uint64_t bytes,
                                                                    Need need, uint64_t address) {
  room = AlignDown(room, granularity_);
  const uint64_t least = AlignUp(bytes, granularity_);
  if (least > room) return std::nullopt;
  const absl::StatusOr<AddressRange> site = FindSite(least, address);
  if (absl::IsResourceExhausted(site.status())) return std::nullopt;
  SLUICE_RETURN_IF_ERROR(site.status());

  const uint64_t page_bytes = PageBytes(need, least, room);
  // A long-lived pool takes a whole page, unless that is much of the room that is left.
  const uint64_t step =
      is_long_lived_ && page_bytes <= room / 2
          ? page_bytes
          : AlignDown(std::min(GrowthStep(need), largest_page_bytes_), page_bytes);
  std::vector<PhysicalPage> pages;
  const absl::StatusOr<uint64_t> created =
      CreatePages(std::clamp(step, least, std::min(room, site->bytes)), page_bytes, pages);
  absl::Status status = created.status();
  if (status.ok()) {
    status = *created >= least ? memory_.Map(ToPointer(site->start), pages)
                               : absl::ResourceExhaustedError("the card is full");
  }
  if (!status.ok()) {
    for (const PhysicalPage& page : pages) {
      LogIfError("Releasing a page", memory_.ReleasePage(page));
    }
    if (absl::IsResourceExhausted(status)) return std::nullopt;
    return status;
  }

  uint64_t start = site->start;
  for (const PhysicalPage& page : pages) {
    Add({{start, page.bytes}, page.handle});
    start += page.bytes;
  }
  space_.Take({site->start, *created});
  if (held_bytes() > most_held_bytes_) views_->EarnForGrowth(pages.size());
  most_held_bytes_ = std::max(most_held_bytes_, held_bytes());
  return AddressRange{site->start, *created};
}

absl::StatusOr<std::vector<Unit>> PageBacking::Detach(AddressRange range) {
  SLUICE_RETURN_IF_ERROR(memory_.Unmap(ToPointer(range.start), range.bytes));
  space_.Give(range);
  return Backing::Detach(range);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Backing>> NewPageBacking(Executor& executor,
                                                        std::shared_ptr<PageSource> source,
                                                        uint64_t largest_page_bytes,
                                                        const std::string& name,
                                                        bool is_exportable) {
  SLUICE_ASSIGN_OR_RETURN(VirtualMemory * memory, executor.GetVirtualMemory());
  const uint64_t limit = AlignDown(source->limit_bytes(), memory->granularity());
  if (limit == 0) return absl::InvalidArgumentError("the limit is less than a page");
  const uint64_t step = limit * kAddressesPerByte;
  auto backing = std::make_unique<PageBacking>(executor, *memory, std::move(source),
                                               largest_page_bytes, AddressSpace::Steps{step, step},
                                               name, SiblingOptions{.is_shareable = is_exportable});
  backing->SetLimit(limit);
  SLUICE_RETURN_IF_ERROR(backing->ReserveAddresses());
  return backing;
}

}  // namespace sluice::internal
