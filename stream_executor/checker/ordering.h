// The race checker's model of which operations are known to run before which, by vector clocks.

#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "stream_executor/observer.h"

namespace sluice::checker {

// A strand is a sequence of operations that run in order: a stream, or a branch of a graph. Its
// number is its index in a vector clock. Numbers are dense, and one is used again once the host has
// seen all of its last holder's work finish.
using Strand = uint32_t;

// An operation's place in its strand, from 1. It keeps rising when the strand's number is used
// again.
struct Step {
  Strand strand = 0;
  uint64_t count = 0;
};

// A vector clock: for each strand, the latest step that is known to come before some point.
class Clock {
 public:
  uint64_t operator[](Strand strand) const { return strand < counts_.size() ? counts_[strand] : 0; }
  bool Covers(Step step) const { return (*this)[step.strand] >= step.count; }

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
  // Clocks grow with the number of strands. Past this many closed strands, the work of the oldest
  // is taken to be over.
  static constexpr size_t kMostClosedStrands = 256;

  // `device` only tells devices apart.
  Strand OpenStrand(const void* device);
  void CloseStrand(Strand strand);
  // Returns the stream's strand, and opens one if the stream is new.
  Strand StrandOf(StreamId stream, const void* device);
  // Returns nothing for a stream that is new or destroyed.
  std::optional<Strand> FindStrand(StreamId stream) const;
  void ForgetStream(StreamId stream);

  // HolderOf gives a step that identifies the stream or branch that has the strand now. IsHolder
  // says whether that one still has it.
  Step HolderOf(Strand strand) const { return {strand, strands_[strand].opened_after}; }
  bool IsHolder(Step holder) const { return strands_[holder.strand].opened_after == holder.count; }

  const Clock& host() const { return host_; }
  // What comes before the strand's next operation, besides what the host knows.
  const Clock& clock(Strand strand) const { return strands_[strand].clock; }

  // Adds an operation to the strand.
  Step Advance(Strand strand);
  // Adds an operation that waits for all that `clock` covers.
  void Wait(Strand strand, const Clock& clock);

  // A dependent launch may start while the operation before it runs, and so while all that is
  // running when that one starts. This covers what it cannot overlap, besides what the host knows.
  const Clock& drained(Strand strand) const { return strands_[strand].drained; }
  // No later launch overlaps the operations that the strand has now.
  void Drain(Strand strand) { strands_[strand].drained = clock(strand); }
  // As Wait, but a dependent launch overlaps what `drained` does not cover, as it does in a graph.
  void WaitInGraph(Strand strand, const Clock& clock, const Clock& drained);

  void Record(Strand strand, EventId event);
  // The clock is empty for an event that was never recorded.
  const Clock& ClockOf(EventId event) const;
  void ForgetEvent(EventId event) { events_.erase(event); }

  void Synchronize(const Clock& clock) { host_.Join(clock); }
  // Returns a clock that covers all the work that the device has been given.
  Clock DeviceClock(const void* device) const;

 private:
  struct StrandState {
    const void* device = nullptr;
    Clock clock;
    uint64_t opened_after = 0;
    Clock drained;
  };

  Clock host_;
  const Clock empty_;
  // A deque, so that opening a strand leaves references to clocks valid.
  std::deque<StrandState> strands_;
  std::vector<Strand> closed_;
  absl::flat_hash_map<StreamId, Strand> streams_;
  absl::flat_hash_map<EventId, Clock> events_;
};

}  // namespace sluice::checker
