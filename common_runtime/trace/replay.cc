#include "common_runtime/trace/replay.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/base/optimization.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "common_runtime/trace/trace.h"
#include "stream_executor/allocation_listener.h"
#include "stream_executor/allocator.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/buffer.h"
#include "stream_executor/executor.h"
#include "stream_executor/out_of_memory.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"

namespace sluice {
namespace {

using Clock = std::chrono::steady_clock;

// Reading the clock costs as much as a call, so a pass does it once in this many.
constexpr size_t kCallsPerClockRead = 512;

absl::Duration Since(Clock::time_point start) { return absl::FromChrono(Clock::now() - start); }

struct Pass {
  // The number of calls that succeeded.
  size_t calls = 0;
  absl::Duration time;
  // Why the next call did not fit, if the pass ended for that reason.
  absl::Status out_of_memory;

  double ns_per_call() const {
    return calls == 0 ? 0 : absl::ToDoubleNanoseconds(time) / static_cast<double>(calls);
  }
};

// An allocator's statistics take time for each stream, where a listener is told this at once.
struct HeldBytes final : AllocationListener {
  void OnAllocate(const AllocationEvent& event) override { latest = event.held_bytes; }
  void OnFree(const AllocationEvent& event) override { latest = event.held_bytes; }

  std::atomic<uint64_t> latest{0};
};

class Player {
 public:
  Player(const Trace& trace, Allocator& allocator, std::vector<std::unique_ptr<Stream>> streams)
      : trace_(trace),
        events_(trace.events),
        allocator_(allocator),
        streams_(std::move(streams)),
        blocks_(trace.block_count) {}

  // Plays until the trace, the memory or the time runs out. Leaves nothing live or pending. It
  // uses only the callbacks of `options`.
  absl::StatusOr<Pass> Play(absl::Duration time_limit, const ReplayOptions& options = {}) {
    Pass pass;
    absl::Status status;
    if (options.on_event) SLUICE_RETURN_IF_ERROR(allocator_.AddListener(held_bytes_));
    const Clock::time_point start = Clock::now();
    while (pass.calls < events_.size() && status.ok() && pass.time < time_limit) {
      const auto batch = events_.subspan(pass.calls, kCallsPerClockRead);
      pass.calls +=
          options.on_event ? PlayAndTell(batch, options, status) : PlayEvents(batch, status);
      pass.time = Since(start);
      if (options.progress) options.progress(pass.calls, events_.size());
    }
    is_first_pass_ = false;
    if (options.on_event) SLUICE_RETURN_IF_ERROR(allocator_.RemoveListener(*held_bytes_));
    if (!status.ok() && !absl::IsResourceExhausted(status)) {
      return internal::WithContext(absl::StrCat("event ", pass.calls + 1), status);
    }
    pass.out_of_memory = std::move(status);
    for (LiveBlock& block : blocks_) block.buffer.Reset();
    for (const auto& stream : streams_) SLUICE_RETURN_IF_ERROR(stream->Synchronize());
    return pass;
  }

 private:
  struct LiveBlock {
    Buffer<std::byte> buffer;
    uint16_t stream = 0;
  };

  // The timed loop. Returns how many events succeeded, and sets `error` if that is not all.
  size_t PlayEvents(absl::Span<const TraceEvent> events, absl::Status& error) {
    for (const TraceEvent& event : events) {
      LiveBlock& block = blocks_[event.block];
      if (event.is_free) {
        if (event.stream != block.stream) {
          error = streams_[event.stream]->RecordUse(block.buffer);
          if (ABSL_PREDICT_FALSE(!error.ok())) return &event - events.data();
        }
        block.buffer.Reset();
        continue;
      }
      auto buffer =
          allocator_.Allocate<std::byte>(event.bytes, *streams_[event.stream], {.tag = NextTag()});
      if (ABSL_PREDICT_FALSE(!buffer.ok())) {
        error = buffer.status();
        return &event - events.data();
      }
      block.buffer = *std::move(buffer);
      block.stream = event.stream;
    }
    return events.size();
  }

  // Does what PlayEvents does, and calls `on_event` after each event.
  size_t PlayAndTell(absl::Span<const TraceEvent> events, const ReplayOptions& options,
                     absl::Status& error) {
    for (const TraceEvent& event : events) {
      const Buffer<std::byte>& buffer = blocks_[event.block].buffer;
      const void* const before = buffer.data();
      if (PlayEvents({&event, 1}, error) == 0) return &event - events.data();
      options.on_event(event, event.is_free ? before : buffer.data(), held_bytes_->latest);
    }
    return events.size();
  }

