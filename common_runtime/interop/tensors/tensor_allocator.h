// One card's tensors, with the behaviour that PyTorch programs rely on.
//
// Such programs read a tensor on any stream, and order only the allocating stream behind that read.
// So a freed tensor's memory goes straight back to its own stream, but to no other, and keeps its
// address, until the host has waited for the whole card. The paged allocator does that for a stream
// whose timeline covers the whole device. A handle is only the key to such a stream, and
// allocating does not touch it. So it may be destroyed, be captured, or belong to a green context.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "common_runtime/allocator/memory_pool.h"
#include "common_runtime/allocator/sub_allocator.h"
#include "common_runtime/interop/tensors/counters.h"
#include "common_runtime/interop/tensors/engine.h"
#include "common_runtime/interop/tensors/named_pool.h"
#include "common_runtime/interop/tensors/pending_uses.h"
#include "common_runtime/interop/tensors/private_pool.h"
#include "common_runtime/interop/tensors/routes.h"
#include "common_runtime/interop/tensors/segment_map.h"
#include "common_runtime/interop/tensors/tensor_exchange.h"
#include "common_runtime/sharing/descriptor_exchange.h"
#include "common_runtime/trace/trace_recorder.h"
#include "stream_executor/allocator.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/free_ranges.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/core/graph/arena.h"
#include "stream_executor/core/memory/event_sink.h"
#include "stream_executor/core/order/timeline.h"
#include "stream_executor/executor.h"
#include "stream_executor/stream.h"

namespace sluice::tensors {

// What a thread has said about a request.
struct Destination {
  NamedPoolId named_pool = 0;
  // As in Framework::StaysAwake.
  bool stays_awake = false;
};

// The methods are as in Engine. Thread-safe.
class TensorAllocator {
 public:
  // `executor` is CUDA's. A limit of zero is the whole card.
  static absl::StatusOr<std::unique_ptr<TensorAllocator>> Create(Executor& executor,
                                                                 Framework& framework,
                                                                 uint64_t limit_bytes);
  // Waits for the card.
  ~TensorAllocator();

  Executor& executor() const { return executor_; }

  // A request that does not fit has an OutOfMemoryReport.
  absl::StatusOr<Change> Allocate(uint64_t bytes, NativeStream stream, const Origin& origin,
                                  uint64_t padding_bytes = 0, Destination destination = {});
  std::optional<Change> Free(void* address);
  bool RecordStream(void* address, User user);
  std::optional<LiveTensor> Find(const void* address);
  absl::Status EmptyCache(PoolId pool = {});

  absl::Status SetLimit(uint64_t bytes);
  absl::Status SetFraction(double fraction);
  double GetFraction();
  absl::StatusOr<uint64_t> GetRoom();

  Statistics GetStatistics();
  // The same figures in Sluice's own terms.
  AllocatorStats GetAllocatorStats();
  void ResetPeaks();
  void ResetSums();
  std::vector<Segment> ListSegments();

  // Writes a trace of the tensors that are allocated between these two calls. The first is
  // FailedPrecondition, with the file untouched, if it is recording already. The second closes the
  // file, and returns the first error of any write.
  absl::Status StartTrace(const std::string& path);
  absl::Status StopTrace();

  // A pool that does not exist is NotFound.
  void RetainPool(PoolId pool, std::shared_ptr<SegmentSource> source);
  // A pool that this makes is of `named_pool`'s pages.
  void BeginRoute(PoolId pool, Filter filter, std::optional<NativeStream> capture,
                  NamedPoolId named_pool = 0);
  absl::Status EndRoute(PoolId pool);
  absl::Status ReleasePool(PoolId pool);
  // Calls `use` under the lock.
  absl::Status WithPool(PoolId pool, absl::FunctionRef<void(PrivatePool&)> use);
  std::vector<void*> ListPoolTensors(PoolId pool);
  absl::StatusOr<std::shared_ptr<const Checkpoint>> SavePool(PoolId pool);
  absl::StatusOr<Restoration> RestorePool(const Checkpoint& checkpoint);

  absl::StatusOr<Export> ExportTensor(void* address, internal::DescriptorServer& server);

