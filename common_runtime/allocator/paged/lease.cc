#include "common_runtime/allocator/paged/lease.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <cerrno>
#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/file_descriptor.h"

namespace sluice::internal {

absl::StatusOr<std::shared_ptr<void>> Lease::Take(const FileDescriptor& file) {
  // The file is empty, and the mapping is never touched.
  void* const address = mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_SHARED, file.number(), 0);
  if (address == MAP_FAILED) {
    return errno == EPERM ? absl::FailedPreconditionError("the owner's pool has gone to sleep")
                          : absl::ErrnoToStatus(errno, "cannot map a file in memory");
  }
  // A child cannot use the pages.
  madvise(address, 1, MADV_DONTFORK);
  return std::shared_ptr<void>(address, [](void* mapping) {
    if (!InForkedChild()) munmap(mapping, 1);
  });
}

absl::StatusOr<FileDescriptor> Lease::Open() {
  const MutexLock lock(mutex_);
  if (is_suspended_) return absl::FailedPreconditionError("the pool is asleep");
  if (!file_.is_open()) {
    file_ = FileDescriptor(memfd_create("sluice lease", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  }
  FileDescriptor copy(file_.is_open() ? fcntl(file_.number(), F_DUPFD_CLOEXEC, 0) : -1);
  if (!copy.is_open()) return absl::ErrnoToStatus(errno, "cannot open a file in memory");
  return copy;
}

absl::Status Lease::Suspend() {
  const MutexLock lock(mutex_);
  if (file_.is_open() && fcntl(file_.number(), F_ADD_SEALS, F_SEAL_WRITE) != 0) {
    if (errno != EBUSY) return absl::ErrnoToStatus(errno, "cannot seal a file in memory");
    return absl::FailedPreconditionError(
        "another process still has some of its memory. Drop that there first, or share a copy "
        "from another pool.");
  }
  file_ = FileDescriptor();
  is_suspended_ = true;
  return absl::OkStatus();
}

void Lease::Resume() {
  const MutexLock lock(mutex_);
  is_suspended_ = false;
}

}  // namespace sluice::internal
