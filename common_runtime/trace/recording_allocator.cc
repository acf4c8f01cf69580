#include "common_runtime/trace/recording_allocator.h"

#include <memory>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common_runtime/trace/trace_recorder.h"
#include "common_runtime/trace/trace_writer.h"
#include "stream_executor/allocator.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/library/memory/dropped_memory.h"
#include "stream_executor/status_macros.h"

namespace sluice {

class RecordingAllocator::Impl final : public RecordingAllocator {
 public:
  Impl(std::shared_ptr<Allocator> inner, internal::TraceRecorder& recorder)
      : RecordingAllocator(std::move(inner)), recorder_(recorder) {}

  absl::Status Flush() override {
    SLUICE_RETURN_IF_ERROR(internal::RefuseAfterFork("Flush"));
    internal::DroppedMemory(executor()).RunDeferred();
    return recorder_.Flush();
  }

 private:
  // One of this allocator's listeners.
  internal::TraceRecorder& recorder_;
};

absl::StatusOr<std::shared_ptr<RecordingAllocator>> CreateRecordingAllocator(
    std::shared_ptr<Allocator> inner, const std::string& path) {
  SLUICE_RETURN_IF_ERROR(internal::RefuseAfterFork("CreateRecordingAllocator"));
  if (inner == nullptr) return absl::InvalidArgumentError("the inner allocator is null");
  SLUICE_ASSIGN_OR_RETURN(auto writer, TraceWriter::Create(path, /*has_tags=*/true));
  const auto recorder = std::make_shared<internal::TraceRecorder>(std::move(writer));
  auto allocator =
      internal::ShareUnlessForked<RecordingAllocator::Impl>(std::move(inner), *recorder);
  SLUICE_RETURN_IF_ERROR(allocator->AddListener(recorder));
  return allocator;
}

}  // namespace sluice
