// What Sluice's own allocators and the Runtime may ask about the order of a device's work, beyond
// what StreamPoint tells. Observers hear of none of these waits.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stream_executor/backend.h"
#include "stream_executor/executor.h"
#include "stream_executor/stream.h"
#include "stream_executor/stream_point.h"

namespace sluice::internal {

// The points after the work that each of the executor's streams has now, destroyed ones too. Makes
// no driver call.
StreamPoints PointsOfEveryStream(Executor& executor);

// Orders `waiter` after the work that the stream of `point` has now, unless that stream has been
// destroyed and its work has finished.
absl::Status OrderAfterStreamOf(StreamPoint point, Stream& waiter);

// Lets `enqueue` add work to the stream of `point`. False if that stream has been destroyed, or is
// one that Sluice must leave alone.
absl::StatusOr<bool> TryEnqueueOnStreamOf(StreamPoint point,
                                          absl::FunctionRef<absl::Status(StreamBackend&)> enqueue);

// Rises each time that the pool of `block` sleeps and discards its contents.
uint64_t CountDiscards(Executor& executor, const void* block);

// Enqueues an allocator's own work on a block that is being freed, after the block's last uses. It
// takes the stream that alone used the block, if there is one, so that this stream can have the
// block again at once; otherwise it takes a stream of its own, so that no user's stream
// waits for another's. Thread-safe.
class FreeQueue {
 public:
  using Work = absl::FunctionRef<absl::Status(StreamBackend&)>;

  static absl::StatusOr<FreeQueue> Create(Executor& executor);

  // Returns the point after `work`. If the block's pool is asleep, it skips that and gives nothing.
  absl::StatusOr<std::optional<StreamPoint>> Enqueue(const void* block,
                                                     const StreamPoints& last_uses,
                                                     Work work) const;

 private:
  explicit FreeQueue(std::unique_ptr<Stream> stream) : stream_(std::move(stream)) {}

  std::unique_ptr<Stream> stream_;
};

}  // namespace sluice::internal
