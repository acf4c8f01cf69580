#include "common_runtime/allocator/guard_allocator.h"

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common_runtime/allocator/debug/guard_checker.h"
#include "common_runtime/allocator/support/fill_block.h"
#include "stream_executor/allocator.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/caller.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/library/memory/dropped_memory.h"
#include "stream_executor/library/memory/stream_order.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"
#include "stream_executor/stream_point.h"

namespace sluice {

using internal::GuardedBlock;
using internal::MutexLock;

class GuardAllocator::Impl final : public GuardAllocator {
 public:
  Impl(std::shared_ptr<Allocator> inner, std::unique_ptr<internal::GuardChecker> checker)
      : GuardAllocator(std::move(inner)), checker_(std::move(checker)) {}

  ~Impl() override {
    StreamPoints copies = checker_->LastCopies();
    dropped().ReleaseAfter(std::move(copies), /*bytes=*/0,
                           [checker = std::move(checker_)]() mutable { checker.reset(); });
  }

  absl::Status Check() override {
    SLUICE_RETURN_IF_ERROR(internal::CheckCaller("Check"));
    dropped().RunDeferred();
    SLUICE_RETURN_IF_ERROR(SnapshotLiveBlocks());
    for (const StreamPoint point : internal::PointsOfEveryStream(executor())) {
      SLUICE_RETURN_IF_ERROR(point.Wait());
    }
    SLUICE_RETURN_IF_ERROR(checker_->Compare());
    return checker_->TakeDamage();
  }

 private:
  struct Live {
    GuardedBlock block;
    void* inner_address = nullptr;
    // After Check's copy of its guards, which the block must outlast.
    StreamPoint checked;
  };

  absl::StatusOr<Allocation> DoAllocate(const Request& request, Stream& stream) override {
    SLUICE_RETURN_IF_ERROR(checker_->Compare());
    // A whole alignment in front keeps the block aligned.
    Request padded = request;
    padded.bytes += request.options.alignment + internal::kGuardBytes;
    SLUICE_ASSIGN_OR_RETURN(const Allocation inner, AllocatorAdaptor::DoAllocate(padded, stream));
    const GuardedBlock block{
        {internal::ToAddress(inner.address) + request.options.alignment, request.bytes},
        request.location,
        internal::CountDiscards(executor(), inner.address)};

    absl::StatusOr<StreamPoint> ready =
        internal::FillNewBlock(block.before(), internal::kGuardValue, kind(), stream);
    if (ready.ok()) {
      ready = internal::FillNewBlock(block.after(), internal::kGuardValue, kind(), stream);
    }
    if (!ready.ok()) {
      AllocatorAdaptor::DoDeallocate(inner.address, padded.bytes, {stream.Now()}).IgnoreError();
      return ready.status();
    }
    void* address = internal::ToPointer(block.range.start);
    MutexLock lock(mutex_);
    live_[address] = {block, inner.address};
    return Allocation{address, *ready};
  }

  absl::Status DoDeallocate(void* address, uint64_t bytes, const StreamPoints& last_uses) override {
    Live live;
    {
      MutexLock lock(mutex_);
      live = live_.extract(address).mapped();
    }
    StreamPoints uses = last_uses;
    if (!live.checked.IsKnownToHavePassed()) uses.push_back(live.checked);
    const auto copied = checker_->Snapshot(live.block, uses);
    if (const std::optional<StreamPoint> end = copied.value_or(std::nullopt)) uses = {*end};
    absl::Status status = copied.status();
    status.Update(AllocatorAdaptor::DoDeallocate(live.inner_address, bytes, uses));
    status.Update(checker_->Compare());
    return status;
  }

  absl::Status SnapshotLiveBlocks() {
    MutexLock lock(mutex_);
    const StreamPoints everything = internal::PointsOfEveryStream(executor());
    for (auto& [address, live] : live_) {
      SLUICE_ASSIGN_OR_RETURN(const auto end, checker_->Snapshot(live.block, everything));
      live.checked = end.value_or(live.checked);
    }
    return absl::OkStatus();
  }

  internal::DroppedMemory dropped() const { return internal::DroppedMemory(executor()); }

  std::unique_ptr<internal::GuardChecker> checker_;
  internal::Mutex mutex_;
  absl::flat_hash_map<void*, Live> live_ ABSL_GUARDED_BY(mutex_);
};

absl::StatusOr<std::shared_ptr<GuardAllocator>> CreateGuardAllocator(
    std::shared_ptr<Allocator> inner) {
  if (inner == nullptr) return absl::InvalidArgumentError("the inner allocator is null");
  SLUICE_ASSIGN_OR_RETURN(auto checker, internal::GuardChecker::Create(inner->executor()));
  return internal::ShareUnlessForked<GuardAllocator::Impl>(std::move(inner), std::move(checker));
}

}  // namespace sluice
