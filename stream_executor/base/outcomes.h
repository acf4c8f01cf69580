// What a communicator shares with the streams that follow its operations: which of those have
// failed, and whether the program has recovered.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "stream_executor/base/first_failure.h"
#include "stream_executor/base/mutex.h"

namespace sluice::internal {

// Decides when a program has recovered from one communicator's failure, so that no stream need
// carry it any more. That takes three things:
//
//  1. The failure has been reported to the program.
//  2. A communicator has been made on the device since: a successor.
//  3. Something shows that the successor replaces this one, and is not another group's. Either this
//     one has been given up, or a thread that it told of the failure made the successor, or the
//     successor is used on a stream that carries the failure.
//
// Thread-safe, and makes no driver call.
class Recovery {
 public:
  Recovery();

  // A wait has returned the failure.
  void NoteReported();
  // The communicator itself has returned the failure, to the calling thread.
  void NoteReportedToThisThread();
  // The communicator has been aborted or destroyed.
  void NoteGivenUp();
  // The calling thread has made the communicator of `other`, on the same device.
  void NoteCreated(const Recovery& other);
  // The communicator of `other` is used on a stream that follows an operation of this one.
  void NoteStreamUsedBy(const Recovery& other);

  bool is_complete() const { return is_complete_; }

 private:
  bool IsSuccessor(const Recovery& other) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // The two times are readings of one counter, which starts at one.
  const uint64_t created_at_;
  std::atomic<bool> is_complete_{false};
  Mutex mutex_;
  uint64_t reported_at_ ABSL_GUARDED_BY(mutex_) = 0;
  std::vector<uint64_t> told_threads_ ABSL_GUARDED_BY(mutex_);
  bool is_given_up_ ABSL_GUARDED_BY(mutex_) = false;
  bool has_successor_ ABSL_GUARDED_BY(mutex_) = false;
};

// How one communicator's operations have ended. Streams and events share it, so it outlives the
// communicator. The operations are numbered from one and run in that order, and every one that
// follows a failure fails too.
//
// Thread-safe. Only CatchUp may make a driver call.
class Outcomes {
 public:
  // `context` is a literal, which goes before a failure's message. A wait for another process's
  // event is an operation too.
  explicit Outcomes(const char* context = "an earlier collective has failed") : context_(context) {}

  const char* context() const { return context_; }

  // Says how `operation` has ended. If it has succeeded, so have the earlier ones.
  void Note(uint64_t operation, const absl::Status& outcome) {
    if (!outcome.ok()) return failure_.Update(outcome);
    uint64_t known = succeeded_;
    while (known < operation && !succeeded_.compare_exchange_weak(known, operation)) {
    }
  }
  bool IsKnownToHaveSucceeded(uint64_t operation) const { return operation <= succeeded_; }

  // A failure must be here before the operation that it ends lets its stream go on.
  FirstFailure& failure() { return failure_; }

  Recovery& recovery() { return recovery_; }

  // For a plugin that notes outcomes late, by polling. It sets this before it shares the object.
  void set_catch_up(std::function<void()> catch_up) { catch_up_ = std::move(catch_up); }
  // Has the plugin note the operations that have finished. Not for a host callback.
  void CatchUp() const {
    if (catch_up_ != nullptr) catch_up_();
  }

 private:
  const char* const context_;
  FirstFailure failure_;
  std::atomic<uint64_t> succeeded_{0};
  Recovery recovery_;
  std::function<void()> catch_up_;
};

}  // namespace sluice::internal
