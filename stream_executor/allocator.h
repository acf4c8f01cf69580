#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/base/attributes.h"
#include "absl/base/optimization.h"
#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "stream_executor/allocate_options.h"
#include "stream_executor/allocation_listener.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/buffer.h"
#include "stream_executor/executor.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/out_of_memory.h"
#include "stream_executor/source_location.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"
#include "stream_executor/stream_point.h"

namespace sluice {

class Allocator;

namespace internal {
class Capture;
class EventSink;
class Ledger;
class OwnerCensus;
class TrackedBlocks;

// Who frees a block.
enum class Holder : uint8_t { kBuffer, kRaw, kAdaptor };

// For an allocator that keeps the record of each block itself, in place of Allocator's ledger, and
// so can serve a routine call with none of Allocator's locks or statuses. A `Try` method declines
// whatever is not routine, and the call then takes the ordinary path, which is also the one that
// reports errors and tells observers and listeners. Its arguments are unchecked: `stream` may be
// another device's.
class FastPath {
 public:
  struct RawBlock {
    // Zero if there is no such block.
    uint64_t bytes = 0;
    Slot* slot = nullptr;
  };
  struct NewBlock {
    void* address = nullptr;
    Slot* slot = nullptr;
  };

  virtual NewBlock TryAllocate(uint64_t bytes, Stream& stream, const AllocateOptions& options,
                               const SourceLocation& location) = 0;
  virtual void* TryAllocateRaw(uint64_t bytes, Stream& stream, const AllocateOptions& options,
                               const SourceLocation& location) = 0;
  virtual bool TryDeallocateRaw(void* address, Stream& stream) = 0;

  // Takes the place of DoAllocate for a Buffer's block or a raw one, with the same arguments and
  // errors.
  virtual absl::StatusOr<NewBlock> AllocateOwn(uint64_t bytes, Stream& stream,
                                               const AllocateOptions& options,
                                               const SourceLocation& location, Holder holder) = 0;
  // Makes a raw block a Buffer's, with a slot, or else one that DoDeallocate frees.
  virtual RawBlock Transfer(void* address, Holder new_holder) = 0;
  virtual void Count(OwnerCensus& census) = 0;
  virtual void CountTags(TagBytes& bytes) = 0;

 protected:
  ~FastPath() = default;
};

// Tells a graph's pool about the pages behind an allocator's blocks, so that it can join and stitch
// them. Every address is within a live block. Thread-safe.
class Stitcher {
 public:
  struct Mapping {
    uint64_t address = 0;
    // Ends the mapping, which work may use until these points have passed. Call it before freeing
    // any of its blocks. It is safe in a host callback.
    absl::AnyInvocable<void(const StreamPoints&) &&> end;
  };

  // No page is smaller.
  virtual uint64_t granularity() = 0;
  // Whether the blocks that meet at `address` can be used as one.
  virtual bool Joins(uint64_t address) = 0;
  virtual AddressRange WholePagesIn(AddressRange range) = 0;
  // Maps `pieces` side by side. They meet at the ends of pages.
  virtual absl::StatusOr<Mapping> Stitch(absl::Span<const AddressRange> pieces,
                                         uint64_t alignment) = 0;

 protected:
  ~Stitcher() = default;
};

// Null if the allocator has none. It is valid as long as the allocator.
Stitcher* StitcherOf(const Allocator& allocator);

// What DoAllocate returns for a request that will fit once work that is already enqueued has
// finished with memory that has been freed. Allocator then waits, and tries again.
absl::Status PendingMemoryError();
bool IsPendingMemoryError(const absl::Status& status);

// For the C interface. The first is valid as long as the allocator. The second is null unless a
// call on this stream may take it.
TrackedBlocks& TrackedBlocksOf(Allocator& allocator);
inline FastPath* FastPathOf(const Allocator& allocator, const Stream& stream);
}  // namespace internal

// Sizes are those of the blocks handed out, which may exceed the requests.
struct AllocatorStats {
  // Successful requests so far.
  uint64_t allocations = 0;
  uint64_t bytes_in_use = 0;
  // If several threads pass their streams' earlier peaks at the same moment, the paged allocator's
  // is an upper bound, at most the sum of those peaks. A budget's is always exact.
  uint64_t peak_bytes_in_use = 0;
  uint64_t largest_allocation_bytes = 0;
  uint64_t limit_bytes = 0;
  // Taken from the driver, whether in use or not.
  uint64_t pool_bytes = 0;
  uint64_t peak_pool_bytes = 0;
  uint64_t largest_free_block_bytes = 0;
  // Addresses reserved for pages. Zero if the allocator uses plain regions, and cannot stitch them.
  uint64_t address_space_bytes = 0;
  // Mapped at second addresses so far, to serve requests from several holes.
  uint64_t moved_bytes = 0;
  // Requests that have been refused for lack of memory so far.
  uint64_t refusals = 0;
  // The part of `bytes_in_use` that is asleep, and so not in `pool_bytes`.
  uint64_t sleeping_bytes = 0;
  // The host's memory that holds a pool's contents, for its sleep.
  uint64_t host_copy_bytes = 0;
};

// Hands out one kind of one device's memory in stream order: a block is ready for the work that is
// enqueued after the call, and a freed block is not reused under work that was enqueued before.
// Pinned and unified blocks are also ready for the host at once. A stream is asked how far it has
// got only when a request needs to know, so a freed block may stay busy until the work that its
// streams had at that later time has finished.
//
// Thread-safe. Owned by a std::shared_ptr, and its Buffers stay valid after the last one is gone.
// Every method that returns a status is FailedPrecondition in a forked child and, but for
// DeallocateRaw, in a host callback.
class Allocator : public std::enable_shared_from_this<Allocator> {
 public:
  Allocator(const Allocator&) = delete;
  Allocator& operator=(const Allocator&) = delete;
  virtual ~Allocator();

