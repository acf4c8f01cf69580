#include "common_runtime/allocator/paged/pool.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/base/optimization.h"
#include "absl/numeric/bits.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/string_view.h"
#include "common_runtime/allocator/growable_buffer.h"
#include "common_runtime/allocator/memory_pool.h"
#include "common_runtime/allocator/paged/backing.h"
#include "common_runtime/allocator/paged/chunk.h"
#include "common_runtime/allocator/paged/extent.h"
#include "common_runtime/allocator/paged/lane.h"
#include "common_runtime/allocator/paged/lanes.h"
#include "common_runtime/allocator/paged/page_source.h"
#include "common_runtime/allocator/paged/page_stitcher.h"
#include "common_runtime/allocator/paged/page_table.h"
#include "common_runtime/allocator/paged/pool_memory.h"
#include "common_runtime/allocator/paged/sharing.h"
#include "common_runtime/allocator/paged/sleeper.h"
#include "stream_executor/allocator.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/caller.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/buffer.h"
#include "stream_executor/core/executor_core.h"
#include "stream_executor/core/memory/owners.h"
#include "stream_executor/core/memory/slot_table.h"
#include "stream_executor/core/stream_core.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/executor.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/observer.h"
#include "stream_executor/out_of_memory.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"
#include "stream_executor/stream_point.h"

namespace sluice::internal {
namespace {

MemoryPool::Block Describe(const Lane::Block& block) {
  return {ToPointer(block.address), block.bytes, NameOf(block.owner)};
}

// FastPath comes first, so that its calls need no thunk.
class Pool final : private FastPath, public MemoryPool {
 public:
  Pool(std::unique_ptr<Backing> backing, PoolOptions options)
      : MemoryPool(backing->executor(), backing->kind(), std::move(options.name)),
        device_(CoreOf(executor()).device),
        memory_(std::make_shared<PoolMemory>(name(), std::move(backing), sink(),
                                             options.prefers_waiting)),
        lanes_(memory_->lanes()),
        backing_(memory_->backing()),
        prefers_waiting_(options.prefers_waiting) {
    backing_.source().pools().Add(memory_);
    SetFastPath(*this);
    SetStitcher(memory_->stitcher());
  }

  ~Pool() override {
    for (Lane* lane : lanes_.All()) lane->KeepWhileInUse(memory_);
  }

  // Buffers, or other streams' work, may keep the pool alive long after its user has let go, and
  // nobody could trim it then.
  void OnLastHandleDropped() {
    if (!MayCallDriver() || !memory_->has_pages()) return;
    LogIfError("Trimming a pool", memory_->ReleaseIdleUnits({}).status());
  }

  PoolMemory& memory() { return *memory_; }
  // These are as in growable_buffer.h and sharing.h.
  absl::Status Resize(const DeviceMemory<std::byte>& whole, uint64_t bytes, Stream& stream);
  absl::StatusOr<std::shared_ptr<PageTable>> KeepForExport();
  absl::StatusOr<Buffer<std::byte>> Adopt(AddressRange range, std::shared_ptr<void> mapping,
                                          Stream& stream, SourceLocation location);

  absl::StatusOr<std::shared_ptr<MemoryPool>> DoCreateSibling(
      absl::string_view name, const SiblingOptions& options) override;
  absl::Status DoSleep(const SleepOptions& options, SourceLocation location) override;
  absl::Status DoWake(const WakeOptions& options, SourceLocation location) override;
  bool is_asleep() const override { return memory_->is_asleep(); }
  SourceStats source_stats() override;
  std::vector<Block> ListBlocks() override;
  std::optional<Block> FindBlock(const void* address) override;

