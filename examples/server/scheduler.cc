#include "examples/server/scheduler.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"
#include "examples/server/config.h"
#include "examples/server/kernels.h"

namespace server {
namespace {

int64_t TotalTokens(const Request& request) {
  return static_cast<int64_t>(request.prompt.size()) + request.max_tokens;
}

}  // namespace

absl::Status Scheduler::Submit(Request request) {
  const Config& config = model_.config();
  const auto length = static_cast<int64_t>(request.prompt.size());
  if (length == 0 || length >= config.positions) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the prompt has %d tokens, and needs from 1 to %d", length, config.positions - 1));
  }
  for (const int32_t token : request.prompt) {
    if (token >= 0 && token < config.vocabulary) continue;
    return absl::InvalidArgumentError(absl::StrFormat("the model has no token %d", token));
  }
  request.max_tokens = std::clamp<int64_t>(request.max_tokens, 0, config.positions - length);
  if (TotalTokens(request) > cache_tokens_) {
    return absl::InvalidArgumentError(absl::StrFormat("the request has %d tokens, and the cache %d",
                                                      TotalTokens(request), cache_tokens_));
  }
  waiting_.push_back(std::move(request));
  return absl::OkStatus();
}

// A sequence gets all the entries and graphs that it may need, so none runs out of memory half-way.
void Scheduler::Admit(std::vector<Answer>& ended) {
  while (!waiting_.empty() && running_.size() < most_running_) {
    const Request& request = waiting_.front();
    const auto entries = static_cast<int32_t>(TotalTokens(request));
    std::map<int32_t, int32_t> taken;
    for (const Sequence& sequence : running_) taken[sequence.first_entry] = sequence.entries;
    int32_t first = Model::kReservedEntries;
    for (const auto& [start, count] : taken) {
      if (start - first >= entries) break;
      first = start + count;
    }
    const int64_t room = std::min(cache_tokens_, kMaxSequences * model_.config().positions);
    if (first + entries > Model::kReservedEntries + room) return;

    auto rows = static_cast<int64_t>(request.prompt.size());
    int32_t end = first + entries;
    for (const Sequence& sequence : running_) {
      const auto length = static_cast<int64_t>(sequence.answer.request.prompt.size());
      rows += std::max<int64_t>(length - sequence.cached, 1);
      end = std::max(end, sequence.first_entry + sequence.entries);
    }
    const absl::Status status = request.max_tokens > 0
                                    ? model_.Reserve(std::min<int64_t>(rows, kMaxRows), end)
                                    : absl::OkStatus();
    const bool must_wait = absl::IsResourceExhausted(status) && !running_.empty();
    most_running_ = must_wait ? running_.size() : kMaxSequences;
    if (must_wait) return;

    Answer answer{std::move(waiting_.front()), status};
    waiting_.pop_front();
    if (answer.status.ok() && answer.request.max_tokens > 0) {
      running_.push_back({std::move(answer), first, entries});
    } else {
      ended.push_back(std::move(answer));
    }
  }
}

std::vector<Answer> Scheduler::Step() {
  std::vector<Answer> ended;
  Admit(ended);
  if (running_.empty()) return ended;

  // Prompts are read in the order of arrival, so the sequences that have read theirs come first.
  std::vector<Row> rows;
  std::vector<Draw> draws;
  for (Sequence& sequence : running_) {
    const Request& request = sequence.answer.request;
    const std::vector<int32_t>& drawn = sequence.answer.tokens;
    const auto known = static_cast<int32_t>(request.prompt.size() + drawn.size());
    int32_t position = sequence.cached;
    for (; position < known && rows.size() < kMaxRows; ++position) {
      const int32_t token = drawn.empty() ? request.prompt[position] : drawn.back();
      rows.push_back({token, position, sequence.cached, sequence.first_entry});
    }
    sequence.cached = position;
    if (position < known) break;
    const uint64_t seed = (uint64_t{request.seed} << 32) + position;
    draws.push_back({static_cast<int32_t>(rows.size() - 1), request.temperature, seed});
  }

  const absl::StatusOr<std::vector<int32_t>> tokens = model_.Step(rows, draws);
  if (!tokens.ok()) {
    for (Sequence& sequence : std::exchange(running_, {})) {
      ended.emplace_back(std::move(sequence.answer)).status = tokens.status();
    }
    return ended;
  }
  auto sequence = running_.begin();
  for (const int32_t token : *tokens) {
    Answer& answer = sequence->answer;
    const bool is_end = token == model_.config().end_token;
    if (!is_end) answer.tokens.push_back(token);
    if (is_end || static_cast<int64_t>(answer.tokens.size()) == answer.request.max_tokens) {
      ended.push_back(std::move(answer));
      sequence = running_.erase(sequence);
    } else {
      ++sequence;
    }
  }
  return ended;
}

}  // namespace server
