// The threads and pinned memory with which PageableCopier stages a large copy.
//
// A worker is one thread with a ring of pinned chunks. A transfer is one staged copy, which several
// workers take piece by piece. Each piece passes through one chunk.

#pragma once

#include <sched.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stream_executor/backend.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/base/spin_lock.h"
#include "stream_executor/base/work_queue.h"
#include "stream_executor/cuda/context.h"
#include "stream_executor/cuda/copy/staging_options.h"

namespace sluice::cuda {

// The CPUs that a thread may run on.
class Affinity {
 public:
  // The set is empty if the system does not report it.
  static Affinity OfThisThread() {
    Affinity affinity;
    sched_getaffinity(0, sizeof(affinity.cpus_), &affinity.cpus_);
    return affinity;
  }

  int count() const { return CPU_COUNT(&cpus_); }

  // If the system refuses, the thread stays where it may run now.
  void ApplyToThisThread() const { sched_setaffinity(0, sizeof(cpus_), &cpus_); }

 private:
  cpu_set_t cpus_{};
};

enum class Direction : uint8_t { kToDevice, kToHost, kFromFile };

// Bytes to move to or from the device.
struct CopyRange {
  // The part from `offset` on, of at most `limit` bytes.
  CopyRange Part(uint64_t offset, uint64_t limit) const {
    return {destination + offset, source + offset, std::min(limit, bytes - offset)};
  }

  std::byte* destination = nullptr;
  // An address, or an offset in a file.
  uint64_t source = 0;
  uint64_t bytes = 0;
};

// One staged copy, which workers take piece by piece, so that a slow one just takes fewer.
// Thread-safe.
class Transfer {
 public:
  // `file` is for Direction::kFromFile. No range is empty.
  Transfer(StreamBackend& stream, Direction direction, int file, std::vector<CopyRange> ranges,
           uint64_t piece_bytes)
      : stream_(stream),
        direction_(direction),
        file_(file),
        ranges_(std::move(ranges)),
        piece_bytes_(piece_bytes) {}

  StreamBackend& stream() const { return stream_; }
  Direction direction() const { return direction_; }
  int file() const { return file_; }

  // The next piece, if any is left. The second form takes one of another size.
  std::optional<CopyRange> Claim() { return Claim(piece_bytes_); }
  std::optional<CopyRange> Claim(uint64_t most_bytes);
  // Leaves no piece to claim.
  void Abandon();

 private:
  StreamBackend& stream_;
  const Direction direction_;
  const int file_;
  const std::vector<CopyRange> ranges_;
  const uint64_t piece_bytes_;
  internal::SpinLock lock_;
  // Where the next piece starts.
  size_t range_ ABSL_GUARDED_BY(lock_) = 0;
  uint64_t offset_ ABSL_GUARDED_BY(lock_) = 0;
};

// A ring of pinned chunks, and a thread to work them: while the device moves one chunk, the CPU
// fills or empties another. The thread sleeps between copies. It serves one copy at a time.
class CopyWorker {
 public:
  // Fails if the system refuses the thread, or the driver the memory.
  static absl::StatusOr<std::unique_ptr<CopyWorker>> Create(ContextOwner& device,
                                                            const StagingOptions& options);

  CopyWorker(const CopyWorker&) = delete;
  CopyWorker& operator=(const CopyWorker&) = delete;
  // Waits for the whole device, as freeing pinned memory does.
  ~CopyWorker();

  // Moves pieces of `transfer`, which fit a chunk, until none is left and its own have arrived. On
  // an error it abandons the transfer, and the stream may still be using the chunks.
  absl::Status Run(Transfer& transfer);

  // Calls Run on the worker's thread, which first moves to `cpus`. Join waits for the result, and
  // the arguments must last until then.
  void Start(Transfer& transfer, const Affinity& cpus);
  absl::Status Join();

 private:
  struct StagingBuffer {
    std::byte* memory = nullptr;
    std::unique_ptr<EventBackend> moved;
    // The piece that is in flight.
    std::optional<CopyRange> piece;
  };

  CopyWorker(ContextOwner& device, uint64_t bytes) : device_(device), bytes_(bytes) {}

  absl::Status MovePieces(Transfer& transfer);
  static absl::Status BeginPiece(const Transfer& transfer, const StagingBuffer& chunk);
  static absl::Status FinishPiece(const Transfer& transfer, const StagingBuffer& chunk);

  ContextOwner& device_;
  const uint64_t bytes_;
  void* memory_ = nullptr;
  std::vector<StagingBuffer> chunks_;
  std::unique_ptr<host::WorkQueue> thread_;
  absl::Status thread_result_;
};

using CopyWorkers = std::vector<std::unique_ptr<CopyWorker>>;

// One worker would do no more than the driver does.
inline constexpr int kMinWorkers = 2;

// One device's workers. It starts empty, grows with the traffic up to `max_workers`, and never
// shrinks, because freeing pinned memory waits for the whole device. Thread-safe, and no driver
// call is made under its lock.
class CopyWorkerPool {
 public:
  CopyWorkerPool(ContextOwner& device, const StagingOptions& options)
      : device_(device), options_(options) {}

  // Counts a large copy towards the next worker.
  void AddTraffic(uint64_t bytes);

  // Up to `count` workers: the idle ones, and as many new ones as may and can be made. It does not
  // wait for those that others hold.
  CopyWorkers Borrow(int count);
  // Takes back borrowed workers. No pending work may still use their chunks.
  void Return(CopyWorkers workers);

  uint64_t pinned_bytes() const;

 private:
  // Returns a new worker, or null if the pool may not grow, or cannot.
  std::unique_ptr<CopyWorker> Grow();

  ContextOwner& device_;
  const StagingOptions options_;

  mutable internal::Mutex mutex_;
  CopyWorkers idle_ ABSL_GUARDED_BY(mutex_);
  // Counts the workers that are idle, borrowed or being made.
  int size_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t unspent_traffic_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace sluice::cuda
