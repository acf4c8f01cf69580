// The three public allocators that are a pool: paged, pinned and unified.
#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "common_runtime/allocator/memory_pool.h"
#include "common_runtime/allocator/paged/backing.h"
#include "common_runtime/allocator/paged/page_backing.h"
#include "common_runtime/allocator/paged/page_source.h"
#include "common_runtime/allocator/paged/pool.h"
#include "common_runtime/allocator/paged/region_backing.h"
#include "common_runtime/allocator/paged_allocator.h"
#include "common_runtime/allocator/pinned_allocator.h"
#include "common_runtime/allocator/sub_allocator.h"
#include "common_runtime/allocator/unified_allocator.h"
#include "stream_executor/allocator.h"
#include "stream_executor/base/caller.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/base/physical_memory.h"
#include "stream_executor/core/device/device_link.h"
#include "stream_executor/core/executor_core.h"
#include "stream_executor/device_description.h"
#include "stream_executor/executor.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/status_macros.h"

namespace sluice {

absl::StatusOr<std::shared_ptr<Allocator>> CreatePagedAllocator(Executor& executor,
                                                                const PagedOptions& options) {
  return CreateMemoryPool(executor, options);
}

absl::StatusOr<std::shared_ptr<MemoryPool>> CreateMemoryPool(Executor& executor,
                                                             const PagedOptions& options) {
  return internal::NewDevicePool(executor, options, /*is_exportable=*/false);
}

absl::StatusOr<std::shared_ptr<MemoryPool>> internal::NewDevicePool(Executor& executor,
                                                                    const PagedOptions& options,
                                                                    bool is_exportable) {
  constexpr char kName[] = "the paged allocator";
  SLUICE_RETURN_IF_ERROR(CheckCaller("CreatePagedAllocator"));
  const uint64_t card_bytes = std::min(executor.description().memory_bytes, kLargestPoolBytes);
  if (options.headroom_bytes >= card_bytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("PagedOptions::headroom_bytes is ", FormatBytes(options.headroom_bytes),
                     ", which leaves nothing of the card's ", FormatBytes(card_bytes)));
  }
  const uint64_t limit =
      options.limit_bytes == 0 ? card_bytes : std::min(options.limit_bytes, card_bytes);
  auto new_source = [&] { return std::make_shared<PageSource>(limit, options.headroom_bytes); };
  // Destroyed pools may have addresses to give back.
  ExecutorCore& parts = CoreOf(executor);
  parts.reclaimer.Poll();
  auto backing = NewPageBacking(executor, new_source(), std::min(options.largest_page_bytes, limit),
                                kName, is_exportable);
  if (!backing.ok()) {
    // Each status code is a topic, so that a harmless cause does not hide a later, graver one.
    parts.device.WarnOnce(
        absl::StrCat("plain regions: ", backing.status().code()),
        absl::StrCat("the paged allocator falls back to plain regions, which cannot "
                     "be stitched and so fragment more: ",
                     backing.status().message()));
    backing = NewRegionBacking(SubAllocator::Create(executor, MemoryKind::kDevice), new_source());
  }
  return NewPool(*std::move(backing),
                 {.name = kName,
                  .prefers_waiting = options.cross_stream_reuse == CrossStreamReuse::kBehindWait});
}

uint64_t internal::DefaultPinnedLimitBytes() { return PhysicalMemoryBytes() / 4; }

std::shared_ptr<MemoryPool> internal::NewPinnedPool(Executor& executor, PinnedOptions options,
                                                    MemoryPool* sibling) {
  const uint64_t limit = options.limit_bytes != 0 ? options.limit_bytes : DefaultPinnedLimitBytes();
  return NewPool(
      NewRegionBacking(
          SubAllocator::Create(executor, MemoryKind::kPinned, std::move(options.visitors)),
          sibling != nullptr ? BackingOf(*sibling).shared_source()
                             : std::make_shared<PageSource>(std::min(limit, kLargestPoolBytes))),
      {.name = "the pinned allocator"});
}

uint64_t internal::FreeRegionBytes(MemoryPool& pinned_pool) { return FreeUnitBytes(pinned_pool); }

absl::StatusOr<std::shared_ptr<Allocator>> CreatePinnedAllocator(Executor& executor,
                                                                 PinnedOptions options) {
  SLUICE_RETURN_IF_ERROR(internal::RefuseAfterFork("CreatePinnedAllocator"));
  return internal::NewPinnedPool(executor, std::move(options));
}

absl::StatusOr<std::shared_ptr<Allocator>> CreateUnifiedAllocator(Executor& executor,
                                                                  const UnifiedOptions& options) {
  SLUICE_ASSIGN_OR_RETURN(const MemoryInfo card, executor.GetMemoryInfo());
  const uint64_t limit = options.limit_bytes != 0 ? options.limit_bytes : card.free_bytes;
  return internal::NewPool(
      internal::NewRegionBacking(
          SubAllocator::Create(executor, MemoryKind::kUnified),
          std::make_shared<internal::PageSource>(std::min(limit, internal::kLargestPoolBytes))),
      {.name = "the unified allocator"});
}

}  // namespace sluice
