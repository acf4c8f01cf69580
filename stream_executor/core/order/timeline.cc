#include "stream_executor/core/order/timeline.h"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "stream_executor/backend.h"
#include "stream_executor/base/deadline.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/status_macros.h"

namespace sluice::internal {
namespace {

constexpr size_t kMaxSpareEvents = 64;
// Polling a stalled stream must not pile events up on it. A point that gets no mark now gets one
// from a later poll, when the stream has caught up a little.
constexpr size_t kMaxMarksForPolls = 8;

}  // namespace

absl::Status Timeline::AwaitCalls() {
  for (uint32_t draining = 0; draining < calls_.size(); ++draining) {
    SLUICE_RETURN_IF_ERROR(PollUntil(Deadline(absl::InfiniteDuration()), [&] {
      call_phase_ = draining + 1;
      return calls_[draining] == 0;
    }));
  }
  return absl::OkStatus();
}

bool Timeline::TryOpen(std::unique_ptr<StreamBackend>& stream) {
  MutexLock lock(mutex_);
  if (stream_ != nullptr || !DropPassedMarks().ok() || !marks_.empty()) return false;
  SetPassed(++marked_);
  opened_after_ = passed();
  stream_ = std::move(stream);
  detached_ = false;
  covers_whole_device_ = false;
  return true;
}

void Timeline::Close() {
  StreamBackend* unmarked = nullptr;
  {
    MutexLock lock(mutex_);
    closes_after_capture_ = capture_ != nullptr;
    if (closes_after_capture_) return;
    if (!covers_whole_device_ && (detached_ || AddMark().ok())) {
      closed_stream_ = std::move(stream_);
      return DropPassedMarks().IgnoreError();
    }
    unmarked = stream_.get();
  }
  // Without a last mark, only waiting can tell when the stream's memory is safe to reuse. If that
  // fails too, the device has stopped and is using none.
  Synchronize(*unmarked).IgnoreError();
  MutexLock lock(mutex_);
  SetPassed(++marked_);
  stream_.reset();
  off_duty_.reset();
}

absl::Status Timeline::Detach() {
  MutexLock lock(mutex_);
  return covers_whole_device_ || detached_.exchange(true) ? absl::OkStatus() : AddMark();
}

void Timeline::Attach() {
  MutexLock lock(mutex_);
  detached_ = false;
}

void Timeline::CoverWholeDevice() {
  MutexLock lock(mutex_);
  covers_whole_device_ = true;
}

absl::Status Timeline::WaitForWholeDevice(ExecutorBackend& device,
                                          absl::Span<Timeline* const> timelines) {
  std::vector<uint64_t> positions;
  positions.reserve(timelines.size());
  for (Timeline* timeline : timelines) positions.push_back(++timeline->marked_);
  SLUICE_RETURN_IF_ERROR(device.WaitForAllWork());
  for (size_t i = 0; i < timelines.size(); ++i) timelines[i]->SetPassed(positions[i]);
  return absl::OkStatus();
}

absl::StatusOr<StreamBackend*> Timeline::BeginStandIn(Capture& capture) {
  MutexLock lock(mutex_);
  if (capture_ != nullptr) return absl::FailedPreconditionError("the stream is capturing already");
  if (off_duty_ == nullptr) {
    SLUICE_ASSIGN_OR_RETURN(off_duty_, device_.CreateStream({}));
  }
  SLUICE_RETURN_IF_ERROR(OrderHandOver());
  stream_.swap(off_duty_);
  capture_ = &capture;
  return stream_.get();
}

void Timeline::EndStandIn() {
  StreamBackend* unordered = nullptr;
  {
    MutexLock lock(mutex_);
    const bool is_ordered = OrderHandOver().ok();
    if (!is_ordered) unordered = stream_.get();
    if (is_ordered) stream_.swap(off_duty_);
  }
  // If this fails too, the device has stopped and there is nothing to order.
  if (unordered != nullptr) unordered->Synchronize().IgnoreError();
  bool closes = false;
  {
    MutexLock lock(mutex_);
    if (unordered != nullptr) stream_.swap(off_duty_);
    capture_ = nullptr;
    closes = closes_after_capture_;
  }
  if (closes) Close();
}

bool Timeline::HasClosedSince(uint64_t position) {
  MutexLock lock(mutex_);
  return stream_ == nullptr || position <= opened_after();
}

bool Timeline::Serves(const void* native_handle) {
  MutexLock lock(mutex_);
  if (!CanUseStream()) return false;
  return stream_->native_handle() == native_handle ||
         (off_duty_ != nullptr && off_duty_->native_handle() == native_handle);
}

absl::Status Timeline::OrderHandOver() {
  SLUICE_ASSIGN_OR_RETURN(const auto event, device_.CreateEvent(/*timing=*/false));
  SLUICE_RETURN_IF_ERROR(stream_->Record(*event));
  return off_duty_->WaitFor(*event);
}

absl::Status Timeline::RecordCheckpoint() {
  MutexLock lock(mutex_);
  const uint64_t position = ++marked_;
  if (marks_.empty() || !marks_.back().is_movable) {
    SLUICE_RETURN_IF_ERROR(RecordMark(position));
    marks_.back().is_movable = true;
    return absl::OkStatus();
  }
  SLUICE_RETURN_IF_ERROR(stream_->Record(*marks_.back().event));
  marks_.back().position = position;
  return absl::OkStatus();
}

absl::StatusOr<bool> Timeline::TryEnqueue(absl::FunctionRef<absl::Status(StreamBackend&)> enqueue) {
  MutexLock lock(mutex_);
  if (!CanUseStream()) return false;
  SLUICE_RETURN_IF_ERROR(enqueue(*stream_));
  return true;
}

bool Timeline::HasPassed(uint64_t position) { return Poll(position).value_or(false); }

absl::StatusOr<bool> Timeline::Poll(uint64_t position) {
  if (covers_whole_device()) return IsKnownToHavePassed(position);
  MutexLock lock(mutex_);
  SLUICE_RETURN_IF_ERROR(DropPassedMarks());
  if (!IsKnownToHavePassed(position) && marks_.size() < kMaxMarksForPolls) {
    SLUICE_RETURN_IF_ERROR(FindOrAddMark(position).status());
  }
  return IsKnownToHavePassed(position);
}

bool Timeline::IsIdle() {
  MutexLock lock(mutex_);
  if (CanUseStream()) return stream_->IsIdle().value_or(false);
  return DropPassedMarks().ok() && marks_.empty();
}

absl::Status Timeline::Wait(uint64_t position) {
  if (covers_whole_device()) return WaitForWholeDevice(device_, {this});
  SLUICE_ASSIGN_OR_RETURN(const Mark mark, MarkCovering(position));
  if (mark.event == nullptr) return absl::OkStatus();
  SLUICE_RETURN_IF_ERROR(mark.event->Synchronize());
  SetPassed(mark.position);
  MutexLock lock(mutex_);
  return DropPassedMarks();
}

absl::Status Timeline::Wait(uint64_t position, const Deadline& deadline) {
  return PollUntil(deadline, [&] { return Poll(position); });
}

absl::Status Timeline::OrderAfter(uint64_t position, StreamBackend& waiter) {
  SLUICE_ASSIGN_OR_RETURN(const Mark mark, MarkCovering(position));
  return mark.event == nullptr ? absl::OkStatus() : waiter.WaitFor(*mark.event);
}

absl::Status Timeline::Synchronize(StreamBackend& stream) {
  if (covers_whole_device()) return WaitForWholeDevice(device_, {this});
  const uint64_t position = ++marked_;
  SLUICE_RETURN_IF_ERROR(stream.Synchronize());
  SetPassed(position);
  return absl::OkStatus();
}

absl::StatusOr<Timeline::Mark> Timeline::MarkCovering(uint64_t position) {
  MutexLock lock(mutex_);
  SLUICE_RETURN_IF_ERROR(DropPassedMarks());
  return FindOrAddMark(position);
}

absl::StatusOr<Timeline::Mark> Timeline::FindOrAddMark(uint64_t position) {
  if (!IsKnownToHavePassed(position) && (marks_.empty() || marks_.back().position < position)) {
    if (CanUseStream()) {
      SLUICE_RETURN_IF_ERROR(AddMark());
    } else if (covers_whole_device_) {
      return absl::FailedPreconditionError("only the host can wait for the whole device");
    } else if (marks_.empty()) {
      SetPassed(++marked_);
    } else {
      // The stream is closed or detached, so its last mark covers all the work that we answer for.
      marks_.back().position = ++marked_;
    }
  }
  if (IsKnownToHavePassed(position)) return Mark{position, nullptr};
  Mark& covering = *std::partition_point(
      marks_.begin(), marks_.end(), [&](const Mark& mark) { return mark.position < position; });
  covering.is_movable = false;
  return covering;
}

absl::Status Timeline::AddMark() {
  const uint64_t position = ++marked_;
  // An event on an idle stream would still take microseconds to complete.
  SLUICE_ASSIGN_OR_RETURN(const bool idle, stream_->IsIdle());
  if (idle) {
    SetPassed(position);
    return absl::OkStatus();
  }
  return RecordMark(position);
}

absl::Status Timeline::RecordMark(uint64_t position) {
  if (spare_events_.empty()) {
    SLUICE_ASSIGN_OR_RETURN(SharedEvent event, device_.CreateEvent(/*timing=*/false));
    spare_events_.push_back(std::move(event));
  }
  SLUICE_RETURN_IF_ERROR(stream_->Record(*spare_events_.back()));
  marks_.push_back({position, std::move(spare_events_.back())});
  spare_events_.pop_back();
  return absl::OkStatus();
}

absl::Status Timeline::DropPassedMarks() {
  for (; !marks_.empty(); marks_.pop_front()) {
    Mark& mark = marks_.front();
    if (!IsKnownToHavePassed(mark.position)) {
      SLUICE_ASSIGN_OR_RETURN(const bool complete, mark.event->IsComplete());
      if (!complete) break;
      SetPassed(mark.position);
    }
    if (mark.event.use_count() == 1 && spare_events_.size() < kMaxSpareEvents) {
      spare_events_.push_back(std::move(mark.event));
    }
  }
  if (marks_.empty() && closed_stream_ != nullptr) {
    closed_stream_.reset();
    off_duty_.reset();
  }
  return absl::OkStatus();
}

void Timeline::SetPassed(uint64_t position) {
  uint64_t known = passed_.load(std::memory_order_relaxed);
  while (known < position && !passed_.compare_exchange_weak(known, position)) {
  }
}

}  // namespace sluice::internal
