#include "stream_executor/base/host_pages.h"

#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/base/work_queue.h"

namespace sluice::internal {

absl::StatusOr<HostPages> HostPages::Map(uint64_t bytes) {
  const uint64_t rounded = AlignUp(bytes, sysconf(_SC_PAGESIZE));
  // mmap does not align to huge pages, so this asks for more and gives back both ends.
  const uint64_t padded_bytes = std::max(bytes, rounded + kHugePageBytes);
  void* const padded =
      mmap(nullptr, padded_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (padded == MAP_FAILED) {
    const absl::Status error = absl::ErrnoToStatus(errno, "mmap");
    return absl::ResourceExhaustedError(
        absl::StrCat("the host cannot give ", FormatBytes(bytes), ": ", error.message()));
  }
  const uint64_t start = AlignUp(ToAddress(padded), kHugePageBytes);
  if (start != ToAddress(padded)) munmap(padded, start - ToAddress(padded));
  munmap(ToPointer(start + rounded), ToAddress(padded) + padded_bytes - start - rounded);
  madvise(ToPointer(start), rounded, MADV_HUGEPAGE);
  // A fork would otherwise copy all that is pinned.
  madvise(ToPointer(start), rounded, MADV_DONTFORK);
  return HostPages(static_cast<std::byte*>(ToPointer(start)), rounded);
}

HostPages::~HostPages() {
  if (data_ != nullptr && !InForkedChild()) munmap(data_, bytes_);
}

void HostPages::Touch() const {
  // The kernel takes as long to zero this much as to start ten threads.
  constexpr uint64_t kPieceBytes = 2 * kHugePageBytes;
  constexpr uint64_t kMostThreads = 32;
  const uint64_t page_bytes = sysconf(_SC_PAGESIZE);
  std::atomic<uint64_t> claimed{0};
  auto touch = [&] {
    for (uint64_t start = 0; (start = claimed.fetch_add(kPieceBytes)) < bytes_;) {
      for (uint64_t at = start; at < std::min(bytes_, start + kPieceBytes); at += page_bytes) {
        static_cast<volatile std::byte*>(data_)[at] = std::byte{0};
      }
    }
  };

  cpu_set_t cpus{};
  sched_getaffinity(0, sizeof cpus, &cpus);
  const uint64_t threads =
      std::min({kMostThreads, static_cast<uint64_t>(CPU_COUNT(&cpus)), bytes_ / kPieceBytes});
  std::vector<host::WorkQueue::Fence> helpers;
  while (helpers.size() + 1 < threads) {
    const auto helper = host::WorkQueue::Start("sluice touch");
    if (!helper.ok()) break;
    (*helper)->Enqueue(touch);
    helpers.push_back((*helper)->Tail());
  }
  touch();
  for (const host::WorkQueue::Fence& helper : helpers) helper.Wait();
}

}  // namespace sluice::internal
