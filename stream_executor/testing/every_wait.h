#pragma once

#include "absl/status/status.h"
#include "stream_executor/stream.h"

namespace sluice::test {

// Adds work to `stream`, and expects every way of waiting for that to give `code`: OK, or that of
// an earlier collective's failure. It waits on two threads at once, and clears no error of
// `stream`.
void ExpectEveryWaitToGive(Stream& stream, absl::StatusCode code);

}  // namespace sluice::test
