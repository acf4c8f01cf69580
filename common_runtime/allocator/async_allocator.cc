#include "common_runtime/allocator/async_allocator.h"

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common_runtime/allocator/support/accounts.h"
#include "common_runtime/allocator/support/aligner.h"
#include "stream_executor/allocator.h"
#include "stream_executor/backend.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/caller.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/base/mutex.h"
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

class AsyncAllocator final : public Allocator {
 public:
  AsyncAllocator(Executor& executor, std::unique_ptr<MemoryPoolBackend> pool,
                 internal::FreeQueue frees, uint64_t limit_bytes)
      : Allocator(executor, MemoryKind::kDevice, "the async allocator"),
        pool_(std::move(pool)),
        frees_(std::move(frees)),
        accounts_(limit_bytes) {}

  ~AsyncAllocator() override {
    std::vector<void*> leftovers;
    for (const auto& [address, bytes] : TakeRawBlocks()) {
      leftovers.push_back(internal::ToPointer(aligner_.Remove(address, bytes).start));
    }
    // Raw blocks that were never freed may be in use on any of this device's streams.
    StreamPoints uses =
        leftovers.empty() ? std::move(last_frees_) : internal::PointsOfEveryStream(executor());
    dropped().ReleaseAfter(
        std::move(uses), accounts_.stats().pool_bytes,
        [pool = std::move(pool_), frees = std::move(frees_), leftovers] {
          for (void* address : leftovers) {
            const auto freed = frees.Enqueue(
                address, {}, [&](StreamBackend& stream) { return pool->Free(address, stream); });
            internal::LogIfError("Freeing a raw block", freed.ok()
                                                            ? freed->value_or(StreamPoint()).Wait()
                                                            : freed.status());
          }
        });
  }

 private:
  absl::StatusOr<Allocation> DoAllocate(const Request& request, Stream& stream) override {
    const uint64_t bytes = internal::Aligner::PaddedBytes(request.bytes, request.options.alignment);
    if (!accounts_.Admit(bytes)) return absl::ResourceExhaustedError("over the limit");
    const absl::StatusOr<void*> address = TakeFromPool(bytes, stream);
    accounts_.Settle(bytes, address.ok());
    ReadPoolBytes();
    SLUICE_RETURN_IF_ERROR(address.status());
    return Allocation{
        aligner_.Align({internal::ToAddress(*address), bytes}, request.options.alignment),
        stream.Now()};
  }

  absl::StatusOr<void*> TakeFromPool(uint64_t bytes, Stream& stream) {
    absl::StatusOr<void*> address;
    SLUICE_RETURN_IF_ERROR(internal::RetryMakingRoom(
        executor(), kind(),
        [&] { return (address = pool_->Allocate(bytes, stream.backend())).status(); },
        [&] { return internal::Shortfall{.bytes = bytes, .awaits_uses = true}; }));
    return address;
  }

  absl::Status DoDeallocate(void* address, uint64_t bytes, const StreamPoints& last_uses) override {
    const AddressRange block = aligner_.Remove(address, bytes);
    accounts_.Refund(block.bytes);
    dropped().NotifyOfRelease(address, bytes);
    auto free_block = [&](StreamBackend& stream) {
      return pool_->Free(internal::ToPointer(block.start), stream);
    };
    const auto freed = frees_.Enqueue(address, last_uses, free_block);
    const std::optional<StreamPoint> end = freed.value_or(std::nullopt);
    internal::MutexLock lock(mutex_);
    for (const StreamPoint use : end.has_value() ? StreamPoints{*end} : last_uses) {
      internal::KeepLatest(last_frees_, use);
    }
    return freed.status();
  }

  absl::Status DoTrim() override {
    for (const StreamPoint point : internal::PointsOfEveryStream(executor())) {
      SLUICE_RETURN_IF_ERROR(ShowFinishedFrees(point));
    }
    SLUICE_RETURN_IF_ERROR(pool_->Trim());
    ReadPoolBytes();
    return absl::OkStatus();
  }

  // The driver keeps a freed block until a synchronisation has seen the free; a query does not
  // count. So this waits, but only for an event that is complete already.
  absl::Status ShowFinishedFrees(StreamPoint point) {
    SLUICE_ASSIGN_OR_RETURN(const auto event, executor().backend().CreateEvent(/*timing=*/false));
    SLUICE_RETURN_IF_ERROR(internal::TryEnqueueOnStreamOf(point, [&](StreamBackend& stream) {
                             return stream.Record(*event);
                           }).status());
    SLUICE_ASSIGN_OR_RETURN(const bool complete, event->IsComplete());
    return complete ? event->Synchronize() : absl::OkStatus();
  }

  absl::Status DoSetLimit(uint64_t bytes) override {
    accounts_.SetLimit(bytes);
    return absl::OkStatus();
  }

  absl::Status DoResetPeaks() override {
    accounts_.ResetPeaks();
    return absl::OkStatus();
  }

  AllocatorStats GetStats() override { return accounts_.stats(); }

  // After each call that can change it, since GetStats may not call the driver.
  void ReadPoolBytes() {
    if (const absl::StatusOr<uint64_t> held = pool_->HeldBytes(); held.ok()) {
      accounts_.SetPoolBytes(*held);
    }
  }

  internal::DroppedMemory dropped() const { return internal::DroppedMemory(executor()); }

  std::unique_ptr<MemoryPoolBackend> pool_;
  internal::FreeQueue frees_;
  internal::Accounts accounts_;
  internal::Aligner aligner_;
  internal::Mutex mutex_;
  StreamPoints last_frees_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

absl::StatusOr<std::shared_ptr<Allocator>> CreateAsyncAllocator(Executor& executor,
                                                                const AsyncOptions& options) {
  SLUICE_RETURN_IF_ERROR(internal::CheckCaller("CreateAsyncAllocator"));
  SLUICE_ASSIGN_OR_RETURN(auto pool, executor.backend().CreateMemoryPool());
  SLUICE_ASSIGN_OR_RETURN(auto frees, internal::FreeQueue::Create(executor));
  return internal::ShareUnlessForked<AsyncAllocator>(
      executor, std::move(pool), std::move(frees),
      internal::LimitOrCard(options.limit_bytes, executor));
}

}  // namespace sluice
