#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "stream_executor/host/mapping_quota.h"

namespace sluice::host {

// Aligned to kDefaultAlignment. A large block takes physical memory only where it is
// touched, so it can stand in for a card larger than the machine.
absl::StatusOr<void*> AllocateHostMemory(uint64_t bytes,
                                         MappingQuota& quota = MappingQuota::OfProcess());
void FreeHostMemory(void* address, uint64_t bytes, MappingQuota& quota = MappingQuota::OfProcess());

// Writes `count` copies of `pattern`.
void FillHostMemory(void* destination, absl::Span<const std::byte> pattern, uint64_t count);

}  // namespace sluice::host
