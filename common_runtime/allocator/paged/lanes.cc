#include "common_runtime/allocator/paged/lanes.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <utility>
#include <vector>

#include "absl/numeric/bits.h"
#include "common_runtime/allocator/paged/backing.h"
#include "common_runtime/allocator/paged/lane.h"
#include "common_runtime/allocator/paged/views.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/core/memory/event_sink.h"
#include "stream_executor/core/memory/slot_table.h"
#include "stream_executor/core/order/timeline.h"

namespace sluice::internal {

Lanes::Lanes(SlotTable& slots, Backing& backing, std::shared_ptr<EventSink> sink)
    : shared_{slots, backing, std::move(sink),
              backing.views() != nullptr ? backing.views()->granularity() : UINT64_MAX} {}

Lane& Lanes::For(Timeline& timeline) {
  if (Lane* lane = Find(timeline)) return *lane;
  MutexLock lock(mutex_);
  if (Lane* lane = Find(timeline)) return *lane;
  if (timeline.index() >= table_size_) {
    constexpr size_t kLeastSize = 16;
    Table& table = tables_.emplace_back(std::max(kLeastSize, absl::bit_ceil(timeline.index() + 1)));
    for (const std::unique_ptr<Lane>& lane : lanes_) table[lane->home()->index()] = lane.get();
    table_ = table.data();
    table_size_ = table.size();
  }
  Lane& lane = *lanes_.emplace_back(std::make_unique<Lane>(shared_, timeline));
  has_several_ = lanes_.size() > 1;
  tables_.back()[timeline.index()] = &lane;
  return lane;
}

std::vector<Lane*> Lanes::All() {
  MutexLock lock(mutex_);
  std::vector<Lane*> all;
  all.reserve(lanes_.size());
  for (const std::unique_ptr<Lane>& lane : lanes_) all.push_back(lane.get());
  return all;
}

Lane* Lanes::At(const void* address) {
  MutexLock lock(mutex_);
  const auto next = by_address_.upper_bound(ToAddress(address));
  if (next != by_address_.begin()) return std::prev(next)->second;
  return lanes_.empty() ? nullptr : lanes_.front().get();
}

void Lanes::Assign(AddressRange range, Lane& lane) {
  if (!has_several_) return;
  MutexLock lock(mutex_);
  auto next = by_address_.lower_bound(range.start);
  Lane* const below = next != by_address_.begin() ? std::prev(next)->second : lanes_.front().get();
  Lane* above = below;
  while (next != by_address_.end() && next->first <= range.end()) {
    above = next->second;
    next = by_address_.erase(next);
  }
  if (above != &lane) next = by_address_.emplace_hint(next, range.end(), above);
  if (below != &lane) by_address_.emplace_hint(next, range.start, &lane);
}

Lane::Counters Lanes::ReadCounters() {
  Lane::Counters sum;
  for (Lane* lane : All()) {
    const Lane::Counters counters = lane->ReadCounters();
    sum.allocations += counters.allocations;
    sum.bytes_in_use += counters.bytes_in_use;
    sum.largest_allocation_bytes =
        std::max(sum.largest_allocation_bytes, counters.largest_allocation_bytes);
    sum.largest_free_bytes = std::max(sum.largest_free_bytes, counters.largest_free_bytes);
  }
  return sum;
}

}  // namespace sluice::internal
