#include "stream_executor/host/host_stream.h"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/inlined_vector.h"
#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "stream_executor/backend.h"
#include "stream_executor/base/deadline.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/base/work_queue.h"
#include "stream_executor/host/event_record.h"
#include "stream_executor/host/host_memory.h"
#include "stream_executor/host/launch_limits.h"
#include "stream_executor/host_function.h"
#include "stream_executor/kernel_properties.h"
#include "stream_executor/launch_config.h"
#include "stream_executor/memory_kind.h"

namespace sluice::host {
namespace {

class HostEvent;

// The work of one capture.
struct CapturedWork {
  // In the order that they were given: one of the orders that its waits allow.
  std::vector<absl::AnyInvocable<void()>> tasks;
  // The events that a launch records, each with the time that one of the tasks sets.
  std::vector<std::pair<HostEvent*, std::shared_ptr<const EventRecord::Clock::time_point>>>
      timestamps;
};

class HostEvent final : public EventBackend {
 public:
  explicit HostEvent(bool timing) : timing_(timing) {}

  // `capture` is null unless the stream is capturing.
  void Record(WorkQueue& queue, const std::shared_ptr<CapturedWork>& capture) {
    internal::MutexLock lock(mutex_);
    record_ = capture != nullptr ? EventRecord{} : EventRecord::Make(queue, timing_);
    capture_ = capture;
  }

  void SetRecord(EventRecord record) {
    internal::MutexLock lock(mutex_);
    record_ = std::move(record);
  }

  std::shared_ptr<CapturedWork> capture() {
    internal::MutexLock lock(mutex_);
    return capture_.lock();
  }

  EventRecord latest() {
    internal::MutexLock lock(mutex_);
    return record_;
  }

  absl::StatusOr<bool> IsComplete() override { return latest().fence.IsComplete(); }

  absl::Status Synchronize() override {
    latest().fence.Wait();
    return absl::OkStatus();
  }

  absl::StatusOr<absl::Duration> TimeSince(EventBackend& start) override {
    return absl::FromChrono(*latest().time - *static_cast<HostEvent&>(start).latest().time);
  }

 private:
  const bool timing_;
  internal::Mutex mutex_;
  EventRecord record_ ABSL_GUARDED_BY(mutex_);
  std::weak_ptr<CapturedWork> capture_ ABSL_GUARDED_BY(mutex_);
};

class HostGraph final : public GraphBackend {
 public:
  void SetWork(std::shared_ptr<CapturedWork> work) { work_ = std::move(work); }

  void* native_handle() override { return this; }

  absl::Status Launch(StreamBackend& stream) override {
    auto& queue = *static_cast<WorkQueue*>(stream.native_handle());
    queue.EnqueueWait(last_launch_);
    queue.Enqueue([work = work_] {
      for (auto& task : work->tasks) task();
    });
    last_launch_ = queue.Tail();
    for (const auto& [event, time] : work_->timestamps) event->SetRecord({last_launch_, time});
    return absl::OkStatus();
  }

 private:
  std::shared_ptr<CapturedWork> work_;
  WorkQueue::Fence last_launch_;
};

// Gives what StreamBackend::EndCapture returns. A graph can always be updated in place.
std::unique_ptr<GraphBackend> NewOrUpdatedGraph(CapturedWork captured, GraphBackend* to_update) {
  auto work = std::make_shared<CapturedWork>(std::move(captured));
  if (to_update != nullptr) {
    static_cast<HostGraph&>(*to_update).SetWork(std::move(work));
    return nullptr;
  }
  auto graph = std::make_unique<HostGraph>();
  graph->SetWork(std::move(work));
  return graph;
}

class HostKernel final : public KernelBackend {
 public:
  explicit HostKernel(HostFunction function) : function_(std::move(function)) {}

  const HostFunction& function() const { return function_; }
  bool must_outlive_launches() const override { return false; }

  KernelAttributes attributes() const override {
    return {.max_threads_per_block = kMaxThreadsPerBlock};
  }
  absl::StatusOr<Occupancy> GetOccupancy(const LaunchConfig& config) override {
    // A grid that is sized for an H100 fits, and so does one that is sized by the description.
    return OccupancyOf(config,
                       std::max<uint32_t>(kMultiprocessors, std::thread::hardware_concurrency()));
  }
  absl::StatusOr<uint32_t> MaxBlocksPerCluster(const LaunchConfig& /*config*/) override {
    return kMaxBlocksPerCluster;
  }

 private:
  const HostFunction function_;
};

class HostModule final : public ModuleBackend {
 public:
  bool must_outlive_launches() const override { return false; }

  absl::StatusOr<std::unique_ptr<KernelBackend>> GetKernel(
      const std::string& name, absl::Span<const size_t> /*parameter_sizes*/,
      const HostFunction* host_function) override {
    if (host_function != nullptr) return std::make_unique<HostKernel>(*host_function);
    return absl::NotFoundError(absl::StrCat("the Host platform cannot run device code. Pass a C++ ",
                                            "function for '", name, "' to Module::GetKernel."));
  }

