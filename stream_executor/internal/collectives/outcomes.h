#pragma once

#include <atomic>
#include <cstdint>

#include "absl/status/status.h"
#include "stream_executor/internal/collectives/first_failure.h"

namespace sluice::internal {

// How one communicator's operations have ended. Streams and events share it, so it outlives the
// communicator. The operations are numbered from one and run in that order, and every one that
// follows a failure fails too.
//
// Thread-safe, and makes no driver call.
class Outcomes {
 public:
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

  // Says that the program knows of the failure.
  void NoteReported() { is_reported_ = true; }
  // From then on, no stream carries the failure.
  void DismissIfReported() {
    if (is_reported_) is_dismissed_ = true;
  }
  bool is_dismissed() const { return is_dismissed_; }

 private:
  FirstFailure failure_;
  std::atomic<uint64_t> succeeded_{0};
  std::atomic<bool> is_reported_{false};
  std::atomic<bool> is_dismissed_{false};
};

}  // namespace sluice::internal
