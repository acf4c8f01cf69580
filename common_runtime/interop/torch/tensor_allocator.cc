#include "common_runtime/interop/torch/tensor_allocator.h"

#include <cstdint>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/base/optimization.h"
#include "absl/memory/memory.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common_runtime/allocator/paged_allocator.h"
#include "common_runtime/interop/native_allocator.h"
#include "common_runtime/trace/trace_recorder.h"
#include "common_runtime/trace/trace_writer.h"
#include "cuda.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/executor.h"
#include "stream_executor/status_macros.h"

namespace sluice::torch {

using internal::MutexLock;

absl::StatusOr<std::unique_ptr<TensorAllocator>> TensorAllocator::Create(
    Executor& executor, const PagedOptions& options) {
  SLUICE_ASSIGN_OR_RETURN(
      auto native, internal::NativeAllocator::Create(executor, options,
                                                     internal::NativeAllocator::Users::kAnyStream));
  return absl::WrapUnique(new TensorAllocator(std::move(native)));
}

absl::StatusOr<void*> TensorAllocator::Allocate(uint64_t bytes, CUstream stream) {
  // No call is routine while a capture is open.
  if (void* const address = native_->TryAllocateAnnounced(bytes, stream)) return address;
  if (ABSL_PREDICT_FALSE(native_->has_open_capture()) && !native_->MayBeCapturing(stream)) {
    SLUICE_RETURN_IF_ERROR(FreeAll(TakePostponedByThisThread()));
  }
  return native_->AllocateAnnounced(bytes, stream);
}

absl::Status TensorAllocator::Free(void* address, CUstream stream) {
  if (ABSL_PREDICT_TRUE(native_->TryFreeAnnounced(address, stream))) return absl::OkStatus();
  native_->RecordUses(address, stream);
  if (ABSL_PREDICT_FALSE(native_->has_open_capture()) && !native_->MayBeCapturing(stream) &&
      Postpone({address, stream})) {
    return absl::OkStatus();
  }
  return native_->FreeAnnounced(address, stream);
}

absl::Status TensorAllocator::EndCapture() {
  FreesByThread postponed;
  {
    MutexLock lock(mutex_);
    SLUICE_RETURN_IF_ERROR(native_->EndCapture());
    if (!native_->has_open_capture()) postponed.swap(postponed_);
  }
  absl::Status status;
  for (const auto& [thread, frees] : postponed) status.Update(FreeAll(frees));
  return status;
}

bool TensorAllocator::Postpone(PostponedFree postponed) {
  MutexLock lock(mutex_);
  if (!native_->has_open_capture()) return false;
  postponed_[std::this_thread::get_id()].push_back(postponed);
  return true;
}

std::vector<TensorAllocator::PostponedFree> TensorAllocator::TakePostponedByThisThread() {
  MutexLock lock(mutex_);
  return std::exchange(postponed_[std::this_thread::get_id()], {});
}

absl::Status TensorAllocator::FreeAll(const std::vector<PostponedFree>& frees) {
  absl::Status status;
  for (const auto [address, stream] : frees) status.Update(native_->FreeAnnounced(address, stream));
  return status;
}

absl::Status TensorAllocator::StartTrace(const std::string& path) {
  const MutexLock lock(trace_mutex_);
  if (recorder_ != nullptr) {
    return absl::FailedPreconditionError("a trace of this device is being recorded");
  }
  SLUICE_ASSIGN_OR_RETURN(auto writer, TraceWriter::Create(path));
  auto recorder = std::make_shared<internal::TraceRecorder>(std::move(writer));
  SLUICE_RETURN_IF_ERROR(native_->pool().AddListener(recorder));
  recorder_ = std::move(recorder);
  return absl::OkStatus();
}

absl::Status TensorAllocator::StopTrace() {
  const MutexLock lock(trace_mutex_);
  if (recorder_ == nullptr) return absl::FailedPreconditionError("no trace is being recorded");
  SLUICE_RETURN_IF_ERROR(native_->pool().RemoveListener(*recorder_));
  return std::exchange(recorder_, nullptr)->Close();
}

}  // namespace sluice::torch