 private:
  NewBlock TryAllocate(uint64_t bytes, Stream& stream, const AllocateOptions& options,
                       const SourceLocation& location) override;
  void* TryAllocateRaw(uint64_t bytes, Stream& stream, const AllocateOptions& options,
                       const SourceLocation& location) override;
  bool TryDeallocateRaw(void* address, Stream& stream) override;
  absl::StatusOr<NewBlock> AllocateOwn(uint64_t bytes, Stream& stream,
                                       const AllocateOptions& options,
                                       const SourceLocation& location,
                                       internal::Holder holder) override;
  RawBlock Transfer(void* address, internal::Holder new_holder) override;
  void Count(OwnerCensus& census) override;
  void CountTags(TagBytes& bytes) override;

  absl::StatusOr<Allocation> DoAllocate(const Request& request, Stream& stream) override;
  absl::Status DoDeallocate(void* address, uint64_t bytes, const StreamPoints& last_uses) override;
  absl::Status DoTrim() override {
    return memory_->ReleaseIdleUnits({.may_wait_for_device = true}).status();
  }
  absl::Status DoSetLimit(uint64_t bytes) override;
  absl::Status DoResetPeaks() override;
  AllocatorStats GetStats() override;
  Shortage GetShortage() override;
  uint64_t GetHeldBytes() override { return backing_.held_bytes(); }

  absl::StatusOr<Buffer<std::byte>> AllocateExtent(Request request, bool is_growable,
                                                   Stream& stream) override;
  // The first step of a call that needs pages. `stream` may be null.
  absl::Status CheckCall(const char* call, const Stream* stream) const;
  absl::Status Explain(absl::string_view call, const absl::Status& status) const;
  // `request` is for the bytes that it adds.
  absl::Status Grow(Extent& extent, uint64_t bytes, Request request);

  // Null unless the call may skip Allocator's checks.
  Lane* LaneForRoutineCall(Stream& stream) const {
    return ABSL_PREDICT_TRUE(device_.IsRoutine()) ? lanes_.Find(CoreOf(stream).timeline())
                                                  : nullptr;
  }
  bool TryDeallocateInAnyLane(void* address, Stream& stream);
  absl::StatusOr<Lane::Issued> Issue(const Lane::Order& order, Stream& stream);

