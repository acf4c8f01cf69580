#pragma once

#include <cstdint>
#include <string>

#include "stream_executor/source_location.h"

namespace sluice {

// A bug that the RaceChecker has found.
struct Finding {
  // Later releases may add kinds.
  enum class Kind : uint8_t {
    // Two operations use the same bytes, at least one writes, and no wait orders them.
    kRace,
    // Memory is used after it was freed, or freed under work that nothing waits for.
    kUseAfterFree,
    kUninitializedRead,
    kLeak,
  };

  template <typename Sink>
  friend void AbslStringify(Sink& sink, const Finding& finding) {
    sink.Append(finding.message);
  }

  Kind kind = Kind::kRace;
  // The call that showed the bug. For a leak, the allocation.
  SourceLocation location;
  // The operation that it conflicts with, or else the allocation.
  SourceLocation earlier_location;
  // Several lines, with the buffer, the operations and their streams, and what to do.
  std::string message;
};

}  // namespace sluice
