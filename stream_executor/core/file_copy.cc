// Stream::CopyFromFile, and the way that it takes on a back end that has no quicker one.
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "stream_executor/backend.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/base/read_file.h"
#include "stream_executor/core/order/timeline.h"
#include "stream_executor/core/stream_core.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/file_descriptor.h"
#include "stream_executor/observer.h"
#include "stream_executor/source_location.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"

namespace sluice {
namespace {

absl::Status CheckHasParts(const FileDescriptor& file, absl::Span<const FilePart> parts) {
  struct stat about{};
  if (!file.is_open() || fstat(file.number(), &about) != 0) {
    return absl::ErrnoToStatus(errno, "cannot open it");
  }
  if (!S_ISREG(about.st_mode)) return absl::InvalidArgumentError("it is not a regular file");
  const auto file_bytes = static_cast<uint64_t>(about.st_size);
  for (const auto& [offset, destination] : parts) {
    if (offset > file_bytes || destination.size() > file_bytes - offset) {
      return absl::OutOfRangeError(absl::StrCat("it has ", file_bytes, " bytes, too few for ",
                                                destination.size(), " from offset ", offset));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Stream::CopyFromFile(const std::string& path, absl::Span<const FilePart> parts,
                                  SourceLocation location) {
  constexpr char kName[] = "CopyFromFile";
  internal::StreamCore& core = internal::CoreOf(*this);
  SLUICE_RETURN_IF_ERROR(core.RefuseInCapture(kName));
  auto explain = [&](const absl::Status& status) {
    if (status.ok()) return status;
    return core.Explain(kName, internal::WithContext(absl::Utf8SafeCEscape(path), status));
  };
  if (absl::StrContains(path, '\0')) {
    return explain(absl::InvalidArgumentError("the path has a null character"));
  }
  // Opening a pipe would otherwise block.
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  SLUICE_RETURN_IF_ERROR(explain(CheckHasParts(file, parts)));

  std::vector<internal::Operand> operands;
  std::vector<ExecutorBackend::FileRead> reads;
  for (const auto& [offset, destination] : parts) {
    operands.push_back(internal::Operand::Of(destination, Access::kWrite, "destination"));
    if (!destination.empty()) reads.push_back({destination.data(), offset, destination.size()});
  }
  const internal::Timeline::Call call(core.timeline());
  SLUICE_RETURN_IF_ERROR(core.Prepare(kName, location, operands, internal::Reach::kAnyDevice));
  if (reads.empty()) return absl::OkStatus();
  // Earlier work may be writing the file.
  SLUICE_RETURN_IF_ERROR(core.Explain(kName, core.timeline().Synchronize(backend_)));
  SLUICE_RETURN_IF_ERROR(
      explain(core.device().backend().CopyFromFile(backend_, file.number(), reads)));
  core.Notify(OperationKind::kCopy, kName, location, operands);
  return absl::OkStatus();
}

absl::Status ExecutorBackend::CopyFromFile(StreamBackend& stream, int file,
                                           absl::Span<const FileRead> reads) {
  // It stays in the CPU's cache.
  constexpr uint64_t kChunkBytes = uint64_t{1} << 20;
  std::vector<std::byte> chunk;
  for (const FileRead& read : reads) {
    for (uint64_t done = 0; done < read.bytes; done += chunk.size()) {
      chunk.resize(std::min(kChunkBytes, read.bytes - done));
      SLUICE_RETURN_IF_ERROR(
          internal::ReadAt(file, read.offset + done, chunk.data(), chunk.size()));
      absl::Status status =
          stream.Copy(static_cast<std::byte*>(read.destination) + done, chunk.data(), chunk.size());
      status.Update(stream.Synchronize());
      // The copy may still be reading the chunk. If this wait fails too, the device has stopped.
      if (!status.ok()) stream.Synchronize().IgnoreError();
      SLUICE_RETURN_IF_ERROR(status);
    }
  }
  return absl::OkStatus();
}

}  // namespace sluice
