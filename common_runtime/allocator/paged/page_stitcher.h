// What a graph's pool or a framework needs to know of the pages behind the blocks that it has from
// a paged allocator.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common_runtime/allocator/paged/backing.h"
#include "stream_executor/allocator.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/mutex.h"

namespace sluice::internal {

class PageStitcher final : public Stitcher {
 public:
  // `backing` has pages, and `mutex` guards it.
  PageStitcher(Backing& backing, Mutex& mutex) : backing_(backing), mutex_(mutex) {}

  uint64_t granularity() override;
  bool Joins(uint64_t address) override;
  AddressRange WholePagesIn(AddressRange range) override;
  absl::StatusOr<Mapping> Stitch(absl::Span<const AddressRange> pieces,
                                 uint64_t alignment) override;

  // The home addresses of part of a live block, in order.
  std::vector<AddressRange> HomeOf(AddressRange range);

 private:
  void AppendHome(AddressRange range, std::vector<AddressRange>& home) const;
  // The addresses at which the page that has `address` is mapped there, in a view or at home.
  AddressRange PageAt(uint64_t address) const;

  Backing& backing_;
  Mutex& mutex_;
};

}  // namespace sluice::internal
