// Reading part of an open file.
#pragma once

#include <sys/types.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace sluice::internal {

// Reads all of `bytes`, or is OutOfRange if the file ends first. Threads may share the descriptor.
inline absl::Status ReadAt(int file, uint64_t offset, void* destination, uint64_t bytes) {
  for (uint64_t done = 0; done < bytes;) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(pread(file, static_cast<std::byte*>(destination) + done, bytes - done,
                                 static_cast<off_t>(offset + done)));
    if (count < 0) return absl::ErrnoToStatus(errno, "cannot read the file");
    if (count == 0) {
      return absl::OutOfRangeError(absl::StrCat("the file ends before byte ", offset + done));
    }
    done += count;
  }
  return absl::OkStatus();
}

}  // namespace sluice::internal
