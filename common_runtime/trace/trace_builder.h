#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "common_runtime/trace/owner_table.h"
#include "common_runtime/trace/trace.h"

namespace sluice::internal {

// Checks that frees match allocations, and numbers blocks and streams densely.
class TraceBuilder {
 public:
  struct Call {
    uint64_t id;
    uint64_t bytes;
    uint64_t stream;
    // For errors about later calls.
    uint32_t line;
    // Of an allocation. A trace has one for all or for none, though it may be empty.
    std::optional<absl::string_view> tag;
  };

  // With `ids_are_pointers`, the log may have begun late, so the free of an id that it has never
  // named is skipped. `max_streams` is at most 2^16.
  TraceBuilder(bool ids_are_pointers, uint32_t max_streams)
      : ids_are_pointers_(ids_are_pointers), max_streams_(max_streams) {}

  // After an error the builder is of no further use.
  absl::Status Allocate(const Call& call);
  absl::Status Free(const Call& call);

  Trace Finish() &&;

 private:
  static constexpr uint32_t kFreed = UINT32_MAX;

  // The latest call that named an id. Only pointers are remembered after their free.
  struct Mention {
    uint32_t allocation = kFreed;  // An index into the events.
    uint32_t line = 0;
  };

  absl::Status Append(const Call& call, uint32_t block, bool is_free);
  std::string Name(uint64_t id) const;

  const bool ids_are_pointers_;
  const uint32_t max_streams_;
  Trace trace_;
  OwnerTable tags_;
  uint64_t live_bytes_ = 0;
  absl::flat_hash_map<uint64_t, Mention> ids_;
  absl::flat_hash_map<uint64_t, uint16_t> streams_;
  std::vector<uint32_t> spare_blocks_;
};

}  // namespace sluice::internal
