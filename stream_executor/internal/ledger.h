#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/string_view.h"
#include "stream_executor/internal/mutex.h"
#include "stream_executor/internal/owners.h"
#include "stream_executor/source_location.h"

namespace sluice::internal {

// The blocks that an Allocator has had from DoAllocate. It lets the base class refuse bad frees and
// name owners for every allocator. Thread-safe.
class Ledger {
 public:
  // What frees a block. Any other value is the address of an adaptor.
  enum class Holder : uintptr_t { kBuffer, kRaw };  // NOLINT(performance-enum-size)

  void Add(void* address, uint64_t bytes, Holder holder, absl::string_view tag,
           SourceLocation location);
  // These give the block's size, or zero if `holder` has no block at `address`.
  uint64_t Remove(void* address, Holder holder);
  uint64_t Transfer(void* address, Holder holder, Holder new_holder);
  // Returns their addresses and sizes.
  std::vector<std::pair<void*, uint64_t>> RemoveAll(Holder holder);

  void Count(OwnerCensus& census);

 private:
  struct Entry {
    uint64_t bytes;
    Owner owner;
    Holder holder;
  };

  Mutex mutex_;
  absl::flat_hash_map<void*, Entry> entries_ ABSL_GUARDED_BY(mutex_);
  TagTable tags_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sluice::internal
