#include "tools/cli/allocators.h"

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common_runtime/allocator/async_allocator.h"
#include "common_runtime/allocator/bfc_allocator.h"
#include "common_runtime/allocator/paged_allocator.h"
#include "common_runtime/allocator/passthrough_allocator.h"
#include "common_runtime/trace/replay.h"
#include "common_runtime/trace/trace.h"
#include "stream_executor/allocator.h"
#include "stream_executor/executor.h"
#include "stream_executor/status_macros.h"

namespace sluice::cli {
namespace {

absl::StatusOr<std::shared_ptr<Allocator>> CreateBfc(Executor& executor, uint64_t limit_bytes) {
  return CreateBfcAllocator(executor, {.limit_bytes = limit_bytes, .allow_growth = true});
}

absl::StatusOr<std::shared_ptr<Allocator>> CreatePaged(Executor& executor, uint64_t limit_bytes) {
  return CreatePagedAllocator(executor, {.limit_bytes = limit_bytes});
}

absl::StatusOr<std::shared_ptr<Allocator>> CreateAsync(Executor& executor, uint64_t limit_bytes) {
  return CreateAsyncAllocator(executor, {.limit_bytes = limit_bytes});
}

absl::StatusOr<std::shared_ptr<Allocator>> CreatePassthrough(Executor& executor,
                                                             uint64_t limit_bytes) {
  return CreatePassthroughAllocator(executor, {.limit_bytes = limit_bytes});
}

constexpr AllocatorChoice kChoices[] = {
    {"paged", CreatePaged},
    {"bfc", CreateBfc},
    {"async", CreateAsync, /*defers_to_driver=*/true},
    {"passthrough", CreatePassthrough, /*defers_to_driver=*/true},
};

}  // namespace

absl::StatusOr<ReplayResult> AllocatorChoice::Replay(const Trace& trace, Executor& executor,
                                                     uint64_t limit_bytes,
                                                     const ReplayOptions& options) const {
  SLUICE_ASSIGN_OR_RETURN(std::shared_ptr<Allocator> allocator, create(executor, limit_bytes));
  absl::StatusOr<ReplayResult> result = sluice::Replay(trace, *allocator, options);
  allocator.reset();
  if (result.ok()) SLUICE_RETURN_IF_ERROR(executor.Synchronize());
  return result;
}

absl::Span<const AllocatorChoice> AllocatorChoices() { return kChoices; }

}  // namespace sluice::cli
