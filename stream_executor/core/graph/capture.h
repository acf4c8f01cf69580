// The state of Graph::Capture while its body runs. The back end records the work itself. This class
// records what that work needs, and checks that streams which fork from the capture join it again.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "stream_executor/backend.h"
#include "stream_executor/buffer.h"
#include "stream_executor/core/device/device_link.h"
#include "stream_executor/core/graph/arena.h"
#include "stream_executor/core/graph/graph_memory.h"
#include "stream_executor/core/memory/slot_table.h"
#include "stream_executor/core/memory/territories.h"
#include "stream_executor/core/order/reclaimer.h"
#include "stream_executor/core/order/timeline.h"
#include "stream_executor/core/order/timeline_pool.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/observer.h"
#include "stream_executor/stream_point.h"

namespace sluice::internal {

class EventCore;

using HostTask = absl::AnyInvocable<void()>;

// What captured work needs for as long as it can run.
struct GraphContents {
  GraphId id{};
  // The blocks that the work names, each with the reference that keeps it. A stream that launches
  // the graph becomes a user of them all, so they may be dropped while a launch is pending.
  absl::flat_hash_map<Slot*, std::shared_ptr<void>> blocks;
  // What it needs of memory that a pool can lose.
  absl::flat_hash_set<Territories::Claim> claims;
  // Null unless the capture allocated, or was given a pool.
  std::shared_ptr<GraphMemory> memory;
  // Kernels and library handles. They are kept until the launches have finished.
  absl::flat_hash_set<std::shared_ptr<const void>> objects;
  // The graph has pointers to these, so they must outlast its launches.
  std::vector<std::unique_ptr<HostTask>> host_tasks;
  // True during a launch that follows a failed collective. Null unless a task came from
  // Stream::AddHostTask.
  std::shared_ptr<std::atomic<bool>> skips_tasks;
  // The ends of Timers, which each launch records. They are among the objects.
  std::vector<EventCore*> timestamps;
  // Until these have passed, the blocks' previous users may be running.
  StreamPoints ready;
  uint64_t allocated_bytes = 0;
};

// A capture in progress: which streams are in it, how they are ordered, and what their work needs.
// It lives on the stack of the thread that began it, and no other thread touches it. Streams are
// named by their timelines, so one may be destroyed meanwhile.
class Capture final : private GraphMemory::Order {
 public:
  struct Participant {
    DeviceLink& device;
    Timeline& timeline;
    StreamBackend& backend;
    absl::string_view name;
  };

  struct Result {
    // Null if the graph was updated in place.
    std::unique_ptr<GraphBackend> graph;
    GraphContents contents;
  };

  Capture(DeviceLink& device, TimelinePool& timelines, Reclaimer& reclaimer, SlotTable& slots);
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  // Abandons the capture if it has not ended.
  ~Capture();

  // These give the capture if it is one of this thread's, and otherwise null.
  static Capture* OnThisThread(const Capture* capture);
  static Capture* OnThisThread(GraphId id);

  GraphId id() const { return contents_.id; }

  // `memory` is null, or a pool that other graphs share.
  absl::Status Begin(const Participant& origin, std::shared_ptr<GraphMemory> memory = nullptr);
  // See StreamBackend::EndCapture.
  absl::StatusOr<Result> End(GraphBackend* to_update);

  // A waiter that is in no capture joins this one. Every other `stream` below is in it already.
  absl::Status Record(const Timeline& stream, EventId event);
  absl::Status WaitFor(const Participant& waiter, EventId event);
  absl::Status WaitFor(const Participant& waiter, const Timeline& stream);

