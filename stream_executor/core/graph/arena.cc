#include "stream_executor/core/graph/arena.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/btree_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stream_executor/allocator.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/free_ranges.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/buffer.h"
#include "stream_executor/core/memory/slot_table.h"
#include "stream_executor/core/memory/tentative_request.h"
#include "stream_executor/core/order/timeline.h"
#include "stream_executor/core/order/timeline_pool.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream_point.h"

namespace sluice::internal {
namespace {

// These keep an allocation's cost from growing with the capture.
constexpr int kMostAliasesToTry = 32;
constexpr int kMostUselessHoles = 64;
// Small blocks get segments of their own up to this size, and this share of the large ones.
constexpr uint64_t kFewSmallBytes = uint64_t{1} << 20;
constexpr uint64_t kSmallShare = 32;

}  // namespace

class Arena::Alias {
 public:
  Alias(Stitcher::Mapping mapping, const Placement& placement, TimelinePool& timelines)
      : mapping_(std::move(mapping)),
        pieces_(placement.pieces),
        segments_(placement.segments),
        timelines_(timelines) {}
  Alias(const Alias&) = delete;
  Alias& operator=(const Alias&) = delete;
  // Any of the device's streams may have launched a graph that names it.
  ~Alias() {
    NoteUses(timelines_.Now());
    std::move(mapping_.end)(last_uses_);
  }

  void NoteUses(const StreamPoints& uses) {
    const MutexLock lock(mutex_);
    for (const StreamPoint use : uses) KeepLatest(last_uses_, use);
  }

  uint64_t address() const { return mapping_.address; }
  const Pieces& pieces() const { return pieces_; }