  // A named pool is the caller's until it releases it, and then lasts as long as its tensors and
  // graphs.
  absl::StatusOr<NamedPoolId> CreateNamedPool(absl::string_view name);
  void ReleaseNamedPool(NamedPoolId id);
  // As in MemoryPool. Sleep waits for the whole card. Both are refused while a graph is being
  // captured.
  absl::Status Sleep(NamedPoolId id, Contents contents);
  absl::Status Wake(NamedPoolId id, bool keeps_host_copy);
  bool IsAsleep(NamedPoolId id);
  // Zero for any other memory.
  NamedPoolId NamedPoolAt(uint64_t address);

 private:
  friend class Checkpoint;
  using Range = internal::AddressRange;
  using Arena = internal::Arena;

  struct Request {
    uint64_t requested_bytes = 0;
    // Rounded.
    uint64_t bytes = 0;
    NativeStream stream = nullptr;
    Origin origin;
    Destination destination;
  };

  // What few tensors have.
  struct Extras {
    // If it is stitched, where its memory is shown while it is free.
    std::vector<Range> home;
    std::vector<User> users;
    // If it is in a private pool.
    Arena::Placement placement;
    std::shared_ptr<TensorOffers::Offer> offer;
  };

  // An active tensor.
  struct Tensor : Request {
    Extras& EnsureExtras() {
      return extras != nullptr ? *extras : *(extras = std::make_unique<Extras>());
    }
    bool has_users() const { return extras != nullptr && !extras->users.empty(); }
    PoolId pool_id() const { return pool != nullptr ? pool->id : PoolId(); }
    Label label() const { return {pool_id(), stream, internal::ClassOf(bytes), 0, named->id}; }

    NamedPool* named = nullptr;
    // One of these is null.
    Stream* lane = nullptr;
    PrivatePool* pool = nullptr;
    bool is_allocated = true;
    std::unique_ptr<Extras> extras;
  };

  // What one thread has freed during the open captures.
  struct Postponed {
    std::vector<void*> tensors;
    // Those that Resume has had to leave.
    std::vector<void*> recorded;
    bool is_in_capture = false;
  };

  TensorAllocator(Executor& executor, Framework& framework, std::shared_ptr<MemoryPool> pages,
                  std::unique_ptr<Stream> anchor, uint64_t limit_bytes);