  // Notes work that is about to be captured, and makes the graph keep its operands, which are
  // valid.
  absl::Status AddWork(const Timeline& stream, absl::Span<const Operand> operands);
  // Has each launch check the claim.
  void AddClaim(const Territories::Claim& claim);
  // For a block that is about to be freed, and whose uses were not each announced by AddWork. If it
  // is a loan, all the work that its users have now counts as using it.
  void ExtendUses(const Slot& slot);
  absl::Status AddHostTask(const Timeline& stream, HostTask task);
  // Has each launch record `event` at this place.
  absl::Status AddTimestamp(const Timeline& stream, std::shared_ptr<EventCore> event,
                            EventBackend& backend);
  // A block from the graph's pool, which `source` adds to as need be.
  absl::StatusOr<Buffer<std::byte>> Lend(Timeline& stream, const GraphMemory::Request& request,
                                         Arena::Source source);
  // Makes the graph keep a block that was allocated for it, and that is never to be reused in it.
  absl::StatusOr<Buffer<std::byte>> KeepNew(absl::StatusOr<Buffer<std::byte>> buffer);
  // Keeps `object` for as long as the graph lives.
  void Keep(std::shared_ptr<const void> object) { contents_.objects.insert(std::move(object)); }
  std::shared_ptr<std::atomic<bool>>& skips_tasks() { return contents_.skips_tasks; }

  // The stream for work that must really run during the capture: see Timeline::BeginStandIn.
  StreamBackend& StandInFor(const Timeline& stream) { return *members_[IndexOf(stream)].stand_in; }
  // Somewhere for the owner of `key` to keep a stream's state until the capture ends.
  std::shared_ptr<void>& StateFor(const Timeline& stream, const void* key) {
    return states_[{&stream, key}];
  }

 private:
  // A place in the graph, as the number of each member's steps that come before that place.
  using Clock = std::vector<uint64_t>;

  struct Member {
    Timeline* timeline;
    StreamBackend* backend;
    StreamBackend* stand_in;
    std::string name;
    Clock clock;
    // The step of its latest work.
    uint64_t last_work = 0;
    // The points of GraphMemory::ready that its stand-in has waited for.
    StreamPoints awaited;
  };

  struct Place {
    std::unique_ptr<EventBackend> event;
    Clock clock;
  };

  // A loan that this capture has made, and has not yet taken back.
  struct Loan {
    const Slot* slot = nullptr;
    uint32_t generation = 0;
    size_t member = 0;
    // Another member's use must follow this step, which the memory's earlier uses come before.
    uint64_t start = 0;
    // The latest use by each other member.
    GraphMemory::Steps uses;
  };

  // The index of `stream` among the members, or their number if it is not one.
  size_t IndexOf(const Timeline& stream) const;
  absl::Status Enrol(const Participant& stream);
  uint64_t Step(size_t member) { return ++members_[member].clock[member]; }
  bool Follows(size_t member, size_t other, uint64_t step) const;
  bool Follows(GraphMemory::Member member, GraphMemory::Step step) const override;
  GraphMemory::Step Next(GraphMemory::Member member) const override;
  void CollectLoans();
  // Orders the member's stand-in, and so every launch, after the other users of the pool's memory.
  absl::Status AwaitMemory(Member& member);
  absl::Status RecordPlace(size_t member, Place& place);
  absl::Status WaitForPlace(size_t member, const Place& place);
  absl::Status WaitForPlace(const Participant& waiter, const Place& place);
  absl::Status Order(size_t member, size_t after);
  absl::StatusOr<std::unique_ptr<GraphBackend>> Finish(GraphBackend* to_update);
  void Dismiss();

  DeviceLink& device_;
  TimelinePool& timelines_;
  Reclaimer& reclaimer_;
  SlotTable& slots_;
  Capture* const outer_;
  // The streams in the capture, starting with the one that began it. Empty unless it is open.
  std::vector<Member> members_;
  absl::flat_hash_map<EventId, Place> events_;
  Place latest_place_;
  bool has_result_ = false;
  GraphContents contents_;
  // Null until the capture allocates, unless it was given a pool.
  std::shared_ptr<GraphMemory> memory_;
  // By address, and the same by slot.
  absl::node_hash_map<const void*, Loan> loans_;
  absl::flat_hash_map<const Slot*, Loan*> loans_by_slot_;
  absl::flat_hash_map<std::pair<const Timeline*, const void*>, std::shared_ptr<void>> states_;
};

}  // namespace sluice::internal
