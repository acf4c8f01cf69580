#include "stream_executor/allocator.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "absl/numeric/bits.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "stream_executor/allocate_options.h"
#include "stream_executor/allocation_listener.h"
#include "stream_executor/base/caller.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/base/free_ranges.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/buffer.h"
#include "stream_executor/core/device/device_link.h"
#include "stream_executor/core/executor_core.h"
#include "stream_executor/core/graph/capture.h"
#include "stream_executor/core/memory/caches.h"
#include "stream_executor/core/memory/diagnosis.h"
#include "stream_executor/core/memory/event_sink.h"
#include "stream_executor/core/memory/ledger.h"
#include "stream_executor/core/memory/owners.h"
#include "stream_executor/core/memory/slot_table.h"
#include "stream_executor/core/memory/tentative_request.h"
#include "stream_executor/core/memory/tracked_blocks.h"
#include "stream_executor/core/order/timeline.h"
#include "stream_executor/core/stream_core.h"
#include "stream_executor/device_description.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/executor.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/observer.h"
#include "stream_executor/out_of_memory.h"
#include "stream_executor/source_location.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"
#include "stream_executor/stream_point.h"

namespace sluice {
namespace {

using internal::CoreOf;

// More than any address space.
constexpr uint64_t kLargestRequest = uint64_t{1} << 57;
constexpr size_t kReportedOwners = 8;

absl::Status CheckStream(Executor& executor, const Stream& stream) {
  if (&stream.executor() == &executor) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("the allocator serves ", executor.label(),
                                                 ", but '", stream.name(), "' is a stream of ",
                                                 stream.executor().label()));
}

absl::Status CheckAlignment(uint64_t alignment) {
  if (absl::has_single_bit(alignment)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("the alignment must be a power of two, not ", alignment));
}

absl::Status CheckShared(const Allocator& allocator) {
  if (!allocator.weak_from_this().expired()) return absl::OkStatus();
  return absl::FailedPreconditionError("the allocator must be owned by a std::shared_ptr");
}

}  // namespace

Allocator::Allocator(Executor& executor, MemoryKind kind, std::string name)
    : executor_(executor),
      kind_(kind),
      name_(std::move(name)),
      sink_(std::make_shared<internal::EventSink>()),
      ledger_(std::make_unique<internal::Ledger>()),
      tracked_(std::make_unique<internal::TrackedBlocks>(
          CoreOf(executor).timelines, [this](void* address) { return RawToBuffer(address); })) {}

Allocator::~Allocator() = default;

absl::StatusOr<internal::UntypedBuffer> Allocator::AllocateArray(
    uint64_t count, uint64_t element_bytes, uint64_t element_alignment, Stream& stream,
    const AllocateOptions& options, SourceLocation location) {
  SLUICE_ASSIGN_OR_RETURN(const uint64_t bytes, internal::ArrayBytes(count, element_bytes));
  SLUICE_RETURN_IF_ERROR(CoreOf(stream).device().CheckUsable("Allocate"));
  SLUICE_RETURN_IF_ERROR(CheckShared(*this));
  SLUICE_ASSIGN_OR_RETURN(internal::Capture* const capture, CoreOf(stream).capture());
  const Request request{bytes, options, location};
  if (capture != nullptr && bytes != 0) {
    SLUICE_ASSIGN_OR_RETURN(auto buffer, AllocateIn(*capture, request, element_alignment, stream));
    internal::Slot* const slot = buffer.slot_.release();
    return internal::UntypedBuffer{buffer.data(), {slot, slot->generation(), kind_}};
  }
  SLUICE_ASSIGN_OR_RETURN(const Granted granted,
                          CheckAndAllocate(request, element_alignment, stream, Holder::kBuffer));
  if (bytes == 0) return internal::UntypedBuffer{nullptr, {nullptr, 0, kind_}};
  return internal::UntypedBuffer{granted.address,
                                 {granted.slot, granted.slot->generation(), kind_}};
}

