#include "stream_executor/checker/ordering.h"

#include <algorithm>
#include <cstddef>
#include <optional>

#include "absl/algorithm/container.h"
#include "stream_executor/observer.h"

namespace sluice::checker {

void Clock::Set(Step step) {
  if (counts_.size() <= step.lane) counts_.resize(step.lane + 1);
  counts_[step.lane] = step.count;
}

void Clock::Join(const Clock& other) {
  if (counts_.size() < other.counts_.size()) counts_.resize(other.counts_.size());
  for (size_t i = 0; i < other.counts_.size(); ++i)
    counts_[i] = std::max(counts_[i], other.counts_[i]);
}

Lane Ordering::OpenLane(const void* device) {
  auto finished =
      absl::c_find_if(closed_, [&](Lane lane) { return host_.Covers({lane, clock(lane)[lane]}); });
  if (finished == closed_.end()) {
    if (closed_.size() < kMostClosedLanes) {
      lanes_.push_back({device});
      return static_cast<Lane>(lanes_.size() - 1);
    }
    finished = closed_.begin();
  }
  const Lane lane = *finished;
  closed_.erase(finished);
  // A step of its own, so that no two holders start from the same count.
  const Step last{lane, clock(lane)[lane] + 1};
  host_.Set(last);
  lanes_[lane] = {device, host_, last.count};
  return lane;
}

void Ordering::CloseLane(Lane lane) { closed_.push_back(lane); }

Lane Ordering::LaneOf(StreamId stream, const void* device) {
  const auto [entry, is_new] = streams_.try_emplace(stream);
  if (is_new) entry->second = OpenLane(device);
  return entry->second;
}

std::optional<Lane> Ordering::FindLane(StreamId stream) const {
  const auto entry = streams_.find(stream);
  return entry != streams_.end() ? std::optional(entry->second) : std::nullopt;
}

void Ordering::ForgetStream(StreamId stream) {
  if (const auto entry = streams_.extract(stream)) CloseLane(entry.mapped());
}

Step Ordering::Advance(Lane lane) {
  Clock& own = lanes_[lane].clock;
  own.Join(host_);
  const Step step{lane, own[lane] + 1};
  own.Set(step);
  return step;
}

void Ordering::Wait(Lane lane, const Clock& clock) {
  lanes_[lane].clock.Join(clock);
  Advance(lane);
}

void Ordering::Record(Lane lane, EventId event) { events_[event] = clock(lane); }

const Clock& Ordering::ClockOf(EventId event) const {
  const auto entry = events_.find(event);
  return entry != events_.end() ? entry->second : empty_;
}

Clock Ordering::DeviceClock(const void* device) const {
  Clock all;
  for (const LaneState& lane : lanes_) {
    if (lane.device == device) all.Join(lane.clock);
  }
  return all;
}

}  // namespace sluice::checker
