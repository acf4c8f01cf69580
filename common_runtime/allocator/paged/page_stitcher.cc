#include "common_runtime/allocator/paged/page_stitcher.h"

#include <algorithm>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common_runtime/allocator/paged/backing.h"
#include "common_runtime/allocator/paged/views.h"
#include "stream_executor/allocator.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream_point.h"

namespace sluice::internal {

uint64_t PageStitcher::granularity() { return backing_.views()->granularity(); }

// Two stitched blocks that meet by chance are in different views.
bool PageStitcher::Joins(uint64_t address) {
  const MutexLock lock(mutex_);
  return !backing_.views()->HomeFrom(address).has_value() && backing_.JoinsOf({address, 1}).below;
}

AddressRange PageStitcher::PageAt(uint64_t address) const {
  const uint64_t home = backing_.views()->HomeFrom(address).value_or(AddressRange{address}).start;
  const AddressRange page = backing_.UnitAt(home);
  return {address - (home - page.start), page.bytes};
}

AddressRange PageStitcher::WholePagesIn(AddressRange range) {
  const MutexLock lock(mutex_);
  return WholePages(range, PageAt(range.start), PageAt(range.end() - 1));
}

void PageStitcher::AppendHome(AddressRange range, std::vector<AddressRange>& home) const {
  while (range.bytes > 0) {
    AddressRange piece = backing_.views()->HomeFrom(range.start).value_or(range);
    piece.bytes = std::min(piece.bytes, range.bytes);
    home.push_back(piece);
    range = AddressRange::Between(range.start + piece.bytes, range.end());
  }
}

std::vector<AddressRange> PageStitcher::HomeOf(AddressRange range) {
  const MutexLock lock(mutex_);
  std::vector<AddressRange> home;
  AppendHome(range, home);
  return home;
}

absl::StatusOr<Stitcher::Mapping> PageStitcher::Stitch(absl::Span<const AddressRange> pieces,
                                                       uint64_t alignment) {
  const MutexLock lock(mutex_);
  Views& views = *backing_.views();
  std::vector<AddressRange> home;
  for (const AddressRange piece : pieces) AppendHome(piece, home);
  Stitching stitching;
  for (const AddressRange piece : home) stitching.pieces.push_back({piece, nullptr});
  // The views of graphs that are gone must not pile up.
  SLUICE_RETURN_IF_ERROR(views.Evict(backing_.held_bytes()).status());
  SLUICE_RETURN_IF_ERROR(views.Create(alignment, stitching));
  return Mapping{stitching.address, [view = stitching.view](const StreamPoints& last_uses) {
                   view->Leave(last_uses);
                 }};
}

}  // namespace sluice::internal
