#include "common_runtime/allocator/debug/guard_checker.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/memory/memory.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"
#include "absl/strings/string_view.h"
#include "stream_executor/backend.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/executor.h"
#include "stream_executor/library/memory/dropped_memory.h"
#include "stream_executor/library/memory/stream_order.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream_point.h"

namespace sluice::internal {
namespace {

constexpr uint64_t kCellBytes = 2 * kGuardBytes;
constexpr uint64_t kRegionBytes = uint64_t{1} << 20;

bool IsDamaged(std::byte value) { return value != kGuardValue; }

absl::Status DamageError(const GuardedBlock& block, absl::string_view side, int64_t offset) {
  return absl::DataLossError(absl::StrFormat(
      "something wrote %s the block of %d bytes at %p, allocated at %v: the nearest changed byte "
      "is at offset %d",
      side, block.range.bytes, ToPointer(block.range.start), block.location, offset));
}

}  // namespace

absl::StatusOr<std::unique_ptr<GuardChecker>> GuardChecker::Create(Executor& executor) {
  SLUICE_ASSIGN_OR_RETURN(auto reader, executor.CreateStream({.name = "guards"}));
  SLUICE_ASSIGN_OR_RETURN(auto frees, FreeQueue::Create(executor));
  auto checker = absl::WrapUnique(new GuardChecker(executor, std::move(frees), std::move(reader)));
  // Now, because the card may be full by the first free.
  MutexLock lock(checker->mutex_);
  SLUICE_RETURN_IF_ERROR(checker->AddCells());
  return checker;
}

GuardChecker::~GuardChecker() {
  LogIfError("Checking guards", Compare());
  for (void* region : regions_) {
    DroppedMemory(executor_).Recycle(MemoryKind::kDevice, region, kRegionBytes);
  }
}

absl::Status GuardChecker::AddCells() {
  SLUICE_ASSIGN_OR_RETURN(void* region,
                          executor_.AllocateRegion(MemoryKind::kDevice, kRegionBytes));
  regions_.push_back(region);
  for (uint64_t offset = 0; offset < kRegionBytes; offset += kCellBytes) {
    free_cells_.push_back(ToPointer(ToAddress(region) + offset));
  }
  return absl::OkStatus();
}

absl::StatusOr<void*> GuardChecker::TakeCell() {
  MutexLock lock(mutex_);
  if (free_cells_.empty()) SLUICE_RETURN_IF_ERROR(AddCells());
  void* cell = free_cells_.back();
  free_cells_.pop_back();
  return cell;
}

absl::StatusOr<std::optional<StreamPoint>> GuardChecker::Snapshot(const GuardedBlock& block,
                                                                  const StreamPoints& uses) {
  if (CountDiscards(executor_, ToPointer(block.range.start)) != block.discards) return std::nullopt;
  SLUICE_ASSIGN_OR_RETURN(void* copy, TakeCell());
  auto copied = frees_.Enqueue(ToPointer(block.range.start), uses, [&](StreamBackend& stream) {
    SLUICE_RETURN_IF_ERROR(stream.Copy(copy, ToPointer(block.before().start), kGuardBytes));
    return stream.Copy(ToPointer(ToAddress(copy) + kGuardBytes), ToPointer(block.after().start),
                       kGuardBytes);
  });
  MutexLock lock(mutex_);
  if (!copied.ok()) {
    // Half of the copy may be pending on any stream, and the cell is not reused.
    for (const StreamPoint end : PointsOfEveryStream(executor_)) KeepLatest(last_copies_, end);
  } else if (const std::optional<StreamPoint> end = *copied) {
    KeepLatest(last_copies_, *end);
    pending_[TimelineOf(*end)].push_back({block, copy, *end});
  } else {
    free_cells_.push_back(copy);
  }
  return copied;
}

StreamPoints GuardChecker::LastCopies() {
  MutexLock lock(mutex_);
  return last_copies_;
}

absl::Status GuardChecker::Compare() {
  MutexLock lock(mutex_);
  for (auto& [timeline, queue] : pending_) {
    for (; !queue.empty() && queue.front().copied.HasPassed(); queue.pop_front()) {
      SLUICE_RETURN_IF_ERROR(CompareOne(queue.front()));
      free_cells_.push_back(queue.front().copy);
    }
  }
  return absl::OkStatus();
}

absl::Status GuardChecker::CompareOne(const Pending& pending) {
  std::array<std::byte, kCellBytes> copy{};
  SLUICE_RETURN_IF_ERROR(reader_->backend().Copy(copy.data(), pending.copy, copy.size()));
  SLUICE_RETURN_IF_ERROR(reader_->backend().Synchronize());

  auto report = [&](const absl::Status& damage) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    LogIfError("The guard allocator", damage);
    damage_.Update(damage);
  };
  const auto before = copy.rbegin() + kGuardBytes;
  if (const auto changed = std::find_if(before, copy.rend(), IsDamaged); changed != copy.rend()) {
    report(DamageError(pending.block, "before", -1 - (changed - before)));
  }
  const auto after = copy.begin() + kGuardBytes;
  if (const auto changed = std::find_if(after, copy.end(), IsDamaged); changed != copy.end()) {
    report(DamageError(pending.block, "after",
                       static_cast<int64_t>(pending.block.range.bytes) + (changed - after)));
  }
  return absl::OkStatus();
}

absl::Status GuardChecker::TakeDamage() {
  MutexLock lock(mutex_);
  return std::exchange(damage_, absl::OkStatus());
}

}  // namespace sluice::internal
