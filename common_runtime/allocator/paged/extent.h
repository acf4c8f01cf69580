// A block of a pool that has addresses and pages of its own, and so can grow and shrink in place,
// or go to another process with no neighbour. It is in no heap, but a lane counts it like any
// block.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common_runtime/allocator/paged/lane.h"
#include "common_runtime/allocator/paged/pool_memory.h"
#include "stream_executor/allocate_options.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/buffer.h"
#include "stream_executor/source_location.h"
#include "stream_executor/stream.h"
#include "stream_executor/stream_point.h"
#include "stream_executor/virtual_memory.h"

namespace sluice::internal {

// The pages past its size are *spare*. Work may still be using them, so they stay mapped, for a
// later growth or until that work has finished. Meanwhile they count as a destroyed pool's do.
//
// It is owned by a std::shared_ptr. Thread-safe.
class Extent : public std::enable_shared_from_this<Extent> {
 public:
  // An empty one, with addresses for `capacity_bytes`, which is not zero.
  static absl::StatusOr<std::shared_ptr<Extent>> Reserve(std::shared_ptr<PoolMemory> memory,
                                                         uint64_t capacity_bytes, bool is_growable,
                                                         Stream& stream,
                                                         const AllocateOptions& options,
                                                         SourceLocation location);
  // One of another process's pages, which `mapping` keeps at `range`. Resize it to all of that.
  // It drops `until_freed` with its Buffer.
  static std::shared_ptr<Extent> Adopt(std::shared_ptr<PoolMemory> memory, AddressRange range,
                                       std::shared_ptr<void> mapping,
                                       std::shared_ptr<void> until_freed, Stream& stream,
                                       const AllocateOptions& options, SourceLocation location);

  Extent(const Extent&) = delete;
  Extent& operator=(const Extent&) = delete;
  ~Extent();

  // For all of its capacity. Call it once. Dropping the result frees the block.
  Buffer<std::byte> MakeBuffer(Stream& stream);

  // One attempt, with the errors of Allocator::DoAllocate. Work may use what is cut off until
  // `uses` have passed.
  absl::Status Resize(uint64_t bytes, const StreamPoints& uses);

  // The uses of what has been cut off, which whoever grows it again must follow.
  StreamPoints uses_of_spare();

  AddressRange range() const { return range_; }
  // Those that it was allocated with.
  AllocateOptions options() const { return {.wait_for_frees = wait_for_frees_, .tag = tag_}; }
  SourceLocation location() const { return location_; }
  uint64_t bytes();

 private:
  Extent(std::shared_ptr<PoolMemory> memory, AddressRange range, bool is_growable, Stream& stream,
         const AllocateOptions& options, SourceLocation location);

  absl::Status MapUpTo(uint64_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Sets `bytes_`, and tells the lane, the backing and the listeners.
  void SetSize(uint64_t bytes, const StreamPoints& uses) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void ReleaseSpareAfter(const StreamPoints& uses, uint64_t spare_bytes, uint64_t shrinks)
      ABSL_LOCKS_EXCLUDED(mutex_);
  void ReleaseSpare() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Free(const StreamPoints& last_uses);

  const std::shared_ptr<PoolMemory> memory_;
  Backing& backing_;
  const AddressRange range_;
  const bool is_growable_;
  Lane& lane_;
  const std::string tag_;
  const absl::Duration wait_for_frees_;
  const SourceLocation location_;

  Mutex mutex_;
  // Set if the pages are another process's. They are then one page here, with no handle.
  std::shared_ptr<void> foreign_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<void> until_freed_ ABSL_GUARDED_BY(mutex_);
  bool is_foreign_ = false;
  // Each one's handle, and where it ends from the start of the range.
  struct Page {
    PhysicalPage page;
    uint64_t end = 0;
  };
  std::vector<Page> pages_ ABSL_GUARDED_BY(mutex_);
  uint64_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  // Of the pages that are not spare, and of all.
  uint64_t used_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t mapped_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  // A shrink's uses follow those of every earlier one, so only the latest releases pages.
  uint64_t shrinks_ ABSL_GUARDED_BY(mutex_) = 0;
  StreamPoints uses_of_spare_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sluice::internal
