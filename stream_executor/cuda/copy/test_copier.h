#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "stream_executor/cuda/context.h"
#include "stream_executor/cuda/copy/pageable_copier.h"
#include "stream_executor/cuda/copy/staging_options.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/executor.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"

namespace sluice::cuda {

// The size of a copy that SmallWorkers cuts into many pieces.
inline constexpr uint64_t kCopyBytes = 1 << 20;

// Four small workers that are made at once, so that a quick copy goes round each ring many times.
inline StagingOptions SmallWorkers() {
  return {.min_staged_bytes = 64 << 10,
          .max_workers = 4,
          .chunks_per_worker = 2,
          .chunk_bytes = 32 << 10,
          .min_piece_bytes = 4 << 10,
          .traffic_per_pinned_byte = 0,
          .small_download_bytes = 0,
          .oversubscribe = true};
}

// Bytes that repeat at no power of two, so that a misplaced piece shows.
inline std::string Pattern(uint64_t bytes, uint32_t seed = 0) {
  std::string pattern(10'007, '\0');
  for (char& byte : pattern) {
    seed = seed * 1'664'525 + 1'013'904'223;
    byte = static_cast<char>(seed >> 24);
  }
  while (pattern.size() < bytes) pattern += pattern;
  pattern.resize(bytes);
  return pattern;
}

// A copier with a test's own options, called as Stream calls the executor's.
class TestCopier : public PageableCopier {
 public:
  explicit TestCopier(Executor& executor, const StagingOptions& options = SmallWorkers())
      : PageableCopier(static_cast<ContextOwner&>(executor.backend()), options) {}

  // Both copy as many bytes as the view has.
  absl::Status Upload(Stream& stream, const char* source, const DeviceMemory<char>& view) {
    SLUICE_RETURN_IF_ERROR(ToDevice(stream.backend(), view.data(), source, view.size()));
    return stream.Synchronize();
  }
  absl::Status Download(Stream& stream, const DeviceMemory<char>& view, char* destination) {
    SLUICE_RETURN_IF_ERROR(ToHost(stream.backend(), destination, view.data(), view.size()));
    return stream.Synchronize();
  }

  // Copies a fresh pattern to the view and back. DataLoss if it returns changed.
  absl::Status RoundTrip(Stream& stream, const DeviceMemory<char>& view) {
    const std::string sent = Pattern(view.size(), ++trips_);
    std::string received(view.size(), '\0');
    SLUICE_RETURN_IF_ERROR(Upload(stream, sent.data(), view));
    SLUICE_RETURN_IF_ERROR(Download(stream, view, received.data()));
    return received == sent ? absl::OkStatus() : absl::DataLossError("the bytes have changed");
  }

 private:
  std::atomic<uint32_t> trips_{0};
};

}  // namespace sluice::cuda
