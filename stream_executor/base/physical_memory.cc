#include "stream_executor/base/physical_memory.h"

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <initializer_list>
#include <string>

#include "absl/algorithm/container.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "stream_executor/base/messages.h"

namespace sluice::internal {
namespace {

// The sum of the numbers that follow these names at the starts of a file's lines.
uint64_t SumOf(const std::string& path, std::initializer_list<absl::string_view> names) {
  uint64_t sum = 0;
  std::ifstream file(path);
  uint64_t number = 0;
  for (std::string name, rest; file >> name >> number; std::getline(file, rest)) {
    if (absl::c_linear_search(names, name)) sum += number;
  }
  return sum;
}

}  // namespace

uint64_t PhysicalMemoryBytes() {
  return static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
}

uint64_t UsableMemoryBytes(const std::string& cgroup_root) {
  uint64_t bytes = PhysicalMemoryBytes();
  // These are cgroup v2's and v1's. With no limit, the first says "max" and the second is huge.
  for (const char* file : {"/memory.max", "/memory/memory.limit_in_bytes"}) {
    if (uint64_t limit = 0; std::ifstream(cgroup_root + file) >> limit) {
      bytes = std::min(bytes, limit);
    }
  }
  return bytes;
}

absl::Status CheckHostHasRoom(uint64_t bytes, const std::string& cgroup_root) {
  uint64_t room = SumOf("/proc/meminfo", {"MemAvailable:", "SwapFree:"}) * 1024;
  if (room == 0) room = PhysicalMemoryBytes();
  // A container can drop its cache of files, but keeps the rest.
  const uint64_t kept = SumOf(cgroup_root + "/memory.stat", {"anon", "shmem"}) +
                        SumOf(cgroup_root + "/memory/memory.stat", {"total_rss", "total_shmem"});
  if (const uint64_t limit = UsableMemoryBytes(cgroup_root); limit < PhysicalMemoryBytes()) {
    room = std::min(room, limit - std::min(limit, kept));
  }
  if (bytes <= room) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "the host has ", FormatBytes(room), " available, and cannot give ", FormatBytes(bytes)));
}

}  // namespace sluice::internal
