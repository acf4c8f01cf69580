#include "tools/cli/allocators.h"

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common_runtime/allocator/bfc_allocator.h"
#include "common_runtime/allocator/sub_allocator.h"
#include "stream_executor/allocator.h"
#include "stream_executor/executor.h"
#include "stream_executor/memory_kind.h"

namespace sluice::cli {
namespace {

absl::StatusOr<std::shared_ptr<Allocator>> CreateBfc(Executor& executor, uint64_t limit_bytes) {
  return BfcAllocator::Create(SubAllocator::Create(executor, MemoryKind::kDevice),
                              {.limit_bytes = limit_bytes, .allow_growth = true});
}

constexpr AllocatorChoice kChoices[] = {
    {"bfc", CreateBfc},
};

}  // namespace

absl::Span<const AllocatorChoice> AllocatorChoices() { return kChoices; }

}  // namespace sluice::cli
