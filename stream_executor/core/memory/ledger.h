// Allocator's own record of live blocks, which every allocator gets by deriving from it. An
// allocator with a FastPath has the records itself, and its ledger stays empty.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/string_view.h"
#include "stream_executor/allocator.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/core/memory/owners.h"
#include "stream_executor/source_location.h"
#include "stream_executor/stream_point.h"

namespace sluice::internal {

// The blocks that an Allocator has had from DoAllocate. It lets the base class refuse bad frees and
// name owners for every allocator. Thread-safe.
class Ledger {
 public:
  struct Record {
    uint64_t bytes = 0;
    // Until this has passed, the allocator or the memory's previous user may be writing to it.
    StreamPoint ready;
  };

  void Add(void* address, Record record, Holder holder, absl::string_view tag,
           SourceLocation location);
  // Remove and Transfer give a size of zero if `holder` has no block at `address`.
  Record Remove(void* address, Holder holder);
  Record Transfer(void* address, Holder holder, Holder new_holder);
  // Removes all the blocks, and returns their addresses and sizes.
  std::vector<std::pair<void*, uint64_t>> RemoveAll();

  void Count(OwnerCensus& census);
  void CountTags(TagBytes& bytes);

 private:
  struct Entry {
    Record record;
    Owner owner;
    // Null unless the block counts under a tag here.
    Tag* tag;
    Holder holder;
  };
  using Entries = absl::flat_hash_map<void*, Entry>;

  Record Erase(Entries::iterator entry) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Mutex mutex_;
  Entries entries_ ABSL_GUARDED_BY(mutex_);
  TagTable tags_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sluice::internal
