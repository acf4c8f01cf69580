#include "common_runtime/allocator/paged/sharing.h"

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <thread>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "common_runtime/allocator/paged/lane.h"
#include "common_runtime/allocator/paged/lanes.h"

namespace sluice::internal {
namespace {

constexpr uint64_t kAllocationsPerCredit = 4;
// How long to watch another thread's lane before taking its memory: longer than that thread
// may queue in the driver, and shorter than it takes to map a page.
constexpr std::chrono::microseconds kWatchTime(25);
constexpr size_t kWatchCost = 32;

}  // namespace

void Sharing::Begin(const Lane& needy, uint64_t allocations) {
  threads_[&needy] = std::this_thread::get_id();
  const uint64_t earned = (allocations - allocations_credited_) / kAllocationsPerCredit;
  allocations_credited_ += earned * kAllocationsPerCredit;
  credit_ = std::min<uint64_t>(credit_ + earned, kMostCredit);
}

Lanes::List Sharing::QuietLanes(const Lane& needy, const Lanes::List& all) {
  Lanes::List quiet;
  absl::InlinedVector<std::pair<Lane*, uint64_t>, 16> watched;
  for (Lane* lane : all) {
    if (lane == &needy || lane->refills_waiting > 0 || !lane->HasFreeMemory()) continue;
    if (threads_[lane] == std::this_thread::get_id()) {
      quiet.push_back(lane);
    } else {
      watched.emplace_back(lane, lane->activity());
    }
  }
  if (watched.empty()) return quiet;
  Spend(kWatchCost);
  const auto end = std::chrono::steady_clock::now() + kWatchTime;
  while (std::chrono::steady_clock::now() < end) {
  }
  for (const auto& [lane, activity] : watched) {
    if (lane->activity() == activity && lane->refills_waiting == 0) quiet.push_back(lane);
  }
  return quiet;
}

}  // namespace sluice::internal