  DeviceLink& device_;
  const std::shared_ptr<PoolMemory> memory_;
  Lanes& lanes_;
  Backing& backing_;
  const bool prefers_waiting_;
  Sleeper sleeper_{*memory_};
};

FastPath::NewBlock Pool::TryAllocate(uint64_t bytes, Stream& stream, const AllocateOptions& options,
                                     const SourceLocation& location) {
  Lane* lane = LaneForRoutineCall(stream);
  if (ABSL_PREDICT_FALSE(lane == nullptr)) return {};
  return lane->TryAllocate(bytes, options, location);
}

void* Pool::TryAllocateRaw(uint64_t bytes, Stream& stream, const AllocateOptions& options,
                           const SourceLocation& location) {
  Lane* lane = LaneForRoutineCall(stream);
  if (ABSL_PREDICT_FALSE(lane == nullptr)) return nullptr;
  return lane->TryAllocateRaw(bytes, options, location);
}

bool Pool::TryDeallocateRaw(void* address, Stream& stream) {
  if (ABSL_PREDICT_FALSE(device_.observers().active() || InForkedChild())) return false;
  Lane* lane = lanes_.Find(CoreOf(stream).timeline());
  return ABSL_PREDICT_TRUE(lane != nullptr && lane->TryDeallocatePlainRaw(address)) ||
         TryDeallocateInAnyLane(address, stream);
}

ABSL_ATTRIBUTE_NOINLINE bool Pool::TryDeallocateInAnyLane(void* address, Stream& stream) {
  if (&stream.executor() != &executor()) return false;
  Lane* const own = lanes_.Find(CoreOf(stream).timeline());
  if (own != nullptr && own->TryDeallocateRaw(address, std::nullopt)) return true;
  Lane* lane = lanes_.At(address);
  return lane != nullptr && lane->TryDeallocateRaw(address, stream.Now());
}

absl::StatusOr<FastPath::NewBlock> Pool::AllocateOwn(uint64_t bytes, Stream& stream,
                                                     const AllocateOptions& options,
                                                     const SourceLocation& location,
                                                     internal::Holder holder) {
  const auto state =
      holder == internal::Holder::kBuffer ? Chunk::State::kBuffer : Chunk::State::kRaw;
  SLUICE_ASSIGN_OR_RETURN(const Lane::Issued block,
                          Issue({state, bytes, options, location}, stream));
  return NewBlock{block.address, block.slot};
}

absl::StatusOr<Allocator::Allocation> Pool::DoAllocate(const Request& request, Stream& stream) {
  SLUICE_ASSIGN_OR_RETURN(
      const Lane::Issued block,
      Issue({Chunk::State::kForAdaptor, request.bytes, request.options, request.location}, stream));
  return Allocation{block.address, block.ready};
}

absl::StatusOr<Lane::Issued> Pool::Issue(const Lane::Order& order, Stream& stream) {
  if (ABSL_PREDICT_FALSE(memory_->is_closed())) {
    SLUICE_RETURN_IF_ERROR(Explain("Allocate", memory_->CheckOpen()));
  }
  Lane& lane = lanes_.For(CoreOf(stream).timeline());
  // Adaptors, observers and listeners bring routine calls here too.
  if (const Lane::Issued block = lane.TryIssue(order); block.address != nullptr) return block;
  SLUICE_ASSIGN_OR_RETURN(Chunk* const chunk,
                          memory_->Reserve(order.bytes, order.options.alignment, lane, stream));
  // A block that is freed by its address must be found by it.
  if (chunk->is_stitched() && order.state != Chunk::State::kBuffer) {
    lanes_.Assign({chunk->address, kChunkUnit}, lane);
  }
  const Lane::Issued block = lane.Issue(*chunk, order);
  memory_->Settle(lane);
  if (PageTable* const table = backing_.table())
    table->territories().NoteUser(ToAddress(block.address), *lane.home());
  return block;
}

FastPath::RawBlock Pool::Transfer(void* address, internal::Holder new_holder) {
  Lane* lane = lanes_.At(address);
  return lane != nullptr ? lane->Transfer(address, new_holder) : RawBlock();
}

void Pool::Count(OwnerCensus& census) {
  for (Lane* lane : lanes_.All()) {
    lane->ForEachBlock([&](const Lane::Block& block) { census.Add(block.owner, block.bytes); });
  }
}

void Pool::CountTags(TagBytes& bytes) {
  for (Lane* lane : lanes_.All()) lane->CountTags(bytes);
}

absl::Status Pool::DoDeallocate(void* address, uint64_t /*bytes*/, const StreamPoints& last_uses) {
  Lane* lane = lanes_.At(address);
  if (lane != nullptr && lane->Release(address, last_uses)) return absl::OkStatus();
  return absl::InternalError(absl::StrFormat("no lane has the block at %p", address));
}

absl::Status Pool::DoSetLimit(uint64_t bytes) {
  const uint64_t most =
      kind() == MemoryKind::kDevice ? executor().description().memory_bytes : kLargestPoolBytes;
  backing_.SetLimit(std::min(bytes, most));
  PageSource& source = backing_.source();
  for (const std::shared_ptr<PoolMemory>& pool : source.pools().Live()) {
    if (!source.is_over_limit()) break;
    for (Lane* lane : pool->lanes().All()) lane->CloseFastPath();
    SLUICE_RETURN_IF_ERROR(pool->ReleaseIdleUnits({.may_wait_for_device = true}).status());
  }
  return absl::OkStatus();
}

absl::Status Pool::DoResetPeaks() {
  memory_->ResetPeaks();
  return absl::OkStatus();
}

AllocatorStats Pool::GetStats() {
  const Lane::Counters counters = lanes_.ReadCounters();
  const uint64_t peak = std::min(lanes_.meter().peak(), backing_.peak_held_bytes());
  const bool is_evicted = memory_->has_pages() && backing_.table()->is_evicted();
  return {
      .allocations = counters.allocations,
      .bytes_in_use = counters.bytes_in_use,
      .peak_bytes_in_use = std::max(peak, counters.bytes_in_use),
      .largest_allocation_bytes = counters.largest_allocation_bytes,
      .limit_bytes = backing_.limit_bytes(),
      .pool_bytes = backing_.held_bytes() + (is_evicted ? 0 : backing_.spare_bytes()),
      .peak_pool_bytes = backing_.peak_held_bytes(),
      .largest_free_block_bytes =
          is_evicted ? 0 : std::max(counters.largest_free_bytes, memory_->largest_common_bytes()),
      .address_space_bytes = backing_.address_space_bytes(),
      .moved_bytes = memory_->has_pages() ? backing_.views()->mapped_so_far_bytes() : 0,
      .sleeping_bytes = is_evicted ? counters.bytes_in_use : 0,
      .host_copy_bytes = sleeper_.host_copy_bytes()};
}

Allocator::Shortage Pool::GetShortage() {
  const PoolMemory::Others others = memory_->SurveySiblings();
  Shortage shortage{.pending_bytes = others.free_bytes,
                    .headroom_bytes = backing_.source().headroom_bytes(),
                    .sibling_bytes = others.held_bytes - others.free_bytes,
                    .pools = memory_->DescribePools()};
  if (kind() == MemoryKind::kDevice) {
    shortage.pending_bytes += CoreOf(executor()).reclaimer.pending_bytes();
  }
  // Its own pages are within reach even while they are busy.
  if (memory_->has_pages()) return shortage;
  for (Lane* lane : lanes_.All()) shortage.pending_bytes += lane->BusyBytes();
  return shortage;
}

absl::StatusOr<std::shared_ptr<MemoryPool>> Pool::DoCreateSibling(absl::string_view name,
                                                                  const SiblingOptions& options) {
  SLUICE_RETURN_IF_ERROR(CheckCaller("CreateSibling"));
  if (name.empty()) return absl::InvalidArgumentError("the pool's name is empty");
  const std::string label = absl::StrCat("the pool '", absl::Utf8SafeCEscape(name), "'");
  return NewPool(backing_.NewSibling(label, options), {label, prefers_waiting_});
}

absl::Status Pool::Explain(absl::string_view call, const absl::Status& status) const {
  // A report names the pool already.
  if (status.ok() || GetOutOfMemoryReport(status).has_value()) return status;
  return WithContext(absl::StrCat(call, " of ", name(), " on ", device_.label()), status);
}

absl::Status Pool::CheckCall(const char* call, const Stream* stream) const {
  SLUICE_RETURN_IF_ERROR(stream != nullptr ? CoreOf(*stream).RefuseInCapture(call)
                                           : device_.CheckUsable(call));
  if (stream != nullptr && &stream->executor() != &executor()) {
    return Explain(call,
                   absl::InvalidArgumentError(absl::StrCat("'", stream->name(), "' is a stream of ",
                                                           stream->executor().label())));
  }
  if (memory_->has_pages()) return absl::OkStatus();
  return Explain(call, absl::UnimplementedError("it needs virtual memory, and has plain regions"));
}

absl::Status Pool::DoSleep(const SleepOptions& options, SourceLocation location) {
  SLUICE_RETURN_IF_ERROR(CheckCall("Sleep", nullptr));
  CoreOf(executor()).reclaimer.RunDeferred();
  return Explain("Sleep", sleeper_.Sleep(options, location));
}

absl::Status Pool::DoWake(const WakeOptions& options, SourceLocation location) {
  SLUICE_RETURN_IF_ERROR(CheckCall("Wake", nullptr));
  Request request{.location = location};
  return Explain("Wake",
                 TakeMemory(request, [&] { return sleeper_.TryWake(options, request.bytes); }));
}

absl::Status Pool::Grow(Extent& extent, uint64_t bytes, Request request) {
  return TakeMemory(request, [&] {
    return is_asleep() ? absl::FailedPreconditionError("the pool is asleep")
                       : extent.Resize(bytes, {});
  });
}

absl::StatusOr<Buffer<std::byte>> Pool::AllocateExtent(Request request, bool is_growable,
                                                       Stream& stream) {
  const char* const call = is_growable ? "AllocateGrowable" : "AllocateApart";
  SLUICE_RETURN_IF_ERROR(CheckCall(call, &stream));
  const uint64_t alignment = request.options.alignment;
  const uint64_t granularity = backing_.table()->granularity();
  if (!absl::has_single_bit(alignment) || alignment > granularity) {
    return Explain(
        call, absl::InvalidArgumentError(absl::StrCat("the alignment must be a power of two up to ",
                                                      granularity, ", not ", alignment)));
  }
  if (request.bytes == 0) return Buffer<std::byte>();
  if (!is_growable && request.bytes > backing_.limit_bytes()) {
    return TakeMemory(request, [] { return absl::ResourceExhaustedError("over the limit"); });
  }
  if (request.bytes > kLargestPoolBytes) {
    return Explain(
        call, absl::ResourceExhaustedError(absl::StrCat(
                  "no buffer can have addresses for more than ", FormatBytes(kLargestPoolBytes))));
  }
  const auto extent = Extent::Reserve(memory_, request.bytes, is_growable, stream, request.options,
                                      request.location);
  SLUICE_RETURN_IF_ERROR(Explain(call, extent.status()));
  if (!is_growable) SLUICE_RETURN_IF_ERROR(Explain(call, Grow(**extent, request.bytes, request)));
  return (*extent)->MakeBuffer(stream);
}

absl::Status Pool::Resize(const DeviceMemory<std::byte>& whole, uint64_t bytes, Stream& stream) {
  SLUICE_RETURN_IF_ERROR(CheckCall("Resize", &stream));
  const std::shared_ptr<Extent> extent = memory_->extents().Find(ToAddress(whole.data()));
  if (const uint64_t now = extent->bytes(); bytes > now) {
    for (const StreamPoint use : extent->uses_of_spare()) {
      SLUICE_RETURN_IF_ERROR(Explain("Resize", CoreOf(stream).OrderAfter(use)));
    }
    SLUICE_RETURN_IF_ERROR(Explain(
        "Resize", Grow(*extent, bytes, {bytes - now, extent->options(), extent->location()})));
    if (device_.observers().active()) {
      const MemoryAccess added{whole.data() + now, bytes - now};
      device_.observers().Notify(
          {.kind = OperationKind::kRenew, .name = "Resize", .accesses = {&added, 1}});
    }
    return absl::OkStatus();
  }
  AddUserOf(whole, CoreOf(stream).timeline());
  return Explain("Resize", extent->Resize(bytes, CoreOf(executor()).slots.UsesOf(*SlotOf(whole))));
}

absl::StatusOr<std::shared_ptr<PageTable>> Pool::KeepForExport() {
  SLUICE_RETURN_IF_ERROR(CheckCall("Share", nullptr));
  if (!backing_.table()->is_exportable()) {
    return Explain("Share", absl::FailedPreconditionError(
                                "it was created without SiblingOptions::is_shareable"));
  }
  if (is_asleep()) return Explain("Share", absl::FailedPreconditionError("the pool is asleep"));
  return std::shared_ptr<PageTable>(memory_, backing_.table());
}

absl::StatusOr<Buffer<std::byte>> Pool::Adopt(AddressRange range, std::shared_ptr<void> mapping,
                                              Stream& stream, SourceLocation location) {
  SLUICE_RETURN_IF_ERROR(CheckCall("Import", &stream));
  absl::StatusOr<std::shared_ptr<void>> awake = sleeper_.KeepAwake();
  SLUICE_RETURN_IF_ERROR(Explain("Import", awake.status()));
  const Request request{range.bytes, {.tag = "another process's memory"}, location};
  const std::shared_ptr<Extent> extent = Extent::Adopt(
      memory_, range, std::move(mapping), *std::move(awake), stream, request.options, location);
  SLUICE_RETURN_IF_ERROR(Explain("Import", Grow(*extent, range.bytes, request)));
  return extent->MakeBuffer(stream);
}

MemoryPool::SourceStats Pool::source_stats() {
  if (InForkedChild()) return {};
  return {backing_.source().held_bytes(), backing_.source().peak_held_bytes()};
}

std::vector<MemoryPool::Block> Pool::ListBlocks() {
  if (InForkedChild()) return {};
  // Names are made with no lane locked.
  std::vector<Lane::Block> found;
  for (Lane* lane : lanes_.All()) {
    lane->ForEachBlock([&](const Lane::Block& block) { found.push_back(block); });
  }
  absl::c_sort(found, [](const auto& a, const auto& b) { return a.address < b.address; });
  std::vector<Block> blocks;
  blocks.reserve(found.size());
  absl::c_transform(found, std::back_inserter(blocks), Describe);
  return blocks;
}

std::optional<MemoryPool::Block> Pool::FindBlock(const void* address) {
  if (InForkedChild()) return std::nullopt;
  if (Lane* const lane = lanes_.At(address)) {
    if (const auto block = lane->FindAtHome(ToAddress(address))) return Describe(*block);
  }
  for (Lane* lane : lanes_.All()) {
    if (const auto block = lane->FindStitched(ToAddress(address))) return Describe(*block);
  }
  return std::nullopt;
}

}  // namespace

uint64_t FreeUnitBytes(MemoryPool& pool) {
  return static_cast<Pool&>(pool).memory().FreeUnitBytes();
}

Backing& BackingOf(MemoryPool& pool) { return static_cast<Pool&>(pool).memory().backing(); }

PageStitcher* PageStitcherOf(MemoryPool& pool) {
  return static_cast<Pool&>(pool).memory().stitcher();
}

bool SplitRawBlock(MemoryPool& pool, void* address, uint64_t bytes) {
  return static_cast<Pool&>(pool).memory().lanes().At(address)->SplitRaw(address, bytes);
}

absl::Status ResizeBlock(MemoryPool& pool, const DeviceMemory<std::byte>& whole, uint64_t bytes,
                         Stream& stream) {
  return static_cast<Pool&>(pool).Resize(whole, bytes, stream);
}

PoolMemory& MemoryOf(MemoryPool& pool) { return static_cast<Pool&>(pool).memory(); }

absl::StatusOr<std::shared_ptr<PageTable>> KeepForExport(MemoryPool& pool) {
  return static_cast<Pool&>(pool).KeepForExport();
}

absl::StatusOr<Buffer<std::byte>> AdoptPages(MemoryPool& pool, AddressRange range,
                                             std::shared_ptr<void> mapping, Stream& stream,
                                             SourceLocation location) {
  return static_cast<Pool&>(pool).Adopt(range, std::move(mapping), stream, location);
}

std::shared_ptr<MemoryPool> NewPool(std::unique_ptr<Backing> backing, PoolOptions options) {
  auto pool = ShareUnlessForked<Pool>(std::move(backing), std::move(options));
  // The handle has a count of its own, apart from the one that graphs hold.
  MemoryPool* const handle = pool.get();
  return std::shared_ptr<MemoryPool>(handle, [pool = std::move(pool)](MemoryPool*) mutable {
    std::exchange(pool, nullptr)->OnLastHandleDropped();
  });
}

}  // namespace sluice::internal
