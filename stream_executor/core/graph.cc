#include "stream_executor/graph.h"

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/base/optimization.h"
#include "absl/base/thread_annotations.h"
#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/memory/memory.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stream_executor/backend.h"
#include "stream_executor/base/caller.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/base/unique_id.h"
#include "stream_executor/buffer.h"
#include "stream_executor/core/device/device_link.h"
#include "stream_executor/core/event_core.h"
#include "stream_executor/core/executor_core.h"
#include "stream_executor/core/graph/capture.h"
#include "stream_executor/core/graph/graph_memory.h"
#include "stream_executor/core/memory/slot_table.h"
#include "stream_executor/core/memory/territories.h"
#include "stream_executor/core/order/reclaimer.h"
#include "stream_executor/core/order/stream_errors.h"
#include "stream_executor/core/order/timeline.h"
#include "stream_executor/core/stream_core.h"
#include "stream_executor/event.h"
#include "stream_executor/executor.h"
#include "stream_executor/observer.h"
#include "stream_executor/source_location.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"
#include "stream_executor/stream_point.h"

namespace sluice {
namespace {

using internal::Timeline;

using SharedTasks = std::shared_ptr<std::vector<std::unique_ptr<internal::HostTask>>>;

// A task may own much, so it goes as soon as the work of `stream` has finished, however busy the
// device is.
void KeepForWorkOf(internal::Reclaimer& reclaimer, Timeline& stream, const SharedTasks& tasks) {
  if (stream.IsIdle()) return;
  const absl::StatusOr<bool> enqueued = stream.TryEnqueue([&](StreamBackend& backend) {
    return backend.AddCallback([kept = tasks](const absl::Status& /*status*/) mutable {
      const internal::HostCallbackScope scope;
      kept.reset();
    });
  });
  if (!enqueued.value_or(false))
    reclaimer.RunAfter({internal::PointOn(&stream, stream.Now())}, /*bytes=*/0, [tasks] {});
}

// One capture's contents, and the streams that have launched it.
class Version {
 public:
  Version(internal::ExecutorCore& parts, internal::GraphContents contents)
      : parts_(parts),
        contents_(std::move(contents)),
        claims_(contents_.claims.begin(), contents_.claims.end()) {}
  Version(const Version&) = delete;
  Version& operator=(const Version&) = delete;

  ~Version() {
    parts_.device.observers().NotifyOfDestruction("~Graph", {}, {}, contents_.id);
    if (users_.empty()) return;
    if (!contents_.objects.empty()) {
      parts_.reclaimer.RunAfter(LastLaunches(), /*bytes=*/0,
                                [objects = std::move(contents_.objects)] {});
    }
    if (contents_.host_tasks.empty()) return;
    parts_.reclaimer.RunOutsideCallback(
        [&reclaimer = parts_.reclaimer, users = users_,
         tasks = std::make_shared<SharedTasks::element_type>(std::move(contents_.host_tasks))] {
          for (Timeline* user : users) KeepForWorkOf(reclaimer, *user, tasks);
        });
  }

  // Orders this version's launches after those of `replaced`, which the back end does not do.
  void Follow(const Version& replaced) {
    StreamPoints points = replaced.contents_.ready;
    for (const StreamPoint launch : replaced.LastLaunches()) points.push_back(launch);
    for (const StreamPoint point : points) {
      if (!point.HasPassed()) internal::KeepLatest(contents_.ready, point);
    }
  }

  const internal::GraphContents& contents() const { return contents_; }

  bool HasUser(const Timeline& timeline) const { return absl::c_linear_search(users_, &timeline); }

  // A stream is added only once, so that a launch takes the same time however much the graph holds.
  absl::Status AddUser(internal::StreamCore& stream) {
    for (const StreamPoint point : contents_.ready)
      SLUICE_RETURN_IF_ERROR(stream.OrderAfter(point));
    Timeline& timeline = stream.timeline();
    for (const auto& [slot, hold] : contents_.blocks) {
      const internal::Issuer& issuer = slot->issuer();
      if (issuer.home() != &timeline) issuer.table().AddUser(*slot, timeline);
    }
    for (const auto& [territories, range] : claims_) territories->NoteUser(range.start, timeline);
    users_.push_back(&timeline);
    return absl::OkStatus();
  }

  absl::Status CheckClaims() const {
    for (const auto& [territories, range] : claims_) {
      if (const absl::Status status = territories->Check(range); ABSL_PREDICT_FALSE(!status.ok())) {
        return internal::WithContext("a block that it names", status);
      }
    }
    return absl::OkStatus();
  }

