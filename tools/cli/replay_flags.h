// The flags that say what a trace is replayed on, for `replay` and `report`.

#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "tools/cli/allocators.h"
#include "tools/cli/arguments.h"

namespace sluice::cli {

inline constexpr Flag kReplayFlags[] = {
    {.name = "--platform", .takes_value = true},
    {.name = "--allocator", .takes_value = true},
    {.name = "--limit", .takes_value = true},
};

// Their lines of a command's help.
std::string ReplayFlagsHelp();

struct ReplayFlags {
  static absl::StatusOr<ReplayFlags> Parse(Arguments arguments);

  // "host" or "cuda".
  std::string platform;
  AllocatorChoice allocator;
  std::optional<uint64_t> limit_bytes;
};

}  // namespace sluice::cli
