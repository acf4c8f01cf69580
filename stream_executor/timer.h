#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "stream_executor/event.h"
#include "stream_executor/source_location.h"
#include "stream_executor/stream.h"

namespace sluice {

// Measures, by the device's clock, the time between two places in a stream. It can be started
// again. Not thread-safe.
//
// Start and Stop can be captured. Elapsed then gives the time in that graph's latest launch, until
// the timer is started again.
class Timer {
 public:
  absl::Status Start(Stream& stream, SourceLocation location = SourceLocation::Current());
  // FailedPrecondition before Start.
  absl::Status Stop(Stream& stream, SourceLocation location = SourceLocation::Current());
  // Blocks until the stream reaches the stop. FailedPrecondition before Stop, or before the graph
  // that captured it has been launched.
  absl::StatusOr<absl::Duration> Elapsed(SourceLocation location = SourceLocation::Current());

 private:
  friend class Executor;

  enum class State : uint8_t { kNew, kStarted, kStopped };

  struct End {
    absl::Status Record(const char* name, Stream& stream, SourceLocation location);

    std::shared_ptr<Event> event;
    // If so, a graph shares the event.
    bool is_captured = false;
  };

  Timer(std::unique_ptr<Event> start, std::unique_ptr<Event> stop)
      : start_{std::move(start)}, stop_{std::move(stop)} {}

  End start_;
  End stop_;
  State state_ = State::kNew;
};

}  // namespace sluice
