#include "common_runtime/interop/tensors/segment_map.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <iterator>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "common_runtime/interop/tensors/counters.h"
#include "common_runtime/interop/tensors/engine.h"
#include "common_runtime/interop/tensors/named_pool.h"
#include "stream_executor/base/free_ranges.h"

namespace sluice::tensors {
namespace {

void CountInPool(Statistics& statistics, const Label& label, uint64_t bytes, CounterChange change) {
  if (label.pool == PoolId()) return;
  change(statistics.reserved_bytes_by_pool[label.pool], label.size_class, bytes);
}

}  // namespace

void SegmentMap::Count(const Label& label, uint64_t bytes, CounterChange change) {
  if (IsAsleep(label.named_pool)) return;
  change(statistics_.reserved_bytes, label.size_class, bytes);
  CountInPool(statistics_, label, bytes, change);
  if (label.plain_number != 0) change(statistics_.plain_segments, label.size_class, 1);
}

void SegmentMap::SetAsleep(NamedPoolId pool, bool is_asleep) {
  auto count_all = [&](CounterChange change) {
    for (const auto& [end, run] : runs_) {
      if (run.label.named_pool == pool) Count(run.label, end - run.start, change);
    }
  };
  if (is_asleep) {
    count_all(Decrease);
    sleepers_.insert(pool);
  } else if (sleepers_.erase(pool) != 0) {
    count_all(Increase);
  }
}

void SegmentMap::Add(Range range, const Label& label) {
  Insert(range, label);
  Count(label, range.bytes, Increase);
  ++statistics_.driver_allocations;
}

void SegmentMap::Remove(Range range) {
  Erase(range, [&](const Label& label, uint64_t bytes) { Count(label, bytes, Decrease); });
  ++statistics_.driver_frees;
}

void SegmentMap::RemoveAll(NamedPoolId pool) {
  std::vector<Range> left;
  for (const auto& [end, run] : runs_) {
    if (run.label.named_pool == pool) left.push_back(Range::Between(run.start, end));
  }
  for (const Range range : left) Remove(range);
  sleepers_.erase(pool);
}

bool SegmentMap::Relabel(Range range, const Label& label) {
  const auto run = runs_.upper_bound(range.start);
  if (run == runs_.end() || run->second.start > range.start) return false;
  if (run->first < range.end() || !(run->second.label == label)) Move({range}, {range}, label);
  return true;
}

void SegmentMap::Move(absl::Span<const Range> from, absl::Span<const Range> to,
                      const Label& label) {
  for (const Range range : from) {
    Erase(range, [&](const Label& old, uint64_t bytes) {
      if (IsAsleep(label.named_pool)) return;
      if (old.size_class != label.size_class) {
        Decrease(statistics_.reserved_bytes[PartFor(old.size_class)], bytes);
        Increase(statistics_.reserved_bytes[PartFor(label.size_class)], bytes);
      } else if (old.pool == label.pool) {
        return;
      }
      CountInPool(statistics_, old, bytes, Decrease);
      CountInPool(statistics_, label, bytes, Increase);
    });
  }
  for (const Range range : to) Insert(range, label);
}

void SegmentMap::Insert(Range range, const Label& label) {
  Tell(label.plain_number != 0 ? Event::Action::kAddPlainSegment : Event::Action::kMap, range,
       label);
  uint64_t start = range.start;
  if (const auto below = runs_.find(start); below != runs_.end() && below->second.label == label) {
    start = below->second.start;
    runs_.erase(below);
  }
  const auto above = runs_.upper_bound(range.end());
  if (above != runs_.end() && above->second.start == range.end() && above->second.label == label) {
    above->second.start = start;
  } else {
    runs_.emplace_hint(above, range.end(), Run{start, label});
  }
}

void SegmentMap::Erase(Range range, absl::FunctionRef<void(const Label&, uint64_t)> visit) {
  for (auto entry = runs_.upper_bound(range.start);
       entry != runs_.end() && entry->second.start < range.end();
       entry = runs_.upper_bound(range.start)) {
    const Run run = entry->second;
    const Range part =
        Range::Between(std::max(run.start, range.start), std::min(entry->first, range.end()));
    if (part.end() < entry->first) {
      entry->second.start = part.end();
    } else {
      runs_.erase(entry);
    }
    if (run.start < part.start) runs_[part.start] = run;
    Tell(run.label.plain_number != 0 ? Event::Action::kRemovePlainSegment : Event::Action::kUnmap,
         part, run.label);
    visit(run.label, part.bytes);
  }
}

void SegmentMap::Tell(Event::Action action, Range range, const Label& label) {
  if (!framework_.wants_events.load(std::memory_order_relaxed)) return;
  framework_.OnEvent({action, device_, range.start, range.bytes, label.stream, label.pool});
}

Segment SegmentMap::Describe(const Runs::value_type& entry) {
  const auto& [start, label] = entry.second;
  return {.address = start,
          .bytes = entry.first - start,
          .pool = label.pool,
          .stream = label.stream,
          .is_large = label.size_class == internal::kLarge,
          .plain_number = label.plain_number};
}

NamedPoolId SegmentMap::NamedPoolAt(uint64_t address) const {
  const auto run = runs_.upper_bound(address);
  return run != runs_.end() && run->second.start <= address ? run->second.label.named_pool : 0;
}

Segment SegmentMap::At(uint64_t address) const { return Describe(*runs_.upper_bound(address)); }

std::vector<Segment> SegmentMap::List() const {
  std::vector<Segment> segments;
  segments.reserve(runs_.size());
  absl::c_transform(runs_, std::back_inserter(segments), Describe);
  return segments;
}

}  // namespace sluice::tensors
