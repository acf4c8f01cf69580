// Hears of one allocator's blocks as they come and go. Traces and snapshots are built on it.
//
//   struct Log : AllocationListener {
//     void OnAllocate(const AllocationEvent& event) override { ... }
//     void OnFree(const AllocationEvent& event) override { ... }
//   };
//   SLUICE_RETURN_IF_ERROR(allocator->AddListener(std::make_shared<Log>()));
//
// It slows nothing but that allocator's calls. To hear of a whole device's work, use an Observer.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "stream_executor/source_location.h"

namespace sluice {

struct AllocationEvent {
  // Counts the blocks from zero, since the listener was added. A free has its allocation's.
  uint64_t id = 0;
  void* address = nullptr;
  // The size that was asked for.
  uint64_t bytes = 0;
  // Counts the streams from zero. A new one may take the number of one that has been destroyed. A
  // free has another stream than the block's own, if any used it.
  uint32_t stream = 0;
  // The AllocatorStats::pool_bytes of that moment.
  uint64_t held_bytes = 0;
  // These two are the request's, and are empty in a free. `tag` is valid only during the call.
  absl::string_view tag;
  SourceLocation location;
};

// It is called on the thread that made the call. That may be any thread, several at once, or a host
// callback's, and Sluice may hold a lock, so it must not call Sluice.
class AllocationListener {
 public:
  virtual ~AllocationListener() = default;

  virtual void OnAllocate(const AllocationEvent& event) = 0;
  // Called before the memory can be reused, and only for blocks that OnAllocate was told of.
  virtual void OnFree(const AllocationEvent& event) = 0;
  // Called when a request does not fit, with an event that has no id, address or stream. The result
  // is added to the end of the error's message.
  virtual std::string OnRefusal(const AllocationEvent& /*event*/, const absl::Status& /*error*/) {
    return "";
  }
};

}  // namespace sluice
