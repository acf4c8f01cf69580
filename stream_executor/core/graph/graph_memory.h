// The memory that is allocated during captures. The graphs keep it, and the caller's Buffer is only
// a loan. Once that is freed, the memory serves later allocations whose work the graph orders after
// the loan's, and any allocation in a later capture.
//
// Graph::Capture and the C interface both use this. Each says how its captured streams are ordered.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "stream_executor/allocator.h"
#include "stream_executor/base/free_ranges.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/buffer.h"
#include "stream_executor/core/graph/arena.h"
#include "stream_executor/core/memory/slot_table.h"
#include "stream_executor/core/order/timeline.h"
#include "stream_executor/core/order/timeline_pool.h"
#include "stream_executor/stream_point.h"

namespace sluice::internal {

// It is owned by a std::shared_ptr, and serves one capture at a time, whose calls come one at a
// time. Loans may end on any thread, also after this object.
class GraphMemory : public std::enable_shared_from_this<GraphMemory> {
 public:
  // Stands for one of the capture's streams. It is not null.
  using Member = const void*;

  // A place in one member's captured work. The numbers rise.
  struct Step {
    Member member = nullptr;
    uint64_t number = 0;
  };
  using Steps = std::vector<Step>;

  // How the capture's streams are ordered so far.
  class Order {
   public:
    // Whether the later work of `member` comes after `step`. That is so for any step of its own.
    virtual bool Follows(Member member, Step step) const = 0;
    // A step that comes after all of the member's work so far.
    virtual Step Next(Member member) const = 0;

   protected:
    ~Order() = default;
  };

  struct Request {
    // Memory is reused only for the same allocator. Null stands for the driver.
    std::shared_ptr<Allocator> allocator;
    Need need;
  };

  struct Loan {
    Buffer<std::byte> buffer;
    // Whether this capture has lent any of the memory before.
    bool is_reused = false;
  };

  GraphMemory(SlotTable& slots, TimelinePool& timelines) : slots_(slots), timelines_(timelines) {}

  // False if another capture is using it.
  bool TryBeginCapture() { return !is_capturing_.exchange(true); }
  // Makes all that has been freed available to the next capture.
  void EndCapture();

  // A loan for `member`, whose uses outside the graph are tracked from `home`.
  absl::StatusOr<Loan> Lend(const Request& request, Member member, Timeline& home,
                            const Order& order, Arena::Source source);

  // Takes back the loans that have ended. `last_steps` is given each one's address and last uses,
  // and says where the capture last used it. If it gives no steps, the capture has not used the
  // memory. If it gives nothing, the memory waits for the next capture.
  using LastSteps = absl::FunctionRef<std::optional<Steps>(const void*, const StreamPoints&)>;
  void Collect(const Order& order, LastSteps last_steps);
  // Call this when `member` has come to follow more: memory that several streams used may be its
  // now.
  void NoteWait(Member member, const Order& order);

  // Until these have passed, work outside the graphs may be using the memory that is not on loan.
  const StreamPoints& ready() const { return ready_; }
  void ForEachSegment(absl::FunctionRef<void(const Arena::Segment&)> visit) const;
  // Thread-safe.
  uint64_t allocated_bytes() const { return allocated_bytes_; }

 private:
  // Memory that one member may use, and so may any that follows `freed_at`.
  struct Share {
    Arena::Holes holes;
    uint64_t freed_at = 0;
  };

  // What came from one allocator.
  struct Stock {
    Stock(std::shared_ptr<Allocator> allocator, TimelinePool& timelines)
        : arena(std::move(allocator), timelines) {}

    Arena arena;
    // What earlier captures have left, which any member may use.
    Arena::Holes inherited;
    absl::node_hash_map<Member, Share> shares;
  };

  struct EndedLoan {
    Stock* stock;
    Arena::Placement placement;
    StreamPoints last_uses;
    std::optional<Steps> last_steps;
  };

  absl::StatusOr<Arena::Placement> Place(Stock& stock, Need need, Member member, const Order& order,
                                         Arena::Source source);
  // Gives the memory to `member`, if that follows all of its last steps.
  static bool TryGive(const EndedLoan& loan, Member member, const Order& order);
  // Gives the memory to any member, for a loan that the present capture does not use.
  void Inherit(const EndedLoan& loan);
  void NoteReady(const StreamPoints& points);

  SlotTable& slots_;
  TimelinePool& timelines_;
  std::atomic<bool> is_capturing_{false};
  std::atomic<uint64_t> allocated_bytes_{0};
  absl::node_hash_map<const Allocator*, Stock> stocks_;
  // Collected, but no member follows all of their last steps yet.
  std::vector<EndedLoan> unordered_;
  size_t waits_since_full_search_ = 0;
  std::vector<EndedLoan> for_next_capture_;
  // The memory that the present capture has lent.
  FreeRanges lent_;
  StreamPoints ready_;

  Mutex mutex_;
  std::vector<EndedLoan> uncollected_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sluice::internal
