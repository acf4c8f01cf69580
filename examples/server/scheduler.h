// Batches requests of any lengths. Each step takes the newest token of every running sequence, and
// fills the rest of its rows with prompts. A request joins as soon as there is room for it.

#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <list>
#include <vector>

#include "absl/status/status.h"
#include "examples/server/kernels.h"
#include "examples/server/model.h"

namespace server {

struct Request {
  // The caller's own name for it.
  int64_t id = 0;
  std::vector<int32_t> prompt;
  // It ends sooner at the model's end token, or at its last position.
  int64_t max_tokens = 0;
  float temperature = 0;
  uint32_t seed = 0;
};

struct Answer {
  Request request;
  absl::Status status;
  std::vector<int32_t> tokens;
};

// It is for one thread at a time.
class Scheduler {
 public:
  // The running requests have at most `cache_tokens` tokens, counting those to come.
  Scheduler(Model& model, int64_t cache_tokens) : model_(model), cache_tokens_(cache_tokens) {}

  // InvalidArgument for a request that could never run.
  absl::Status Submit(Request request);
  bool is_idle() const { return waiting_.empty() && running_.empty(); }
  // Runs one step, and returns the requests that have ended. If the step fails, those in it end.
  std::vector<Answer> Step();

 private:
  struct Sequence {
    Answer answer;
    // Its part of the cache, of which it has filled the first `cached` entries.
    int32_t first_entry = 0;
    int32_t entries = 0;
    int32_t cached = 0;
  };

  void Admit(std::vector<Answer>& ended);

  Model& model_;
  const int64_t cache_tokens_;
  std::deque<Request> waiting_;
  // In the order of their arrival.
  std::list<Sequence> running_;
  // It is lower while the next request waits for the memory of one that runs.
  size_t most_running_ = kMaxSequences;
};

}  // namespace server