absl::StatusOr<void*> Allocator::AllocateRawSlowly(uint64_t bytes, Stream& stream,
                                                   const AllocateOptions& options,
                                                   SourceLocation location) {
  SLUICE_RETURN_IF_ERROR(CoreOf(stream).device().CheckUsable("Allocate"));
  SLUICE_ASSIGN_OR_RETURN(internal::Capture* const capture, CoreOf(stream).capture());
  const Request request{bytes, options, location};
  if (capture == nullptr || bytes == 0) {
    SLUICE_ASSIGN_OR_RETURN(const Granted granted,
                            CheckAndAllocate(request, 1, stream, Holder::kRaw));
    return granted.address;
  }
  SLUICE_RETURN_IF_ERROR(CheckShared(*this));
  if (fast_path_ != nullptr) {
    SLUICE_ASSIGN_OR_RETURN(auto loan, AllocateIn(*capture, request, 1, stream));
    return tracked_->Add({std::move(loan)});
  }
  // A ledger's Buffers keep their allocator alive, so with a loan it would keep itself alive.
  internal::StreamCore stand_in = CoreOf(stream).StandIn(*capture);
  SLUICE_ASSIGN_OR_RETURN(void* const address, AllocateRaw(bytes, stand_in, options, location));
  SLUICE_RETURN_IF_ERROR(KeepRawBlockIn(*capture, address, stream, "AllocateRaw"));
  return address;
}

absl::Status Allocator::DeallocateRawSlowly(void* address, Stream& stream,
                                            SourceLocation location) {
  if (address == nullptr) return absl::OkStatus();
  SLUICE_RETURN_IF_ERROR(internal::RefuseAfterFork("DeallocateRaw"));
  SLUICE_RETURN_IF_ERROR(CheckStream(executor_, stream));
  SLUICE_ASSIGN_OR_RETURN(internal::Capture* const capture, CoreOf(stream).capture());
  if (capture != nullptr) {
    SLUICE_RETURN_IF_ERROR(KeepRawBlockIn(*capture, address, stream, "DeallocateRaw"));
  }
  if (const std::optional<internal::TrackedBlock> tracked = tracked_->Take(address)) {
    internal::AddUserOf(tracked->buffer, CoreOf(stream).timeline());
    if (capture != nullptr) capture->ExtendUses(*internal::SlotOf(tracked->buffer));
    return absl::OkStatus();
  }
  if (internal::InHostCallback()) SLUICE_RETURN_IF_ERROR(CheckShared(*this));
  const internal::Ledger::Record record =
      fast_path_ != nullptr
          ? internal::Ledger::Record{fast_path_->Transfer(address, Holder::kAdaptor).bytes}
          : ledger_->Remove(address, Holder::kRaw);
  const uint64_t bytes = record.bytes;
  if (bytes == 0) return internal::NotRawError(address);

  const internal::Operand block{{address, bytes}, {nullptr, 0, kind_}};
  CoreOf(stream).Notify(OperationKind::kFree, "DeallocateRaw", location, {&block, 1});
  // If the caller never used the block, it may not have ordered this stream after the allocating
  // one.
  StreamPoints last_uses;
  if (!record.ready.IsOnSameStreamAs(stream.Now()) && !record.ready.IsKnownToHavePassed())
    last_uses.push_back(record.ready);
  last_uses.push_back(stream.Now());
  if (!internal::InHostCallback()) return DeallocateUnlisted(address, bytes, last_uses);
  CoreOf(executor_).reclaimer.RunOutsideCallback(
      [self = shared_from_this(), address, bytes, last_uses] {
        internal::LogIfError("DeallocateRaw", self->DeallocateUnlisted(address, bytes, last_uses));
      });
  return absl::OkStatus();
}

