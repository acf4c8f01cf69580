#include "common_runtime/interop/capture_pools.h"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common_runtime/interop/capture.h"
#include "cuda.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/free_ranges.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/base/unique_id.h"
#include "stream_executor/buffer.h"
#include "stream_executor/core/executor_core.h"
#include "stream_executor/core/graph/graph_memory.h"
#include "stream_executor/core/stream_core.h"
#include "stream_executor/cuda/backend/cuda_stream.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"
#include "stream_executor/stream_point.h"

namespace sluice::internal {
namespace {

// No stream is known to follow another.
class Unordered final : public GraphMemory::Order {
 public:
  bool Follows(GraphMemory::Member member, GraphMemory::Step step) const override {
    return member == step.member;
  }
  GraphMemory::Step Next(GraphMemory::Member member) const override { return {member, 1}; }
};

// The per-thread stream has one handle, and is another stream on each thread.
GraphMemory::Member MemberFor(CUstream stream) {
  // An odd number is no handle, and unlike an address it never passes to a later thread.
  thread_local const uint64_t this_thread = NextId<CapturePools>() * 2 + 3;
  return stream == CU_STREAM_PER_THREAD ? ToPointer(this_thread) : stream;
}

}  // namespace

absl::StatusOr<Stream*> CapturePools::OwnStream() {
  if (own_stream_ == nullptr) {
    SLUICE_ASSIGN_OR_RETURN(own_stream_, allocator_->executor().CreateStream({.name = "captures"}));
  }
  return own_stream_.get();
}

absl::StatusOr<Buffer<std::byte>> CapturePools::AllocateIdle(Need need, Stream& own) {
  SLUICE_ASSIGN_OR_RETURN(auto buffer, allocator_->Allocate<std::byte>(
                                           need.bytes, own, {.alignment = need.alignment}, owner_));
  // This has nothing to wait for, unless the only memory left was still in use.
  SLUICE_RETURN_IF_ERROR(own.Synchronize());
  return buffer;
}

absl::StatusOr<Buffer<std::byte>> CapturePools::AllocateIdle(uint64_t bytes) {
  const MutexLock lock(mutex_);
  SLUICE_ASSIGN_OR_RETURN(Stream* const own, OwnStream());
  return AllocateIdle({bytes, kDefaultAlignment}, *own);
}

absl::StatusOr<std::shared_ptr<GraphMemory>> CapturePools::MemoryOf(const OpenCapture& capture) {
  if (std::shared_ptr<GraphMemory> memory = pools_[capture.id].memory.lock()) return memory;
  if (pools_.size() > 2 * size_at_sweep_) {
    absl::erase_if(pools_, [](const auto& entry) { return entry.second.memory.expired(); });
    size_at_sweep_ = pools_.size();
  }
  ExecutorCore& parts = CoreOf(allocator_->executor());
  auto memory = std::make_shared<GraphMemory>(parts.slots, parts.timelines);
  SLUICE_RETURN_IF_ERROR(KeepWithGraph(driver_, capture.graph, memory));
  pools_[capture.id].memory = memory;
  return memory;
}

absl::StatusOr<Buffer<std::byte>> CapturePools::Lend(uint64_t bytes, const OpenCapture& capture,
                                                     CUstream stream) {
  // Rounding must not wrap around, and the allocator's refusal is the one to give.
  if (bytes > allocator_->executor().description().memory_bytes) return AllocateIdle(bytes);
  const MutexLock lock(mutex_);
  SLUICE_ASSIGN_OR_RETURN(Stream* const own, OwnStream());
  SLUICE_ASSIGN_OR_RETURN(const std::shared_ptr<GraphMemory> memory, MemoryOf(capture));
  SLUICE_ASSIGN_OR_RETURN(GraphMemory::Loan loan,
                          memory->Lend({allocator_, {bytes, kDefaultAlignment}}, MemberFor(stream),
                                       CoreOf(*own).timeline(), Unordered(),
                                       [&](Need need) { return AllocateIdle(need, *own); }));
  if (loan.is_reused) SLUICE_RETURN_IF_ERROR(AwaitFrees(pools_[capture.id], stream));
  return std::move(loan.buffer);
}

absl::Status CapturePools::AwaitFrees(Pool& pool, CUstream stream) {
  const auto frees = pool.frees.find(MemberFor(stream));
  if (frees == pool.frees.end()) return absl::OkStatus();
  return driver_.Call(&cuda::Driver::StreamWaitEvent, stream, cuda::EventHandle(*frees->second), 0);
}

absl::Status CapturePools::RecordFree(Pool& pool, CUstream stream) {
  SLUICE_RETURN_IF_ERROR(AwaitFrees(pool, stream));
  auto frees = pool.frees.find(MemberFor(stream));
  if (frees == pool.frees.end()) {
    SLUICE_ASSIGN_OR_RETURN(auto event,
                            allocator_->executor().backend().CreateEvent(/*timing=*/false));
    frees = pool.frees.emplace(MemberFor(stream), std::move(event)).first;
  }
  return driver_.Call(&cuda::Driver::EventRecord, cuda::EventHandle(*frees->second), stream);
}

void CapturePools::End(Buffer<std::byte> loan, const OpenCapture& capture, CUstream stream) {
  const MutexLock lock(mutex_);
  const std::shared_ptr<GraphMemory> memory = pools_[capture.id].memory.lock();
  const void* const freed = loan.data();
  loan.Reset();
  if (memory == nullptr) return;
  // Without its event, the memory just stays with the graph.
  const bool is_ordered = RecordFree(pools_[capture.id], stream).ok();
  const Unordered order;
  memory->Collect(order, [&](const void* address, const StreamPoints& /*last_uses*/) {
    return is_ordered && address == freed
               ? std::optional(GraphMemory::Steps{order.Next(MemberFor(stream))})
               : std::nullopt;
  });
}

}  // namespace sluice::internal
