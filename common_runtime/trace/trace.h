// A program's allocations and frees, in memory. trace_reader.h makes one from a file.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace sluice {

// An allocation or a free. A free has its block's size, and may name another stream.
struct TraceEvent {
  uint64_t bytes = 0;
  // Below Trace::block_count. A freed block's number goes to a later allocation.
  uint32_t block = 0;
  // Below Trace::stream_count. Streams are numbered in the order in which they appear.
  uint16_t stream = 0;
  bool is_free = false;
};

// A request that the recorded program's allocator could not serve. It is not an event.
struct FailedRequest {
  // Zero if the log's figure cannot be read, as when a spreadsheet has rounded it.
  uint64_t bytes = 0;
  // How many events came before it.
  uint64_t earlier_events = 0;
};

// A program's calls to its allocator, in order. Blocks may be left live at the end.
struct Trace {
  std::vector<TraceEvent> events;
  // The most blocks that are live at once.
  uint32_t block_count = 0;
  uint32_t stream_count = 0;
  // The largest sum of the live blocks' sizes.
  uint64_t peak_live_bytes = 0;
  // Frees of blocks that were allocated before logging began. They are not among the events.
  uint64_t skipped_frees = 0;
  // Both are empty unless the trace has tags. For each allocation in turn, an index into `tags`,
  // whose first is the empty one.
  std::vector<uint16_t> allocation_tags;
  std::vector<std::string> tags;
  // Only RMM's log has these.
  std::vector<FailedRequest> failed_requests;
};

}  // namespace sluice
