#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "stream_executor/allocator.h"

namespace sluice {

struct BudgetOptions {
  // For messages, and the tag of its untagged blocks in the pool's reports. Required.
  std::string name;
  // The most that may be in use. Required.
  uint64_t limit_bytes = 0;
};

// A share of `pool` with a limit and statistics of its own, in requested bytes: one for each model
// or tenant. It reserves nothing, so what one budget frees another can use, and limits may add up
// to more than the pool. Trim trims the pool.
absl::StatusOr<std::shared_ptr<Allocator>> CreateBudgetAllocator(std::shared_ptr<Allocator> pool,
                                                                 const BudgetOptions& options);

}  // namespace sluice
