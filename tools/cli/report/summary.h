// What a page shows of a snapshot. A summary's size is bounded, however large the snapshot is.
// Events are counted from 1, at the allocator's first.

#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common_runtime/trace/progress_callback.h"
#include "common_runtime/trace/snapshot.h"
#include "stream_executor/out_of_memory.h"

namespace sluice::cli {

struct Summary {
  // A run of `events_per_sample` events, or fewer at the end. It keeps the extremes, so that no
  // spike is lost.
  struct Sample {
    uint64_t least_live_bytes = 0;
    uint64_t most_live_bytes = 0;
    uint64_t most_held_bytes = 0;
  };

  // A tag or a call site. Blocks with neither are grouped by size, as are all if they share one.
  struct Owner {
    std::string name;
    uint64_t bytes = 0;
    uint64_t blocks = 0;
  };

  // A live block or, where there are too many to draw, a run of small neighbours.
  struct Piece {
    uint64_t address = 0;
    // The distance from its first address to its end.
    uint64_t span_bytes = 0;
    uint64_t live_bytes = 0;
    uint64_t blocks = 0;
    // The next three describe its largest block. The owner indexes Moment::owners, and the event
    // that allocated it is zero if that is before the history.
    uint32_t owner = 0;
    uint32_t stream = 0;
    uint64_t event = 0;
  };

  // The live blocks after one event.
  struct Moment {
    uint64_t event = 0;
    uint64_t live_bytes = 0;
    uint64_t held_bytes = 0;
    // The largest owner is first. The last may stand for all those that are not listed.
    std::vector<Owner> owners;
    // The pieces are in the order of their addresses.
    std::vector<Piece> pieces;
  };

  struct Refusal {
    uint64_t bytes = 0;
    // The request's owner, or empty if it had none.
    std::string owner;
    // The allocator's message, without its list of owners.
    std::string message;
    Moment moment;
    // As in Snapshot.
    std::vector<OutOfMemoryReport::Pool> pools;
    // Whether the recorded program met it, and not the replay.
    bool is_from_log = false;
  };

  std::string allocator;
  uint64_t limit_bytes = 0;
  uint64_t earlier_events = 0;
  uint64_t events = 0;
  uint64_t peak_held_bytes = 0;
  uint64_t events_per_sample = 1;
  std::vector<Sample> samples;
  // The first moment with the most bytes live, which may be the one before the history.
  Moment peak;
  std::optional<Refusal> refusal;
};

// No limit may be zero.
struct SummaryLimits {
  size_t samples = 16'000;
  size_t owners = 100;
  // With more blocks than this, a moment has up to four times as many pieces.
  size_t blocks = 10'000;
};

Summary Summarize(const Snapshot& snapshot, const SummaryLimits& limits = {},
                  const ProgressCallback& progress = nullptr);

}  // namespace sluice::cli
