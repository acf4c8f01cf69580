#include "common_runtime/allocator/async_allocator.h"

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common_runtime/allocator/accounts.h"
#include "common_runtime/allocator/address_range.h"
#include "common_runtime/allocator/aligner.h"
#include "common_runtime/allocator/free_queue.h"
#include "stream_executor/allocator.h"
#include "stream_executor/backend.h"
#include "stream_executor/executor.h"
#include "stream_executor/internal/caller.h"
#include "stream_executor/internal/device.h"
#include "stream_executor/internal/fork.h"
#include "stream_executor/internal/messages.h"
#include "stream_executor/internal/timeline.h"
#include "stream_executor/memory_kind.h"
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
    ReleaseAfter(internal::DeviceOf(executor()).timelines().Now(), accounts_.stats().pool_bytes,
                 [pool = std::move(pool_), frees = std::move(frees_), leftovers] {
                   for (void* address : leftovers) {
                     const absl::StatusOr<StreamPoint> freed = frees.Enqueue(
                         {}, [&](StreamBackend& stream) { return pool->Free(address, stream); });
                     internal::LogIfError("Freeing a raw block",
                                          freed.ok() ? freed->Wait() : freed.status());
                   }
                 });
  }

 private:
  absl::StatusOr<Allocation> DoAllocate(const Request& request, Stream& stream) override {
    const uint64_t bytes = internal::Aligner::PaddedBytes(request.bytes, request.options.alignment);
    if (!accounts_.Admit(bytes)) return absl::ResourceExhaustedError("over the limit");
    const absl::StatusOr<void*> address = pool_->Allocate(bytes, stream.backend());
    accounts_.Settle(bytes, address.ok());
    ReadPoolBytes();
    SLUICE_RETURN_IF_ERROR(address.status());
    return Allocation{
        aligner_.Align({internal::ToAddress(*address), bytes}, request.options.alignment),
        stream.Now()};
  }

  absl::Status DoDeallocate(void* address, uint64_t bytes, const StreamPoints& last_uses) override {
    const AddressRange block = aligner_.Remove(address, bytes);
    accounts_.Refund(block.bytes);
    internal::DeviceOf(executor()).NotifyOfRelease(address, bytes);
    return frees_
        .Enqueue(last_uses,
                 [&](StreamBackend& stream) {
                   return pool_->Free(internal::ToPointer(block.start), stream);
                 })
        .status();
  }

  absl::Status DoTrim() override {
    for (const StreamPoint point : internal::DeviceOf(executor()).timelines().Now()) {
      SLUICE_RETURN_IF_ERROR(ShowFinishedFrees(*internal::TimelineOf(point)));
    }
    SLUICE_RETURN_IF_ERROR(pool_->Trim());
    ReadPoolBytes();
    return absl::OkStatus();
  }

  // The driver keeps a freed block until a synchronisation has seen the free; a query does not
  // count. So this waits, but only for an event that is complete already.
  absl::Status ShowFinishedFrees(internal::Timeline& timeline) {
    SLUICE_ASSIGN_OR_RETURN(const auto event, executor().backend().CreateEvent(/*timing=*/false));
    SLUICE_RETURN_IF_ERROR(
        timeline.TryEnqueue([&](StreamBackend& stream) { return stream.Record(*event); }).status());
    SLUICE_ASSIGN_OR_RETURN(const bool complete, event->IsComplete());
    return complete ? event->Synchronize() : absl::OkStatus();
  }

  AllocatorStats GetStats() override { return accounts_.stats(); }

  // After each call that can change it, since GetStats may not call the driver.
  void ReadPoolBytes() {
    if (const absl::StatusOr<uint64_t> held = pool_->HeldBytes(); held.ok()) {
      accounts_.SetPoolBytes(*held);
    }
  }

  std::unique_ptr<MemoryPoolBackend> pool_;
  internal::FreeQueue frees_;
  internal::Accounts accounts_;
  internal::Aligner aligner_;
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
