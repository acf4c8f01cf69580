#include "common_runtime/interop/tensors/private_pool.h"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "common_runtime/interop/tensors/engine.h"
#include "common_runtime/interop/tensors/named_pool.h"
#include "stream_executor/allocator.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/free_ranges.h"
#include "stream_executor/buffer.h"
#include "stream_executor/core/graph/arena.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/status_macros.h"

namespace sluice::tensors {
namespace {

using internal::Arena;
using internal::Need;

// Drivers round an allocation up to this anyway.
constexpr uint64_t kSegmentUnit = uint64_t{2} << 20;
// Registering a plain segment is slow, so tensors of under half this size share one.
constexpr uint64_t kSharedSegmentBytes = uint64_t{20} << 20;

}  // namespace

bool PrivatePool::ServeGraphs(NamedPool& home) {
  if (!std::exchange(may_shed, false) || has_used_segments_ || keeps_segments_whole) return false;
  named = &home;
  plain_source = nullptr;
  arena_.emplace(home.pages, timelines_);
  return true;
}

std::optional<Arena::Placement> PrivatePool::TakeFit(uint64_t bytes, NativeStream stream) {
  Arena::Holes& holes = holes_[stream];
  Need need{bytes, kDefaultAlignment};
  if (keeps_segments_whole) {
    const std::optional<internal::AddressRange> segment = holes[internal::kLarge].BestFit(need);
    if (!segment.has_value()) return std::nullopt;
    need.bytes = segment->bytes;
  }
  return arena_->TakeFit(need, holes);
}

absl::StatusOr<Arena::Placement> PrivatePool::StitchOrGrow(uint64_t bytes, NativeStream stream,
                                                           Source source) {
  auto whole_pages = [&](Need need) -> absl::StatusOr<Buffer<std::byte>> {
    // Small tensors get pages of their own, and so keep none of the default pool's from a trim.
    SLUICE_ASSIGN_OR_RETURN(
        std::vector<Buffer<std::byte>> segments,
        source(need.bytes < kSegmentUnit ? Need{kSegmentUnit, kSegmentUnit} : need));
    for (size_t i = 0; i + 1 < segments.size(); ++i) {
      arena_->AddSegment(std::move(segments[i]), internal::kLarge, holes_[stream]);
    }
    return std::move(segments.back());
  };
  return arena_->StitchOrGrow({bytes, kDefaultAlignment}, holes_[stream], whole_pages);
}

bool PrivatePool::IsOutgrown() const {
  if (!may_shed) return false;
  uint64_t unused_bytes = 0;
  ForEachHole([&](internal::AddressRange hole, internal::SizeClass /*size_class*/, bool is_whole) {
    unused_bytes += is_whole ? hole.bytes : 0;
  });
  return unused_bytes > kSharedSegmentBytes;
}

void PrivatePool::ForEachHole(
    absl::FunctionRef<void(internal::AddressRange, internal::SizeClass, bool)> visit) const {
  for (const auto& [stream, holes] : holes_) {
    for (const internal::SizeClass size_class : internal::kSizeClasses) {
      holes[size_class].VisitLargest([&](internal::AddressRange hole) {
        const auto segment = arena_->segments().find(hole.start);
        visit(hole, size_class,
              segment != arena_->segments().end() && segment->second->size() == hole.bytes);
        return true;
      });
    }
  }
}

uint64_t PrivatePool::PlanSegmentFor(uint64_t bytes) {
  has_used_segments_ = true;
  const bool shares =
      !keeps_segments_whole && bytes > internal::kLargeBytes && bytes < kSharedSegmentBytes / 2;
  return shares ? kSharedSegmentBytes : internal::AlignUp(bytes, kSegmentUnit);
}

Arena::Placement PrivatePool::TakeFromNewSegment(Buffer<std::byte> segment, uint64_t bytes,
                                                 NativeStream stream) {
  const uint64_t start = internal::ToAddress(segment.data());
  if (keeps_segments_whole) bytes = segment.size();
  const internal::SizeClass size_class = internal::ClassOf(bytes);
  arena_->AddSegment(std::move(segment), size_class, holes_[stream]);
  return Retake({start, size_class, {{start, bytes}}}, stream);
}

std::vector<Arena::Segment> PrivatePool::TakeUnusedSegments() {
  std::vector<Arena::Segment> unused = arena_->TakeUnusedSegments();
  for (const Arena::Segment& segment : unused) {
    for (auto& [stream, holes] : holes_) {
      for (internal::FreeRanges& of_class : holes) {
        of_class.Remove({internal::ToAddress(segment->data()), segment->size()});
      }
    }
  }
  epoch = std::make_shared<char>();
  return unused;
}

}  // namespace sluice::tensors
