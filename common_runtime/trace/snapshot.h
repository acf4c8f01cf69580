#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace sluice {

// Where an allocator put its blocks, and what it held, over its latest calls. Live blocks never
// overlap, and each free repeats a live block's fields.
struct Snapshot {
  struct Block {
    uint64_t address = 0;
    // As requested. A block of zero bytes has no address.
    uint64_t bytes = 0;
    // The one that it was allocated on.
    uint32_t stream = 0;
    // An index into `owners`.
    uint16_t owner = 0;
  };

  struct Event {
    Block block;
    // What the allocator then held from the driver.
    uint64_t held_bytes = 0;
    bool is_free = false;
  };

  // A request that did not fit.
  struct Refusal {
    uint64_t bytes = 0;
    uint64_t held_bytes = 0;
    uint16_t owner = 0;
    // The allocator's own account.
    std::string message;
  };

  // "the paged allocator on CUDA device 0".
  std::string allocator;
  uint64_t limit_bytes = 0;
  // Tags and call sites. The first is empty, for blocks with neither.
  std::vector<std::string> owners = {""};

  // The calls that are no longer in `events`, and the blocks that they left live.
  uint64_t earlier_events = 0;
  std::vector<Block> earlier_blocks;
  std::vector<Event> events;
  // It follows the last event.
  std::optional<Refusal> refusal;
};

}  // namespace sluice
