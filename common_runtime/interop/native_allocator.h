#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/base/optimization.h"
#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "common_runtime/allocator/memory_pool.h"
#include "common_runtime/interop/capture_pools.h"
#include "common_runtime/interop/foreign_streams.h"
#include "cuda.h"
#include "stream_executor/allocator.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/base/weak_list.h"
#include "stream_executor/core/memory/tracked_blocks.h"
#include "stream_executor/cuda/context.h"
#include "stream_executor/executor.h"
#include "stream_executor/source_location.h"
#include "stream_executor/stream.h"

namespace sluice::internal {

// The paged allocator on streams that Sluice does not own. sluice.h has the contracts. Thread-safe.
//
// An announced stream is adopted like any other, and costs a table look-up. Any other may be gone
// by the time somebody wants its memory, so it is told apart from its successors by its driver id,
// each free records an event on it, and it is touched only during a call that names it.
class NativeAllocator {
 public:
  // `executor` is CUDA's.
  static absl::StatusOr<std::unique_ptr<NativeAllocator>> Create(Executor& executor);
  // Another, whose pool is a long-lived sibling of this one's.
  absl::StatusOr<std::shared_ptr<NativeAllocator>> CreateSibling(absl::string_view name);
  // The pools of those that are alive, and this one's.
  std::vector<std::shared_ptr<MemoryPool>> ListPools();

  MemoryPool& pool() const { return *pool_; }

  // `bytes` is not zero, and `address` is not null.
  absl::StatusOr<void*> Allocate(uint64_t bytes, CUstream handle);
  absl::Status Free(void* address, CUstream handle);

  absl::StatusOr<void*> AllocateAnnounced(uint64_t bytes, CUstream handle);
  absl::Status FreeAnnounced(void* address, CUstream handle);
  // These do the same if the call is routine. Otherwise they do nothing, and give null or false.
  // They take any size and address.
  void* TryAllocateAnnounced(uint64_t bytes, CUstream handle) {
    Stream* const stream = QuickStream(handle);
    FastPath* const path = stream != nullptr ? FastPathOf(*pool_, *stream) : nullptr;
    return path != nullptr ? path->TryAllocateRaw(bytes, *stream, kOptions, kOwner) : nullptr;
  }
  bool TryFreeAnnounced(void* address, CUstream handle) {
    Stream* const stream = QuickStream(handle);
    FastPath* const path = stream != nullptr ? FastPathOf(*pool_, *stream) : nullptr;
    return path != nullptr && path->TryDeallocateRaw(address, *stream);
  }

  // After the work that `handle` has now.
  absl::Status Sleep(Contents contents, CUstream handle);

  absl::Status BeginCapture();
  absl::Status EndCapture();
  void ForgetStream(CUstream handle);

 private:
  static constexpr AllocateOptions kOptions{};
  static constexpr SourceLocation kOwner{"sluice_alloc", 0};

  NativeAllocator(Executor& executor, const cuda::Context& context,
                  std::shared_ptr<MemoryPool> pool)
      : executor_(executor),
        context_(context),
        pool_(std::move(pool)),
        tracked_(TrackedBlocksOf(*pool_)),
        captures_(context.driver(), pool_, kOwner) {}

  Stream* QuickStream(CUstream handle) const {
    const ForeignStream* entry = streams_.Find(handle);
    return ABSL_PREDICT_TRUE(entry != nullptr) ? entry->quick.load(std::memory_order_acquire)
                                               : nullptr;
  }
  absl::StatusOr<void*> AllocateUnannounced(uint64_t bytes, CUstream handle);
  // Calls `attempt`. Nothing tells that a graph has been destroyed until the driver lets go of its
  // memory, so while graphs keep any, a request that does not fit gives the driver time for that.
  absl::StatusOr<void*> OutwaitGraphs(uint64_t bytes,
                                      absl::FunctionRef<absl::StatusOr<void*>()> attempt);
  // Null if the call has to be treated as unannounced.
  absl::StatusOr<Stream*> AdoptAnnounced(CUstream handle);

  // Runs `call` on the detached Stream for `handle`, which is not in capture.
  template <typename Call>
  auto WithDetached(CUstream handle, Call call) -> decltype(call(std::declval<Stream&>()));
  absl::Status AdoptDetached(ForeignStream& entry, CUstream handle, uint64_t id)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(entry.lock);
  void CloseUnusedStreams();

  absl::StatusOr<void*> AllocateInCapture(uint64_t bytes, CUstream handle);
  absl::Status FreeInCapture(void* address, CUstream handle);
  absl::Status RecordUseInCapture(const TrackedBlock& block, CUstream handle);
  // Keeps a block from reuse until the host has waited for the whole device, when no event can tell
  // that its uses have finished. The pool makes that wait when it needs the memory.
  void RecordUnknownUse(const TrackedBlock& block);

  Executor& executor_;
  const cuda::Context& context_;
  const std::shared_ptr<MemoryPool> pool_;
  WeakList<MemoryPool> siblings_;
  TrackedBlocks& tracked_;
  CapturePools captures_;
  ForeignStreams streams_;
  std::atomic<int> adoptions_since_sweep_{0};

  Mutex announcement_mutex_;
  // Written under that mutex.
  std::atomic<int> open_captures_{0};
};

}  // namespace sluice::internal