 private:
  StreamPoints LastLaunches() const {
    StreamPoints points;
    for (Timeline* user : users_) points.push_back(PointOn(user, user->Now()));
    return points;
  }

  internal::ExecutorCore& parts_;
  internal::GraphContents contents_;
  // A copy that is quicker to walk.
  const absl::InlinedVector<internal::Territories::Claim, 2> claims_;
  absl::InlinedVector<Timeline*, 4> users_;
};

absl::Status CheckDevice(const Executor& executor, const Stream& stream) {
  if (&stream.executor() == &executor) return absl::OkStatus();
  return absl::InvalidArgumentError("the graph was captured on another device");
}

}  // namespace

struct GraphPool::State {
  // Orders a launch on `stream` after the pool's earlier ones.
  absl::Status LaunchInTurn(internal::StreamCore& stream,
                            absl::FunctionRef<absl::Status()> launch) {
    const internal::MutexLock lock(mutex);
    SLUICE_RETURN_IF_ERROR(stream.OrderAfter(latest_launch));
    absl::Status status = launch();
    latest_launch = stream.Now();
    return status;
  }

  std::shared_ptr<internal::GraphMemory> memory;
  // See OperationKind::kLaunchGraph.
  const EventId launches{internal::NextId<Event>()};
  internal::Mutex mutex;
  StreamPoint latest_launch ABSL_GUARDED_BY(mutex);
};

GraphPool::GraphPool(Executor& executor) : executor_(executor), state_(std::make_unique<State>()) {
  internal::ExecutorCore& parts = internal::CoreOf(executor);
  state_->memory = std::make_shared<internal::GraphMemory>(parts.slots, parts.timelines);
}

GraphPool::~GraphPool() {
  if (internal::LeakIfForked(state_)) return;
  internal::CoreOf(executor_).device.observers().NotifyOfDestruction("~GraphPool", {},
                                                                     state_->launches);
}

std::shared_ptr<GraphPool> GraphPool::Create(Executor& executor) {
  return absl::WrapUnique(new GraphPool(executor));
}

uint64_t GraphPool::allocated_bytes() const { return state_->memory->allocated_bytes(); }

struct Graph::State {
  // Launches so that `skips` tells the graph's host tasks whether one of `awaited` has failed.
  absl::Status LaunchWithTasks(Stream& stream, internal::Prerequisites awaited,
                               const std::shared_ptr<std::atomic<bool>>& skips)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex);

  // Null if the graph has memory of its own.
  std::shared_ptr<GraphPool> pool;
  // See OperationKind::kLaunchGraph. It is the pool's, if there is one.
  EventId launches{};
  std::atomic<uint64_t> allocated_bytes{0};
  internal::Mutex mutex;
  // Null until the first capture has ended.
  std::unique_ptr<GraphBackend> backend ABSL_GUARDED_BY(mutex);
  std::shared_ptr<Version> version ABSL_GUARDED_BY(mutex);
  // Follows the latest LaunchWithTasks, and is null before the first.
  std::unique_ptr<EventBackend> launch_end ABSL_GUARDED_BY(mutex);
};

absl::Status Graph::State::LaunchWithTasks(Stream& stream, internal::Prerequisites awaited,
                                           const std::shared_ptr<std::atomic<bool>>& skips) {
  StreamBackend& queue = stream.backend();
  // The back end orders launches on different streams, but not the callbacks around them.
  if (launch_end != nullptr) {
    SLUICE_RETURN_IF_ERROR(queue.WaitFor(*launch_end));
  } else {
    SLUICE_ASSIGN_OR_RETURN(launch_end, stream.executor().backend().CreateEvent(/*timing=*/false));
  }
  const bool may_skip = !awaited.empty();
  if (may_skip) {
    SLUICE_RETURN_IF_ERROR(
        queue.AddCallback([skips, awaited = std::move(awaited)](const absl::Status& /*status*/) {
          *skips = !awaited.status().ok();
        }));
  }
  absl::Status status = backend->Launch(queue);
  if (may_skip) {
    status.Update(queue.AddCallback([skips](const absl::Status& /*status*/) { *skips = false; }));
  }
  status.Update(queue.Record(*launch_end));
  return status;
}

Graph::Graph(Executor& executor, std::shared_ptr<GraphPool> pool)
    : executor_(executor), state_(std::make_unique<State>()) {
  state_->launches = pool != nullptr ? pool->state_->launches : EventId{internal::NextId<Event>()};
  state_->pool = std::move(pool);
}

