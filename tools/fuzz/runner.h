#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "tools/fuzz/mutator.h"

namespace sluice::fuzz {

using Target = int (*)(const uint8_t* data, size_t size);

struct RunOptions {
  // Mutations, after the seeds themselves.
  uint64_t runs = 0;
  uint64_t random_seed = 0;
  // For each input. Zero means no limit.
  unsigned timeout_seconds = 0;
};

struct Failure {
  // How the process ended: "signal 6 (Aborted)".
  std::string cause;
  // None if it failed after the last input, as it does when LeakSanitizer finds a leak.
  std::optional<std::string> input;
};

// Calls `target` in this process, on a copy of `input` with nothing after its end.
void RunOne(Target target, const std::string& input);

// Stops at the first failure. The target runs in a child process, so that its input is known
// however it ends: by a check, a signal, a sanitizer or the timeout. Call this before any use of
// Sluice, which does not survive a fork.
std::optional<Failure> Run(Target target, const Corpus& corpus, const RunOptions& options);

}  // namespace sluice::fuzz