absl::Status Allocator::RecordRawUse(void* address, Stream& stream) {
  if (address == nullptr) return absl::OkStatus();
  SLUICE_RETURN_IF_ERROR(internal::CheckCaller("RecordRawUse"));
  SLUICE_RETURN_IF_ERROR(CheckShared(*this));
  // A ledger's blocks that are never freed go back after this device's work alone.
  if (fast_path_ == nullptr) SLUICE_RETURN_IF_ERROR(CheckStream(executor_, stream));
  if (&stream.executor().platform() != &executor_.platform()) {
    return CoreOf(stream).Explain("RecordRawUse", internal::OtherPlatformError());
  }
  SLUICE_ASSIGN_OR_RETURN(internal::Capture* const capture, CoreOf(stream).capture());
  if (capture != nullptr) return KeepRawBlockIn(*capture, address, stream, "RecordRawUse");
  SLUICE_ASSIGN_OR_RETURN(const internal::TrackedBlock* tracked, tracked_->Track(address));
  internal::AddUserOf(tracked->buffer, CoreOf(stream).timeline());
  return absl::OkStatus();
}

absl::StatusOr<Buffer<std::byte>> Allocator::AllocateIn(internal::Capture& capture, Request request,
                                                        uint64_t element_alignment,
                                                        Stream& stream) {
  SLUICE_RETURN_IF_ERROR(CheckAlignment(request.options.alignment));
  const internal::Need need{
      request.bytes, std::max({request.options.alignment, element_alignment, kDefaultAlignment})};
  auto allocate = [&](internal::Need segment) {
    internal::StreamCore stand_in = CoreOf(stream).StandIn(capture);
    request.options.alignment = segment.alignment;
    return Allocate<std::byte>(segment.bytes, stand_in, request.options, request.location);
  };
  if (std::max(need.bytes, need.alignment) > kLargestRequest) return allocate(need).status();
  SLUICE_RETURN_IF_ERROR(CheckStream(executor_, stream));
  // The host writes at once, and not in the graph's order, so its memory is never reused.
  SLUICE_ASSIGN_OR_RETURN(auto buffer, kind_ == MemoryKind::kDevice
                                           ? capture.Lend(CoreOf(stream).timeline(),
                                                          {shared_from_this(), need}, allocate)
                                           : capture.KeepNew(allocate(need)));
  CoreOf(stream).NotifyOfReuse(buffer, request.options.tag, request.location);
  return buffer;
}

absl::Status Allocator::KeepRawBlockIn(internal::Capture& capture, void* address, Stream& stream,
                                       const char* name) {
  SLUICE_RETURN_IF_ERROR(CheckShared(*this));
  SLUICE_ASSIGN_OR_RETURN(const internal::TrackedBlock* tracked, tracked_->Track(address));
  capture.Keep(shared_from_this());
  const auto block = internal::Operand::Of(tracked->buffer, Access::kRead, "the block");
  return CoreOf(stream).Prepare(name, {}, {&block, 1}, internal::Reach::kAnyDevice,
                                internal::Coverage::kNone);
}

internal::TrackedBlocks& internal::TrackedBlocksOf(Allocator& allocator) {
  return *allocator.tracked_;
}

Buffer<std::byte> Allocator::RawToBuffer(void* address) {
  internal::FastPath::RawBlock block;
  if (fast_path_ != nullptr) {
    block = fast_path_->Transfer(address, Holder::kBuffer);
  } else {
    const internal::Ledger::Record record =
        ledger_->Transfer(address, Holder::kRaw, Holder::kBuffer);
    if (record.bytes == 0) return {};
    // This allocator holds the Buffer, so that must not hold the allocator.
    block = {record.bytes, &NewSlot({address, record.ready}, record.bytes,
                                    internal::TimelineOf(record.ready), /*keeps_allocator=*/false)};
  }
  if (block.bytes == 0) return {};
  block.slot->MarkReported();
  return Buffer<std::byte>({address, {block.slot, block.slot->generation(), kind_}}, block.bytes);
}

absl::Status Allocator::Deallocate(void* address, Holder holder, const StreamPoints& last_uses) {
  return DeallocateUnlisted(address, ledger_->Remove(address, holder).bytes, last_uses);
}

absl::Status Allocator::DeallocateUnlisted(void* address, uint64_t bytes,
                                           const StreamPoints& last_uses) {
  if (sink_->active()) sink_->NoteFree(address, last_uses, GetHeldBytes());
  return DoDeallocate(address, bytes, last_uses);
}

