#include "common_runtime/allocator/paged/region_backing.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common_runtime/allocator/memory_pool.h"
#include "common_runtime/allocator/paged/backing.h"
#include "common_runtime/allocator/paged/chunk.h"
#include "common_runtime/allocator/paged/page_source.h"
#include "common_runtime/allocator/sub_allocator.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/status_macros.h"

namespace sluice::internal {
namespace {

// Drivers round a region up to this anyway.
constexpr uint64_t kRegionUnit = uint64_t{2} << 20;

class RegionBacking final : public Backing {
 public:
  RegionBacking(std::unique_ptr<SubAllocator> regions, std::shared_ptr<PageSource> source)
      : Backing(regions->executor(), regions->kind(), std::move(source)),
        regions_(std::move(regions)) {}

  ~RegionBacking() override {
    source().CountReturned(held_bytes());
    for (const auto& [start, region] : units()) {
      SubAllocator::Abandon(regions_, ToPointer(start), region.range.bytes);
    }
  }

  std::unique_ptr<Backing> NewSibling(const std::string& /*name*/,
                                      const SiblingOptions& /*options*/) const override {
    return NewRegionBacking(SubAllocator::Create(executor(), kind()), shared_source());
  }

  Joins JoinsOf(AddressRange range) const override {
    return {!units().contains(range.start), !units().contains(range.end())};
  }

  absl::StatusOr<std::optional<AddressRange>> GrowWithin(uint64_t room, uint64_t least, Need need,
                                                         uint64_t /*address*/) override {
    if (least > room) return std::nullopt;
    const uint64_t wanted = need.bytes < kRegionUnit ? std::max(least, GrowthStep(need)) : least;
    uint64_t bytes = std::min(AlignUp(wanted, kRegionUnit), AlignDown(room, kChunkUnit));
    absl::StatusOr<void*> address = regions_->Allocate(bytes);
    if (absl::IsResourceExhausted(address.status()) && bytes > least) {
      address = regions_->Allocate(bytes = least);
    }
    if (absl::IsResourceExhausted(address.status())) return std::nullopt;
    SLUICE_RETURN_IF_ERROR(address.status());
    const AddressRange region{ToAddress(*address), bytes};
    source().CountTaken(bytes);
    Add({region});
    return region;
  }

  absl::Status Release(const Unit& region) override {
    SLUICE_RETURN_IF_ERROR(regions_->Free(ToPointer(region.range.start), region.range.bytes));
    source().CountReturned(region.range.bytes);
    return absl::OkStatus();
  }

 private:
  const std::shared_ptr<SubAllocator> regions_;
};

}  // namespace

std::unique_ptr<Backing> NewRegionBacking(std::unique_ptr<SubAllocator> regions,
                                          std::shared_ptr<PageSource> source) {
  return std::make_unique<RegionBacking>(std::move(regions), std::move(source));
}

}  // namespace sluice::internal
