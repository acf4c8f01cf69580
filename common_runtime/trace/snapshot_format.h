// What the writer and the readers of a snapshot's file share. The format is in docs/traces.md.

#pragma once

#include "absl/strings/string_view.h"

namespace sluice::internal {

// The first line is this and the version.
inline constexpr absl::string_view kSnapshotSignature = "sluice-snapshot";
// It rises only for a change that earlier releases would misread. They skip lines that start with
// "+".
inline constexpr int kSnapshotVersion = 1;

}  // namespace sluice::internal
