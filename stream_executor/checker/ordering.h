#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "stream_executor/observer.h"

namespace sluice::checker {

// A sequence of operations that run in order: a stream, or a branch of a graph. Lanes are numbered
// densely, and a number is used again once the host has seen all of its last holder's work finish.
using Lane = uint32_t;

// An operation's place in its lane, from 1. It keeps rising when the lane's number is used again.
struct Step {
  Lane lane = 0;
  uint64_t count = 0;
};

// A vector clock: for each lane, the latest step that is known to come before some point.
class Clock {
 public:
  uint64_t operator[](Lane lane) const { return lane < counts_.size() ? counts_[lane] : 0; }
  bool Covers(Step step) const { return (*this)[step.lane] >= step.count; }

  void Set(Step step);
  void Join(const Clock& other);

 private:
  std::vector<uint64_t> counts_;
};

// The happens-before relation that a program's own waits have set up so far.
//
// The host is one party, whatever its threads: their locks are out of sight, and a thread commonly
// hands on what it has waited for. All that the host knows to have finished comes before whatever
// is enqueued next.
class Ordering {
 public:
  // Clocks grow with the lanes. Past this many closed ones, the oldest's work is taken to be over.
  static constexpr size_t kMostClosedLanes = 256;

  // `device` only tells devices apart.
  Lane OpenLane(const void* device);
  void CloseLane(Lane lane);
  // Opens one for a new stream.
  Lane LaneOf(StreamId stream, const void* device);
  // Nothing for a stream that is new or destroyed.
  std::optional<Lane> FindLane(StreamId stream) const;
  void ForgetStream(StreamId stream);

  // A step that stands for the lane's present holder, and whether one still does.
  Step HolderOf(Lane lane) const { return {lane, lanes_[lane].opened_after}; }
  bool IsHolder(Step holder) const { return lanes_[holder.lane].opened_after == holder.count; }

  const Clock& host() const { return host_; }
  // What comes before the lane's next operation, besides what the host knows.
  const Clock& clock(Lane lane) const { return lanes_[lane].clock; }

  // Adds an operation to the lane.
  Step Advance(Lane lane);
  // Adds one that waits for all that `clock` covers.
  void Wait(Lane lane, const Clock& clock);

  void Record(Lane lane, EventId event);
  // Empty for an event that was never recorded.
  const Clock& ClockOf(EventId event) const;
  void ForgetEvent(EventId event) { events_.erase(event); }

  void Synchronize(const Clock& clock) { host_.Join(clock); }
  // Covers all that the device has been given.
  Clock DeviceClock(const void* device) const;

 private:
  struct LaneState {
    const void* device = nullptr;
    Clock clock;
    uint64_t opened_after = 0;
  };

  Clock host_;
  const Clock empty_;
  // A deque, so that opening a lane leaves references to clocks valid.
  std::deque<LaneState> lanes_;
  std::vector<Lane> closed_;
  absl::flat_hash_map<StreamId, Lane> streams_;
  absl::flat_hash_map<EventId, Clock> events_;
};

}  // namespace sluice::checker
