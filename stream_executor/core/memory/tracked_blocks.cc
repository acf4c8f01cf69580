#include "stream_executor/core/memory/tracked_blocks.h"

#include <cstddef>
#include <optional>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/buffer.h"
#include "stream_executor/core/memory/slot_table.h"
#include "stream_executor/stream_point.h"

namespace sluice::internal {

TrackedBlocks::~TrackedBlocks() {
  if (!has_blocks_ || InForkedChild()) return;
  const StreamPoints everywhere = timelines_.Now();
  for (const auto& [address, block] : blocks_) {
    for (const StreamPoint point : everywhere) AddUserOf(block.buffer, *TimelineOf(point));
  }
}

absl::StatusOr<TrackedBlock*> TrackedBlocks::Track(void* address) {
  const MutexLock lock(mutex_);
  if (const auto found = blocks_.find(address); found != blocks_.end()) return &found->second;
  Buffer<std::byte> buffer = convert_(address);
  if (buffer.data() == nullptr) return NotRawError(address);
  has_blocks_ = true;
  return &(blocks_[address] = {std::move(buffer)});
}

void* TrackedBlocks::Add(TrackedBlock block) {
  void* const address = block.buffer.data();
  const MutexLock lock(mutex_);
  has_blocks_ = true;
  blocks_[address] = std::move(block);
  return address;
}

std::optional<TrackedBlock> TrackedBlocks::Take(void* address) {
  if (!has_blocks_) return std::nullopt;
  const MutexLock lock(mutex_);
  auto entry = blocks_.extract(address);
  has_blocks_ = !blocks_.empty();
  return entry.empty() ? std::nullopt : std::optional(std::move(entry.mapped()));
}

absl::Status NotRawError(void* address) {
  return absl::InvalidArgumentError(
      absl::StrFormat("no live block from this allocator's AllocateRaw starts at %p: it was freed "
                      "already, or is a Buffer's or another allocator's",
                      address));
}

}  // namespace sluice::internal
