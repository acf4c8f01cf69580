#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common_runtime/allocator/paged_allocator.h"
#include "common_runtime/interop/native_allocator.h"
#include "common_runtime/trace/trace_recorder.h"
#include "cuda.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/executor.h"

namespace sluice::torch {

// One device's paged allocator, with the behaviour that PyTorch programs expect of their own.
// Each capture of a stream that it is given is announced. Thread-safe.
class TensorAllocator {
 public:
  static absl::StatusOr<std::unique_ptr<TensorAllocator>> Create(Executor& executor,
                                                                 const PagedOptions& options = {});

  internal::NativeAllocator& native() { return *native_; }

  // `bytes` is not zero.
  absl::StatusOr<void*> Allocate(uint64_t bytes, CUstream stream);
  // `stream` is the one that the block was allocated on.
  absl::Status Free(void* address, CUstream stream);

  // The block's free will also wait for the work that `stream` has by then. NotFound if there is no
  // such block.
  absl::Status RecordStream(void* address, CUstream stream) {
    return native_->AddUser(address, stream);
  }

  // Gives the driver back all that is free, after waiting for the device if any may be in use.
  absl::Status EmptyCache() { return native_->pool().Trim(); }

  // Before a capture begins, and after it has ended.
  absl::Status BeginCapture() { return native_->BeginCapture(); }
  absl::Status EndCapture();

  // Writes a trace of the blocks that are allocated between these two calls. The first is
  // FailedPrecondition, with the file untouched, if it is recording already. The second closes the
  // file, and returns the first error of any write.
  absl::Status StartTrace(const std::string& path);
  absl::Status StopTrace();

 private:
  struct PostponedFree {
    void* address;
    CUstream stream;
  };
  using FreesByThread = absl::flat_hash_map<std::thread::id, std::vector<PostponedFree>>;

  explicit TensorAllocator(std::unique_ptr<internal::NativeAllocator> native)
      : native_(std::move(native)) {}

  // False if no capture is open.
  bool Postpone(PostponedFree postponed);
  std::vector<PostponedFree> TakePostponedByThisThread();
  absl::Status FreeAll(const std::vector<PostponedFree>& frees);

  const std::unique_ptr<internal::NativeAllocator> native_;

  internal::Mutex trace_mutex_;
  std::shared_ptr<internal::TraceRecorder> recorder_ ABSL_GUARDED_BY(trace_mutex_);

  internal::Mutex mutex_;
  // Blocks that were freed during a capture, on a stream outside it. The graph may read them, so it
  // must not be given their memory. They are freed when the capture ends, or when their thread
  // shows that it has no part in it by allocating outside it.
  FreesByThread postponed_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sluice::torch
