#include "common_runtime/allocator/paged/host_copy.h"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "stream_executor/backend.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/host_pages.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/base/physical_memory.h"
#include "stream_executor/status_macros.h"

namespace sluice::internal {

std::vector<AddressRange> HostCopy::GapsIn(absl::Span<const AddressRange> ranges) const {
  std::vector<AddressRange> gaps;
  for (const AddressRange range : ranges) {
    uint64_t reached = range.start;
    for (auto piece = pieces_.upper_bound(range.start);
         piece != pieces_.end() && piece->second.range.start < range.end(); ++piece) {
      const AddressRange had = piece->second.range;
      if (reached < had.start) gaps.push_back(AddressRange::Between(reached, had.start));
      reached = had.end();
    }
    if (reached < range.end()) gaps.push_back(AddressRange::Between(reached, range.end()));
  }
  return gaps;
}

absl::Status HostCopy::AddPieces(absl::Span<const AddressRange> gaps) {
  uint64_t bytes = 0;
  for (const AddressRange gap : gaps) bytes += gap.bytes;
  SLUICE_RETURN_IF_ERROR(CheckHostHasRoom(bytes));
  for (const AddressRange gap : gaps) {
    SLUICE_ASSIGN_OR_RETURN(HostPages pages, HostPages::Map(gap.bytes));
    pieces_[gap.end()] = {gap, std::move(pages)};
    bytes_ += gap.bytes;
  }
  return absl::OkStatus();
}

absl::Status HostCopy::Save(absl::Span<const AddressRange> ranges, bool is_unchanged) {
  for (auto entry = pieces_.begin(); entry != pieces_.end();) {
    const AddressRange had = entry->second.range;
    const auto* const next = absl::c_partition_point(
        ranges, [&](AddressRange range) { return range.end() <= had.start; });
    if (next != ranges.end() && next->Overlaps(had)) {
      ++entry;
    } else {
      Drop(std::move(entry->second));
      entry = pieces_.erase(entry);
    }
  }
  const std::vector<AddressRange> gaps = GapsIn(ranges);
  if (is_unchanged && gaps.empty()) return absl::OkStatus();

  absl::Status status = AddPieces(gaps);
  if (status.ok()) {
    status =
        CopyParts(ranges, [&](StreamBackend& stream, void* device, void* host, uint64_t bytes) {
          return parts_.device.backend().CopyToPageable(stream, host, device, bytes);
        });
  }
  if (!status.ok()) Clear();
  return status;
}

absl::Status HostCopy::Load(absl::Span<const AddressRange> ranges) {
  return CopyParts(ranges, [&](StreamBackend& stream, void* device, void* host, uint64_t bytes) {
    return parts_.device.backend().CopyFromPageable(stream, device, host, bytes);
  });
}

absl::Status HostCopy::CopyParts(absl::Span<const AddressRange> ranges, CopyPart copy) {
  if (pieces_.empty()) return absl::OkStatus();
  SLUICE_ASSIGN_OR_RETURN(const auto stream, parts_.device.backend().CreateStream({}));
  absl::Status status;
  for (const AddressRange range : ranges) {
    for (auto entry = pieces_.upper_bound(range.start);
         status.ok() && entry != pieces_.end() && entry->second.range.start < range.end();
         ++entry) {
      const Piece& piece = entry->second;
      const uint64_t start = std::max(range.start, piece.range.start);
      status = copy(*stream, ToPointer(start), piece.pages.data() + (start - piece.range.start),
                    std::min(range.end(), piece.range.end()) - start);
    }
  }
  // The caller may unmap either side next, so a wait that has failed is made again.
  const absl::Status waited = stream->Synchronize();
  if (!waited.ok()) stream->Synchronize().IgnoreError();
  status.Update(waited);
  return status;
}

void HostCopy::MakeRoom(uint64_t bytes) {
  // An earlier copy may be waiting to be unpinned.
  if (bytes > bytes_ && !CheckHostHasRoom(bytes - bytes_).ok()) parts_.reclaimer.ReleaseRetired();
}

void HostCopy::Pin() {
  for (auto& [end, piece] : pieces_) {
    if (piece.is_pinned) continue;
    // Earlier copies must not pile up on a device that is never idle.
    parts_.reclaimer.ReleaseRetired();
    piece.is_pinned =
        parts_.device.backend().RegisterHostMemory(piece.pages.data(), piece.pages.bytes()).ok();
  }
}

void HostCopy::Drop(Piece piece) {
  bytes_ -= piece.range.bytes;
  if (piece.is_pinned) dropped_.push_back(std::move(piece.pages));
}

void HostCopy::UnpinDropped() {
  for (HostPages& dropped : std::exchange(dropped_, {})) {
    const uint64_t bytes = dropped.bytes();
    parts_.reclaimer.Retire(
        {}, bytes, [&backend = parts_.device.backend(), pages = std::move(dropped)]() mutable {
          const absl::Status status = backend.UnregisterHostMemory(pages.data());
          LogIfError("Unpinning a pool's copy", status);
          if (!status.ok()) pages.Abandon();
        });
  }
}

void HostCopy::Clear() {
  for (auto& [end, piece] : std::exchange(pieces_, {})) Drop(std::move(piece));
}

}  // namespace sluice::internal
