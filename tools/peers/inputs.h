// What the benchmark runs: traces, and the library of peers.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "common_runtime/trace/trace.h"

namespace sluice::peers {

struct NamedTrace {
  std::string name;
  Trace trace;
};

// A temporary folder, for what the program carries inside itself.
class Inputs {
 public:
  Inputs();
  Inputs(const Inputs&) = delete;
  Inputs& operator=(const Inputs&) = delete;
  ~Inputs();

  // The files at `paths` or, if there are none, the project's four. Each ends with nothing live.
  absl::StatusOr<std::vector<NamedTrace>> ReadTraces(std::vector<std::string> paths) const;
  // Compiles the peers, and returns the library's path.
  absl::StatusOr<std::string> BuildPlugins() const;

 private:
  std::string Write(absl::string_view name, absl::string_view contents) const;

  std::string folder_;
};

// TensorFlow's allocator benchmarks: cycles through `sizes`, and frees each block `delay`
// allocations later.
Trace CycleTrace(absl::Span<const uint64_t> sizes, uint32_t delay);

}  // namespace sluice::peers
