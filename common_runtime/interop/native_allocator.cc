#include "common_runtime/interop/native_allocator.h"

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "absl/base/optimization.h"
#include "absl/functional/function_ref.h"
#include "absl/memory/memory.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "common_runtime/allocator/memory_pool.h"
#include "common_runtime/interop/capture.h"
#include "common_runtime/interop/foreign_streams.h"
#include "cuda.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/base/spin_lock.h"
#include "stream_executor/buffer.h"
#include "stream_executor/core/device/device_link.h"
#include "stream_executor/core/executor_core.h"
#include "stream_executor/core/graph/hold.h"
#include "stream_executor/core/memory/slot_table.h"
#include "stream_executor/core/memory/tentative_request.h"
#include "stream_executor/core/memory/tracked_blocks.h"
#include "stream_executor/core/order/timeline.h"
#include "stream_executor/core/stream_core.h"
#include "stream_executor/cuda/activation.h"
#include "stream_executor/cuda/backend/cuda_stream.h"
#include "stream_executor/cuda/call.h"
#include "stream_executor/cuda/context.h"
#include "stream_executor/cuda/driver.h"
#include "stream_executor/executor.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"

namespace sluice::internal {
namespace {

using cuda::Driver;
using StreamIdentifier = unsigned long long;  // NOLINT(google-runtime-int): the driver's type.

// Nothing says when an unannounced stream is destroyed. After this many new ones, those that have
// not been used since the last time are let go.
constexpr int kAdoptionsPerSweep = 32;
// Their pauses double from a millisecond, and so come to 63.
constexpr int kRoundsForGraphs = 6;

}  // namespace

absl::StatusOr<std::unique_ptr<NativeAllocator>> NativeAllocator::Create(Executor& executor) {
  const cuda::Context* context = cuda::ContextOwner::ContextOf(executor);
  if (context == nullptr) return cuda::NotCudaError(executor);
  SLUICE_ASSIGN_OR_RETURN(auto pool, CreateMemoryPool(executor));
  return absl::WrapUnique(new NativeAllocator(executor, *context, std::move(pool)));
}

absl::StatusOr<std::shared_ptr<NativeAllocator>> NativeAllocator::CreateSibling(
    absl::string_view name) {
  SLUICE_ASSIGN_OR_RETURN(auto pool, pool_->CreateSibling(name, {.is_long_lived = true}));
  siblings_.Add(pool);
  return absl::WrapUnique(new NativeAllocator(executor_, context_, std::move(pool)));
}

std::vector<std::shared_ptr<MemoryPool>> NativeAllocator::ListPools() {
  std::vector<std::shared_ptr<MemoryPool>> pools = siblings_.Live();
  pools.push_back(pool_);
  return pools;
}

template <typename Call>
auto NativeAllocator::WithDetached(CUstream handle, Call call)
    -> decltype(call(std::declval<Stream&>())) {
  StreamIdentifier id = 0;
  SLUICE_RETURN_IF_ERROR(context_.driver().Call(&Driver::StreamGetId, handle, &id));
  if (ABSL_PREDICT_FALSE(adoptions_since_sweep_.load(std::memory_order_relaxed) >=
                         kAdoptionsPerSweep))
    CloseUnusedStreams();
  ForeignStream& entry = streams_.FindOrAdd(handle);
  SpinLockHolder lock(entry.lock);
  entry.recently_used = true;
  if (ABSL_PREDICT_FALSE(entry.id != id || entry.detached == nullptr)) {
    SLUICE_RETURN_IF_ERROR(AdoptDetached(entry, handle, id));
  }
  return call(*entry.detached);
}

absl::StatusOr<void*> NativeAllocator::Allocate(uint64_t bytes, CUstream handle) {
  if (ABSL_PREDICT_TRUE(!DoGraphsKeepAnything())) return AllocateUnannounced(bytes, handle);
  return OutwaitGraphs(bytes, [&] { return AllocateUnannounced(bytes, handle); });
}

absl::StatusOr<void*> NativeAllocator::OutwaitGraphs(
    uint64_t bytes, absl::FunctionRef<absl::StatusOr<void*>()> attempt) {
  for (int round = 0; round < kRoundsForGraphs && DoGraphsKeepAnything(); ++round) {
    const TentativeRequest tentative;
    absl::StatusOr<void*> address = attempt();
    if (!absl::IsResourceExhausted(address.status())) return address;
    if (!DoGraphsKeepAnything() || bytes > pool_->stats().limit_bytes) break;
    // A destroyed graph may still be running.
    if (round == 1) SLUICE_RETURN_IF_ERROR(CoreOf(executor_).timelines.WaitForWholeDevice());
    std::this_thread::sleep_for(std::chrono::milliseconds(1 << round));
  }
  return attempt();
}

absl::StatusOr<void*> NativeAllocator::AllocateUnannounced(uint64_t bytes, CUstream handle) {
  // This scope does not check for a reset. After one, every stream is new, and adopting it does.
  const cuda::ScopedActivation scope(executor_);
  SLUICE_RETURN_IF_ERROR(scope.status());
  SLUICE_ASSIGN_OR_RETURN(const bool in_capture, IsInCapture(context_.driver(), handle));
  if (ABSL_PREDICT_FALSE(in_capture)) return AllocateInCapture(bytes, handle);
  return WithDetached(
      handle, [&](Stream& stream) { return pool_->AllocateRaw(bytes, stream, kOptions, kOwner); });
}

absl::Status NativeAllocator::Free(void* address, CUstream handle) {
  bool has_begun = false;
  const absl::Status status = [&]() -> absl::Status {
    const cuda::ScopedActivation scope(context_);
    SLUICE_RETURN_IF_ERROR(scope.status());
    SLUICE_ASSIGN_OR_RETURN(has_begun, IsInCapture(context_.driver(), handle));
    if (ABSL_PREDICT_FALSE(has_begun)) return FreeInCapture(address, handle);
    return WithDetached(handle, [&](Stream& stream) {
      SLUICE_RETURN_IF_ERROR(CoreOf(stream).timeline().Checkpoint());
      has_begun = true;
      return pool_->DeallocateRaw(address, stream, kOwner);
    });
  }();
  // No caller tries a free again, so the block must go although its stream could not be asked.
  if (ABSL_PREDICT_FALSE(!status.ok() && !has_begun) && !InForkedChild() &&
      tracked_.Track(address).ok()) {
    if (const std::optional<TrackedBlock> block = tracked_.Take(address)) RecordUnknownUse(*block);
  }
  return status;
}

absl::Status NativeAllocator::Sleep(Contents contents, CUstream handle) {
  if (!pool_->is_asleep()) {
    const cuda::RelaxedScope scope(context_);
    SLUICE_RETURN_IF_ERROR(scope.status());
    SLUICE_ASSIGN_OR_RETURN(const bool in_capture, IsInCapture(context_.driver(), handle));
    if (in_capture) return absl::FailedPreconditionError("Sleep: the stream is capturing");
    SLUICE_RETURN_IF_ERROR(context_.driver().Call(&Driver::StreamSynchronize, handle));
  }
  return pool_->Sleep({contents});
}

absl::Status NativeAllocator::AdoptDetached(ForeignStream& entry, CUstream handle, uint64_t id) {
  // A stream that a sweep let go, and that is named again, is not a new one.
  if (std::exchange(entry.id, id) != id) ++adoptions_since_sweep_;
  entry.detached.reset();
  SLUICE_ASSIGN_OR_RETURN(auto backend, cuda::BorrowStream(context_, handle));
  std::unique_ptr<Stream> stream = StreamCore::Create(executor_, std::move(backend));
  SLUICE_RETURN_IF_ERROR(CoreOf(*stream).timeline().Detach());
  entry.detached = std::move(stream);
  return absl::OkStatus();
}

void NativeAllocator::CloseUnusedStreams() {
  if (adoptions_since_sweep_.exchange(0) < kAdoptionsPerSweep) return;
  for (ForeignStream* entry : streams_.All()) {
    SpinLockHolder lock(entry->lock);
    if (!std::exchange(entry->recently_used, false)) entry->detached.reset();
  }
}

absl::StatusOr<void*> NativeAllocator::AllocateAnnounced(uint64_t bytes, CUstream handle) {
  SLUICE_ASSIGN_OR_RETURN(Stream * stream, AdoptAnnounced(handle));
  if (stream == nullptr) return Allocate(bytes, handle);
  return OutwaitGraphs(bytes, [&] { return pool_->AllocateRaw(bytes, *stream, kOptions, kOwner); });
}

absl::Status NativeAllocator::FreeAnnounced(void* address, CUstream handle) {
  Stream* const stream = AdoptAnnounced(handle).value_or(nullptr);
  return stream != nullptr ? pool_->DeallocateRaw(address, *stream, kOwner) : Free(address, handle);
}

absl::StatusOr<Stream*> NativeAllocator::AdoptAnnounced(CUstream handle) {
  if (Stream* const stream = QuickStream(handle)) return stream;
  // No other thread could query a per-thread stream.
  if (handle == CU_STREAM_PER_THREAD || open_captures_ > 0) return nullptr;
  MutexLock announcing(announcement_mutex_);
  if (open_captures_ > 0) return nullptr;
  ForeignStream& entry = streams_.FindOrAdd(handle);
  SpinLockHolder lock(entry.lock);
  if (entry.announced == nullptr) {
    SLUICE_RETURN_IF_ERROR(CoreOf(executor_).device.CheckUsable("Allocate"));
    SLUICE_ASSIGN_OR_RETURN(auto backend, cuda::BorrowStream(context_, handle));
    entry.announced = StreamCore::Create(executor_, std::move(backend));
  }
  CoreOf(*entry.announced).timeline().Attach();
  return entry.quick = entry.announced.get();
}

// A free that read `quick` before this cleared it came after its block's work, and so does the mark
// that Detach makes. Each stream is attached again by its next announced call.
absl::Status NativeAllocator::BeginCapture() {
  MutexLock announcing(announcement_mutex_);
  absl::Status status;
  if (open_captures_++ > 0) return status;
  for (ForeignStream* entry : streams_.All()) {
    SpinLockHolder lock(entry->lock);
    entry->quick = nullptr;
    if (entry->announced != nullptr) status.Update(CoreOf(*entry->announced).timeline().Detach());
  }
  return status;
}

absl::Status NativeAllocator::EndCapture() {
  MutexLock announcing(announcement_mutex_);
  if (open_captures_ == 0) return absl::FailedPreconditionError("no capture has been announced");
  --open_captures_;
  return absl::OkStatus();
}

void NativeAllocator::ForgetStream(CUstream handle) {
  ForeignStream* entry = streams_.Find(handle);
  if (entry == nullptr) return;
  SpinLockHolder lock(entry->lock);
  entry->quick = nullptr;
  entry->announced.reset();
}

absl::StatusOr<void*> NativeAllocator::AllocateInCapture(uint64_t bytes, CUstream handle) {
  SLUICE_ASSIGN_OR_RETURN(const auto capture, CaptureOf(context_.driver(), handle));
  SLUICE_ASSIGN_OR_RETURN(auto buffer, capture.has_value() ? captures_.Lend(bytes, *capture, handle)
                                                           : captures_.AllocateIdle(bytes));
  return tracked_.Add(
      {std::move(buffer), capture.has_value() ? std::optional(capture->id) : std::nullopt});
}

absl::Status NativeAllocator::FreeInCapture(void* address, CUstream handle) {
  SLUICE_RETURN_IF_ERROR(tracked_.Track(address).status());
  std::optional<TrackedBlock> block = tracked_.Take(address);
  if (!block.has_value()) return NotRawError(address);
  const std::optional<OpenCapture> capture =
      CaptureOf(context_.driver(), handle).value_or(std::nullopt);
  if (capture.has_value() && capture->id == block->foreign_capture) {
    captures_.End(std::move(block->buffer), *capture, handle);
    return absl::OkStatus();
  }
  absl::Status status = RecordUseInCapture(*block, handle);
  if (!status.ok()) RecordUnknownUse(*block);
  return status;
}

absl::Status NativeAllocator::RecordUseInCapture(const TrackedBlock& block, CUstream handle) {
  SLUICE_ASSIGN_OR_RETURN(const auto capture, CaptureOf(context_.driver(), handle));
  if (capture.has_value()) {
    SLUICE_RETURN_IF_ERROR(
        KeepWithGraph(context_.driver(), capture->graph, HoldBlock(*SlotOf(block.buffer))));
  }
  // If the block is older than the capture, work from before it may be using the block too. A
  // capturing stream takes no event, and cannot be told from a later stream with its handle.
  if (!capture.has_value() || capture->id != block.foreign_capture) RecordUnknownUse(block);
  return absl::OkStatus();
}

void NativeAllocator::RecordUnknownUse(const TrackedBlock& block) {
  AddUserOf(block.buffer, CoreOf(executor_).timelines.unknown_streams());
}

}  // namespace sluice::internal
