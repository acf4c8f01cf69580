#include "stream_executor/host/host_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "stream_executor/host/mapping_quota.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/status_macros.h"

namespace sluice::host {
namespace {

// Smaller blocks come from the heap, where AddressSanitizer watches their ends.
constexpr uint64_t kSmallestMapping = uint64_t{1} << 20;

absl::Status OutOfMemory() { return absl::ResourceExhaustedError("the system is out of memory"); }

}  // namespace

absl::StatusOr<void*> AllocateHostMemory(uint64_t bytes, MappingQuota& quota) {
  void* address = nullptr;
  if (bytes < kSmallestMapping) {
    if (posix_memalign(&address, kDefaultAlignment, bytes) != 0) return OutOfMemory();
    return address;
  }
  SLUICE_RETURN_IF_ERROR(quota.Claim(1));
  address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (address == MAP_FAILED) return OutOfMemory();
  quota.AddBlock();
  return address;
}

void FreeHostMemory(void* address, uint64_t bytes, MappingQuota& quota) {
  if (bytes < kSmallestMapping) {
    std::free(address);
  } else {
    munmap(address, bytes);
    quota.RemoveBlock();
  }
}

void FillHostMemory(void* destination, absl::Span<const std::byte> pattern, uint64_t count) {
  if (count == 0) return;
  auto* bytes = static_cast<std::byte*>(destination);
  const uint64_t total = count * pattern.size();
  // Doubles what is written, up to a source that stays in the cache.
  const uint64_t largest_step = pattern.size() * 4096;
  std::memcpy(bytes, pattern.data(), pattern.size());
  for (uint64_t written = pattern.size(); written < total;) {
    const uint64_t step = std::min({written, largest_step, total - written});
    std::memcpy(bytes + written, bytes, step);
    written += step;
  }
}

}  // namespace sluice::host
