#include "common_runtime/trace/gzip_file.h"

#include <cerrno>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "zlib.h"

namespace sluice::internal {

absl::StatusOr<GzipFile> OpenGzipFile(const std::string& path, const char* mode) {
  errno = ENOMEM;  // zlib leaves it alone unless the system refuses the file.
  GzipFile file(gzopen(path.c_str(), mode));
  if (file == nullptr) return absl::ErrnoToStatus(errno, "cannot open the file");
  gzbuffer(file.get(), 64 << 10);
  return file;
}

absl::Status GzipStatus(const GzipFile& file) {
  int code = Z_OK;
  gzerror(file.get(), &code);
  switch (code) {
    case Z_OK:
      return absl::OkStatus();
    case Z_ERRNO:
      return absl::ErrnoToStatus(errno, "input or output failed");
    case Z_BUF_ERROR:
      return absl::DataLossError("the gzip data is truncated. Copy or record the file again");
    case Z_DATA_ERROR:
      return absl::DataLossError("the gzip data is corrupt. Copy or record the file again");
    default:
      return absl::InternalError(zError(code));
  }
}

}  // namespace sluice::internal
