// How far a stream has run, which is what decides when memory can be reused. StreamPoint is the
// public face of a (timeline, position) pair.
//
// A mark is an event that the timeline records on its stream. A position is a number that names a
// mark, made or not yet made. It has passed once the work before that mark has finished.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "absl/base/optimization.h"
#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "stream_executor/backend.h"
#include "stream_executor/base/deadline.h"
#include "stream_executor/base/mutex.h"

namespace sluice {
class Platform;
}  // namespace sluice

namespace sluice::internal {

class Capture;

// Tracks how far a stream has run. A position counts marks, not operations: it names the next mark,
// which is made only when somebody asks about it. So enqueueing work costs nothing here, and work
// that was put on the native stream directly is covered too.
//
// A timeline lives as long as its device, and serves a new stream once the last one's work is done.
// Positions carry on rising, so a (timeline, position) pair never dangles and needs no reference
// count, and a driver's reuse of a stream handle cannot confuse it.
//
// Thread-safe. No lock is held while waiting.
class alignas(ABSL_CACHELINE_SIZE) Timeline {
 public:
  static constexpr size_t kBitCount = 30;

  // Lasts from before a call checks its operands until it has enqueued its work: see Territories.
  class Call {
   public:
    explicit Call(Timeline& timeline)
        : calls_(timeline.calls_[timeline.call_phase_.load(std::memory_order_relaxed) % 2]) {
      ++calls_;
    }
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    ~Call() { calls_.fetch_sub(1, std::memory_order_release); }

   private:
    std::atomic<int32_t>& calls_;
  };
  // Waits for the calls that are open now, and not for later ones.
  absl::Status AwaitCalls();

  // While a result lives, later streams take other timelines if they can. It may outlive this.
  std::shared_ptr<void> Reserve() const { return reservation_; }
  bool is_reserved() const { return reservation_.use_count() > 1; }

  // `index` counts the device's timelines from zero.
  Timeline(const Platform& platform, ExecutorBackend& device, size_t index)
      : platform_(platform),
        device_(device),
        index_(index),
        bit_(index < kBitCount ? uint32_t{1} << index : 0) {}

  const Platform& platform() const { return platform_; }
  const ExecutorBackend& device() const { return device_; }
  size_t index() const { return index_; }
  // This timeline's bit in a set of the device's timelines. Zero past the first kBitCount.
  uint32_t bit() const { return bit_; }

  // Tells the stream from the others that are open, and is the same for all the timelines of one
  // adopted stream. It may pass to a later stream, so that there are only so many.
  const void* identity() const { return identity_.load(std::memory_order_relaxed); }
  void set_identity(const void* identity) { identity_.store(identity, std::memory_order_relaxed); }

  // Takes `stream` unless an earlier one is still open or running.
  bool TryOpen(std::unique_ptr<StreamBackend>& stream);
  // Does not wait for the stream's work. The stream is destroyed by the first call that sees that
  // work done: under compute-sanitizer, destroying a busy one would block.
  void Close();

  // For a stream that its owner may destroy, or begin to capture, at any time. Between these two
  // calls the timeline leaves the stream alone, and a position covers only the work before the
  // latest Checkpoint, which the stream's user calls before each free. The stream is usable during
  // Detach and Checkpoint. Checkpoint does nothing on an attached timeline.
  absl::Status Detach();
  void Attach();
  absl::Status Checkpoint() {
    return detached_.load(std::memory_order_relaxed) ? RecordCheckpoint() : absl::OkStatus();
  }

  // For a stream whose memory may also be in use on streams that Sluice is never told of. From now
  // until Close, a position stands for all the work that the device has been given, and the stream
  // is left alone. No event can mark such a position, so no stream can be ordered after it, and it
  // passes only when the host waits for the whole device, as Wait and Close then do.
  void CoverWholeDevice();
  bool covers_whole_device() const { return covers_whole_device_.load(std::memory_order_acquire); }
  // Waits for the whole device once, which passes the positions of all these timelines of it.
  static absl::Status WaitForWholeDevice(ExecutorBackend& device,
                                         absl::Span<Timeline* const> timelines);

