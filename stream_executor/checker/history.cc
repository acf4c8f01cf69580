#include "stream_executor/checker/history.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "stream_executor/checker/ordering.h"
#include "stream_executor/checker/use.h"

namespace sluice::checker {
namespace {

template <typename Uses, typename Predicate>
void EraseUses(Uses& uses, Predicate is_void) {
  uses.erase(std::remove_if(uses.begin(), uses.end(), is_void), uses.end());
}

bool AreSame(absl::Span<const Use> a, absl::Span<const Use> b) {
  return absl::c_equal(a, b, [](const Use& x, const Use& y) {
    return x.site == y.site && x.access == y.access && x.custody == y.custody;
  });
}

}  // namespace

void History::ForEach(Range range, absl::FunctionRef<void(const Use&, Range overlap)> visit) const {
  auto segment = segments_.upper_bound(range.start);
  if (segment != segments_.begin() && std::prev(segment)->second.end > range.start) --segment;
  for (; segment != segments_.end() && segment->first < range.end; ++segment) {
    for (const Use& use : segment->second.uses)
      visit(use, range.Intersect({segment->first, segment->second.end}));
  }
}

History::Segments::iterator History::SplitAt(uintptr_t address) {
  const auto after = segments_.lower_bound(address);
  if (after == segments_.begin()) return after;
  Segment& straddler = std::prev(after)->second;
  if (straddler.end <= address) return after;
  return segments_.emplace_hint(after, address,
                                Segment{std::exchange(straddler.end, address), straddler.uses});
}

void History::Add(Range range, const Use& use, const Clock& before) {
  const auto last = SplitAt(range.end);
  auto next = SplitAt(range.start);
  Segment* previous = nullptr;
  for (uintptr_t address = range.start; address < range.end;) {
    if (next == last || next->first > address) {
      next = segments_.emplace_hint(next, address, Segment{next == last ? range.end : next->first});
    }
    Segment& segment = next->second;
    EraseUses(segment.uses, [&](const Use& old) {
      return before.Covers(old.step) && (use.writes() || !old.writes());
    });
    segment.uses.push_back(use);
    address = segment.end;
    if (previous != nullptr && AreSame(previous->uses, segment.uses)) {
      previous->end = address;
      next = segments_.erase(next);
    } else {
      previous = &segment;
      ++next;
    }
  }
}

void History::EraseIf(Range range, absl::FunctionRef<bool(const Use&)> is_void) {
  const auto last = SplitAt(range.end);
  for (auto segment = SplitAt(range.start); segment != last;) {
    EraseUses(segment->second.uses, is_void);
    segment = segment->second.uses.empty() ? segments_.erase(segment) : std::next(segment);
  }
}

void History::Prune(const Clock& finished) {
  if (segments_.size() < prune_at_) return;
  EraseIf({0, UINTPTR_MAX}, [&](const Use& use) { return finished.Covers(use.step); });
  prune_at_ = std::max(kFewSegments, 2 * segments_.size());
}

}  // namespace sluice::checker
