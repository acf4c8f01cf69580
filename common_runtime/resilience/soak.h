#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <shared_mutex>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stream_executor/allocator.h"
#include "stream_executor/kernel.h"
#include "stream_executor/stream.h"

namespace sluice::test {

// Sixteen threads on eight streams allocate, fill, verify, free, trim and capture. Together they
// want more than the allocator's limit, so it stays nearly full and often refuses. Each block is
// filled with a value of its own, and verified on another stream just before it is freed there.
class Soak {
 public:
  struct Counts {
    std::atomic<uint64_t> verified_blocks{0};
    std::atomic<uint64_t> verified_bytes{0};
    std::atomic<uint64_t> refusals{0};
    std::atomic<uint64_t> trims{0};
    std::atomic<uint64_t> graphs{0};
  };

  // What the process holds between rounds.
  struct Footprint {
    int64_t card_bytes = 0;
    int64_t heap_bytes = 0;
    // This also has what does not come from malloc, such as stacks and the driver's mappings.
    int64_t resident_bytes = 0;

    // Internal, naming the figure, if one has grown by more than a few MiB.
    absl::Status CheckNoGrowthSince(const Footprint& earlier) const;
  };

  static absl::StatusOr<std::unique_ptr<Soak>> Create(std::shared_ptr<Allocator> allocator);

  // Each thread takes `steps`, and then frees all that it has. DataLoss if a byte was wrong. A seed
  // fixes each thread's choices, but not how the threads interleave.
  absl::Status RunRound(uint32_t seed, int steps);

  // Has the allocator and malloc give back what is free, and measures what is left.
  absl::StatusOr<Footprint> TrimAndMeasure();

  const Counts& counts() const { return counts_; }

 private:
  class Thread;

  static constexpr int kThreads = 16;
  static constexpr int kStreams = 8;

  struct SharedStream {
    std::unique_ptr<Stream> stream;
    // A capture needs the stream to itself.
    std::shared_mutex mutex;
    // Pinned. Set by this stream's kernels.
    Buffer<uint32_t> wrong;
  };

  std::shared_ptr<Allocator> allocator_;
  Kernel<const uint32_t*, int64_t, uint32_t, uint32_t*> verify_;
  std::array<SharedStream, kStreams> streams_;
  Counts counts_;
};

}  // namespace sluice::test
