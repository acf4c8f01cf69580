#pragma once

#include <memory>

#include "stream_executor/cuda/collectives/watchdog.h"

namespace sluice::cuda::nccl {

// Ends the communicator, if it is still alive, when the process exits. NCCL's own exit handlers
// free what its threads and the watchdog's are using, so this has to run first: call it after the
// join, by when NCCL has registered them.
//
// The exit gives pending work Watchdog::kLongestWaitForEnd to finish, then aborts it and waits as
// long again. Before the abort, a communicator that may hold sent data gets its operation timeout
// as well.
void EndAtExit(const std::shared_ptr<Watchdog>& watchdog);

}  // namespace sluice::cuda::nccl