  Executor& executor() const { return executor_; }
  MemoryKind kind() const { return kind_; }
  // For messages: "the paged allocator".
  const std::string& name() const { return name_; }

  // `stream` is one of executor()'s. Other streams may use the buffer too; ordering their work
  // against each other is up to the caller. A count of zero gives an empty buffer.
  //
  // A request that does not fit is ResourceExhausted, and leaves the allocator usable. The message
  // gives the figures and the cause, and so does GetOutOfMemoryReport. A refusal visits every
  // block, to be sure of it and to name the owners.
  template <typename T>
  ABSL_ATTRIBUTE_ALWAYS_INLINE absl::StatusOr<Buffer<T>> Allocate(
      uint64_t count, Stream& stream, const AllocateOptions& options = {},
      SourceLocation location = SourceLocation::Current()) {
    internal::FastPath* const fast_path = FastPathFor(stream);
    if (alignof(T) <= kDefaultAlignment && fast_path != nullptr &&
        count <= UINT64_MAX / sizeof(T)) {
      const auto [address, slot] =
          fast_path->TryAllocate(count * sizeof(T), stream, options, location);
      if (ABSL_PREDICT_TRUE(slot != nullptr)) {
        return Buffer<T>({address, {slot, slot->generation(), kind_}}, count);
      }
    }
    return AllocateSlowly<T>(count, stream, options, location);
  }

  // For frameworks that manage lifetimes themselves. Uses of a raw block are not tracked: the
  // caller orders each after the allocating stream, and either records it or orders it before the
  // freeing stream. Zero bytes give null, and freeing null does nothing. Freeing any other address
  // that is not a live raw block is InvalidArgument and changes nothing. Blocks that are never
  // freed go with the allocator.
  //
  // A block that is allocated, freed or recorded on a capturing stream stays with the graph; any
  // other that a graph uses must outlive it. Like a Buffer, one that is allocated in a capture may
  // have the memory of an earlier one there, and so holds nothing when a launch starts.
  absl::StatusOr<void*> AllocateRaw(uint64_t bytes, Stream& stream,
                                    const AllocateOptions& options = {},
                                    SourceLocation location = SourceLocation::Current()) {
    if (internal::FastPath* const fast_path = FastPathFor(stream)) {
      void* address = fast_path->TryAllocateRaw(bytes, stream, options, location);
      if (ABSL_PREDICT_TRUE(address != nullptr)) return address;
    }
    return AllocateRawSlowly(bytes, stream, options, location);
  }
  absl::Status DeallocateRaw(void* address, Stream& stream,
                             SourceLocation location = SourceLocation::Current()) {
    internal::FastPath* const fast_path = FastPathFor(stream);
    if (fast_path != nullptr && fast_path->TryDeallocateRaw(address, stream))
      return absl::OkStatus();
    return DeallocateRawSlowly(address, stream, location);
  }
  // Keeps a live raw block from reuse, once it has been freed, until the work that `stream` has by
  // then has finished. For a paged, pinned or unified allocator, `stream` may be any device's of
  // the same platform. Errors are those of DeallocateRaw.
  absl::Status RecordRawUse(void* address, Stream& stream);

  // Gives the driver back the memory that is free and known to be out of use, after freeing what
  // the device's BLAS plugins keep for streams that have ended. A Blas on the same device calls it
  // when it runs out of memory.
  absl::Status Trim();

