// The race checker's record of the blocks that allocators have handed out and taken back.

#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "stream_executor/checker/ordering.h"
#include "stream_executor/checker/range_set.h"
#include "stream_executor/checker/use.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/observer.h"

namespace sluice::checker {

// What a report says of a block.
struct BlockName {
  Range range;
  MemoryKind kind = MemoryKind::kDevice;
  Custody custody = Custody::kBuffer;
  std::string tag;
  std::shared_ptr<const Site> allocation;
};

// A block that is allocated.
struct LiveBlock {
  BlockName name;
  // Until this step, the memory's previous user may be running. Zero if there is no such time.
  Step ready;
  // The streams that Sluice itself orders after `ready`, and waits for before it reuses the memory.
  // Each is an Ordering::HolderOf.
  absl::InlinedVector<Step, 2> users;
  // If the block is a thread's scratch, the Ordering::HolderOf the stream that had it last.
  std::optional<Step> borrower;
  // If the block is a graph's, the latest launch that has handed out any of it.
  std::shared_ptr<const Site> lender;
  RangeSet written;
};

struct FreedBlock {
  BlockName name;
  // Null for a Buffer, whose destructor has no call site.
  std::shared_ptr<const Site> free;
  // Whether the addresses have gone back to the driver, and may be anybody's.
  bool is_released = false;
};

// The blocks that are allocated, and those that were freed last.
class Blocks {
 public:
  static constexpr size_t kRememberedFrees = 1024;

  LiveBlock& Add(BlockName name);
  // Returns the block that holds the start of `range`, or null.
  LiveBlock* Find(Range range);
  // Visits the blocks that overlap `range`. There are several if a graph has joined them.
  void ForEach(Range range, absl::FunctionRef<void(LiveBlock&)> visit);
  // Does nothing for a block that was allocated before the checker was watching.
  void Free(Range range, std::shared_ptr<const Site> free);
  void Release(Range range);

  // Returns the last freed block that overlaps `range`, or null.
  const FreedBlock* FindFreed(Range range) const;
  size_t CountFreed(Range range) const;
  // Returns the blocks that were never freed, and forgets them.
  std::vector<BlockName> TakeUnfreed();

 private:
  void Displace(Range range);

  // Keyed by start address. The blocks are disjoint.
  std::map<uintptr_t, LiveBlock> live_;
  // Blocks that were not freed, though their addresses have been given out again: the raw blocks of
  // an allocator that is gone, or a Buffer that another allocator carves up.
  std::vector<BlockName> displaced_;
  // The last to be freed comes first.
  std::deque<FreedBlock> freed_;
};

}  // namespace sluice::checker
