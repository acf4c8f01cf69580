#pragma once

#include <unistd.h>

#include <cstdint>

namespace sluice::internal {

// All of the machine's memory, without swap.
inline uint64_t PhysicalMemoryBytes() {
  return static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
}

}  // namespace sluice::internal
