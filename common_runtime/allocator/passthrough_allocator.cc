#include "common_runtime/allocator/passthrough_allocator.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common_runtime/allocator/support/accounts.h"
#include "common_runtime/allocator/support/aligner.h"
#include "stream_executor/allocator.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/executor.h"
#include "stream_executor/library/memory/dropped_memory.h"
#include "stream_executor/library/memory/stream_order.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/out_of_memory.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"
#include "stream_executor/stream_point.h"

namespace sluice {
namespace {

using internal::AddressRange;

class PassthroughAllocator final : public Allocator {
 public:
  PassthroughAllocator(Executor& executor, uint64_t limit_bytes)
      : Allocator(executor, MemoryKind::kDevice, "the passthrough allocator"),
        in_use_(UINT64_MAX),
        held_(std::make_shared<internal::Accounts>(limit_bytes)) {}

  ~PassthroughAllocator() override {
    for (const auto& [address, bytes] : TakeRawBlocks()) {
      DoDeallocate(address, bytes, internal::PointsOfEveryStream(executor())).IgnoreError();
    }
  }

 private:
  absl::StatusOr<Allocation> DoAllocate(const Request& request, Stream& /*stream*/) override {
    const uint64_t bytes = internal::Aligner::PaddedBytes(request.bytes, request.options.alignment);
    dropped().Poll();
    absl::StatusOr<void*> address;
    const absl::Status status = internal::RetryMakingRoom(
        executor(), kind(), [&] { return (address = TakeFromDriver(bytes)).status(); },
        [&] {
          const AllocatorStats now = GetStats();
          const bool is_within_limit = bytes + now.bytes_in_use <= now.limit_bytes;
          return is_within_limit ? std::optional(internal::Shortfall{bytes}) : std::nullopt;
        });
    if (absl::IsResourceExhausted(status) && WillFit(bytes)) return internal::PendingMemoryError();
    SLUICE_RETURN_IF_ERROR(status);
    in_use_.Admit(bytes);
    in_use_.Settle(bytes, /*is_in_use=*/true);
    return Allocation{
        aligner_.Align({internal::ToAddress(*address), bytes}, request.options.alignment)};
  }

  // Whether a refused request will fit once the work that uses freed blocks has finished.
  bool WillFit(uint64_t bytes) {
    const AllocatorStats now = GetStats();
    const uint64_t pending = GetShortage().pending_bytes;
    const auto card = executor().backend().GetMemoryInfo();
    return pending > 0 && bytes + now.bytes_in_use <= now.limit_bytes && card.ok() &&
           bytes <= card->free_bytes + pending;
  }

  absl::StatusOr<void*> TakeFromDriver(uint64_t bytes) {
    if (!held_->Admit(bytes)) return absl::ResourceExhaustedError("over the limit");
    absl::StatusOr<void*> address = dropped().AllocateExactRegion(kind(), bytes);
    held_->Settle(bytes, address.ok());
    return address;
  }

  absl::Status DoDeallocate(void* address, uint64_t bytes, const StreamPoints& last_uses) override {
    const AddressRange region = aligner_.Remove(address, bytes);
    in_use_.Refund(region.bytes);
    auto recycle = [memory = dropped(), held = held_, region] {
      memory.Recycle(MemoryKind::kDevice, internal::ToPointer(region.start), region.bytes,
                     [held, region] { held->Refund(region.bytes); });
    };
    dropped().ReleaseAfter(last_uses, region.bytes, std::move(recycle));
    return absl::OkStatus();
  }

  absl::Status DoTrim() override {
    dropped().ReleasePassed();
    return absl::OkStatus();
  }

  absl::Status DoSetLimit(uint64_t bytes) override {
    held_->SetLimit(bytes);
    return absl::OkStatus();
  }

  absl::Status DoResetPeaks() override {
    in_use_.ResetPeaks();
    held_->ResetPeaks();
    return absl::OkStatus();
  }

  AllocatorStats GetStats() override {
    AllocatorStats stats = in_use_.stats();
    const AllocatorStats held = held_->stats();
    stats.limit_bytes = held.limit_bytes;
    stats.pool_bytes = held.bytes_in_use;
    stats.peak_pool_bytes = held.peak_bytes_in_use;
    return stats;
  }

  Shortage GetShortage() override {
    const AllocatorStats now = GetStats();
    return {.pending_bytes = now.pool_bytes - std::min(now.pool_bytes, now.bytes_in_use)};
  }

  internal::DroppedMemory dropped() const { return internal::DroppedMemory(executor()); }

  internal::Accounts in_use_;
  // Also counts freed blocks until the driver or another request has them, which may be after this
  // object is gone.
  const std::shared_ptr<internal::Accounts> held_;
  internal::Aligner aligner_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<Allocator>> CreatePassthroughAllocator(
    Executor& executor, const PassthroughOptions& options) {
  SLUICE_RETURN_IF_ERROR(internal::RefuseAfterFork("CreatePassthroughAllocator"));
  return internal::ShareUnlessForked<PassthroughAllocator>(
      executor, internal::LimitOrCard(options.limit_bytes, executor));
}

}  // namespace sluice
