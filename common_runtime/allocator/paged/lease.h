// Tells whether another process has a pool's pages. A pool that slept then would give the card
// nothing back, and would silently part from that process.
//
// A lease is a file in memory that each importer keeps mapped beside the pages. The kernel refuses
// to seal it while any process does. So it takes none of their descriptors, and ends if one is
// killed.

#pragma once

#include <memory>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/file_descriptor.h"

namespace sluice::internal {

// Thread-safe.
class Lease {
 public:
  // For an importer: holds the lease of a descriptor from Open, until the result is dropped.
  static absl::StatusOr<std::shared_ptr<void>> Take(const FileDescriptor& file);

  absl::StatusOr<FileDescriptor> Open();
  // FailedPrecondition while anybody holds it. Otherwise nobody can take it until Resume.
  absl::Status Suspend();
  void Resume();

 private:
  Mutex mutex_;
  // Made on first use.
  FileDescriptor file_ ABSL_GUARDED_BY(mutex_);
  bool is_suspended_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace sluice::internal
