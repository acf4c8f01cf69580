#include "common_runtime/trace/trace_recorder.h"

#include <utility>

#include "absl/status/status.h"
#include "common_runtime/trace/owner_table.h"
#include "stream_executor/allocation_listener.h"
#include "stream_executor/base/mutex.h"

namespace sluice::internal {

void TraceRecorder::OnAllocate(const AllocationEvent& event) {
  const MutexLock lock(mutex_);
  if (writer_ == nullptr) return;
  writer_->Write(/*is_free=*/false, event.id, event.bytes, event.stream,
                 OwnerName(event.tag, event.location));
}

void TraceRecorder::OnFree(const AllocationEvent& event) {
  const MutexLock lock(mutex_);
  if (writer_ != nullptr) writer_->Write(/*is_free=*/true, event.id, event.bytes, event.stream);
}

absl::Status TraceRecorder::Flush() {
  const MutexLock lock(mutex_);
  return writer_->Flush();
}

absl::Status TraceRecorder::Close() {
  const MutexLock lock(mutex_);
  return std::exchange(writer_, nullptr)->Flush();
}

}  // namespace sluice::internal
