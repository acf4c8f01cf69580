#include "common_runtime/allocator/paged/extent.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/numeric/bits.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common_runtime/allocator/paged/chunk.h"
#include "common_runtime/allocator/paged/page_table.h"
#include "common_runtime/allocator/paged/pool_memory.h"
#include "stream_executor/allocate_options.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/buffer.h"
#include "stream_executor/core/executor_core.h"
#include "stream_executor/core/memory/event_sink.h"
#include "stream_executor/core/stream_core.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/source_location.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"
#include "stream_executor/stream_point.h"
#include "stream_executor/virtual_memory.h"

namespace sluice::internal {
namespace {

// A growable block's page is at most this share of what lies before it, which bounds what a shrink
// has to keep.
constexpr uint64_t kPagesBefore = 32;

}  // namespace

Extent::Extent(std::shared_ptr<PoolMemory> memory, AddressRange range, bool is_growable,
               Stream& stream, const AllocateOptions& options, SourceLocation location)
    : memory_(std::move(memory)),
      backing_(memory_->backing()),
      range_(range),
      is_growable_(is_growable),
      lane_(memory_->lanes().For(CoreOf(stream).timeline())),
      tag_(options.tag),
      wait_for_frees_(options.wait_for_frees),
      location_(location) {}

absl::StatusOr<std::shared_ptr<Extent>> Extent::Reserve(std::shared_ptr<PoolMemory> memory,
                                                        uint64_t capacity_bytes, bool is_growable,
                                                        Stream& stream,
                                                        const AllocateOptions& options,
                                                        SourceLocation location) {
  PageTable& table = *memory->backing().table();
  SLUICE_ASSIGN_OR_RETURN(void* const address,
                          table.Reserve(AlignUp(capacity_bytes, table.granularity())));
  const AddressRange range{ToAddress(address), capacity_bytes};
  if (is_growable) table.territories().SetUsableBytes(range.start, 0);
  table.territories().NoteUser(range.start, CoreOf(stream).timeline());
  std::shared_ptr<Extent> extent(
      new Extent(std::move(memory), range, is_growable, stream, options, location));
  extent->memory_->extents().Add(range, extent);
  return extent;
}

std::shared_ptr<Extent> Extent::Adopt(std::shared_ptr<PoolMemory> memory, AddressRange range,
                                      std::shared_ptr<void> mapping,
                                      std::shared_ptr<void> until_freed, Stream& stream,
                                      const AllocateOptions& options, SourceLocation location) {
  std::shared_ptr<Extent> extent(
      new Extent(std::move(memory), range, /*is_growable=*/false, stream, options, location));
  const MutexLock lock(extent->mutex_);
  extent->foreign_ = std::move(mapping);
  extent->until_freed_ = std::move(until_freed);
  extent->is_foreign_ = true;
  return extent;
}

Extent::~Extent() {
  if (is_foreign_) return;
  memory_->extents().Remove(range_);
  // Pages that the driver has refused to unmap keep their addresses.
  if (!pages_.empty()) return;
  PageTable& table = *backing_.table();
  CoreOf(backing_.executor())
      .device.observers()
      .NotifyOfRelease(ToPointer(range_.start), range_.bytes);
  LogIfError("Freeing a buffer's addresses",
             table.Unreserve(ToPointer(range_.start), AlignUp(range_.bytes, table.granularity())));
}

Buffer<std::byte> Extent::MakeBuffer(Stream& stream) {
  StreamCore& core = CoreOf(stream);
  const BlockDescription block{ToPointer(range_.start), range_.bytes, MemoryKind::kDevice};
  auto release = [self = shared_from_this()](void* /*address*/, const StreamPoints& last_uses) {
    self->Free(last_uses);
  };
  // Another process's block has contents already, so to observers it is another library's memory.
  Buffer<std::byte> buffer = core.parts().slots.NewBuffer(
      {.description = block, .release = std::move(release), .is_observed = !is_foreign_},
      &core.timeline());
  if (!is_foreign_) {
    core.device().observers().NotifyOfBuffer(*SlotOf(buffer), block, {StreamId{}, location_});
  }
  return buffer;
}

StreamPoints Extent::uses_of_spare() {
  const MutexLock lock(mutex_);
  return uses_of_spare_;
}

uint64_t Extent::bytes() {
  const MutexLock lock(mutex_);
  return bytes_;
}

absl::Status Extent::Resize(uint64_t bytes, const StreamPoints& uses) {
  const uint64_t granularity = backing_.table()->granularity();
  uint64_t lacking_bytes = 0;
  {
    const MutexLock lock(mutex_);
    lacking_bytes = AlignUp(bytes - std::min(bytes, mapped_bytes_), granularity);
  }
  // Making room may release this block's own spare pages, so it is done without the lock.
  uint64_t spare_bytes = 0;
  uint64_t shrinks = 0;
  bool is_done = false;
  auto resize = [&]() -> absl::Status {
    const MutexLock lock(mutex_);
    if (bytes > mapped_bytes_ + lacking_bytes) return absl::OkStatus();
    SLUICE_RETURN_IF_ERROR(MapUpTo(bytes));
    if (bytes < bytes_) {
      shrinks = ++shrinks_;
      uses_of_spare_ = uses;
    }
    SetSize(bytes, uses);
    spare_bytes = mapped_bytes_ - used_bytes_;
    is_done = true;
    return absl::OkStatus();
  };
  SLUICE_RETURN_IF_ERROR(
      lacking_bytes == 0 ? resize() : memory_->TakeRoom(lacking_bytes, !is_foreign_, resize));
  if (!is_done) return Resize(bytes, uses);
  if (shrinks != 0 && spare_bytes > 0) ReleaseSpareAfter(uses, spare_bytes, shrinks);
  return absl::OkStatus();
}

absl::Status Extent::MapUpTo(uint64_t bytes) {
  if (bytes <= mapped_bytes_) return absl::OkStatus();
  PageTable& table = *backing_.table();
  const uint64_t end = AlignUp(bytes, table.granularity());
  std::vector<PhysicalPage> added;
  absl::Status status;
  if (is_foreign_) {
    added.push_back({0, end});
    backing_.source().CountTaken(end);
  } else {
    for (uint64_t next = mapped_bytes_; next < end && status.ok();) {
      const uint64_t most = is_growable_ ? absl::bit_floor(next / kPagesBefore) : UINT64_MAX;
      const absl::StatusOr<PhysicalPage> page = table.CreatePage(std::min(
          end - next, std::clamp(most, table.granularity(), backing_.largest_page_bytes())));
      status = page.status();
      if (page.ok()) next += added.emplace_back(*page).bytes;
    }
    if (status.ok()) status = table.Map(ToPointer(range_.start + mapped_bytes_), added);
  }
  for (const PhysicalPage page : added) {
    if (!status.ok()) {
      LogIfError("Releasing a page", table.ReleasePage(page));
      continue;
    }
    pages_.push_back({page, mapped_bytes_ += page.bytes});
    backing_.CountOutside(/*used_bytes=*/0, /*spare_bytes=*/static_cast<int64_t>(page.bytes));
  }
  return status;
}

void Extent::SetSize(uint64_t bytes, const StreamPoints& uses) {
  if (bytes == bytes_) return;
  const auto last =
      absl::c_partition_point(pages_, [&](const Page& page) { return page.end < bytes; });
  const uint64_t used_bytes = bytes != 0 ? last->end : 0;
  const auto change = static_cast<int64_t>(used_bytes - std::exchange(used_bytes_, used_bytes));
  backing_.CountOutside(change, -change);
  if (is_growable_) backing_.table()->territories().SetUsableBytes(range_.start, bytes);

  // To a lane and a listener, a change of size is a free and an allocation.
  EventSink& sink = memory_->sink();
  void* const address = ToPointer(range_.start);
  if (std::exchange(bytes_, bytes) != 0) {
    lane_.Release(address, {});
    if (sink.active()) sink.NoteFree(address, uses, backing_.held_bytes());
  }
  if (bytes == 0) return;
  lane_.Issue(lane_.ReserveOutside({range_.start, AlignUp(bytes, kChunkUnit)}),
              {Chunk::State::kForAdaptor, bytes, options(), location_});
  memory_->Settle(lane_);
  if (sink.active()) {
    sink.NoteAllocation({.address = address,
                         .bytes = bytes,
                         .held_bytes = backing_.held_bytes(),
                         .tag = tag_,
                         .location = location_},
                        *lane_.home());
  }
}

void Extent::ReleaseSpareAfter(const StreamPoints& uses, uint64_t spare_bytes, uint64_t shrinks) {
  CoreOf(backing_.executor())
      .reclaimer.RunAfter(uses, spare_bytes, [self = shared_from_this(), shrinks] {
        const MutexLock lock(self->mutex_);
        if (self->shrinks_ == shrinks) self->ReleaseSpare();
      });
}

void Extent::ReleaseSpare() {
  const uint64_t spare_bytes = mapped_bytes_ - used_bytes_;
  PageTable& table = *backing_.table();
  if (is_foreign_) {
    foreign_.reset();
    backing_.source().CountReturned(spare_bytes);
  } else if (spare_bytes > 0) {
    const absl::Status unmapped = table.Unmap(ToPointer(range_.start + used_bytes_), spare_bytes);
    LogIfError("Unmapping a buffer's pages", unmapped);
    if (!unmapped.ok()) return;
  }
  for (; !pages_.empty() && pages_.back().end > used_bytes_; pages_.pop_back()) {
    if (!is_foreign_) LogIfError("Releasing a page", table.ReleasePage(pages_.back().page));
  }
  mapped_bytes_ = used_bytes_;
  backing_.CountOutside(/*used_bytes=*/0, -static_cast<int64_t>(spare_bytes));
}

void Extent::Free(const StreamPoints& last_uses) {
  uint64_t spare_bytes = 0;
  uint64_t shrinks = 0;
  {
    const MutexLock lock(mutex_);
    SetSize(0, last_uses);
    until_freed_.reset();
    spare_bytes = mapped_bytes_;
    shrinks = ++shrinks_;
  }
  // A kernel may have been given the addresses of an empty one, but cannot have used them.
  if (spare_bytes > 0) ReleaseSpareAfter(last_uses, spare_bytes, shrinks);
}

}  // namespace sluice::internal
