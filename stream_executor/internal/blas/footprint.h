#pragma once

#include <cstdint>

namespace sluice::internal {

// The bytes that a strided view covers: `count` groups of `lines` runs of `line_bytes` each. No
// extent is zero, and the whole span fits in the address space.
struct Footprint {
  uint64_t SpanOfOne() const { return (lines - 1) * line_stride + line_bytes; }
  uint64_t Span() const { return (count - 1) * group_stride + SpanOfOne(); }

  uintptr_t start = 0;
  uint64_t line_bytes = 1;
  uint64_t lines = 1;
  // At least `line_bytes`, or anything if there is one line.
  uint64_t line_stride = 0;
  uint64_t count = 1;
  uint64_t group_stride = 0;
};

// The same bytes, with lines and groups that touch or coincide made one.
Footprint Coalesce(Footprint footprint);

// False only if no byte is in both. It sees that blocks of one matrix are apart, and views that
// interleave with a common stride; with unrelated strides, spans that meet count as overlapping.
bool MayOverlap(const Footprint& a, const Footprint& b);

// Whether two of its groups may share a byte.
bool MayOverlapItself(const Footprint& footprint);

}  // namespace sluice::internal
