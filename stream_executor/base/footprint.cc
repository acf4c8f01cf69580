#include "stream_executor/base/footprint.h"

#include <algorithm>
#include <cstdint>
#include <numeric>

#include "absl/algorithm/container.h"
#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "stream_executor/base/address_range.h"

namespace sluice::internal {
namespace {

// A stride that may be taken any number of times from zero to `most`.
struct Step {
  uint64_t stride = 0;
  uint64_t most = 0;
};
using Steps = absl::InlinedVector<Step, 4>;

// Keeps the strides distinct and in descending order, which makes CanReach quick for blocks of one
// matrix.
void AddStep(uint64_t stride, uint64_t count, Steps& steps) {
  if (stride == 0 || count == 1) return;
  const auto place =
      absl::c_find_if(steps, [&](const Step& step) { return step.stride <= stride; });
  if (place != steps.end() && place->stride == stride) {
    place->most += count - 1;
  } else {
    steps.insert(place, {stride, count - 1});
  }
}

// Whether the steps can add up to a distance from `high - slack` to `high`.
bool CanReach(absl::Span<const Step> steps, uint64_t high, uint64_t slack) {
  if (high <= slack) return true;
  if (steps.empty()) return false;
  const Step& first = steps.front();
  const absl::Span<const Step> rest = steps.subspan(1);
  uint64_t common_divisor = first.stride;
  uint64_t reach_of_rest = slack;
  for (const Step& step : rest) {
    common_divisor = std::gcd(common_divisor, step.stride);
    reach_of_rest += step.stride * step.most;
  }
  if (high % common_divisor > slack) return false;
  // Each step fewer leaves the rest more to cover.
  for (uint64_t left = high - std::min(first.most, high / first.stride) * first.stride;
       left <= std::min(high, reach_of_rest); left += first.stride) {
    if (CanReach(rest, left, slack)) return true;
  }
  return false;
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

void ForEachRun(const Footprint& footprint,
                absl::FunctionRef<void(AddressRange run, bool is_exact)> visit) {
  constexpr uint64_t kMostRuns = uint64_t{1} << 16;
  const Footprint runs = Coalesce(footprint);
  if (runs.lines > kMostRuns / runs.count) return visit({runs.start, runs.Span()}, false);
  for (uint64_t group = 0; group < runs.count; ++group) {
    for (uint64_t line = 0; line < runs.lines; ++line) {
      visit({runs.start + group * runs.group_stride + line * runs.line_stride, runs.line_bytes},
            true);
    }
  }
}

bool Overlap(const Footprint& a, const Footprint& b) {
  if (a.start >= b.start ? a.start - b.start >= b.Span() : b.start - a.start >= a.Span()) {
    return false;
  }
  // They meet where steps forward from a's first byte and back from b's last cover the distance
  // between those two, but for what lies within one line of each.
  Steps steps;
  for (const Footprint* footprint : {&a, &b}) {
    AddStep(footprint->line_stride, footprint->lines, steps);
    AddStep(footprint->group_stride, footprint->count, steps);
  }
  return CanReach(steps, b.start + b.Span() - 1 - a.start, a.line_bytes + b.line_bytes - 2);
}

bool OverlapsItself(const Footprint& footprint) {
  if (footprint.count == 1) return false;
  // Any two groups lie as the first and some later one do.
  Footprint first = footprint;
  first.count = 1;
  Footprint later = footprint;
  later.start += footprint.group_stride;
  --later.count;
  return Overlap(first, later);
}

}  // namespace sluice::internal
