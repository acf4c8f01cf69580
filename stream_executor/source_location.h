#pragma once

#include "absl/strings/str_format.h"

namespace sluice {

// A call site. As a default argument, `SourceLocation::Current()` names the caller's line.
struct SourceLocation {
  static constexpr SourceLocation Current(const char* file = __builtin_FILE(),
                                          int line = __builtin_LINE()) {
    return {file, line};
  }

  template <typename Sink>
  friend void AbslStringify(Sink& sink, SourceLocation location) {
    absl::Format(&sink, "%s:%d", location.file, location.line);
  }

  // Kept, not copied: it has to last as long as the process, as a literal does. Not null.
  const char* file = "";
  int line = 0;
};

}  // namespace sluice
