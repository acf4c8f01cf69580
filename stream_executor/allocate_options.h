#pragma once

#include <cstdint>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "stream_executor/memory_kind.h"

namespace sluice {

struct AllocateOptions {
  // A power of two. Blocks are aligned to at least kDefaultAlignment whatever this says.
  uint64_t alignment = kDefaultAlignment;
  // How long a request that does not fit may wait for other threads, and for streams, to free
  // memory. With zero, it waits only if the memory has been freed already, and then for as long as
  // the work that uses it takes. This does not bound the driver's own waits, or those of the BFC
  // and async allocators.
  absl::Duration wait_for_frees = absl::ZeroDuration();
  // Names the block's owner in an out-of-memory report, in place of the call site. It is copied,
  // up to 100 bytes. Past 4,096 different tags, new ones are counted together.
  absl::string_view tag;
};

// The bytes that live blocks asked for, by their tag.
using TagBytes = absl::flat_hash_map<std::string, uint64_t>;

}  // namespace sluice
