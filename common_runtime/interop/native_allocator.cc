#include "common_runtime/interop/native_allocator.h"

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <thread>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/base/optimization.h"
#include "absl/functional/function_ref.h"
#include "absl/memory/memory.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common_runtime/allocator/paged_allocator.h"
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

absl::StatusOr<std::unique_ptr<NativeAllocator>> NativeAllocator::Create(
    Executor& executor, const PagedOptions& options, Users users) {
  const cuda::Context* context = cuda::ContextOwner::ContextOf(executor);
  if (context == nullptr) return cuda::NotCudaError(executor);
  SLUICE_ASSIGN_OR_RETURN(auto pool, CreatePagedAllocator(executor, options));
  return absl::WrapUnique(new NativeAllocator(executor, *context, std::move(pool), users));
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

template <typename Call>
auto NativeAllocator::WithLaneOf(CUstream handle, Call call)
    -> decltype(call(std::declval<Stream&>())) {
  if (users_ == Users::kItsStream) return WithDetached(handle, call);
  // This Stream is never asked how far it has got, so it is safe whatever becomes of the handle.
  Stream* stream = nullptr;
  {
    ForeignStream& entry = streams_.FindOrAdd(handle);
    SpinLockHolder lock(entry.lock);
    SLUICE_RETURN_IF_ERROR(Announce(entry, handle));
    stream = entry.announced.get();
  }
  return call(*stream);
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
  return WithLaneOf(
      handle, [&](Stream& stream) { return pool_->AllocateRaw(bytes, stream, kOptions, kOwner); });
}

absl::Status NativeAllocator::Free(void* address, CUstream handle) {
  bool has_begun = false;
  const absl::Status status = [&]() -> absl::Status {
    const cuda::ScopedActivation scope(context_);
    SLUICE_RETURN_IF_ERROR(scope.status());
    SLUICE_ASSIGN_OR_RETURN(has_begun, IsInCapture(context_.driver(), handle));
    if (ABSL_PREDICT_FALSE(has_begun)) return FreeInCapture(address, handle);
    return WithLaneOf(handle, [&](Stream& stream) {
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
  SLUICE_RETURN_IF_ERROR(Announce(entry, handle));
  CoreOf(*entry.announced).timeline().Attach();
  return entry.quick = entry.announced.get();
}

absl::Status NativeAllocator::Announce(ForeignStream& entry, CUstream handle) {
  if (entry.announced != nullptr) return absl::OkStatus();
  SLUICE_RETURN_IF_ERROR(CoreOf(executor_).device.CheckUsable("Allocate"));
  SLUICE_ASSIGN_OR_RETURN(auto backend, cuda::BorrowStream(context_, handle));
  entry.announced = StreamCore::Create(executor_, std::move(backend));
  if (users_ == Users::kAnyStream) CoreOf(*entry.announced).timeline().CoverWholeDevice();
  return absl::OkStatus();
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

bool NativeAllocator::MayBeCapturing(CUstream handle) const {
  const cuda::ScopedActivation scope(context_);
  return !scope.status().ok() || IsInCapture(context_.driver(), handle).value_or(true);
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
  TrackedBlock block{std::move(buffer),
                     capture.has_value() ? std::optional(capture->id) : std::nullopt};
  // Any stream may read a graph's output, and no order is promised against later graphs.
  if (users_ == Users::kAnyStream) RecordUnknownUse(block);
  return tracked_.Add(std::move(block));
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

template <typename Record>
absl::Status NativeAllocator::Use(const TrackedBlock& block, CUstream handle, Record record) {
  const cuda::ScopedActivation scope(context_);
  SLUICE_RETURN_IF_ERROR(scope.status());
  SLUICE_RETURN_IF_ERROR(cuda::CheckStreamContext(context_, handle));
  SLUICE_ASSIGN_OR_RETURN(const bool in_capture, IsInCapture(context_.driver(), handle));
  return in_capture ? RecordUseInCapture(block, handle) : WithDetached(handle, record);
}

absl::Status NativeAllocator::AddUser(void* address, CUstream handle) {
  SLUICE_RETURN_IF_ERROR(RefuseAfterFork("AddUser"));
  const absl::StatusOr<TrackedBlock*> block = tracked_.Track(address);
  if (!block.ok()) return absl::NotFoundError(block.status().message());
  // This checks the stream while the caller can still be told.
  SLUICE_RETURN_IF_ERROR(Use(**block, handle, [](Stream&) { return absl::OkStatus(); }));
  const MutexLock lock(users_mutex_);
  auto& users = (*block)->foreign_users;
  if (!absl::c_linear_search(users, handle)) users.push_back(handle);
  return absl::OkStatus();
}

void NativeAllocator::RecordUses(void* address, CUstream handle) {
  TrackedBlock* const block = InForkedChild() ? nullptr : tracked_.Find(address);
  if (block == nullptr) return;
  auto record = [&](Stream& stream) {
    SLUICE_RETURN_IF_ERROR(CoreOf(stream).timeline().Checkpoint());
    AddUserOf(block->buffer, CoreOf(stream).timeline());
    return absl::OkStatus();
  };
  // No other call may name a block that is being freed, so this needs no lock.
  for (void* const user : std::exchange(block->foreign_users, {})) {
    if (user == handle || Use(*block, static_cast<CUstream>(user), record).ok()) continue;
    RecordUnknownUse(*block);
  }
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
