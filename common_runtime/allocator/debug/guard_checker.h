#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/executor.h"
#include "stream_executor/library/memory/stream_order.h"
#include "stream_executor/source_location.h"
#include "stream_executor/stream.h"
#include "stream_executor/stream_point.h"

namespace sluice::internal {

inline constexpr uint64_t kGuardBytes = 256;
inline constexpr std::byte kGuardValue{0xab};

struct GuardedBlock {
  AddressRange before() const { return {range.start - kGuardBytes, kGuardBytes}; }
  AddressRange after() const { return {range.end(), kGuardBytes}; }

  AddressRange range;
  SourceLocation location;
  // As of its allocation: see CountDiscards.
  uint64_t discards = 0;
};

// Compares guards. It copies them to device memory of its own in stream order, and reads the copy
// once that has run, so it never waits for a user's stream. Its copies must have run before it is
// destroyed. Thread-safe.
class GuardChecker {
 public:
  static absl::StatusOr<std::unique_ptr<GuardChecker>> Create(Executor& executor);

  GuardChecker(const GuardChecker&) = delete;
  GuardChecker& operator=(const GuardChecker&) = delete;
  ~GuardChecker();

  // Copies the block's guards after `uses`, and returns the point after that.
  // A block that sleeps, or whose guards a sleep has discarded, is skipped, and gives nothing.
  absl::StatusOr<std::optional<StreamPoint>> Snapshot(const GuardedBlock& block,
                                                      const StreamPoints& uses);
  // The points after all of its copies.
  StreamPoints LastCopies();
  // Compares the copies that have been made, and logs any damage.
  absl::Status Compare();
  // The first damage since the last call.
  absl::Status TakeDamage();

 private:
  struct Pending {
    GuardedBlock block;
    void* copy;
    StreamPoint copied;
  };

  GuardChecker(Executor& executor, FreeQueue frees, std::unique_ptr<Stream> reader)
      : executor_(executor), frees_(std::move(frees)), reader_(std::move(reader)) {}

  absl::StatusOr<void*> TakeCell();
  absl::Status AddCells() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status CompareOne(const Pending& pending) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Executor& executor_;
  FreeQueue frees_;
  // Has no other work, so waiting for it is brief.
  const std::unique_ptr<Stream> reader_;

  Mutex mutex_;
  std::vector<void*> regions_ ABSL_GUARDED_BY(mutex_);
  std::vector<void*> free_cells_ ABSL_GUARDED_BY(mutex_);
  // In order, for each stream.
  absl::flat_hash_map<const Timeline*, std::deque<Pending>> pending_ ABSL_GUARDED_BY(mutex_);
  StreamPoints last_copies_ ABSL_GUARDED_BY(mutex_);
  absl::Status damage_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sluice::internal
