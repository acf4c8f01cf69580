// For code that keeps a Buffer and hands its memory to one operator after another, as the Runtime
// does with a LaunchContext's scratch, or that shares memory with another library.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "stream_executor/buffer.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/source_location.h"
#include "stream_executor/stream.h"

namespace sluice::internal {

// Tells observers that `memory` is handed out anew, for the later work of `stream`.
void NotifyOfReuse(Stream& stream, const DeviceMemory<std::byte>& memory, absl::string_view tag,
                   SourceLocation location);

// A place for the owner of `key` to keep state for `stream` until its capture ends. It starts
// empty. Null if the stream is in no capture, and FailedPrecondition if it is in another thread's.
absl::StatusOr<std::shared_ptr<void>*> StateInCapture(Stream& stream, const void* key);

// The label of the device that has the view's memory, unless that is the stream's own device or the
// memory was adopted. `view` is not stale.
std::optional<absl::string_view> OtherDeviceOf(const DeviceMemory<std::byte>& view, Stream& stream);

// A Buffer over memory that another library has allocated, which is ready after `stream`'s present
// work. `release` runs within some later call on the device, once the Buffer is gone and its uses
// have passed.
Buffer<std::byte> TrackForeignMemory(Stream& stream, absl::Span<std::byte> memory, MemoryKind kind,
                                     absl::AnyInvocable<void() &&> release);

}  // namespace sluice::internal
