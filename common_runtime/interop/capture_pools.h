// The memory of other libraries' captures. Each capture gets a GraphMemory, which its graph keeps.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common_runtime/interop/capture.h"
#include "cuda.h"
#include "stream_executor/allocator.h"
#include "stream_executor/backend.h"
#include "stream_executor/base/free_ranges.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/buffer.h"
#include "stream_executor/cuda/driver.h"
#include "stream_executor/source_location.h"
#include "stream_executor/stream.h"

namespace sluice::internal {

class GraphMemory;

// Nothing tells how such a capture's streams are ordered, so freed memory serves only the stream on
// which it was freed. A capturing stream cannot be told from a later one with its handle, so an
// event orders each reuse after the frees, which adds nothing on the same stream. Thread-safe.
class CapturePools {
 public:
  CapturePools(const cuda::Driver& driver, std::shared_ptr<Allocator> allocator,
               SourceLocation owner)
      : driver_(driver), allocator_(std::move(allocator)), owner_(owner) {}

  // A block that a graph can use on any stream, and that belongs to no pool.
  absl::StatusOr<Buffer<std::byte>> AllocateIdle(uint64_t bytes);
  absl::StatusOr<Buffer<std::byte>> Lend(uint64_t bytes, const OpenCapture& capture,
                                         CUstream stream);
  // Drops `loan`, which is from the same capture. Unless the graph holds it, its memory serves
  // the later allocations of `stream` there.
  void End(Buffer<std::byte> loan, const OpenCapture& capture, CUstream stream);

 private:
  struct Pool {
    std::weak_ptr<GraphMemory> memory;
    // Each follows the frees under one handle.
    absl::flat_hash_map<const void*, std::unique_ptr<EventBackend>> frees;
  };

  absl::Status AwaitFrees(Pool& pool, CUstream stream);
  absl::Status RecordFree(Pool& pool, CUstream stream);
  absl::StatusOr<Stream*> OwnStream() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<Buffer<std::byte>> AllocateIdle(Need need, Stream& own);
  absl::StatusOr<std::shared_ptr<GraphMemory>> MemoryOf(const OpenCapture& capture)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const cuda::Driver& driver_;
  const std::shared_ptr<Allocator> allocator_;
  const SourceLocation owner_;

  Mutex mutex_;
  // Memory is allocated on this, since a graph may be launched on any stream.
  std::unique_ptr<Stream> own_stream_ ABSL_GUARDED_BY(mutex_);
  // By capture id. Those whose graphs are gone are swept out when the table has doubled.
  absl::flat_hash_map<uint64_t, Pool> pools_ ABSL_GUARDED_BY(mutex_);
  size_t size_at_sweep_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace sluice::internal