  absl::StatusOr<absl::Span<std::byte>> GetGlobal(const std::string& name,
                                                  absl::Span<std::byte> host_variable) override {
    if (!host_variable.empty()) return host_variable;
    return absl::NotFoundError(
        absl::StrCat("the Host platform cannot read device code. Pass a C++ ", "variable for '",
                     name, "' to Module::GetGlobal."));
  }
};

class HostStream final : public StreamBackend {
 public:
  HostStream(std::shared_ptr<WorkQueue> queue, int priority)
      : queue_(std::move(queue)), priority_(priority) {}

  void* native_handle() override { return queue_.get(); }
  int priority() const override { return priority_; }

  absl::Status Copy(void* destination, const void* source, uint64_t bytes) override {
    return Enqueue([=] { std::memcpy(destination, source, bytes); });
  }

  absl::Status CopyStrided(const StridedCopy& copy) override {
    return Enqueue([copy] {
      const auto copy_row = [](const CopyPiece& row) {
        std::memcpy(row.destination, row.source, row.bytes);
        return absl::OkStatus();
      };
      copy.ForEachRow(copy_row).IgnoreError();
    });
  }

  absl::Status CopyBatch(absl::Span<const CopyPiece> pieces) override {
    return Enqueue([kept = std::vector(pieces.begin(), pieces.end())] {
      for (const CopyPiece& piece : kept) std::memcpy(piece.destination, piece.source, piece.bytes);
    });
  }

  absl::Status Fill(void* destination, MemoryKind /*kind*/, absl::Span<const std::byte> pattern,
                    uint64_t count) override {
    const absl::InlinedVector<std::byte, 16> value(pattern.begin(), pattern.end());
    return Enqueue([=] { FillHostMemory(destination, value, count); });
  }

  absl::Status Launch(KernelBackend& kernel, const LaunchConfig& config,
                      void** arguments) override {
    return Enqueue(static_cast<HostKernel&>(kernel).function().Bind(config, arguments));
  }

  absl::Status AddCallback(absl::AnyInvocable<void(const absl::Status&) &&> callback) override {
    queue_->Enqueue(
        [callback = std::move(callback)]() mutable { std::move(callback)(absl::OkStatus()); });
    return absl::OkStatus();
  }

  absl::Status Record(EventBackend& event) override {
    static_cast<HostEvent&>(event).Record(*queue_, capture());
    return absl::OkStatus();
  }

  absl::Status WaitFor(EventBackend& event) override {
    auto& host_event = static_cast<HostEvent&>(event);
    if (const std::shared_ptr<CapturedWork> forked = host_event.capture()) {
      Join(forked);
    } else {
      queue_->EnqueueWait(host_event.latest().fence);
    }
    return absl::OkStatus();
  }

  absl::Status WaitForCount(const std::atomic<uint32_t>& count, uint32_t least) override {
    return Enqueue([&count, least] { internal::AwaitCount(count, least); });
  }

  absl::Status BeginCapture() override {
    begun_ = std::make_shared<CapturedWork>();
    Join(begun_);
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<GraphBackend>> EndCapture(GraphBackend* to_update) override {
    return NewOrUpdatedGraph(std::move(*std::exchange(begun_, nullptr)), to_update);
  }

  absl::Status CaptureHostCall(void (*function)(void*), void* data) override {
    return Enqueue([=] { function(data); });
  }

  absl::Status CaptureTimestamp(EventBackend& event) override {
    auto time = std::make_shared<EventRecord::Clock::time_point>();
    capture()->timestamps.emplace_back(&static_cast<HostEvent&>(event), time);
    return Enqueue([time] { *time = EventRecord::Clock::now(); });
  }

  absl::StatusOr<bool> IsIdle() override { return queue_->Tail().IsComplete(); }

  absl::Status Synchronize() override {
    queue_->Tail().Wait();
    return absl::OkStatus();
  }

 private:
  template <typename Task>
  absl::Status Enqueue(Task task) {
    if (const std::shared_ptr<CapturedWork> work = capture()) {
      work->tasks.emplace_back(std::move(task));
    } else {
      queue_->Enqueue(std::move(task));
    }
    return absl::OkStatus();
  }

  void Join(const std::shared_ptr<CapturedWork>& capture) {
    internal::MutexLock lock(mutex_);
    capture_ = capture;
  }

  std::shared_ptr<CapturedWork> capture() {
    internal::MutexLock lock(mutex_);
    return capture_.lock();
  }

  const std::shared_ptr<WorkQueue> queue_;
  const int priority_;
  // The capture that began here. Dropping it ends the capture for every stream in it.
  std::shared_ptr<CapturedWork> begun_;
  internal::Mutex mutex_;
  std::weak_ptr<CapturedWork> capture_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

std::unique_ptr<StreamBackend> NewStream(std::shared_ptr<WorkQueue> queue, int priority) {
  return std::make_unique<HostStream>(std::move(queue), priority);
}

std::unique_ptr<EventBackend> NewEvent(bool timing) { return std::make_unique<HostEvent>(timing); }

std::unique_ptr<ModuleBackend> NewModule() { return std::make_unique<HostModule>(); }

}  // namespace sluice::host
