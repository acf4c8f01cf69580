#include "stream_executor/library/memory/shared_buffers.h"

#include <cstddef>
#include <memory>
#include <optional>
#include <utility>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "stream_executor/buffer.h"
#include "stream_executor/core/device/device_link.h"
#include "stream_executor/core/executor_core.h"
#include "stream_executor/core/graph/capture.h"
#include "stream_executor/core/memory/slot_table.h"
#include "stream_executor/core/order/timeline.h"
#include "stream_executor/core/stream_core.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/source_location.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"
#include "stream_executor/stream_point.h"

namespace sluice::internal {

void NotifyOfReuse(Stream& stream, const DeviceMemory<std::byte>& memory, absl::string_view tag,
                   SourceLocation location) {
  CoreOf(stream).NotifyOfReuse(memory, tag, location);
}

absl::StatusOr<std::shared_ptr<void>*> StateInCapture(Stream& stream, const void* key) {
  const StreamCore& core = CoreOf(stream);
  SLUICE_ASSIGN_OR_RETURN(Capture* const capture, core.capture());
  return capture != nullptr ? &capture->StateFor(core.timeline(), key) : nullptr;
}

std::optional<absl::string_view> OtherDeviceOf(const DeviceMemory<std::byte>& view,
                                               Stream& stream) {
  const Slot* slot = SlotOf(view);
  if (slot == nullptr) return std::nullopt;
  const DeviceLink& device = slot->issuer().table().device();
  if (&device == &CoreOf(stream).device()) return std::nullopt;
  return device.label();
}

Buffer<std::byte> TrackForeignMemory(Stream& stream, absl::Span<std::byte> memory, MemoryKind kind,
                                     absl::AnyInvocable<void() &&> release) {
  ExecutorCore& parts = CoreOf(stream.executor());
  Timeline& timeline = CoreOf(stream).timeline();
  auto release_later = [&parts, memory, release = std::move(release)](
                           void* /*address*/, const StreamPoints& last_uses) mutable {
    parts.reclaimer.RunAfter(
        last_uses, /*bytes=*/0, [&parts, memory, release = std::move(release)]() mutable {
          parts.device.observers().NotifyOfRelease(memory.data(), memory.size());
          std::move(release)();
        });
  };
  return parts.slots.NewBuffer({.description = {memory.data(), memory.size(), kind},
                                .ready = PointOn(&timeline, timeline.Now()),
                                .release = std::move(release_later),
                                .is_observed = false},
                               &timeline);
}

}  // namespace sluice::internal
