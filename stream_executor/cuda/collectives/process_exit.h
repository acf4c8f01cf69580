// Ends a process's NCCL communicators as it exits, before NCCL's own exit handlers run.

#pragma once

#include <memory>

#include "absl/time/time.h"
#include "stream_executor/cuda/collectives/watchdog.h"

namespace sluice::cuda::nccl {

// Ends the communicator, if it is still alive, when the process exits. NCCL's own exit handlers
// free what its threads and the watchdog's are using, so this has to run first: call it after the
// join, by when NCCL has registered them.
void EndAtExit(const std::shared_ptr<Watchdog>& watchdog);

// Ends every communicator that EndAtExit was given, as the exit does. Together they get `grace` for
// pending work to finish before it is aborted, and the same for NCCL to end after that. In between,
// each that may hold data which a peer has yet to receive gets its operation timeout.
void EndAll(absl::Duration grace = Watchdog::kLongestWaitForEnd);

}  // namespace sluice::cuda::nccl
