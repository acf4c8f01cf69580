// The shape of a kernel launch, and its options. docs/kernels.md says when each pays.
//
//   stream.Launch(kernel, {blocks, threads, shared_bytes}, x, y);
//   stream.Launch(kernel, LaunchConfig::ForElements(n).Dependent(), x, y);
//   stream.Launch(kernel, LaunchConfig(blocks, threads).WithCluster(4), x, y);

#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "absl/strings/str_format.h"
#include "stream_executor/source_location.h"

namespace sluice {

struct Dim3 {
  // NOLINTNEXTLINE(google-explicit-constructor): a number is a one-dimensional extent.
  constexpr Dim3(uint32_t x_extent = 1, uint32_t y_extent = 1, uint32_t z_extent = 1)
      : x(x_extent), y(y_extent), z(z_extent) {}

  friend constexpr bool operator==(Dim3 a, Dim3 b) {
    return a.x == b.x && a.y == b.y && a.z == b.z;
  }
  friend constexpr bool operator!=(Dim3 a, Dim3 b) { return !(a == b); }
  template <typename Sink>
  friend void AbslStringify(Sink& sink, Dim3 extent) {
    absl::Format(&sink, "%dx%dx%d", extent.x, extent.y, extent.z);
  }

  uint32_t x;
  uint32_t y;
  uint32_t z;
};

// `grid` blocks of `block` threads. A launch that passes a limit of the device or of the kernel is
// InvalidArgument, and the message has the limit. Options combine, and graphs keep them.
struct LaunchConfig {
  constexpr LaunchConfig(Dim3 grid_extent, Dim3 block_extent, uint32_t dynamic_shared_bytes = 0,
                         SourceLocation call_site = SourceLocation::Current())
      : grid(grid_extent),
        block(block_extent),
        shared_bytes(dynamic_shared_bytes),
        location(call_site) {}

  // A thread for each of `count` elements, up to the largest grid. A kernel that loops over
  // GridStride(count) covers any count.
  static constexpr LaunchConfig ForElements(uint64_t count,
                                            SourceLocation call_site = SourceLocation::Current()) {
    constexpr uint32_t kThreads = 256;
    constexpr uint64_t kMaxBlocks = (uint64_t{1} << 31) - 1;
    const uint64_t blocks = count == 0 ? 1 : (count - 1) / kThreads + 1;
    return {static_cast<uint32_t>(std::min(blocks, kMaxBlocks)), kThreads, 0, call_site};
  }

  // Groups the blocks into clusters of this size. Those of one cluster run at once, and can reach
  // each other's shared memory. The grid must be made of whole clusters.
  [[nodiscard]] constexpr LaunchConfig WithCluster(Dim3 blocks) const {
    LaunchConfig config = *this;
    config.cluster = std::optional(blocks);
    return config;
  }

  // Runs all the blocks at once, so that they can wait for each other. Kernel::GetOccupancy gives
  // the largest such grid.
  [[nodiscard]] constexpr LaunchConfig Cooperative() const {
    LaunchConfig config = *this;
    config.is_cooperative = true;
    return config;
  }

  // Lets the kernel start before the stream's previous one has finished, which hides the gap
  // between them. The kernel must call WaitForPredecessor, of dependent_launch.h. Where a device
  // cannot overlap them, this is an ordinary launch.
  [[nodiscard]] constexpr LaunchConfig Dependent() const {
    LaunchConfig config = *this;
    config.is_dependent = true;
    return config;
  }

  constexpr bool has_options() const {
    return cluster.has_value() || is_cooperative || is_dependent;
  }

  Dim3 grid;
  Dim3 block;
  uint32_t shared_bytes;
  // Kept here because Stream::Launch's variadic arguments leave no room for a default one.
  SourceLocation location;
  std::optional<Dim3> cluster;
  bool is_cooperative = false;
  bool is_dependent = false;
};

}  // namespace sluice
