// The paged allocator as an object that can list its blocks, and that can have siblings: pools with
// addresses, free memory and statistics of their own, under one limit.
//
//   SLUICE_ASSIGN_OR_RETURN(auto scratch, CreateMemoryPool(executor, {.limit_bytes = limit}));
//   SLUICE_ASSIGN_OR_RETURN(auto weights, scratch->CreateSibling("weights"));
//
// Use a sibling to keep blocks out of each other's pages, so that they can sleep or be shared.
// To give a share of one pool a limit of its own, use a budget, which is tighter.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "common_runtime/allocator/growable_buffer.h"
#include "common_runtime/allocator/paged_allocator.h"
#include "stream_executor/allocate_options.h"
#include "stream_executor/allocator.h"
#include "stream_executor/buffer.h"
#include "stream_executor/executor.h"
#include "stream_executor/source_location.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"

namespace sluice {

struct SiblingOptions {
  // For blocks that are kept, as weights are. The pool then takes pages of up to a sixteenth of
  // what it holds, and 128 MiB, which makes sleep, waking and sharing several times quicker.
  bool is_long_lived = false;
  // Lets an Exporter pass its memory to another process.
  bool is_shareable = false;
};

// What becomes of a pool's contents when it sleeps.
enum class Contents : uint8_t {
  kKeep,
  // They are undefined after it wakes.
  kDiscard,
  // As kKeep, and nothing has written to them since the pool woke. If it has kept its host copy,
  // and has allocated nothing since, nothing is copied.
  kUnchanged,
};

struct SleepOptions {
  Contents contents = Contents::kKeep;
};

struct WakeOptions {
  // Keeps and pins the host's copy of the contents, which makes the next sleep quicker. Pinning
  // waits for the whole device if an earlier copy, or other memory, is waiting to be freed.
  bool keeps_host_copy = false;
};

// A pool and its siblings have one page source, which has the limit and the headroom. SetLimit on
// any of them sets it for all. A request that finds no room takes the others' free pages. If work
// still uses those, it waits on the host, as for any memory that is pending. Thread-safe.
class MemoryPool : public Allocator {
 public:
  struct Block {
    void* address = nullptr;
    // The size that was asked for.
    uint64_t bytes = 0;
    // Its tag, or else "file:line".
    std::string owner;
  };

  // Of all the source's pools together.
  struct SourceStats {
    uint64_t held_bytes = 0;
    // ResetPeaks on any of the pools lowers it.
    uint64_t peak_held_bytes = 0;
  };

  // A new pool with the same source and options. It holds nothing at first, not even addresses, and
  // may outlive this one. `name` is for messages, and is not empty.
  absl::StatusOr<std::shared_ptr<MemoryPool>> CreateSibling(absl::string_view name,
                                                            const SiblingOptions& options = {}) {
    return DoCreateSibling(name, options);
  }

  // The next four need virtual memory, and are Unimplemented for a pool of plain regions.

  // Gives the driver all of the pool's pages, and keeps its addresses. It first waits for the work
  // of the streams that have ever allocated in the pool or used its blocks, and for no other. Uses
  // of a raw block count if they are recorded. A new stream may count in place of a destroyed one
  // that did: in a sibling, only once 16 such have been destroyed.
  //
  // Until it wakes, allocating, using one of its blocks and launching a graph that names one are
  // FailedPrecondition, on any thread. Freeing is fine. Sleeping again does nothing.
  //
  // If the host has no room for the contents it is ResourceExhausted, and the pool is as it was. It
  // is FailedPrecondition while another process has its memory, or it has another's. If the driver
  // refuses to take a page back, the pool is asleep despite the error, and another call tries that
  // again.
  absl::Status Sleep(const SleepOptions& options = {},
                     SourceLocation location = SourceLocation::Current()) {
    return DoSleep(options, location);
  }
  // Puts pages and contents back at the same addresses, ready for any stream, so that views and
  // graphs work again. If they do not fit it fails as Allocate does, and the pool sleeps on with
  // nothing lost. It does nothing to a pool that is awake.
  absl::Status Wake(const WakeOptions& options = {},
                    SourceLocation location = SourceLocation::Current()) {
    return DoWake(options, location);
  }

  // An empty buffer with addresses for `capacity` elements, which may exceed the limit and the
  // card.
  template <typename T>
  absl::StatusOr<GrowableBuffer<T>> AllocateGrowable(
      uint64_t capacity, Stream& stream, const AllocateOptions& options = {},
      SourceLocation location = SourceLocation::Current()) {
    SLUICE_ASSIGN_OR_RETURN(const uint64_t bytes, internal::ArrayBytes(capacity, sizeof(T)));
    SLUICE_ASSIGN_OR_RETURN(
        auto whole, AllocateExtent({bytes, options, location}, /*is_growable=*/true, stream));
    return GrowableBuffer<T>(std::static_pointer_cast<MemoryPool>(shared_from_this()),
                             Retype<T>(std::move(whole)));
  }
  // As Allocate, for a buffer that can be exported by itself, because no other block is ever in its
  // pages. So it takes a multiple of 2 MiB, and a driver call. It is refused in a capture.
  template <typename T>
  absl::StatusOr<Buffer<T>> AllocateApart(uint64_t count, Stream& stream,
                                          const AllocateOptions& options = {},
                                          SourceLocation location = SourceLocation::Current()) {
    SLUICE_ASSIGN_OR_RETURN(const uint64_t bytes, internal::ArrayBytes(count, sizeof(T)));
    SLUICE_ASSIGN_OR_RETURN(
        auto whole, AllocateExtent({bytes, options, location}, /*is_growable=*/false, stream));
    return Retype<T>(std::move(whole));
  }

  virtual bool is_asleep() const = 0;

  // The rest give nothing in a forked child.

  virtual SourceStats source_stats() = 0;
  // The live blocks, by address. A graph's memory is listed as the pieces that the graph took.
  virtual std::vector<Block> ListBlocks() = 0;
  // The live block that has the byte at `address`.
  virtual std::optional<Block> FindBlock(const void* address) = 0;

 protected:
  using Allocator::Allocator;

 private:
  virtual absl::StatusOr<std::shared_ptr<MemoryPool>> DoCreateSibling(
      absl::string_view name, const SiblingOptions& options) = 0;
  virtual absl::Status DoSleep(const SleepOptions& options, SourceLocation location) = 0;
  virtual absl::Status DoWake(const WakeOptions& options, SourceLocation location) = 0;
  virtual absl::StatusOr<Buffer<std::byte>> AllocateExtent(Request request, bool is_growable,
                                                           Stream& stream) = 0;
};

// The first pool of a new page source. It is the same allocator that CreatePagedAllocator gives.
absl::StatusOr<std::shared_ptr<MemoryPool>> CreateMemoryPool(Executor& executor,
                                                             const PagedOptions& options = {});

}  // namespace sluice
