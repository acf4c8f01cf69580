// Freed tensors that record_stream has tied to other streams, until those have caught up.
//
// Such a stream may be any card's, may belong to a green context, and may be destroyed straight
// after the free. So it gets an event when the tensor is added, and is not touched again. If it
// cannot take one, the use is *unmarked*, and ends only when the host has waited for that whole
// card.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "common_runtime/interop/tensors/engine.h"
#include "stream_executor/backend.h"
#include "stream_executor/executor.h"

namespace sluice::tensors {

struct User {
  friend bool operator==(const User& a, const User& b) {
    return a.card == b.card && a.stream == b.stream && a.is_markable == b.is_markable;
  }

  Executor* card = nullptr;
  NativeStream stream = nullptr;
  // False if the handle may mean another stream by the time of the free.
  bool is_markable = true;
};

// Not thread-safe.
class PendingUses {
 public:
  bool empty() const { return uses_left_.empty(); }

  // `users` is not empty.
  void Add(void* tensor, uint64_t bytes, absl::Span<const User> users);
  // Appends the tensors whose uses have all ended. The first waits only if unmarked uses hold more
  // than 64 MiB.
  absl::Status Poll(std::vector<void*>& finished) { return Collect(/*waits=*/false, finished); }
  absl::Status Drain(std::vector<void*>& finished) { return Collect(/*waits=*/true, finished); }

 private:
  struct Mark {
    void* tensor;
    std::unique_ptr<EventBackend> event;
  };

  // Null if the stream cannot take an event.
  std::unique_ptr<EventBackend> RecordEvent(const User& user);
  absl::Status Collect(bool waits, std::vector<void*>& finished);
  void EndUse(void* tensor, std::vector<void*>& finished);

  absl::flat_hash_map<void*, size_t> uses_left_;
  // Each stream's, oldest first. None is empty.
  absl::flat_hash_map<std::pair<Executor*, NativeStream>, std::deque<Mark>> marks_;
  absl::flat_hash_map<Executor*, std::vector<void*>> unmarked_;
  uint64_t unmarked_bytes_ = 0;
  absl::flat_hash_map<Executor*, std::vector<std::unique_ptr<EventBackend>>> spare_events_;
};

}  // namespace sluice::tensors
