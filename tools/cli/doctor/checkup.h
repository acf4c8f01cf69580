#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common_runtime/runtime/runtime_options.h"
#include "stream_executor/device_description.h"
#include "tools/cli/doctor/machine.h"
#include "tools/cli/progress.h"

namespace sluice::cli {

// What a program would find if it started on a machine with some options.
struct Checkup {
  struct Card {
    std::string platform;
    int ordinal = 0;
    DeviceDescription description;
    // The Runtime's devices on it. A card with none is not started.
    std::vector<std::string> logical_devices;
    // Known once it has started.
    std::optional<uint64_t> free_bytes;
  };

  struct Problem {
    // Whether it would stop such a program. If not, it is a warning.
    bool is_error = false;
    // "driver", "library", "device" or "options".
    std::string area;
    std::string message;
    std::string remedy;
  };

  bool has_error() const;

  // That of the Runtime, or empty if none could be made.
  std::string platform;
  // Every GPU, and then the Host platform's device if the Runtime is there.
  std::vector<Card> cards;
  // As RuntimeOptions::ToString gives them. Without a Runtime, only those that are set.
  std::string options;
  std::vector<Problem> problems;
};

// Applies the environment to `options`, makes a Runtime, and tries a copy and BLAS on its cards.
Checkup Examine(const Machine& machine, RuntimeOptions options, Progress& progress);

}  // namespace sluice::cli
