#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "stream_executor/backend.h"
#include "stream_executor/collectives_backend.h"
#include "stream_executor/internal/deadline.h"
#include "stream_executor/internal/mutex.h"
#include "stream_executor/stream.h"

namespace sluice::cuda::nccl {

// Times a communicator's unfinished operations, each between two events on its stream. NCCL runs
// them in order, so only the oldest is on the clock, and only once its first event has passed:
// earlier work does not count, however long it is.
//
// One thread at a time may call Begin and End, and one other Poll. The lock is not held to record
// an event, which blocks when a stuck operation has filled the stream's queue.
class PendingOperations {
 public:
  PendingOperations(ExecutorBackend& device, absl::Duration timeout)
      : device_(device), timeout_(timeout) {}

  // Before and after the operation is put on the stream. The clock may run in between, when the
  // launch waits for a peer to connect.
  absl::Status Begin(Stream& stream, CollectiveKind kind);
  absl::Status End(Stream& stream);

  // Forgets the operations that have finished. DeadlineExceeded if the next has run out of time.
  absl::Status Poll();

  bool empty();
  // Forgets everything, and destroys the events.
  void Clear();

 private:
  using EventPointer = std::unique_ptr<EventBackend>;
  struct Operation {
    CollectiveKind kind;
    EventPointer start;
    // Null until End.
    EventPointer finish;
    std::optional<internal::Deadline> deadline;
  };

  absl::StatusOr<EventPointer> RecordEvent(Stream& stream);

  ExecutorBackend& device_;
  const absl::Duration timeout_;
  internal::Mutex mutex_;
  std::deque<Operation> operations_ ABSL_GUARDED_BY(mutex_);
  std::vector<EventPointer> spare_events_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sluice::cuda::nccl