  // Changes `limit_bytes`. Live blocks stay, even past the new limit, and a pool that holds more
  // than that is trimmed, now and by later requests. Unimplemented for an allocator whose
  // limit is fixed.
  absl::Status SetLimit(uint64_t bytes);

  // These three are for monitoring. Their cost does not depend on the number of blocks.
  AllocatorStats stats();
  // Only blocks that have an AllocateOptions::tag count.
  TagBytes BytesByTag();
  // Lowers `peak_bytes_in_use` and `peak_pool_bytes` to the present figures.
  absl::Status ResetPeaks();

  // The listener hears of the blocks that are allocated from now on. It is kept until it is
  // removed, or the allocator and its Buffers are gone. Adding one twice, or removing one that is
  // not there, does nothing. Calls that are under way on other threads may still reach a removed
  // one.
  absl::Status AddListener(std::shared_ptr<AllocationListener> listener);
  absl::Status RemoveListener(const AllocationListener& listener);

 protected:
  struct Request {
    // Not zero, and at most 2^57, so that it can be padded and rounded without overflow.
    uint64_t bytes = 0;
    // The alignment is a power of two, from kDefaultAlignment to 2^57.
    AllocateOptions options;
    SourceLocation location;
  };

  struct Allocation {
    void* address = nullptr;
    // A point on the requesting stream until which the memory's previous user may be running.
    // Another stream's first use of the Buffer waits for it.
    StreamPoint ready;
  };

  // What explains a refusal, beyond the statistics.
  struct Shortage {
    // Freed, and out of reach until streams have caught up.
    uint64_t pending_bytes = 0;
    // Left free on the card on purpose.
    uint64_t headroom_bytes = 0;
    // What other pools that share the limit hold, and cannot give up.
    uint64_t sibling_bytes = 0;
    std::vector<OutOfMemoryReport::Pool> pools;
  };

  Allocator(Executor& executor, MemoryKind kind, std::string name);

  // Several threads may call the virtual functions at once. DoAllocate, DoDeallocate and DoTrim are
  // never called in a host callback.
  //
  // For a capturing stream, `stream` is a stand-in with the same id and points, on which work
  // really runs. It lasts for this call only.
  //
  // For a request that does not fit, any ResourceExhausted will do: this class tries again for as
  // long as `wait_for_frees` says, and then writes the report.
  virtual absl::StatusOr<Allocation> DoAllocate(const Request& request, Stream& stream) = 0;
  // A live block from DoAllocate, with the size that was asked for unless a FastPath has that. Work
  // may use it until every one of `last_uses` has passed.
  virtual absl::Status DoDeallocate(void* address, uint64_t bytes,
                                    const StreamPoints& last_uses) = 0;
  virtual absl::Status DoTrim() = 0;
  // May be called in a host callback. Set `limit_bytes`, if only to the card's size: a larger
  // request is not tried again, and its report blames the limit.
  virtual AllocatorStats GetStats() = 0;
  virtual Shortage GetShortage() { return {}; }
  // AllocationEvent::held_bytes, which is read for each event. May be called in a host callback.
  virtual uint64_t GetHeldBytes() { return GetStats().pool_bytes; }
  // These are Unimplemented unless they are overridden. `bytes` is not zero.
  virtual absl::Status DoSetLimit(uint64_t bytes);
  virtual absl::Status DoResetPeaks();

  // Orders the later work of `stream` after `point`. Observers do not hear of it.
  static absl::Status OrderAfter(Stream& stream, StreamPoint point);

  // Runs `release`, which gives the driver `bytes`, within some later call on the device that finds
  // `last_uses` passed. That is outside any host callback, and may be after this object is gone.
  // `release` may wait for the device, so that call is one that finds it idle or needs the memory.
  // Safe in a destructor, which may run in a callback or before pending work has finished.
  void ReleaseAfter(StreamPoints last_uses, uint64_t bytes, absl::AnyInvocable<void() &&> release);

  // For a destructor: the address and size of each raw block that was never freed.
  std::vector<std::pair<void*, uint64_t>> TakeRawBlocks();

  // For memory that is taken apart from any DoAllocate. It treats `attempt` as it would that: it
  // tries again, and writes the report. `attempt` may correct the request's size.
  absl::Status TakeMemory(Request& request, absl::FunctionRef<absl::Status()> attempt);
  // `bytes` is a whole number of elements, aligned for them.
  template <typename T>
  static Buffer<T> Retype(Buffer<std::byte> bytes) {
    internal::Slot* const slot = bytes.slot_.release();
    return Buffer<T>({bytes.data(), {slot, slot != nullptr ? slot->generation() : 0, bytes.kind()}},
                     bytes.size() / sizeof(T));
  }

