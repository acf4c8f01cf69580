#include "common_runtime/runtime/pinned_pools.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common_runtime/allocator/memory_pool.h"
#include "common_runtime/allocator/pinned_allocator.h"
#include "stream_executor/allocator.h"
#include "stream_executor/allocator_adaptor.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/base/weak_list.h"
#include "stream_executor/executor.h"
#include "stream_executor/out_of_memory.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"

namespace sluice::internal {

// Shows one card's pool with the figures of all the cards' together, as the limit is.
class PinnedPools::Member final : public AllocatorAdaptor {
 public:
  Member(const std::shared_ptr<MemoryPool>& pool, std::shared_ptr<WeakList<MemoryPool>> pools)
      : AllocatorAdaptor(pool, "the pinned allocator (gpu_host_mem_limit_in_mb)"),
        own_(*pool),
        pools_(std::move(pools)) {}

 private:
  absl::StatusOr<Allocation> DoAllocate(const Request& request, Stream& stream) override {
    absl::StatusOr<Allocation> allocation = AllocatorAdaptor::DoAllocate(request, stream);
    // Without the pool's own report, this allocator writes one.
    const bool is_refused = GetOutOfMemoryReport(allocation.status()).has_value();
    return is_refused ? absl::ResourceExhaustedError("nothing fits") : allocation;
  }

  absl::Status DoSetLimit(uint64_t /*bytes*/) override {
    return absl::UnimplementedError(
        "the limit of pinned memory is set by gpu_host_mem_limit_in_mb");
  }

  absl::Status DoResetPeaks() override {
    for (const auto& pool : pools_->Live()) SLUICE_RETURN_IF_ERROR(pool->ResetPeaks());
    return absl::OkStatus();
  }

  Shortage GetShortage() override {
    Shortage shortage;
    for (const auto& pool : pools_->Live()) shortage.pending_bytes += FreeRegionBytes(*pool);
    return shortage;
  }

  AllocatorStats GetStats() override {
    const MemoryPool::SourceStats source = own_.source_stats();
    AllocatorStats all{.pool_bytes = source.held_bytes, .peak_pool_bytes = source.peak_held_bytes};
    for (const auto& pool : pools_->Live()) {
      const AllocatorStats each = pool->stats();
      all.limit_bytes = each.limit_bytes;
      all.allocations += each.allocations;
      all.bytes_in_use += each.bytes_in_use;
      all.peak_bytes_in_use =
          std::min(all.peak_bytes_in_use + each.peak_bytes_in_use, all.peak_pool_bytes);
      all.largest_allocation_bytes =
          std::max(all.largest_allocation_bytes, each.largest_allocation_bytes);
      if (&pool->executor() == &executor())
        all.largest_free_block_bytes = each.largest_free_block_bytes;
    }
    return all;
  }

  MemoryPool& own_;
  const std::shared_ptr<WeakList<MemoryPool>> pools_;
};

PinnedPools::PinnedPools(uint64_t limit_bytes, bool has_several_cards)
    : limit_bytes_(limit_bytes),
      pools_(has_several_cards ? std::make_shared<WeakList<MemoryPool>>() : nullptr) {}

absl::StatusOr<std::shared_ptr<Allocator>> PinnedPools::For(Executor& executor) {
  SLUICE_RETURN_IF_ERROR(RefuseAfterFork("GetPinnedAllocator"));
  MutexLock lock(mutex_);
  std::shared_ptr<Allocator>& allocator = allocators_[&executor];
  if (allocator != nullptr) return allocator;
  if (pools_ == nullptr) return allocator = NewPinnedPool(executor, {.limit_bytes = limit_bytes_});
  const std::vector<std::shared_ptr<MemoryPool>> others = pools_->Live();
  const std::shared_ptr<MemoryPool> pool = NewPinnedPool(
      executor, {.limit_bytes = limit_bytes_}, others.empty() ? nullptr : others.front().get());
  pools_->Add(pool);
  return allocator = ShareUnlessForked<Member>(pool, pools_);
}

}  // namespace sluice::internal