absl::Status Allocator::AddListener(std::shared_ptr<AllocationListener> listener) {
  SLUICE_RETURN_IF_ERROR(internal::CheckCaller("AddListener"));
  if (listener == nullptr) return absl::InvalidArgumentError("the listener is null");
  const internal::MutexLock lock(listeners_mutex_);
  open_path_ = nullptr;
  sink_->Add(std::move(listener));
  return absl::OkStatus();
}

absl::Status Allocator::RemoveListener(const AllocationListener& listener) {
  SLUICE_RETURN_IF_ERROR(internal::CheckCaller("RemoveListener"));
  CoreOf(executor_).reclaimer.RunDeferred();
  const internal::MutexLock lock(listeners_mutex_);
  sink_->Remove(listener);
  if (!sink_->active()) open_path_ = fast_path_;
  return absl::OkStatus();
}

absl::Status Allocator::Trim() {
  SLUICE_RETURN_IF_ERROR(internal::CheckCaller("Trim"));
  internal::ExecutorCore& parts = CoreOf(executor_);
  // A stream that ended in a host callback is closed here.
  parts.reclaimer.RunDeferred();
  if (kind_ != MemoryKind::kPinned) parts.caches.Shrink();
  parts.reclaimer.Poll();
  const internal::Caches::InsideAllocator inside;
  return DoTrim();
}

AllocatorStats Allocator::stats() {
  if (internal::InForkedChild()) return {};
  if (!internal::InHostCallback()) CoreOf(executor_).reclaimer.RunDeferred();
  AllocatorStats stats = GetStats();
  stats.refusals = refusals_;
  return stats;
}

TagBytes Allocator::BytesByTag() {
  TagBytes bytes;
  if (internal::InForkedChild()) return bytes;
  if (!internal::InHostCallback()) CoreOf(executor_).reclaimer.RunDeferred();
  ledger_->CountTags(bytes);
  if (fast_path_ != nullptr) fast_path_->CountTags(bytes);
  return bytes;
}

absl::Status Allocator::SetLimit(uint64_t bytes) {
  SLUICE_RETURN_IF_ERROR(internal::CheckCaller("SetLimit"));
  if (bytes == 0) return absl::InvalidArgumentError("the limit is zero");
  CoreOf(executor_).reclaimer.RunDeferred();
  const internal::Caches::InsideAllocator inside;
  return DoSetLimit(bytes);
}

absl::Status Allocator::ResetPeaks() {
  SLUICE_RETURN_IF_ERROR(internal::CheckCaller("ResetPeaks"));
  CoreOf(executor_).reclaimer.RunDeferred();
  return DoResetPeaks();
}

absl::Status Allocator::DoSetLimit(uint64_t /*bytes*/) {
  return absl::UnimplementedError(absl::StrCat("the limit of ", name_, " cannot change"));
}

absl::Status Allocator::DoResetPeaks() {
  return absl::UnimplementedError(absl::StrCat("the peaks of ", name_, " cannot be reset"));
}

internal::Stitcher* internal::StitcherOf(const Allocator& allocator) { return allocator.stitcher_; }

absl::Status Allocator::OrderAfter(Stream& stream, StreamPoint point) {
  return CoreOf(stream).OrderAfter(point);
}

std::vector<std::pair<void*, uint64_t>> Allocator::TakeRawBlocks() { return ledger_->RemoveAll(); }

void Allocator::ReleaseAfter(StreamPoints last_uses, uint64_t bytes,
                             absl::AnyInvocable<void() &&> release) {
  CoreOf(executor_).reclaimer.Retire(std::move(last_uses), bytes, std::move(release));
}

