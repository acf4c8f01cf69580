#include "stream_executor/core/order/timeline_pool.h"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status.h"
#include "stream_executor/backend.h"
#include "stream_executor/base/deadline.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/core/order/timeline.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream_point.h"

namespace sluice::internal {

TimelinePool::TimelinePool(const Platform& platform, ExecutorBackend& device)
    : unknown_streams_(platform, device, /*index=*/SIZE_MAX), platform_(platform), device_(device) {
  unknown_streams_.CoverWholeDevice();
}

Timeline& TimelinePool::Open(std::unique_ptr<StreamBackend> stream) {
  // Only so many have a bit, and a program may make streams without end.
  constexpr int kMostReserved = 16;
  int reserved = 0;
  for (size_t index = 0; Timeline* const timeline = TakeClosed(index);
       index = timeline->index() + 1) {
    const bool is_passed_over = timeline->is_reserved() && ++reserved <= kMostReserved;
    if (!is_passed_over && timeline->TryOpen(stream)) return *timeline;
    AddClosed(*timeline);
  }
  MutexLock lock(mutex_);
  Timeline& timeline = timelines_.emplace_back(platform_, device_, timelines_.size());
  timeline.TryOpen(stream);  // A new timeline accepts, with no driver call.
  return timeline;
}

void TimelinePool::Close(Timeline& timeline) {
  timeline.Close();
  AddClosed(timeline);
}

Timeline* TimelinePool::TakeClosed(size_t index) {
  MutexLock lock(mutex_);
  const auto first = closed_.lower_bound(index);
  return first != closed_.end() ? closed_.extract(first).mapped() : nullptr;
}

void TimelinePool::AddClosed(Timeline& timeline) {
  MutexLock lock(mutex_);
  closed_[timeline.index()] = &timeline;
}

StreamPoints TimelinePool::Now() {
  StreamPoints points;
  for (Timeline* timeline : List()) points.push_back(PointOn(timeline, timeline->Now()));
  return points;
}

bool TimelinePool::AllIdle() {
  return absl::c_all_of(List(), [](Timeline* timeline) { return timeline->IsIdle(); });
}

absl::Status TimelinePool::WaitForAll() {
  absl::Status status;
  for (const StreamPoint point : Now()) status.Update(point.Wait());
  return status;
}

absl::Status TimelinePool::WaitForAll(const Deadline& deadline) {
  const StreamPoints points = Now();
  // Polling each point makes its mark now, so the waits do not cover work that is enqueued later.
  for (const StreamPoint point : points) point.HasPassed();
  for (const StreamPoint point : points) {
    SLUICE_RETURN_IF_ERROR(TimelineOf(point)->Wait(PositionOf(point), deadline));
  }
  return absl::OkStatus();
}

std::vector<Timeline*> TimelinePool::Serving(const void* native_handle) {
  std::vector<Timeline*> serving;
  for (Timeline* timeline : List()) {
    if (timeline->Serves(native_handle)) serving.push_back(timeline);
  }
  return serving;
}

absl::Status TimelinePool::WaitForWholeDevice() {
  std::vector<Timeline*> covering = {&unknown_streams_};
  for (Timeline* timeline : List()) {
    if (timeline->covers_whole_device()) covering.push_back(timeline);
  }
  return Timeline::WaitForWholeDevice(device_, covering);
}

std::vector<Timeline*> TimelinePool::List() {
  MutexLock lock(mutex_);
  std::vector<Timeline*> list;
  list.reserve(timelines_.size());
  for (Timeline& timeline : timelines_) list.push_back(&timeline);
  return list;
}

}  // namespace sluice::internal
