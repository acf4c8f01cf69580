#include "common_runtime/allocator/paged/views.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common_runtime/allocator/paged/chunk.h"
#include "common_runtime/allocator/paged/parked_chunks.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/free_ranges.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/base/spin_lock.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream_point.h"
#include "stream_executor/virtual_memory.h"

namespace sluice::internal {
namespace {

// Past these bounds views are evicted, and Find looks at no more than the first.
constexpr size_t kMostViews = 512;
constexpr uint64_t kMostViewBytesPerByte = 16;

constexpr double kBudgetPerPageGrown = 12;
// About half a microsecond of the driver's time for each allocation.
constexpr double kBudgetPerAllocation = 1.0 / 64;

// The hole that has `address`, or null.
const Hole* HoleAt(absl::Span<const Hole> holes, uint64_t address) {
  const auto* const hole =
      absl::c_partition_point(holes, [&](const Hole& each) { return each.range.end() <= address; });
  return hole != holes.end() && hole->range.start <= address ? hole : nullptr;
}

}  // namespace

void View::Leave(absl::Span<const StreamPoint> uses) {
  SpinLockHolder lock(lock_);
  --blocks_;
  for (const StreamPoint use : uses) KeepLatest(last_uses_, use);
}

Views::~Views() {
  for (const std::unique_ptr<View>& view : views_) {
    LogIfError("Unmapping a pool's view", Unmap(*view));
  }
}

bool Views::Find(Need need, absl::Span<const Hole> holes, Stitching& stitching) {
  for (size_t i = views_.size() - std::min(views_.size(), kMostViews); i < views_.size(); ++i) {
    View& view = *views_[i];
    if (view.range_.bytes < need.bytes || !FindIn(view, need, holes, stitching)) continue;
    stitching.view = &view;
    view.has_served_lately_ = true;
    SpinLockHolder lock(view.lock_);
    ++view.blocks_;
    return true;
  }
  return false;
}

// A stretch within one run would be a plain hole, so each that matters starts at the end of a run.
bool Views::FindIn(const View& view, Need need, absl::Span<const Hole> holes,
                   Stitching& stitching) {
  const auto& runs = view.runs_;
  for (size_t first = 0; first + 1 < runs.size();) {
    const View::Run& run = runs[first++];
    const Hole* hole = HoleAt(holes, run.home.end() - 1);
    if (hole == nullptr) continue;
    const uint64_t taken = std::max(hole->range.start, run.home.start) - run.home.start;
    const uint64_t start = AlignUp(run.address + taken, need.alignment);
    const uint64_t end = start + need.bytes;
    uint64_t reached = run.address + run.home.bytes;
    if (end > view.range_.end()) return false;
    if (start >= reached || end <= reached) continue;

    stitching.address = start;
    stitching.pieces = {{{run.home.start + (start - run.address), reached - start}, hole->chunk}};
    for (; first < runs.size() && runs[first].address == reached; ++first) {
      const AddressRange piece{runs[first].home.start,
                               std::min(runs[first].home.bytes, end - reached)};
      hole = HoleAt(holes, piece.start);
      if (hole == nullptr || hole->range.end() < piece.end()) break;
      auto overlaps = [&](const Hole& earlier) { return earlier.range.Overlaps(piece); };
      if (view.repeats_a_page_ && absl::c_any_of(stitching.pieces, overlaps)) break;
      stitching.pieces.push_back({piece, hole->chunk});
      reached += piece.bytes;
      if (reached == end) return true;
    }
  }
  return false;
}

absl::Status Views::Create(uint64_t alignment, Stitching& stitching) {
  auto view = std::make_unique<View>();
  std::vector<PhysicalPage> pages;
  FreeRanges mapped;
  uint64_t bytes = 0;
  for (const Hole& piece : stitching.pieces) {
    auto page = std::prev(pages_.upper_bound(piece.range.start));
    AddressRange home{page->first, 0};
    for (; home.end() < piece.range.end(); ++page) {
      pages.push_back({page->second.handle, page->second.range.bytes});
      home.bytes += page->second.range.bytes;
    }
    view->repeats_a_page_ |= mapped.Overlapping(home).has_value();
    mapped.Remove(home);
    mapped.Add(home, {});
    view->runs_.push_back({bytes, home});
    bytes += home.bytes;
  }

  const Need room{bytes, std::max(alignment, granularity_)};
  SLUICE_RETURN_IF_ERROR(space_.EnsureGap(room.bytes + room.alignment - granularity_));
  view->range_ = {AlignUp(space_.gaps().BestFit(room)->start, room.alignment), bytes};
  SLUICE_RETURN_IF_ERROR(memory_.Map(ToPointer(view->range_.start), pages));
  space_.Take(view->range_);
  for (View::Run& run : view->runs_) run.address += view->range_.start;
  view_bytes_ += bytes;
  mapped_so_far_bytes_ += bytes;
  // Stitching that was forced does not put off the time when there is budget again.
  if (has_budget()) budget_ -= static_cast<double>(pages.size());

  stitching.view = view.get();
  stitching.address =
      view->range_.start + (stitching.pieces[0].range.start - view->runs_[0].home.start);
  by_end_[view->range_.end()] = view.get();
  views_.push_back(std::move(view));
  return absl::OkStatus();
}

std::optional<AddressRange> Views::HomeFrom(uint64_t address) const {
  const auto entry = by_end_.upper_bound(address);
  if (entry == by_end_.end()) return std::nullopt;
  for (const View::Run& run : entry->second->runs_) {
    const uint64_t offset = address - run.address;
    if (offset < run.home.bytes)
      return AddressRange{run.home.start + offset, run.home.bytes - offset};
  }
  return std::nullopt;
}

void Views::EarnForGrowth(size_t pages) {
  budget_ += kBudgetPerPageGrown * static_cast<double>(pages);
}

void Views::EarnForAllocations(uint64_t allocations) {
  // A long calm must not pay for a long storm.
  const double most = std::max(budget_, kBudgetPerPageGrown * static_cast<double>(pages_.size()));
  budget_ = std::min(most, budget_ + kBudgetPerAllocation * static_cast<double>(allocations));
}

Views::Use Views::UseOf(View& view) {
  StreamPoints uses;
  {
    SpinLockHolder lock(view.lock_);
    if (view.blocks_ > 0) return Use::kInUse;
    uses = view.last_uses_;
  }
  if (absl::c_any_of(uses, NeedsDeviceWait)) return Use::kUntilDeviceWait;
  return absl::c_all_of(uses, [](StreamPoint use) { return use.HasPassed(); }) ? Use::kNone
                                                                               : Use::kInUse;
}

absl::StatusOr<bool> Views::Evict(uint64_t held_bytes) {
  constexpr size_t kMostToConsider = 64;
  constexpr int kMostToEvict = 4;
  if (views_.size() < kMostViews && view_bytes_ <= held_bytes * kMostViewBytesPerByte) return false;
  int evicted = 0;
  bool is_stuck = false;
  absl::Status status;
  for (size_t i = 0; i < kMostToConsider && evicted < kMostToEvict && status.ok(); ++i) {
    View& view = *views_[next_to_evict_++ % views_.size()];
    if (view.runs_.empty() || std::exchange(view.has_served_lately_, false)) continue;
    const Use use = UseOf(view);
    is_stuck |= use == Use::kUntilDeviceWait;
    if (use != Use::kNone) continue;
    status = Unmap(view);
    ++evicted;
  }
  DropEmpty();
  SLUICE_RETURN_IF_ERROR(status);
  return is_stuck && evicted == 0;
}

absl::Status Views::Evacuate(const FreeRanges& idle, bool drops_unused) {
  absl::Status status;
  for (const std::unique_ptr<View>& view : views_) {
    status.Update(drops_unused && UseOf(*view) == Use::kNone ? Unmap(*view)
                                                             : UnmapPagesIn(idle, *view));
  }
  DropEmpty();
  return status;
}

absl::Status Views::Unmap(View& view) {
  for (auto& runs = view.runs_; !runs.empty();) {
    // One call can unmap all the runs that are neighbours.
    const uint64_t start = runs.front().address;
    uint64_t end = start;
    auto* last = runs.begin();
    while (last != runs.end() && last->address == end) end += (last++)->home.bytes;
    SLUICE_RETURN_IF_ERROR(memory_.Unmap(ToPointer(start), end - start));
    runs.erase(runs.begin(), last);
  }
  return absl::OkStatus();
}

absl::Status Views::UnmapPagesIn(const FreeRanges& home, View& view) {
  auto& runs = view.runs_;
  for (size_t i = 0; i < runs.size();) {
    const View::Run run = runs[i];
    const std::optional<AddressRange> idle = home.Overlapping(run.home);
    if (!idle.has_value()) {
      ++i;
      continue;
    }
    const uint64_t below = std::max(idle->start, run.home.start) - run.home.start;
    const uint64_t above = std::min(idle->end(), run.home.end()) - run.home.start;
    SLUICE_RETURN_IF_ERROR(memory_.Unmap(ToPointer(run.address + below), above - below));
    auto* place = runs.erase(runs.begin() + i);
    if (above < run.home.bytes) {
      place = runs.insert(place,
                          {run.address + above, {run.home.start + above, run.home.bytes - above}});
    }
    if (below > 0) runs.insert(place, {run.address, {run.home.start, below}});
  }
  return absl::OkStatus();
}

void Views::DropEmpty() {
  auto drop = [&](const std::unique_ptr<View>& view) {
    if (!view->runs_.empty()) return false;
    space_.Give(view->range_);
    by_end_.erase(view->range_.end());
    view_bytes_ -= view->range_.bytes;
    return true;
  };
  views_.erase(std::remove_if(views_.begin(), views_.end(), drop), views_.end());
}

}  // namespace sluice::internal