absl::StatusOr<Allocator::Granted> Allocator::CheckAndAllocate(Request request,
                                                               uint64_t element_alignment,
                                                               Stream& stream, Holder holder) {
  SLUICE_RETURN_IF_ERROR(CheckStream(executor_, stream));
  uint64_t& alignment = request.options.alignment;
  SLUICE_RETURN_IF_ERROR(CheckAlignment(alignment));
  if (request.bytes == 0) return Granted{};
  alignment = std::max({alignment, element_alignment, kDefaultAlignment});

  SLUICE_ASSIGN_OR_RETURN(const Granted allocation, AllocateAndReport(request, stream, holder));
  if (allocation.slot != nullptr) {
    CoreOf(executor_).device.observers().NoteProvenance(
        *allocation.slot, {CoreOf(stream).observed_id(), request.location});
  }
  const MemoryAccess block{allocation.address, request.bytes, Access::kReadWrite, kind_,
                           holder == Holder::kRaw ? Custody::kCaller : Custody::kBuffer};
  CoreOf(stream).Notify({.kind = OperationKind::kAllocate,
                         .name = "Allocate",
                         .location = request.location,
                         .accesses = {&block, 1},
                         .tag = request.options.tag});
  return allocation;
}

absl::StatusOr<Allocator::Granted> Allocator::AllocateAndRecord(const Request& request,
                                                                Stream& stream, Holder holder) {
  const internal::Caches::InsideAllocator inside;
  if (fast_path_ != nullptr && holder != Holder::kAdaptor) {
    SLUICE_ASSIGN_OR_RETURN(
        const auto block,
        fast_path_->AllocateOwn(request.bytes, stream, request.options, request.location, holder));
    return Granted{{block.address}, block.slot};
  }
  SLUICE_ASSIGN_OR_RETURN(const Allocation allocation, DoAllocate(request, stream));
  if (fast_path_ == nullptr) {
    ledger_->Add(allocation.address, {request.bytes, allocation.ready}, holder, request.options.tag,
                 request.location);
  }
  if (holder != Holder::kBuffer) return Granted{allocation};
  return Granted{allocation, &NewSlot(allocation, request.bytes, &CoreOf(stream).timeline(),
                                      /*keeps_allocator=*/true)};
}

absl::StatusOr<Allocator::Granted> Allocator::AllocateAndReport(const Request& request,
                                                                Stream& stream, Holder holder) {
  Granted granted;
  Request patient = request;
  const absl::Status status = TryPatiently(patient, holder == Holder::kAdaptor, [&] {
    SLUICE_ASSIGN_OR_RETURN(granted, AllocateAndRecord(patient, stream, holder));
    return absl::OkStatus();
  });
  if (!status.ok()) return ReportIfRefusal(request, status);
  if (!sink_->active()) return granted;

  if (granted.slot != nullptr) granted.slot->MarkReported();
  sink_->NoteAllocation({.address = granted.address,
                         .bytes = request.bytes,
                         .held_bytes = GetHeldBytes(),
                         .tag = request.options.tag,
                         .location = request.location},
                        CoreOf(stream).timeline());
  return granted;
}

absl::Status Allocator::ReportIfRefusal(const Request& request, const absl::Status& status) {
  // Without a report, a refusal is not final.
  if (!GetOutOfMemoryReport(status).has_value()) return status;
  ++refusals_;
  if (!sink_->active()) return status;
  return sink_->NoteRefusal({.bytes = request.bytes,
                             .held_bytes = GetHeldBytes(),
                             .tag = request.options.tag,
                             .location = request.location},
                            status);
}

absl::Status Allocator::TakeMemory(Request& request, absl::FunctionRef<absl::Status()> attempt) {
  const absl::Status status = TryPatiently(request, /*is_for_adaptor=*/false, [&] {
    const internal::Caches::InsideAllocator inside;
    return attempt();
  });
  return ReportIfRefusal(request, status);
}

