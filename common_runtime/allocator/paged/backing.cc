#include "common_runtime/allocator/paged/backing.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "common_runtime/allocator/paged/chunk.h"
#include "common_runtime/allocator/paged/page_source.h"
#include "common_runtime/allocator/paged/views.h"
#include "common_runtime/allocator/support/aligner.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/device_description.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/status_macros.h"

namespace sluice::internal {

absl::StatusOr<std::optional<AddressRange>> Backing::Grow(uint64_t bytes, Need need,
                                                          uint64_t address) {
  const MutexLock lock(source_->growth_mutex());
  SLUICE_ASSIGN_OR_RETURN(const uint64_t room, Room());
  SLUICE_ASSIGN_OR_RETURN(const auto grown, GrowWithin(room, bytes, need, address));
  if (grown.has_value() && watcher_ != nullptr) watcher_(*grown, /*has_memory=*/true);
  return grown;
}

uint64_t Backing::PaddedBytes(Need need) {
  // Pages are aligned already.
  const bool is_aligned = views() != nullptr && need.alignment <= views()->granularity();
  return is_aligned ? need.bytes : Aligner::PaddedBytes(need.bytes, need.alignment);
}

const Unit& Backing::UnitWith(uint64_t address) const {
  return std::prev(units_.upper_bound(address))->second;
}

AddressRange Backing::WholeUnitsIn(AddressRange range) const {
  return WholePages(range, UnitAt(range.start), UnitAt(range.end() - 1));
}

absl::StatusOr<std::vector<Unit>> Backing::Detach(AddressRange range) {
  std::vector<Unit> detached;
  for (auto it = units_.lower_bound(range.start); it != units_.end() && it->first < range.end();) {
    detached.push_back(it->second);
    it = units_.erase(it);
  }
  if (watcher_ != nullptr) watcher_(range, /*has_memory=*/false);
  return detached;
}

void Backing::CountOutside(int64_t used_bytes, int64_t spare_bytes) {
  held_bytes_ += static_cast<uint64_t>(used_bytes);
  spare_bytes_ += static_cast<uint64_t>(spare_bytes);
  NotePeak();
}

void Backing::NotePeak() {
  RaiseTo(peak_held_bytes_, held_bytes() + spare_bytes_);
  source_->NotePeak();
}

void Backing::ResetPeak() {
  peak_held_bytes_ = held_bytes();
  source_->ResetPeak();
}

absl::StatusOr<uint64_t> Backing::Room() const {
  const uint64_t under_limit = source_->bytes_under_limit();
  if (kind_ != MemoryKind::kDevice || under_limit == 0) return under_limit;
  SLUICE_ASSIGN_OR_RETURN(const MemoryInfo card, executor_.backend().GetMemoryInfo());
  return std::min(under_limit,
                  card.free_bytes - std::min(card.free_bytes, source_->headroom_bytes()));
}

uint64_t Backing::GrowthStep(Need need) const {
  constexpr uint64_t kShareOfHeld = 256;
  constexpr uint64_t kTimesTheRequest = 8;
  return std::min(held_bytes_ / kShareOfHeld, need.bytes * kTimesTheRequest);
}

void Backing::Add(Unit unit) {
  units_[unit.range.start] = unit;
  held_bytes_ += unit.range.bytes;
  NotePeak();
}

}  // namespace sluice::internal
