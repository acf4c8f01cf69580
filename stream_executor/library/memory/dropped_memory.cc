#include "stream_executor/library/memory/dropped_memory.h"

#include <cstdint>
#include <utility>

#include "absl/status/statusor.h"
#include "stream_executor/base/caller.h"
#include "stream_executor/core/device/device_link.h"
#include "stream_executor/core/executor_core.h"
#include "stream_executor/core/memory/regions.h"
#include "stream_executor/executor.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/stream_point.h"

namespace sluice::internal {

void DroppedMemory::ReleaseAfter(StreamPoints last_uses, uint64_t bytes, Task task,
                                 MemoryKind kind) const {
  parts_.reclaimer.RunAfter(std::move(last_uses), bytes, std::move(task), kind);
}

void DroppedMemory::ReleaseWhenIdle(uint64_t bytes, Task task) const {
  parts_.reclaimer.Retire({}, bytes, std::move(task));
}

void DroppedMemory::Recycle(MemoryKind kind, void* address, uint64_t bytes, Task on_gone) const {
  parts_.regions.Recycle(kind, address, bytes, std::move(on_gone));
}

void DroppedMemory::RunDeferred() const {
  if (!InHostCallback()) parts_.reclaimer.RunDeferred();
}

void DroppedMemory::Poll() const {
  if (!InHostCallback()) parts_.reclaimer.Poll();
}

void DroppedMemory::ReleasePassed() const { parts_.reclaimer.ReleasePassed(); }

void DroppedMemory::BeginRelease(MemoryKind kind) const { parts_.reclaimer.BeginRelease(kind); }

void DroppedMemory::EndRelease(MemoryKind kind, uint64_t bytes) const {
  parts_.reclaimer.EndRelease(kind, bytes);
}

uint64_t DroppedMemory::RecycledBytes(MemoryKind kind) const {
  return parts_.regions.SpareBytes(kind);
}

absl::StatusOr<void*> DroppedMemory::AllocateExactRegion(MemoryKind kind, uint64_t bytes) const {
  return parts_.regions.Allocate(kind, bytes, Regions::Fit::kExact);
}

void DroppedMemory::NotifyOfRelease(const void* address, uint64_t bytes) const {
  parts_.device.observers().NotifyOfRelease(address, bytes);
}

}  // namespace sluice::internal