  // For Sluice's own allocators. Each argument lasts as long as this object.
  void SetFastPath(internal::FastPath& fast_path) { open_path_ = fast_path_ = &fast_path; }
  void SetStitcher(internal::Stitcher* stitcher) { stitcher_ = stitcher; }
  // A FastPath tells this of the frees of its Buffers whose slots are marked as reported.
  const std::shared_ptr<internal::EventSink>& sink() const { return sink_; }

 private:
  friend class AllocatorAdaptor;
  friend internal::Stitcher* internal::StitcherOf(const Allocator& allocator);
  friend internal::TrackedBlocks& internal::TrackedBlocksOf(Allocator& allocator);
  friend internal::FastPath* internal::FastPathOf(const Allocator& allocator, const Stream& stream);
  using Holder = internal::Holder;

  internal::FastPath* FastPathFor(const Stream& stream) const {
    return stream.is_capturing() ? nullptr : open_path_.load(std::memory_order_relaxed);
  }

  // Apart, so that what is left of Allocate is small enough to inline.
  template <typename T>
  ABSL_ATTRIBUTE_NOINLINE absl::StatusOr<Buffer<T>> AllocateSlowly(uint64_t count, Stream& stream,
                                                                   const AllocateOptions& options,
                                                                   SourceLocation location) {
    SLUICE_ASSIGN_OR_RETURN(const auto memory,
                            AllocateArray(count, sizeof(T), alignof(T), stream, options, location));
    return Buffer<T>(memory, count);
  }
  absl::StatusOr<internal::UntypedBuffer> AllocateArray(uint64_t count, uint64_t element_bytes,
                                                        uint64_t element_alignment, Stream& stream,
                                                        const AllocateOptions& options,
                                                        SourceLocation location);
  absl::StatusOr<void*> AllocateRawSlowly(uint64_t bytes, Stream& stream,
                                          const AllocateOptions& options, SourceLocation location);
  absl::Status DeallocateRawSlowly(void* address, Stream& stream, SourceLocation location);

  // These are for a stream that this thread is capturing.
  absl::StatusOr<Buffer<std::byte>> AllocateIn(internal::Capture& capture, Request request,
                                               uint64_t element_alignment, Stream& stream);
  absl::Status KeepRawBlockIn(internal::Capture& capture, void* address, Stream& stream,
                              const char* name);

  // A new block. It has a slot if it is a Buffer's.
  struct Granted : Allocation {
    internal::Slot* slot = nullptr;
  };

  absl::StatusOr<Granted> CheckAndAllocate(Request request, uint64_t element_alignment,
                                           Stream& stream, Holder holder);
  absl::StatusOr<Granted> AllocateAndReport(const Request& request, Stream& stream, Holder holder);
  // It uses up the request's `wait_for_frees`.
  absl::Status TryPatiently(Request& request, bool is_for_adaptor,
                            absl::FunctionRef<absl::Status()> attempt);
  // Counts a refusal, and tells the listeners.
  absl::Status ReportIfRefusal(const Request& request, const absl::Status& status);
  absl::StatusOr<Granted> AllocateAndRecord(const Request& request, Stream& stream, Holder holder);
  absl::Status OutOfMemory(const Request& request);
  // Gives a block in the ledger a slot. `home` is null for one that belongs to no stream.
  internal::Slot& NewSlot(const Allocation& allocation, uint64_t bytes, internal::Timeline* home,
                          bool keeps_allocator);
  Buffer<std::byte> RawToBuffer(void* address);
  // These tell the listeners, and then call DoDeallocate. The first takes a Buffer's or an
  // adaptor's block out of the ledger.
  absl::Status Deallocate(void* address, Holder holder, const StreamPoints& last_uses);
  absl::Status DeallocateUnlisted(void* address, uint64_t bytes, const StreamPoints& last_uses);

  Executor& executor_;
  const MemoryKind kind_;
  // Whether it is on the device's list of allocators. A constructor has no shared pointer to list.
  std::atomic<bool> is_listed_{false};
  // `fast_path_`, while nothing listens. It changes under `listeners_mutex_`.
  std::atomic<internal::FastPath*> open_path_{nullptr};
  internal::FastPath* fast_path_ = nullptr;
  internal::Stitcher* stitcher_ = nullptr;
  std::atomic<uint64_t> refusals_{0};
  const std::string name_;
  internal::Mutex listeners_mutex_;
  const std::shared_ptr<internal::EventSink> sink_;
  const std::unique_ptr<internal::Ledger> ledger_;
  const std::unique_ptr<internal::TrackedBlocks> tracked_;
};

inline internal::FastPath* internal::FastPathOf(const Allocator& allocator, const Stream& stream) {
  return allocator.FastPathFor(stream);
}

}  // namespace sluice
