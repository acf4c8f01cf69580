// How much memory the host has.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/status.h"

namespace sluice::internal {

// All of the machine's memory, without swap.
uint64_t PhysicalMemoryBytes();

// The same, or the limit of this process's container if that is less. A container sees its own
// control group at `cgroup_root`.
uint64_t UsableMemoryBytes(const std::string& cgroup_root = "/sys/fs/cgroup");

// ResourceExhausted if the machine or the container has less than `bytes` available. The system
// grants more than it has, and ends a process that then touches it.
absl::Status CheckHostHasRoom(uint64_t bytes, const std::string& cgroup_root = "/sys/fs/cgroup");

}  // namespace sluice::internal
