// A device's timelines. Streams take one when they are made, and whoever must wait for the whole
// executor finds them all here.
#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/btree_map.h"
#include "absl/status/status.h"
#include "stream_executor/backend.h"
#include "stream_executor/base/deadline.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/core/order/timeline.h"
#include "stream_executor/stream_point.h"

namespace sluice::internal {

// A device's timelines: as many as it has ever had streams open or running at once. Thread-safe.
class TimelinePool {
 public:
  TimelinePool(const Platform& platform, ExecutorBackend& device);

  // Takes the first closed timeline whose work has finished, but for a few reserved ones, or else a
  // new one.
  Timeline& Open(std::unique_ptr<StreamBackend> stream);
  void Close(Timeline& timeline);

  // The points after all work enqueued so far, on destroyed streams too. Makes no driver call.
  StreamPoints Now();
  bool AllIdle();
  // Waits for those points.
  absl::Status WaitForAll();
  absl::Status WaitForAll(const Deadline& deadline);
  // More than one if a stream has been adopted twice.
  std::vector<Timeline*> Serving(const void* native_handle);

  // The user of memory that any stream may be using. It covers the whole device and serves no
  // stream, so the calls above leave it out.
  Timeline& unknown_streams() { return unknown_streams_; }
  // Makes the positions so far pass, on every timeline that covers the whole device.
  absl::Status WaitForWholeDevice();

 private:
  // Takes the first of `closed_` from `index` on. Null if there is none.
  Timeline* TakeClosed(size_t index);
  void AddClosed(Timeline& timeline);
  // A copy, so that the lock is not held over driver calls: host callbacks take it.
  std::vector<Timeline*> List();

  Timeline unknown_streams_;
  const Platform& platform_;
  ExecutorBackend& device_;
  Mutex mutex_;
  std::deque<Timeline> timelines_ ABSL_GUARDED_BY(mutex_);
  // By index.
  absl::btree_map<size_t, Timeline*> closed_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sluice::internal
