// The allocators that --allocator can name.

#pragma once

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "stream_executor/allocator.h"
#include "stream_executor/executor.h"

namespace sluice::cli {

struct AllocatorChoice {
  absl::string_view name;
  // An allocator of device memory that takes it as needed, up to the limit.
  absl::StatusOr<std::shared_ptr<Allocator>> (*create)(Executor& executor, uint64_t limit_bytes);
};

absl::Span<const AllocatorChoice> AllocatorChoices();

}  // namespace sluice::cli
