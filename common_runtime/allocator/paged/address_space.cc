#include "common_runtime/allocator/paged/address_space.h"

#include <algorithm>
#include <cstdint>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/core/executor_core.h"

namespace sluice::internal {

AddressSpace::~AddressSpace() {
  for (const auto& [start, bytes] : reservations_) {
    CoreOf(executor_).device.observers().NotifyOfRelease(ToPointer(start), bytes);
    LogIfError("Freeing a pool's addresses", memory_.Unreserve(ToPointer(start), bytes));
  }
}

absl::Status AddressSpace::EnsureGap(uint64_t bytes) {
  if (gaps_.Largest().bytes >= bytes) return absl::OkStatus();
  const uint64_t least = AlignUp(bytes, memory_.granularity());
  for (uint64_t wanted = std::clamp(reserved_bytes(), steps_.least_bytes, steps_.most_bytes);;
       wanted /= 2) {
    const uint64_t size = std::max(least, AlignDown(wanted, memory_.granularity()));
    const absl::StatusOr<void*> address = memory_.Reserve(size);
    if (address.ok()) {
      reservations_[ToAddress(*address)] = size;
      reserved_bytes_ += size;
      Give({ToAddress(*address), size});
    }
    if (address.ok() || size == least) return address.status();
  }
}

}  // namespace sluice::internal
