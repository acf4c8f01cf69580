// The thread that watches each NCCL communicator, so that a dead peer ends in an error and not a
// hang.

#pragma once

#include <condition_variable>
#include <cstdint>
#include <memory>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "stream_executor/base/deadline.h"
#include "stream_executor/base/first_failure.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/base/outcomes.h"
#include "stream_executor/cuda/collectives/comm_handle.h"
#include "stream_executor/cuda/collectives/nccl_library.h"
#include "stream_executor/cuda/collectives/pending_operations.h"
#include "stream_executor/executor.h"

namespace sluice::cuda::nccl {

// Owns an NCCL communicator, and the thread that ends it. NCCL's kernels wait for a dead peer for
// ever, so the thread polls for NCCL's errors and for the timeout, and then aborts them.
//
// Ending a communicator can block without limit, so no other thread does it, and the thread uses
// nothing of the platform's by then. Each communicator has its own: one's abort waits for the
// device, and so for another's. Thread-safe.
class Watchdog {
 public:
  static constexpr absl::Duration kLongestWaitForEnd = absl::Seconds(5);

  // The thread shares the result, until after Close or a failure. `executor` is CUDA's.
  static absl::StatusOr<std::shared_ptr<Watchdog>> Start(const Library& library, Executor& executor,
                                                         absl::Duration operation_timeout);

  CommHandle& comm() { return comm_; }
  PendingOperations& pending() { return pending_; }
  const std::shared_ptr<internal::Outcomes>& outcomes() const { return outcomes_; }
  absl::Duration operation_timeout() const { return operation_timeout_; }
  absl::Status failure() const { return failure_.status(); }

  // Wake, NoteJoined, Fail and Close make no driver call.

  // Call this after PendingOperations::Begin, since the thread sleeps while nothing is pending.
  void Wake();
  // Until this is called, the communicator has no work to finish, and Close aborts it.
  void NoteJoined();
  // Makes the thread abort the communicator. Returns the first failure, which may be an earlier
  // one.
  absl::Status Fail(const absl::Status& reason);
  // Makes the thread end the communicator after its pending operations. Later ones may fail.
  void Close();

  // After a failure, or after Close once the pending operations have finished: waits until the
  // thread is done with the platform, and then a limited time for NCCL to end the communicator.
  void AwaitEnd();
  // Waits for NCCL to end the communicator, but no longer than `deadline` in any case.
  void AwaitEndUntil(const internal::Deadline& deadline);
  // Like AwaitEndUntil, but it also returns once the communicator has failed and can deliver no
  // more.
  void AwaitDeliveryUntil(const internal::Deadline& deadline);

 private:
  enum class Phase : uint8_t { kIdle, kWatching, kEnding, kEnded };

  Watchdog(const Library& library, Executor& executor, absl::Duration operation_timeout);

  void Run(const Executor& executor);
  // Waits until it is time to poll. False once there will be nothing more to watch.
  bool AwaitNextPoll();
  // Notes the successes since the last poll, on any thread that may call the driver.
  void CatchUp();
  absl::Status CloseComm();
  void Enter(Phase phase);

  const absl::Duration operation_timeout_;
  const std::shared_ptr<internal::Outcomes> outcomes_ = std::make_shared<internal::Outcomes>();
  internal::FirstFailure& failure_ = outcomes_->failure();
  CommHandle comm_;
  PendingOperations pending_;
  internal::Mutex mutex_;
  std::condition_variable changed_;
  Phase phase_ ABSL_GUARDED_BY(mutex_) = Phase::kIdle;
  bool is_closed_ ABSL_GUARDED_BY(mutex_) = false;
  bool has_joined_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace sluice::cuda::nccl
