#pragma once

#include <memory>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stream_executor/backend.h"
#include "stream_executor/executor.h"
#include "stream_executor/stream.h"
#include "stream_executor/stream_point.h"

namespace sluice::internal {

// Enqueues an allocator's own work on a block that is being freed, after the block's last uses. It
// takes the stream that alone used the block, if there is one, so that this stream can have the
// block again at once; otherwise it takes a stream of its own, so that no user's waits for
// another's. Observers hear of none of it. Thread-safe.
class FreeQueue {
 public:
  using Work = absl::FunctionRef<absl::Status(StreamBackend&)>;

  static absl::StatusOr<FreeQueue> Create(Executor& executor);

  // Returns the point after `work`.
  absl::StatusOr<StreamPoint> Enqueue(const StreamPoints& last_uses, Work work) const;

 private:
  explicit FreeQueue(std::unique_ptr<Stream> stream) : stream_(std::move(stream)) {}

  std::unique_ptr<Stream> stream_;
};

}  // namespace sluice::internal