Graph::~Graph() {
  if (internal::LeakIfForked(state_)) return;
  internal::ExecutorCore& parts = internal::CoreOf(executor_);
  if (state_->pool == nullptr) {
    parts.device.observers().NotifyOfDestruction("~Graph", {}, state_->launches);
  }
  parts.reclaimer.RunOutsideCallback(
      [backend = std::move(state_->backend), launch_end = std::move(state_->launch_end)]() mutable {
        backend.reset();
        launch_end.reset();
      });
}

absl::StatusOr<std::unique_ptr<Graph>> Graph::Capture(Stream& stream,
                                                      absl::FunctionRef<absl::Status()> body,
                                                      CaptureOptions options) {
  if (options.pool != nullptr && &options.pool->executor() != &stream.executor()) {
    return absl::InvalidArgumentError("the GraphPool was created for another device");
  }
  auto graph = absl::WrapUnique(new Graph(stream.executor(), std::move(options.pool)));
  SLUICE_RETURN_IF_ERROR(graph->Recapture(stream, body).status());
  return graph;
}

absl::StatusOr<bool> Graph::Recapture(Stream& stream, absl::FunctionRef<absl::Status()> body) {
  constexpr char kName[] = "Graph::Capture";
  internal::StreamCore& core = internal::CoreOf(stream);
  SLUICE_RETURN_IF_ERROR(core.RefuseInCapture(kName));
  SLUICE_RETURN_IF_ERROR(core.Explain(kName, CheckDevice(executor_, stream)));
  // The old version is destroyed after the lock is released, because its frees call observers.
  std::shared_ptr<Version> replaced;
  internal::ExecutorCore& parts = core.parts();
  internal::Capture capture(parts.device, parts.timelines, parts.reclaimer, parts.slots);
  const GraphPool* const pool = state_->pool.get();
  SLUICE_RETURN_IF_ERROR(core.Explain(
      kName,
      capture.Begin(core.AsParticipant(), pool != nullptr ? pool->state_->memory : nullptr)));
  SLUICE_RETURN_IF_ERROR(body());

  internal::MutexLock lock(state_->mutex);
  absl::StatusOr<internal::Capture::Result> result = capture.End(state_->backend.get());
  if (!result.ok()) return core.Explain(kName, result.status());
  const bool in_place = result->graph == nullptr;
  if (!in_place) state_->backend = std::move(result->graph);
  replaced =
      std::exchange(state_->version, std::make_shared<Version>(parts, std::move(result->contents)));
  if (replaced != nullptr) state_->version->Follow(*replaced);
  state_->allocated_bytes = state_->version->contents().allocated_bytes;
  return in_place;
}

absl::Status Graph::Launch(Stream& stream, SourceLocation location) {
  constexpr char kName[] = "Graph::Launch";
  internal::StreamCore& core = internal::CoreOf(stream);
  SLUICE_RETURN_IF_ERROR(core.RefuseInCapture(kName));
  SLUICE_RETURN_IF_ERROR(core.Explain(kName, CheckDevice(executor_, stream)));
  // Observers hear of the launch before a recapture can end its version.
  std::shared_ptr<const Version> observed;
  {
    internal::MutexLock lock(state_->mutex);
    const Timeline::Call call(core.timeline());
    Version& version = *state_->version;
    if (ABSL_PREDICT_FALSE(!version.HasUser(core.timeline()))) {
      SLUICE_RETURN_IF_ERROR(version.AddUser(core));
    }
    SLUICE_RETURN_IF_ERROR(core.Explain(kName, version.CheckClaims()));
    const std::shared_ptr<std::atomic<bool>>& skips = version.contents().skips_tasks;
    auto launch = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_->mutex) {
      return skips == nullptr ? state_->backend->Launch(stream.backend())
                              : state_->LaunchWithTasks(stream, core.prerequisites(), skips);
    };
    const GraphPool* const pool = state_->pool.get();
    SLUICE_RETURN_IF_ERROR(
        core.Explain(kName, pool == nullptr ? launch() : pool->state_->LaunchInTurn(core, launch)));
    for (internal::EventCore* timestamp : version.contents().timestamps) {
      timestamp->NoteRecord(core.prerequisites(), GraphId{});
    }
    if (core.device().observers().active()) observed = state_->version;
  }
  if (observed != nullptr) {
    core.Notify({.kind = OperationKind::kLaunchGraph,
                 .name = kName,
                 .location = location,
                 .event = state_->launches,
                 .graph = observed->contents().id});
  }
  return absl::OkStatus();
}

uint64_t Graph::allocated_bytes() const { return state_->allocated_bytes; }

void* Graph::native_handle() const {
  if (internal::InForkedChild()) return nullptr;
  internal::MutexLock lock(state_->mutex);
  return state_->backend->native_handle();
}

}  // namespace sluice
