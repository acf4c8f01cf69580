#include "common_runtime/interop/tensors/private_pool.h"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "common_runtime/interop/tensors/engine.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/free_ranges.h"
#include "stream_executor/buffer.h"
#include "stream_executor/core/graph/arena.h"
#include "stream_executor/memory_kind.h"

namespace sluice::tensors {
namespace {

using internal::Arena;
using internal::Need;

// Drivers round an allocation up to this anyway.
constexpr uint64_t kSegmentUnit = uint64_t{2} << 20;
// Registering a plain segment is slow, so tensors of under half this size share one.
constexpr uint64_t kSharedSegmentBytes = uint64_t{20} << 20;

}  // namespace

std::optional<Arena::Placement> PrivatePool::TakeFit(uint64_t bytes, NativeStream stream) {
  Arena::Holes& holes = holes_[stream];
  Need need{bytes, kDefaultAlignment};
  if (keeps_segments_whole) {
    const std::optional<internal::AddressRange> segment = holes[internal::kLarge].BestFit(need);
    if (!segment.has_value()) return std::nullopt;
    need.bytes = segment->bytes;
  }
  return arena_.TakeFit(need, holes);
}

absl::StatusOr<Arena::Placement> PrivatePool::StitchOrGrow(uint64_t bytes, NativeStream stream,
                                                           Arena::Source source) {
  // Small tensors get pages of their own, and so keep none of the default pool's from a trim.
  auto whole_pages = [&](Need need) {
    return source(need.bytes < kSegmentUnit ? Need{kSegmentUnit, kSegmentUnit} : need);
  };
  return arena_.StitchOrGrow({bytes, kDefaultAlignment}, holes_[stream], whole_pages);
}

uint64_t PrivatePool::SegmentBytesFor(uint64_t bytes) const {
  const bool shares =
      !keeps_segments_whole && bytes > internal::kLargeBytes && bytes < kSharedSegmentBytes / 2;
  return shares ? kSharedSegmentBytes : internal::AlignUp(bytes, kSegmentUnit);
}

Arena::Placement PrivatePool::TakeFromNewSegment(Buffer<std::byte> segment, uint64_t bytes,
                                                 NativeStream stream) {
  const uint64_t start = internal::ToAddress(segment.data());
  if (keeps_segments_whole) bytes = segment.size();
  const internal::SizeClass size_class = internal::ClassOf(bytes);
  arena_.AddSegment(std::move(segment), size_class, holes_[stream]);
  return Retake({start, size_class, {{start, bytes}}}, stream);
}

std::vector<Arena::Segment> PrivatePool::TakeUnusedSegments() {
  std::vector<Arena::Segment> unused = arena_.TakeUnusedSegments();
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
