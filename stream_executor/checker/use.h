// The values that the race checker's parts share: a range of addresses, a call site and a use.

#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>

#include "stream_executor/checker/ordering.h"
#include "stream_executor/observer.h"
#include "stream_executor/source_location.h"

namespace sluice::checker {

struct Range {
  static Range Of(const MemoryAccess& access) {
    const auto start = reinterpret_cast<uintptr_t>(access.address);
    // An adopted view may claim any size.
    return {start, start + std::min<uint64_t>(access.bytes, UINTPTR_MAX - start)};
  }

  bool empty() const { return start >= end; }
  Range Intersect(Range other) const {
    return {std::max(start, other.start), std::min(end, other.end)};
  }

  uintptr_t start = 0;
  uintptr_t end = 0;
};

// Whether an operation starts only when the earlier ones of its stream have finished. A library may
// make dependent launches of its own.
inline bool DrainsStream(const Operation& operation) {
  return operation.kind == OperationKind::kCopy || operation.kind == OperationKind::kFill ||
         operation.kind == OperationKind::kCallback ||
         (operation.kind == OperationKind::kLaunch && !operation.is_dependent);
}

// A call of the program's, as a report names it.
struct Site {
  static std::shared_ptr<const Site> Of(const Operation& operation) {
    return std::make_shared<const Site>(Site{std::string(operation.name), operation.location,
                                             operation.stream, std::string(operation.stream_name)});
  }

  std::string name;
  SourceLocation location;
  // None for the host.
  StreamId stream{};
  std::string stream_name;
  // If the call was captured: the launch that is running it.
  std::shared_ptr<const Site> launch;
};

// One operation's use of some bytes.
struct Use {
  bool writes() const { return access != Access::kRead; }

  std::shared_ptr<const Site> site;
  Step step;
  Access access = Access::kRead;
  Custody custody = Custody::kBuffer;
};

}  // namespace sluice::checker
