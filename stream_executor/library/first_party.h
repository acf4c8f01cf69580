// What Sluice's own front ends and plugins need of the core, beyond this folder's public headers.
// They reach the core in no other way. It is not public: add to it only what an outside library
// could not want.

#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "stream_executor/base/outcomes.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/executor.h"
#include "stream_executor/stream.h"
#include "stream_executor/stream_point.h"

namespace sluice::library {

// Two of library::Run's steps, for calls that have no stream.

// Refuses a failed device, a host callback and a forked child. It makes no driver call.
absl::Status CheckUsable(Executor& executor, absl::string_view operation);
// Returns the device's failure in place of the error `status`, if the device has failed.
absl::Status BlameFailure(Executor& executor, absl::Status status);

// Clean-up that is finer than OwnHandle's, so that a device that is never idle holds up less of it.

// A spare is a dropped object that a new owner can use as it is, and whose destructor waits for the
// whole device. A SpareKind's address stands for the spares that can replace each other.
struct SpareKind {
  // The device memory that destroying one frees.
  uint64_t bytes = 0;
  // Whether one may be dropped, and reused, with work pending. It is destroyed only after that
  // work.
  bool may_have_work_pending = false;
};

// Returns a spare of this kind, or else what `make` gives. When the result's last copy goes, the
// object becomes a spare. Spares are destroyed once the device is idle, or when memory is short.
absl::StatusOr<std::shared_ptr<void>> ReuseOrMake(
    Executor& executor, const SpareKind& kind,
    absl::FunctionRef<absl::StatusOr<std::shared_ptr<void>>()> make);

// For an allocator's block that a library keeps, and that the present call of Run is about to use:
// refuses it if its pool is asleep, and otherwise makes a sleep wait. Observers do not hear of it.
absl::Status ClaimKept(Stream& stream, const DeviceMemory<std::byte>& block, const char* name);

// Holds `object` until the work that is now on the stream of `point` has finished. The stream may
// have ended.
void KeepForWorkSoFar(Executor& executor, StreamPoint point, std::shared_ptr<const void> object);

// Runs `task`, which may wait for the whole device, after `last_uses`: once the device is idle, or
// in ReleaseRetired. Call that before making more of what is retired, or it piles up on a busy
// device.
void Retire(Executor& executor, StreamPoints last_uses, absl::AnyInvocable<void() &&> task);
void ReleaseRetired(Executor& executor);

// How a Communicator's failure reaches the streams that follow its operations.

// Notes that this thread has made a communicator, which may end the errors of earlier ones.
void AddCommunicator(Executor& executor, const std::shared_ptr<internal::Outcomes>& outcomes);
// Makes `stream` carry the outcome of the communicator's operation that was just enqueued on it.
void CarryOutcome(Stream& stream, const std::shared_ptr<internal::Outcomes>& outcomes,
                  uint64_t operation);
// Like Stream::AddCallback, but observers do not hear of it, and it gets only the device's error.
absl::Status EnqueueCallback(Stream& stream,
                             absl::AnyInvocable<void(const absl::Status&) &&> callback);

}  // namespace sluice::library
