#include "stream_executor/checker/ordering.h"

#include <algorithm>
#include <cstddef>
#include <optional>

#include "absl/algorithm/container.h"
#include "stream_executor/observer.h"

namespace sluice::checker {

void Clock::Set(Step step) {
  if (counts_.size() <= step.strand) counts_.resize(step.strand + 1);
  counts_[step.strand] = step.count;
}

void Clock::Join(const Clock& other) {
  if (counts_.size() < other.counts_.size()) counts_.resize(other.counts_.size());
  for (size_t i = 0; i < other.counts_.size(); ++i)
    counts_[i] = std::max(counts_[i], other.counts_[i]);
}

Strand Ordering::OpenStrand(const void* device) {
  auto finished = absl::c_find_if(
      closed_, [&](Strand strand) { return host_.Covers({strand, clock(strand)[strand]}); });
  if (finished == closed_.end()) {
    if (closed_.size() < kMostClosedStrands) {
      strands_.push_back({device});
      return static_cast<Strand>(strands_.size() - 1);
    }
    finished = closed_.begin();
  }
  const Strand strand = *finished;
  closed_.erase(finished);
  // Opening takes a step, so that no two holders of a strand start from the same count.
  const Step last{strand, clock(strand)[strand] + 1};
  host_.Set(last);
  strands_[strand] = {device, host_, last.count};
  return strand;
}

void Ordering::CloseStrand(Strand strand) { closed_.push_back(strand); }

Strand Ordering::StrandOf(StreamId stream, const void* device) {
  const auto [entry, is_new] = streams_.try_emplace(stream);
  if (is_new) entry->second = OpenStrand(device);
  return entry->second;
}

std::optional<Strand> Ordering::FindStrand(StreamId stream) const {
  const auto entry = streams_.find(stream);
  return entry != streams_.end() ? std::optional(entry->second) : std::nullopt;
}

void Ordering::ForgetStream(StreamId stream) {
  if (const auto entry = streams_.extract(stream)) CloseStrand(entry.mapped());
}

Step Ordering::Advance(Strand strand) {
  Clock& own = strands_[strand].clock;
  own.Join(host_);
  const Step step{strand, own[strand] + 1};
  own.Set(step);
  return step;
}

void Ordering::Wait(Strand strand, const Clock& clock) { WaitInGraph(strand, clock, clock); }

void Ordering::WaitInGraph(Strand strand, const Clock& clock, const Clock& drained) {
  strands_[strand].drained.Join(drained);
  strands_[strand].clock.Join(clock);
  Advance(strand);
}

void Ordering::Record(Strand strand, EventId event) { events_[event] = clock(strand); }

const Clock& Ordering::ClockOf(EventId event) const {
  const auto entry = events_.find(event);
  return entry != events_.end() ? entry->second : empty_;
}

Clock Ordering::DeviceClock(const void* device) const {
  Clock all;
  for (const StrandState& strand : strands_) {
    if (strand.device == device) all.Join(strand.clock);
  }
  return all;
}

}  // namespace sluice::checker