 private:
  Stitcher::Mapping mapping_;
  const Pieces pieces_;
  const absl::InlinedVector<Segment, 1> segments_;
  TimelinePool& timelines_;
  Mutex mutex_;
  StreamPoints last_uses_ ABSL_GUARDED_BY(mutex_);
};

void Arena::NoteUses(const Placement& placement, const StreamPoints& last_uses) {
  if (placement.alias != nullptr) placement.alias->NoteUses(last_uses);
  for (const Segment& segment : placement.segments) {
    for (const StreamPoint use : last_uses) AddUserOf(*segment, *TimelineOf(use));
  }
}

Need Arena::Round(Need need) const {
  if (stitcher_ != nullptr) need.bytes = AlignUp(need.bytes, kDefaultAlignment);
  return need;
}

std::optional<Arena::Placement> Arena::TakeFit(Need need, Holes& holes) const {
  const SizeClass size_class = ClassOf(need.bytes);
  const std::optional<AddressRange> fit = holes[size_class].BestFit(need);
  if (!fit.has_value()) return std::nullopt;
  const uint64_t start = AlignUp(fit->start, need.alignment);
  const uint64_t end = std::min(AlignUp(start + need.bytes, kDefaultAlignment), fit->end());
  return Take(start, size_class, {AddressRange::Between(start, end)}, holes);
}

Arena::Placement Arena::Take(uint64_t address, SizeClass size_class, Pieces pieces,
                             Holes& holes) const {
  Placement placement{address, size_class, std::move(pieces)};
  for (const AddressRange piece : placement.pieces) {
    holes[size_class].Remove(piece);
    for (auto it = std::prev(segments_.upper_bound(piece.start));
         it != segments_.end() && it->first < piece.end(); ++it) {
      placement.segments.push_back(it->second);
    }
  }
  return placement;
}

Arena::Placement Arena::Retake(const Placement& earlier, Holes& holes) const {
  for (const AddressRange piece : earlier.pieces) {
    for (FreeRanges& of_class : holes) of_class.Remove(piece);
  }
  return Take(earlier.address, earlier.size_class, earlier.pieces, holes);
}

absl::StatusOr<Arena::Placement> Arena::StitchOrGrow(Need need, Holes& holes, Source source) {
  const SizeClass size_class = ClassOf(need.bytes);
  // A few small blocks, which may be outputs, are kept out of the large ones' pages.
  const bool stays_apart =
      size_class == kSmall &&
      segment_bytes_[kSmall] + need.bytes <= kFewSmallBytes + segment_bytes_[kLarge] / kSmallShare;
  if (stays_apart) {
    SLUICE_ASSIGN_OR_RETURN(const bool has_grown, TryAddSegment(need, size_class, holes, source));
    if (has_grown) return *TakeFit(need, holes);
  }
  if (std::optional<Placement> fit = TakeFromOtherClass(need, holes)) return *std::move(fit);
  if (stitcher_ != nullptr && size_class == kLarge) {
    SLUICE_ASSIGN_OR_RETURN(std::optional<Placement> stitched, StitchPages(need, holes, source));
    if (stitched.has_value()) return *std::move(stitched);
  }
  SLUICE_RETURN_IF_ERROR(AddSegment(need, size_class, holes, source));
  return *TakeFit(need, holes);
}

std::optional<Arena::Placement> Arena::TakeFromOtherClass(Need need, Holes& holes) const {
  auto move = [&](AddressRange range, SizeClass from, SizeClass to) {
    holes[from].Remove(range);
    AddHole(range, holes[to]);
  };
  if (ClassOf(need.bytes) == kLarge) {
    while (ClassOf(holes[kSmall].Largest().bytes) == kLarge) {
      move(holes[kSmall].Largest(), kSmall, kLarge);
    }
  } else if (const std::optional<AddressRange> hole = holes[kLarge].BestFit(need)) {
    move({hole->start, std::min(hole->bytes, 2 * std::max(need.alignment, kFewSmallBytes))}, kLarge,
         kSmall);
  }
  return TakeFit(need, holes);
}

absl::StatusOr<std::optional<Arena::Placement>> Arena::StitchPages(Need need, Holes& holes,
                                                                   Source source) {
  if (std::optional<Placement> kept = TakeKeptAlias(need, holes)) return kept;
  const uint64_t page_bytes = stitcher_->granularity();
  // A new segment may lie within a page that is larger than it, and then gives no piece.
  for (uint64_t least_bytes = page_bytes;; least_bytes = std::min(2 * least_bytes, need.bytes)) {
    Pieces pieces;
    const uint64_t missing = ChoosePieces(need, holes[kLarge], pieces);
    if (missing == 0) {
      absl::StatusOr<Stitcher::Mapping> mapping = stitcher_->Stitch(pieces, need.alignment);
      if (absl::IsResourceExhausted(mapping.status())) return std::nullopt;
      SLUICE_RETURN_IF_ERROR(mapping.status());
      Placement placement = Take(mapping->address, kLarge, std::move(pieces), holes);
      placement.alias = std::make_shared<Alias>(*std::move(mapping), placement, timelines_);
      aliases_.emplace(need.bytes, placement.alias);
      return placement;
    }
    const Need pages{AlignUp(std::max(missing, least_bytes), page_bytes),
                     std::max(page_bytes, need.alignment)};
    SLUICE_ASSIGN_OR_RETURN(bool has_grown, TryAddSegment(pages, kLarge, holes, source));
    // The allocator may have room for the request, and not for whole pages. Only the smaller of the
    // two is worth waiting for.
    if (!has_grown) {
      if (pages.bytes >= need.bytes) return std::nullopt;
      SLUICE_ASSIGN_OR_RETURN(has_grown, TryAddSegment(need, kLarge, holes, source));
    }
    if (!has_grown) SLUICE_RETURN_IF_ERROR(AddSegment(pages, kLarge, holes, source));
    if (std::optional<Placement> fit = TakeFit(need, holes)) return fit;
  }
}

std::optional<Arena::Placement> Arena::TakeKeptAlias(Need need, Holes& holes) const {
  auto it = aliases_.lower_bound(need.bytes);
  for (int tried = 0; tried < kMostAliasesToTry && it != aliases_.end(); ++tried, ++it) {
    const Alias& alias = *it->second;
    if (alias.address() % need.alignment != 0) continue;
    Pieces pieces;
    uint64_t missing = need.bytes;
    for (AddressRange piece : alias.pieces()) {
      piece.bytes = std::min(piece.bytes, missing);
      const std::optional<AddressRange> hole = holes[kLarge].Overlapping({piece.start, 1});
      if (!hole.has_value() || hole->end() < piece.end()) break;
      pieces.push_back(piece);
      missing -= piece.bytes;
      if (missing > 0) continue;
      Placement placement = Take(alias.address(), kLarge, std::move(pieces), holes);
      placement.alias = it->second;
      return placement;
    }
  }
  return std::nullopt;
}

uint64_t Arena::ChoosePieces(Need need, const FreeRanges& holes, Pieces& pieces) const {
  uint64_t missing = need.bytes;
  int useless = 0;
  holes.VisitLargest([&](AddressRange hole) {
    const AddressRange piece = NextPiece(hole, stitcher_->WholePagesIn(hole), missing,
                                         pieces.empty() && need.alignment == kDefaultAlignment);
    if (piece.bytes == 0) return ++useless < kMostUselessHoles;
    pieces.push_back(piece);
    return (missing -= piece.bytes) > 0;
  });
  return missing;
}

absl::Status Arena::AddSegment(Need need, SizeClass size_class, Holes& holes, Source source) {
  SLUICE_ASSIGN_OR_RETURN(Buffer<std::byte> buffer, source(need));
  AddSegment(std::move(buffer), size_class, holes);
  return absl::OkStatus();
}

void Arena::AddSegment(Buffer<std::byte> buffer, SizeClass size_class, Holes& holes) {
  const AddressRange range{ToAddress(buffer.data()), buffer.size()};
  segment_bytes_[size_class] += range.bytes;
  segments_[range.start] = std::make_shared<const Buffer<std::byte>>(std::move(buffer));
  AddHole(range, holes[size_class]);
}

std::vector<Arena::Segment> Arena::TakeUnusedSegments() {
  absl::erase_if(aliases_, [](const auto& entry) { return entry.second.use_count() == 1; });
  std::vector<Segment> unused;
  absl::erase_if(segments_, [&](auto& entry) {
    if (entry.second.use_count() > 1) return false;
    unused.push_back(std::move(entry.second));
    return true;
  });
  return unused;
}

absl::StatusOr<bool> Arena::TryAddSegment(Need need, SizeClass size_class, Holes& holes,
                                          Source source) {
  const TentativeRequest tentative;
  const absl::Status status = AddSegment(need, size_class, holes, source);
  if (absl::IsResourceExhausted(status)) return false;
  SLUICE_RETURN_IF_ERROR(status);
  return true;
}

void Arena::AddHole(AddressRange range, FreeRanges& holes) const {
  auto joins_at = [&](uint64_t address) {
    return !segments_.contains(address) || (stitcher_ != nullptr && stitcher_->Joins(address));
  };
  holes.Add(range, {joins_at(range.start), joins_at(range.end())});
}

void Arena::Free(const Placement& placement, Holes& holes) const {
  for (const AddressRange piece : placement.pieces) AddHole(piece, holes[placement.size_class]);
}

void Arena::Merge(Holes& from, Holes& into) const {
  for (const SizeClass size_class : kSizeClasses) {
    // The smaller set moves, so that passing memory back and forth stays cheap.
    if (from[size_class].size() > into[size_class].size()) {
      std::swap(from[size_class], into[size_class]);
    }
    std::exchange(from[size_class], {}).VisitLargest([&](AddressRange hole) {
      AddHole(hole, into[size_class]);
      return true;
    });
  }
}

}  // namespace sluice::internal
