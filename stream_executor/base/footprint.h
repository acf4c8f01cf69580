// Exact tests of overlap between strided views, whose lines may interleave without sharing a byte.

#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "stream_executor/base/address_range.h"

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

// Visits each run of adjacent bytes. Past 65,536 runs it visits the whole span in their place, and
// says that this is not exact.
void ForEachRun(const Footprint& footprint,
                absl::FunctionRef<void(AddressRange run, bool is_exact)> visit);

// Whether some byte is in both, however their lines interleave.
bool Overlap(const Footprint& a, const Footprint& b);

// Whether two of its groups share a byte.
bool OverlapsItself(const Footprint& footprint);

}  // namespace sluice::internal
