// The CUDA back end's copies to and from ordinary (pageable) host memory. docs/cuda.md says when a
// copy is staged, and what that costs in pinned memory.

#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "stream_executor/backend.h"
#include "stream_executor/cuda/context.h"
#include "stream_executor/cuda/copy/copy_worker.h"
#include "stream_executor/cuda/copy/staging_options.h"

namespace sluice::cuda {

// Copies between ordinary host memory and one device. The driver stages such a copy on the calling
// thread alone, at a fraction of the link's speed. This stages a large one on several workers.
//
// A copy waits for its stream's earlier work before it takes any worker, and never waits for a
// worker: while it can get none, the driver moves its bytes. So a stalled stream holds up no other,
// and a want of pinned memory or of threads costs only speed. Thread-safe.
class PageableCopier {
 public:
  explicit PageableCopier(ContextOwner& device, const StagingOptions& options = {})
      : device_(device), context_(device.context()), options_(options), workers_(device, options) {}

  // These implement ExecutorBackend::CopyFromPageable, CopyToPageable and CopyFromFile.
  absl::Status ToDevice(StreamBackend& stream, void* destination, const void* source,
                        uint64_t bytes);
  absl::Status ToHost(StreamBackend& stream, void* destination, const void* source, uint64_t bytes);
  absl::Status FromFile(StreamBackend& stream, int file,
                        absl::Span<const ExecutorBackend::FileRead> reads);

  // For tests: the pool, and all that has been handed to its workers.
  CopyWorkerPool& workers() { return workers_; }
  uint64_t staged_bytes() const { return staged_bytes_; }

 private:
  absl::StatusOr<bool> IsWorthStaging(const void* host, const void* device, uint64_t bytes) const;
  uint64_t PieceBytes(Direction direction, uint64_t bytes) const;
  int MostWorkers(Direction direction) const;
  // Empty if it cannot get enough to beat the driver.
  CopyWorkers BorrowFor(Direction direction, uint64_t bytes, const Affinity& cpus);

  // The stream's earlier work must have finished before these three are called.
  absl::Status CopyLarge(StreamBackend& stream, Direction direction, int file,
                         std::vector<CopyRange> ranges);
  absl::Status CopyUnstaged(const Transfer& transfer, CopyRange range);
  static absl::Status Stage(Transfer& transfer, const CopyWorkers& workers, const Affinity& cpus);

  ContextOwner& device_;
  const Context& context_;
  const StagingOptions options_;
  CopyWorkerPool workers_;
  std::atomic<uint64_t> staged_bytes_{0};
};

}  // namespace sluice::cuda
