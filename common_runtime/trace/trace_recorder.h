// The listener that writes an allocator's calls to a trace, for the recording allocator and the
// PyTorch plug-in.

#pragma once

#include <memory>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "common_runtime/trace/trace_writer.h"
#include "stream_executor/allocation_listener.h"
#include "stream_executor/base/mutex.h"

namespace sluice::internal {

// Thread-safe.
class TraceRecorder final : public AllocationListener {
 public:
  explicit TraceRecorder(std::unique_ptr<TraceWriter> writer) : writer_(std::move(writer)) {}

  void OnAllocate(const AllocationEvent& event) override;
  void OnFree(const AllocationEvent& event) override;

  // As in TraceWriter.
  absl::Status Flush();
  // Flushes and closes the file. Later events are left out, and no other method may be called.
  absl::Status Close();

 private:
  Mutex mutex_;
  std::unique_ptr<TraceWriter> writer_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sluice::internal