absl::Status Allocator::TryPatiently(Request& request, bool is_for_adaptor,
                                     absl::FunctionRef<absl::Status()> attempt) {
  const uint64_t extent = std::max(request.bytes, request.options.alignment);
  if (extent > kLargestRequest) return OutOfMemory(request);
  if (kind_ != MemoryKind::kPinned && !is_listed_.load(std::memory_order_relaxed) &&
      !is_listed_.exchange(true)) {
    CoreOf(executor_).caches.allocators().Add(weak_from_this());
  }

  internal::Caches& caches = CoreOf(executor_).caches;
  // Polls, because nothing signals that a stream has caught up or that the card has room again.
  absl::Duration& patience = request.options.wait_for_frees;
  for (absl::Duration pause = absl::Microseconds(50);;
       pause = std::min(2 * pause, absl::Milliseconds(2))) {
    const bool may_wait = patience > absl::ZeroDuration();
    const auto start =
        may_wait ? std::chrono::steady_clock::now() : std::chrono::steady_clock::time_point();
    CoreOf(executor_).reclaimer.RunDeferred();
    const uint64_t shrinks_before = caches.shrinks();
    absl::Status status = attempt();
    if (status.ok()) return status;
    // Memory that a failed device was using never comes free.
    SLUICE_RETURN_IF_ERROR(CoreOf(executor_).device.CheckUsable("Allocate"));
    if (!absl::IsResourceExhausted(status)) return status;
    if (internal::TentativeRequest::is_active()) return status;
    const bool is_within_limit = extent <= GetStats().limit_bytes;
    if (is_within_limit && kind_ != MemoryKind::kPinned) {
      // Only the outermost allocator shrinks caches, and the refusal is not final before it has.
      if (is_for_adaptor && caches.CanShrink()) return status;
      caches.Shrink();
      if (caches.shrinks() != shrinks_before) continue;
    }
    // An error that has a report comes from an inner allocator that has finished trying.
    if (GetOutOfMemoryReport(status).has_value()) return status;
    const bool awaits_streams =
        patience == absl::ZeroDuration() && internal::IsPendingMemoryError(status);
    if (!(may_wait || awaits_streams) || !is_within_limit) return OutOfMemory(request);
    // Only the outermost allocator waits, so that no adaptor holds anything meanwhile.
    if (is_for_adaptor) return status;
    // An allocator at its limit asks the device nothing, and would not learn that it has failed.
    SLUICE_RETURN_IF_ERROR(executor_.CheckHealth());
    std::this_thread::sleep_for(
        absl::ToChronoNanoseconds(may_wait ? std::min(pause, patience) : pause));
    if (!may_wait) continue;
    patience -= absl::FromChrono(std::chrono::steady_clock::now() - start);
    // Zero would mean that the caller had set no limit.
    if (patience == absl::ZeroDuration()) patience = -absl::InfiniteDuration();
  }
}

absl::Status Allocator::OutOfMemory(const Request& request) {
  const AllocatorStats now = GetStats();
  const Shortage shortage = GetShortage();
  const MemoryInfo card = executor_.backend().GetMemoryInfo().value_or(MemoryInfo{});
  SLUICE_RETURN_IF_ERROR(CoreOf(executor_).device.health().status());
  internal::OwnerCensus census;
  ledger_->Count(census);
  if (fast_path_ != nullptr) fast_path_->Count(census);

  return internal::Diagnose(
      {.requested_bytes = request.bytes,
       .bytes_in_use = now.bytes_in_use - now.sleeping_bytes,
       .pool_bytes = now.pool_bytes,
       .limit_bytes = now.limit_bytes,
       .largest_free_block_bytes = now.largest_free_block_bytes,
       .pending_bytes = shortage.pending_bytes,
       .device_free_bytes = card.free_bytes,
       .device_total_bytes = card.total_bytes,
       .top_owners = census.Largest(kReportedOwners),
       .pools = shortage.pools},
      {absl::StrCat(name_, " on ", executor_.label()), kind_, request.options.alignment,
       shortage.headroom_bytes, shortage.sibling_bytes});
}

internal::Slot& Allocator::NewSlot(const Allocation& allocation, uint64_t bytes,
                                   internal::Timeline* home, bool keeps_allocator) {
  auto release = [weak = weak_from_this(), kept = keeps_allocator ? shared_from_this() : nullptr](
                     void* address, const StreamPoints& last_uses) {
    // An allocator that is gone has freed the block as a raw one.
    const std::shared_ptr<Allocator> self = kept != nullptr ? kept : weak.lock();
    if (self == nullptr) return;
    internal::LogIfError("Freeing a buffer", self->Deallocate(address, Holder::kBuffer, last_uses));
  };
  return CoreOf(executor_).slots.NewSlot(
      {{allocation.address, bytes, kind_}, allocation.ready, std::move(release)}, home);
}

}  // namespace sluice