  // Allocation. A refusal from these has no report.
  absl::StatusOr<Change> TryAllocate(const Request& request) ABSL_LOCKS_EXCLUDED(mutex_);
  absl::StatusOr<Change> FromNamedPool(NamedPool& named, const Request& request)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // The pool that serves a request which a route has chosen.
  absl::StatusOr<PrivatePool*> ChoosePool(PoolId route, Destination destination)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Gives the request the place of a tensor of its size and stream, if there is one.
  std::optional<Change> FromPostponed(Postponed& postponed, const NamedPool& named,
                                      const Request& request) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<Change> FromNewPages(PrivatePool& pool, const Request& request)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // `segment_bytes` have been counted in `plain_bytes_`, and the pool has a user for this call.
  absl::StatusOr<Change> FromNewSegment(PrivatePool& pool, uint64_t segment_bytes,
                                        const Request& request) ABSL_LOCKS_EXCLUDED(mutex_);
  std::optional<Change> FromLendingPool(const Request& request) ABSL_LOCKS_EXCLUDED(mutex_);
  absl::Status Refuse(const Request& request) ABSL_LOCKS_EXCLUDED(mutex_);
  absl::StatusOr<Stream*> LaneFor(NativeStream stream) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Labels a new block of a named pool, and returns its home if it is stitched.
  std::vector<Range> Claim(Range block, const Label& label) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Change AdmitTo(PrivatePool& pool, Arena::Placement placement, const Request& request)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Change Admit(void* address, Tensor tensor) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // These two do nothing for a sleeping tensor.
  void CountAllocated(const Tensor& tensor, CounterChange change)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void CountActive(const Tensor& tensor, CounterChange change)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // A free takes these three steps, between which a capture and then other streams may hold it up.
  void Retire(void* address, Tensor& tensor) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AwaitUsers(void* address, Tensor& tensor) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Recycle(void* address, Tensor& tensor) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Deactivate(void* address, const Tensor& tensor) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // While a capture is open, it leaves the tensors that need an event.
  void Resume(Postponed& postponed) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void RefreshCaptures() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status RecycleFinished(bool waits) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // Takes back the unused memory of one private pool or of all, if they have no users. With
  // `is_outgrown`, it takes the one pool's although it has.
  absl::Status Reclaim(PoolId only, bool is_outgrown = false) ABSL_LOCKS_EXCLUDED(mutex_);
  // Adds a user, and creates the pool if need be: of `named`'s pages, if `plain_source` is null.
  PrivatePool& Retain(PoolId pool, NamedPool& named,
                      std::shared_ptr<SubAllocator> plain_source = nullptr)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void ReleaseFailedCaptures() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<PrivatePool*> FindPool(PoolId pool) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  NamedPool& AddNamedPool(std::shared_ptr<MemoryPool> pages) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // These three destroy a named pool that has no holders.
  void LetGo(NamedPool& pool) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Trim(NamedPool& pool) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status TrimNamedPools() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status RefuseInCapture(const NamedPool& pool, absl::string_view verb)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Brings the statistics up to date with the pool's sleep or waking.
  void CountSleep(const NamedPool& pool) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // The default pool's, with the sizes of all the named pools, and with no sleeping bytes in use.
  AllocatorStats PageStats() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  uint64_t Limit() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Leaves the named pools what plain segments do not take of the limit.
  absl::Status ApplyLimit() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void ForgetPlainBytes(uint64_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  std::vector<Owner> OwnersByPool() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // It stands for the stream in a trace.
  internal::Timeline& TimelineFor(NativeStream stream) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Tell(Event::Action action, void* address, const Tensor& tensor);
  Change ChangeOf(void* address, uint64_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Executor& executor_;
  const int device_;
  Framework& framework_;
  // A stream that is given no work. Every lane's Stream borrows its handle.
  const std::unique_ptr<Stream> anchor_;

  // Held over every call that can change a named pool's pages.
  internal::Mutex mutex_;
  Statistics statistics_ ABSL_GUARDED_BY(mutex_);
  uint64_t largest_tensor_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t growths_reported_ ABSL_GUARDED_BY(mutex_) = 0;
  SegmentMap segments_ ABSL_GUARDED_BY(mutex_){device_, framework_, statistics_};
  // For the pages that the present request makes a named pool take.
  Label growth_label_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<const void*, std::unique_ptr<Stream>> lanes_ ABSL_GUARDED_BY(mutex_);
  NamedPoolId named_pools_so_far_ ABSL_GUARDED_BY(mutex_) = 0;
  std::map<NamedPoolId, NamedPool> named_pools_ ABSL_GUARDED_BY(mutex_);
  NamedPool& default_;

  uint64_t limit_bytes_ ABSL_GUARDED_BY(mutex_);
  double fraction_ ABSL_GUARDED_BY(mutex_) = 1;
  uint64_t plain_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  uint32_t plain_segments_so_far_ ABSL_GUARDED_BY(mutex_) = 0;

  absl::flat_hash_map<PoolId, std::unique_ptr<PrivatePool>> pools_ ABSL_GUARDED_BY(mutex_);
  // The homes of their segments that are stitched, by address.
  absl::flat_hash_map<const void*, std::vector<Range>> segment_homes_ ABSL_GUARDED_BY(mutex_);
  Routes routes_ ABSL_GUARDED_BY(mutex_);
  // Those whose route was given up for failed. Some releases of PyTorch still end it later.
  absl::flat_hash_map<PoolId, int> given_up_ ABSL_GUARDED_BY(mutex_);

  absl::flat_hash_map<void*, Tensor> tensors_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<std::thread::id, Postponed> postponed_ ABSL_GUARDED_BY(mutex_);
  // Rises whenever no capture is open.
  uint64_t era_ ABSL_GUARDED_BY(mutex_) = 1;
  PendingUses pending_ ABSL_GUARDED_BY(mutex_);

  internal::EventSink trace_sink_;
  std::shared_ptr<internal::TraceRecorder> recorder_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sluice::tensors
