// The free memory that no lane has, and the moving of memory between lanes.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "common_runtime/allocator/paged/backing.h"
#include "common_runtime/allocator/paged/chunk.h"
#include "common_runtime/allocator/paged/lane.h"
#include "common_runtime/allocator/paged/lanes.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/free_ranges.h"

namespace sluice::internal {

// Asks the streams that `lane`'s parked blocks wait for, and frees the blocks that can be.
void PollParked(Lane& lane);
// The same, and asks the lane's own stream about its free memory.
void Poll(Lane& lane);

// For a search that refuses nothing.
inline bool AnyLot(const Lot& /*lot*/) { return true; }

// No work is using what is in the commons, so any stream may have it. It is used under the pool's
// lock, but for `largest_bytes`.
class Commons {
 public:
  // How much of the pool's free memory a search looks at.
  struct Breadth {
    size_t lanes;
    size_t chunks_per_lane;
  };
  // The cost of the first does not depend on the pool's size.
  static constexpr Breadth kNearby{8, 64};
  static constexpr Breadth kEverywhere{SIZE_MAX, SIZE_MAX};

  Commons(Lanes& lanes, Backing& backing) : lanes_(lanes), backing_(backing) {}

  const FreeRanges& of(SizeClass size_class) const { return ranges_[size_class]; }
  size_t size() const { return ranges_[kSmall].size() + ranges_[kLarge].size(); }
  uint64_t largest_bytes() const { return largest_bytes_; }

  void Add(AddressRange range, SizeClass size_class);
  // Takes out whatever lies in `range`, of either class.
  void Remove(AddressRange range);
  // Puts `lot` in a lane, where the memory can be handed out.
  void Deposit(const Lot& lot, Lane& lane);
  // Moves `range`, all of which is in the commons, to a lane.
  void Give(AddressRange range, SizeClass size_class, Lane& lane);

  // Polls every lane that has free memory, and moves here all that is finished with and could help
  // to serve `need` or to make up a unit.
  void GatherAllIdle(Need need);
  // Takes the lots that `wants` chooses out of the commons and the lanes. It looks in `first`, if
  // that is not null, besides the lanes that have had free memory for longest.
  std::vector<Lot> WithdrawIf(Breadth breadth, Need need, Lane* first,
                              absl::FunctionRef<bool(const Lot&)> wants);
  // Those lots, joined where they meet, less the busy ones that `accepts` refuses. Nothing moves.
  FreeRanges Survey(Breadth breadth, Need need, Lane* first,
                    absl::FunctionRef<bool(const Lot&)> accepts);

 private:
  void NoteLargest();
  void WithdrawFromLanesIf(Breadth breadth, Need need, Lane* first,
                           absl::FunctionRef<bool(const Lot&)> wants, std::vector<Lot>& lots);

  Lanes& lanes_;
  Backing& backing_;
  std::array<FreeRanges, 2> ranges_;
  std::atomic<uint64_t> largest_bytes_{0};
};

}  // namespace sluice::internal
