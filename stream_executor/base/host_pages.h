// Large amounts of ordinary memory, straight from the system.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "absl/status/statusor.h"

namespace sluice::internal {

// Zeroed memory in huge pages, where the system has them, which are many times quicker to touch and
// to pin. It takes physical memory only as it is touched, so call CheckHostHasRoom first. A forked
// child does not have it.
class HostPages {
 public:
  static constexpr uint64_t kHugePageBytes = uint64_t{2} << 20;

  // `bytes` is not zero. ResourceExhausted if the system refuses.
  static absl::StatusOr<HostPages> Map(uint64_t bytes);

  HostPages() = default;
  HostPages(HostPages&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)), bytes_(other.bytes_) {}
  HostPages& operator=(HostPages other) noexcept {
    std::swap(data_, other.data_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~HostPages();

  std::byte* data() const { return data_; }
  // Rounded up to the system's small pages.
  uint64_t bytes() const { return bytes_; }

  // Gives all of it physical memory, on several threads. Call it before writing any.
  void Touch() const;
  // For memory that a driver has refused to unpin: it would take anything that was mapped there
  // later for the old pages.
  void Abandon() { data_ = nullptr; }

 private:
  HostPages(std::byte* data, uint64_t bytes) : data_(data), bytes_(bytes) {}

  std::byte* data_ = nullptr;
  uint64_t bytes_ = 0;
};

}  // namespace sluice::internal