  // Only the first pass has tags. They name the owners if it runs out of memory, and would add to
  // the others' times.
  absl::string_view NextTag() {
    if (!is_first_pass_) return {};
    const absl::string_view tag = trace_.tags.empty()
                                      ? absl::string_view()
                                      : trace_.tags[trace_.allocation_tags[allocations_++]];
    return tag.empty() ? "untagged" : tag;
  }

  const Trace& trace_;
  const absl::Span<const TraceEvent> events_;
  Allocator& allocator_;
  const std::vector<std::unique_ptr<Stream>> streams_;
  std::vector<LiveBlock> blocks_;
  const std::shared_ptr<HeldBytes> held_bytes_ = std::make_shared<HeldBytes>();
  bool is_first_pass_ = true;
  size_t allocations_ = 0;
};

// Checks the numbers of blocks, streams and tags once, so that the timed loop need not.
absl::Status CheckNumbers(const Trace& trace) {
  for (const TraceEvent& event : trace.events) {
    if (event.block < trace.block_count && event.stream < trace.stream_count) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("event ", &event - trace.events.data() + 1,
                     " names a block or a stream beyond the trace's counts"));
  }
  const size_t allocations =
      absl::c_count_if(trace.events, [](const TraceEvent& event) { return !event.is_free; });
  auto is_known = [&](uint16_t tag) { return tag < trace.tags.size(); };
  if (trace.tags.empty() || (trace.allocation_tags.size() == allocations &&
                             absl::c_all_of(trace.allocation_tags, is_known))) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError("the trace has tags, but not one of them for each allocation");
}

uint64_t PeakLiveBytes(absl::Span<const TraceEvent> events) {
  uint64_t live = 0;
  uint64_t peak = 0;
  for (const TraceEvent& event : events) {
    live = event.is_free ? live - event.bytes : live + event.bytes;
    peak = std::max(peak, live);
  }
  return peak;
}

absl::StatusOr<double> WarmNsPerCall(Player& player, const Pass& first,
                                     const ReplayOptions& options) {
  std::vector<double> figures;
  const Clock::time_point start = Clock::now();
  for (int i = 0; i < options.warm_passes; ++i) {
    SLUICE_ASSIGN_OR_RETURN(const Pass pass, player.Play(options.warm_time - Since(start)));
    // A warm pool is laid out differently, so even a trace that fitted may run out of memory.
    if (!pass.out_of_memory.ok() || pass.calls == 0) break;
    // A pass that was cut short has another mix of calls, so it counts only if none was whole.
    if (pass.calls == first.calls || figures.empty()) figures.push_back(pass.ns_per_call());
    if (pass.calls < first.calls) break;
  }
  if (figures.empty()) return first.ns_per_call();
  absl::c_sort(figures);
  return figures[(figures.size() - 1) / 2];
}

}  // namespace

absl::StatusOr<ReplayResult> Replay(const Trace& trace, Allocator& allocator,
                                    const ReplayOptions& options) {
  SLUICE_RETURN_IF_ERROR(CheckNumbers(trace));
  std::vector<std::unique_ptr<Stream>> streams(trace.stream_count);
  for (std::unique_ptr<Stream>& stream : streams) {
    SLUICE_ASSIGN_OR_RETURN(stream, allocator.executor().CreateStream());
  }
  Player player(trace, allocator, std::move(streams));
  SLUICE_ASSIGN_OR_RETURN(const Pass first, player.Play(absl::InfiniteDuration(), options));

  ReplayResult result{
      .completed = first.out_of_memory.ok(),
      .peak_live_bytes = PeakLiveBytes(absl::MakeConstSpan(trace.events).first(first.calls)),
      .peak_reserved_bytes = allocator.stats().peak_pool_bytes,
      .first_pass_time = first.time,
      .ns_per_call = first.ns_per_call(),
  };
  if (result.completed) {
    SLUICE_ASSIGN_OR_RETURN(result.ns_per_call, WarmNsPerCall(player, first, options));
  } else {
    result.failed_event = first.calls + 1;
    result.failure = first.out_of_memory.message();
    result.reserved_at_failure_bytes =
        GetOutOfMemoryReport(first.out_of_memory).value_or(OutOfMemoryReport()).pool_bytes;
  }
  return result;
}

}  // namespace sluice