  // A capturing stream can neither run work nor be asked how far it has got. Between these two
  // calls a second stream stands in for it here, after its earlier work and before its later work,
  // so allocators and other threads go on as ever. Close takes effect after the second call.
  absl::StatusOr<StreamBackend*> BeginStandIn(Capture& capture);
  void EndStandIn();
  // The capture that the stream is in, or null. Only the capture's own thread may follow the
  // pointer.
  const std::atomic<Capture*>& capture() const { return capture_; }

  // Whether the stream on which `position` was taken has been closed. Its work may be running.
  bool HasClosedSince(uint64_t position);

  // Whether the timeline is open on this native stream, and may ask it how far it has got.
  bool Serves(const void* native_handle);

  // Lets `enqueue` add work to the stream. False if it is closed or detached.
  absl::StatusOr<bool> TryEnqueue(absl::FunctionRef<absl::Status(StreamBackend&)> enqueue);

  // The position after all work enqueued so far.
  uint64_t Now() const { return marked_.load(std::memory_order_acquire) + 1; }

  // Positions up to this one are those of earlier streams, whose work has finished.
  uint64_t opened_after() const { return opened_after_.load(std::memory_order_acquire); }

  // The latest position that is known to have passed.
  uint64_t passed() const { return passed_.load(std::memory_order_acquire); }
  bool IsKnownToHavePassed(uint64_t position) const { return position <= passed(); }
  // HasPassed and IsIdle ask the device, and are false if it has failed.
  bool HasPassed(uint64_t position);
  bool IsIdle();

  absl::Status Wait(uint64_t position);
  absl::Status Wait(uint64_t position, const Deadline& deadline);
  // Orders the later work of `waiter` after `position`.
  absl::Status OrderAfter(uint64_t position, StreamBackend& waiter);
  // Waits for the open stream, which the caller keeps open.
  absl::Status Synchronize(StreamBackend& stream);

 private:
  // Shared, so that an event is not recorded again while somebody is about to wait for it.
  using SharedEvent = std::shared_ptr<EventBackend>;
  struct Mark {
    uint64_t position;
    SharedEvent event;
    // Until somebody asks about it, a checkpoint may move later, so that frees share one event.
    bool is_movable = false;
  };

  absl::StatusOr<bool> Poll(uint64_t position);
  // The earliest mark that covers `position`, made now if need be. Its event is null if the
  // position has passed.
  absl::StatusOr<Mark> MarkCovering(uint64_t position);
  absl::StatusOr<Mark> FindOrAddMark(uint64_t position) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status AddMark() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status RecordMark(uint64_t position) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status RecordCheckpoint();
  // Orders `off_duty_` after `stream_`.
  absl::Status OrderHandOver() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool CanUseStream() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return stream_ != nullptr && !detached_ && !covers_whole_device_;
  }
  absl::Status DropPassedMarks() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void SetPassed(uint64_t position);

  const Platform& platform_;
  ExecutorBackend& device_;
  const size_t index_;
  const uint32_t bit_;
  // New calls count in the one that the phase chooses, so that the other drains.
  std::array<std::atomic<int32_t>, 2> calls_{};
  std::atomic<uint32_t> call_phase_{0};
  std::atomic<Capture*> capture_{nullptr};

  // Raised before the mark is enqueued: whoever still reads the old value enqueued their work
  // earlier, so the mark covers it.
  std::atomic<uint64_t> marked_{0};
  std::atomic<uint64_t> passed_{0};
  // Written under `mutex_`.
  std::atomic<uint64_t> opened_after_{0};
  std::atomic<bool> detached_{false};
  std::atomic<bool> covers_whole_device_{false};
  std::atomic<const void*> identity_{this};
  const std::shared_ptr<void> reservation_ = std::make_shared<char>();

  Mutex mutex_;
  std::unique_ptr<StreamBackend> stream_ ABSL_GUARDED_BY(mutex_);
  std::unique_ptr<StreamBackend> closed_stream_ ABSL_GUARDED_BY(mutex_);
  // The stream while its stand-in is in `stream_`, and the stand-in afterwards.
  std::unique_ptr<StreamBackend> off_duty_ ABSL_GUARDED_BY(mutex_);
  bool closes_after_capture_ ABSL_GUARDED_BY(mutex_) = false;
  std::deque<Mark> marks_ ABSL_GUARDED_BY(mutex_);
  std::vector<SharedEvent> spare_events_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sluice::internal
