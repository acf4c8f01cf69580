#pragma once

#include <cstdint>
#include <string>

#include "common_runtime/trace/replay.h"
#include "common_runtime/trace/trace.h"

namespace sluice::cli {

// What was replayed on what, and how it went.
struct ReplayReport {
  const Trace& trace;
  std::string path;
  std::string platform;
  std::string device;
  std::string allocator;
  uint64_t limit_bytes = 0;
  ReplayResult result;
};

// For people. The layout may change.
std::string FormatTable(const ReplayReport& report);

// For programs. Keys may be added, but are never renamed or removed.
std::string FormatJson(const ReplayReport& report);

}  // namespace sluice::cli
