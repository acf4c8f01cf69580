// An allocator's recent history, which the snapshot allocator writes and `sluice report` draws.
// docs/traces.md gives the format of its file.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "stream_executor/out_of_memory.h"

namespace sluice {

// Where an allocator put its blocks, and what it held, over its latest calls. Live blocks never
// overlap, and each free repeats a live block's fields.
struct Snapshot {
  struct PlacedBlock {
    uint64_t address = 0;
    // The size that was requested. A block of zero bytes has no address.
    uint64_t bytes = 0;
    // The stream that the block was allocated on.
    uint32_t stream = 0;
    // An index into `owners`.
    uint16_t owner = 0;
  };

  struct Event {
    PlacedBlock block;
    // What the allocator then held from the driver.
    uint64_t held_bytes = 0;
    bool is_free = false;
  };

  // A request that did not fit.
  struct Refusal {
    uint64_t bytes = 0;
    uint64_t held_bytes = 0;
    uint16_t owner = 0;
    // The allocator's out-of-memory message.
    std::string message;
    // Set only for one that a replayed log records: how many of the events came after it.
    std::optional<uint64_t> later_events;
  };

  // A description, such as "the paged allocator on CUDA device 0".
  std::string allocator;
  uint64_t limit_bytes = 0;
  // Tags and call sites. The first is empty, for blocks with neither.
  std::vector<std::string> owners = {""};

  // The calls that are no longer in `events`, and the blocks that they left live.
  uint64_t earlier_events = 0;
  std::vector<PlacedBlock> earlier_blocks;
  std::vector<Event> events;
  std::optional<Refusal> refusal;
  // At the refusal, as in OutOfMemoryReport. The blocks are those of the first.
  std::vector<OutOfMemoryReport::Pool> pools;
};

// Returns the contents of a file that ReadSnapshot reads. No block of `snapshot` may be empty.
std::string FormatSnapshot(const Snapshot& snapshot);

namespace internal {

// A file's first line is the signature and the version. The version rises only for a change that
// earlier releases would misread: they skip lines that start with "+".
inline constexpr absl::string_view kSnapshotSignature = "sluice-snapshot";
inline constexpr int kSnapshotVersion = 1;

}  // namespace internal
}  // namespace sluice
