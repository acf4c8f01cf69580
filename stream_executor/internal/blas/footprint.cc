#include "stream_executor/internal/blas/footprint.h"

#include <cstdint>

namespace sluice::internal {
namespace {

// With addresses taken modulo `period`, the footprint lies in a run of this length from its start.
uint64_t ExtentModulo(const Footprint& footprint, uint64_t period) {
  return footprint.line_bytes + (footprint.lines - 1) * (footprint.line_stride % period) +
         (footprint.count - 1) * (footprint.group_stride % period);
}

bool AreApartModulo(const Footprint& a, const Footprint& b, uint64_t period) {
  if (period == 0) return false;
  const uint64_t distance = (b.start % period + period - a.start % period) % period;
  return ExtentModulo(a, period) <= distance && ExtentModulo(b, period) <= period - distance;
}

}  // namespace

Footprint Coalesce(Footprint footprint) {
  auto absorb = [&](uint64_t& repeats, uint64_t stride) {
    if (stride > footprint.line_bytes) return;
    footprint.line_bytes += (repeats - 1) * stride;
    repeats = 1;
  };
  absorb(footprint.lines, footprint.line_stride);
  absorb(footprint.count, footprint.group_stride);
  absorb(footprint.lines, footprint.line_stride);
  return footprint;
}

bool MayOverlap(const Footprint& a, const Footprint& b) {
  if (a.start >= b.start ? a.start - b.start >= b.Span() : b.start - a.start >= a.Span()) {
    return false;
  }
  const uint64_t periods[] = {a.line_stride, b.line_stride, a.group_stride, b.group_stride};
  for (const uint64_t period : periods) {
    if (AreApartModulo(a, b, period)) return false;
  }
  return true;
}

bool MayOverlapItself(const Footprint& footprint) {
  if (footprint.count == 1 || footprint.group_stride >= footprint.SpanOfOne()) return false;
  // Side by side within each line's stride, as attention heads are.
  return footprint.group_stride < footprint.line_bytes ||
         (footprint.count - 1) * footprint.group_stride + footprint.line_bytes >
             footprint.line_stride;
}

}  // namespace sluice::internal
