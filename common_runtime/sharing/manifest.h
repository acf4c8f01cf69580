// The first item of a ticket for memory, which says what the pages after it hold. It is not stored,
// and only this version reads it.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "common_runtime/allocator/paged/sharing.h"
#include "stream_executor/executor.h"

namespace sluice::internal {

struct Manifest {
  // Tells a device from the machine's others, in any process.
  static std::string NameOf(const Executor& device);
  static absl::StatusOr<Manifest> Parse(absl::string_view text);
  std::string ToText() const;

  std::string device;
  bool is_read_only = false;
  std::vector<SharedPages::Block> blocks;
};

}  // namespace sluice::internal
