// Writes a trace's file a row at a time.

#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "common_runtime/trace/gzip_file.h"

namespace sluice {

// Writes Sluice's CSV, format version 1. Not thread-safe.
class TraceWriter {
 public:
  // Replaces the file, and gzips it if `path` ends in ".gz".
  static absl::StatusOr<std::unique_ptr<TraceWriter>> Create(const std::string& path,
                                                             bool has_tags = false);

  TraceWriter(const TraceWriter&) = delete;
  TraceWriter& operator=(const TraceWriter&) = delete;
  // Flushes and closes the file. Logs an error that Flush has not returned.
  ~TraceWriter();

  // Buffers a row, unchecked. Does nothing after an error. `tag` needs `has_tags`. Its
  // control characters become spaces, and it is escaped if a spreadsheet would run it.
  void Write(bool is_free, uint64_t id, uint64_t bytes, uint64_t stream,
             absl::string_view tag = "");

  // Leaves a whole trace in the file, to which later rows are added. Returns the first error that
  // any write has met, every time.
  absl::Status Flush();

 private:
  TraceWriter(std::string path, internal::GzipFile file, bool has_tags);

  void Append(absl::string_view text);

  const std::string path_;
  const bool has_tags_;
  internal::GzipFile file_;
  std::string row_;  // Kept for its capacity.
  absl::Status status_;
  bool error_returned_ = false;
};

}  // namespace sluice
