#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "stream_executor/executor.h"

namespace sluice::checker {

// Makes at least `operations` correct calls of every sort that the checker keeps a record of: on
// streams, events, graphs and buffers that come and go, and on random slices of a buffer that
// stays. Returns the heap's size after each tenth of them, with the device idle.
absl::StatusOr<std::vector<int64_t>> Churn(Executor& executor, int64_t operations);

}  // namespace sluice::checker
