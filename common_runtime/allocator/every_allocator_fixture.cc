// The allocators that the allocators' suite runs on.

#include "common_runtime/allocator/every_allocator_fixture.h"

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "common_runtime/allocator/async_allocator.h"
#include "common_runtime/allocator/bfc_allocator.h"
#include "common_runtime/allocator/budget_allocator.h"
#include "common_runtime/allocator/guard_allocator.h"
#include "common_runtime/allocator/memory_pool.h"
#include "common_runtime/allocator/nan_reset_allocator.h"
#include "common_runtime/allocator/paged/page_source.h"
#include "common_runtime/allocator/paged/pool.h"
#include "common_runtime/allocator/paged/region_backing.h"
#include "common_runtime/allocator/paged_allocator.h"
#include "common_runtime/allocator/passthrough_allocator.h"
#include "common_runtime/allocator/pinned_allocator.h"
#include "common_runtime/allocator/sub_allocator.h"
#include "common_runtime/allocator/unified_allocator.h"
#include "common_runtime/trace/recording_allocator.h"
#include "gtest/gtest.h"
#include "stream_executor/allocator.h"
#include "stream_executor/executor.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/status_macros.h"

namespace sluice::test {
namespace {

using Made = absl::StatusOr<std::shared_ptr<Allocator>>;

Made Paged(Executor& executor, uint64_t limit) { return CreatePagedAllocator(executor, {limit}); }

Made PagedBehindWait(Executor& executor, uint64_t limit) {
  return CreatePagedAllocator(
      executor, {.limit_bytes = limit, .cross_stream_reuse = CrossStreamReuse::kBehindWait});
}

// What the paged allocator is on a device with no virtual memory.
Made PagedInRegions(Executor& executor, uint64_t limit) {
  return internal::NewPool(
      internal::NewRegionBacking(SubAllocator::Create(executor, MemoryKind::kDevice),
                                 std::make_shared<internal::PageSource>(limit)),
      {"the paged allocator"});
}

// All of its pages must come from its sibling.
Made Sibling(Executor& executor, uint64_t limit) {
  std::shared_ptr<MemoryPool> first = *CreateMemoryPool(executor, {limit});
  SLUICE_ASSIGN_OR_RETURN(const auto stream, executor.CreateStream());
  SLUICE_RETURN_IF_ERROR(first->Allocate<char>(limit, *stream).status());
  SLUICE_ASSIGN_OR_RETURN(auto second, first->CreateSibling("second"));
  Allocator* const allocator = second.get();
  return std::shared_ptr<Allocator>(allocator, [first, second](Allocator*) mutable {
    first.reset();
    second.reset();
  });
}

Made Bfc(Executor& executor, uint64_t limit) {
  return CreateBfcAllocator(executor, {.limit_bytes = limit, .allow_growth = true});
}

Made Passthrough(Executor& executor, uint64_t limit) {
  return CreatePassthroughAllocator(executor, {limit});
}
Made Async(Executor& executor, uint64_t limit) { return CreateAsyncAllocator(executor, {limit}); }
Made Pinned(Executor& executor, uint64_t limit) { return CreatePinnedAllocator(executor, {limit}); }
Made Unified(Executor& executor, uint64_t limit) {
  return CreateUnifiedAllocator(executor, {limit});
}
Made Guard(Executor& executor, uint64_t limit) {
  return CreateGuardAllocator(*Paged(executor, limit));
}
Made NanReset(Executor& executor, uint64_t limit) {
  return CreateNanResetAllocator(*Paged(executor, limit));
}

Made NanResetOnGuardOnPinned(Executor& executor, uint64_t limit) {
  return CreateNanResetAllocator(*CreateGuardAllocator(*Pinned(executor, limit)));
}

Made Budget(Executor& executor, uint64_t limit) {
  return CreateBudgetAllocator(*Paged(executor, 0), {"a tenant", limit});
}
Made Recorder(Executor& executor, uint64_t limit) {
  return CreateRecordingAllocator(*Paged(executor, limit), "/dev/null");
}

INSTANTIATE_TEST_SUITE_P(, EveryAllocatorTest,
                         testing::ValuesIn(std::vector<EveryAllocatorMember>{
                             {"Paged", Paged},
                             {"PagedBehindWait", PagedBehindWait},
                             {"PagedInRegions", PagedInRegions},
                             {"Sibling", Sibling},
                             {"Bfc", Bfc, 2, 512},
                             {"Passthrough", Passthrough},
                             {"Async", Async},
                             {"Pinned", Pinned},
                             {"Unified", Unified},
                             {"Guard", Guard, 1, 767},
                             {"NanReset", NanReset},
                             {"NanResetOnGuardOnPinned", NanResetOnGuardOnPinned, 1, 767},
                             {"Budget", Budget},
                             {"Recorder", Recorder}}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace sluice::test
