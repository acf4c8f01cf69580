#pragma once

#include <cstdint>

namespace sluice::cuda {

// How pageable copies are staged. Every executor uses the defaults; `copy_benchmark --tune` times
// the alternatives.
struct StagingOptions {
  constexpr uint64_t worker_bytes() const { return chunk_bytes * chunks_per_worker; }
  constexpr uint64_t max_pinned_bytes() const { return worker_bytes() * max_workers; }

  // A smaller copy is left to the driver.
  uint64_t min_staged_bytes = 4 << 20;

  // A worker is a thread with its own pinned chunks.
  int max_workers = 16;
  // A thread copies memory faster than it reads a file, so fewer fill the link.
  int max_workers_for_memory = 12;
  int chunks_per_worker = 2;
  uint64_t chunk_bytes = 2 << 20;
  // A copy that is too small to fill every chunk is cut finer, down to this. At most `chunk_bytes`.
  uint64_t min_piece_bytes = 1 << 20;

  // Pinning a byte takes as long as the driver takes to copy several, so a worker is made only for
  // each this many times its size that large copies have moved. Zero makes workers at once.
  uint64_t traffic_per_pinned_byte = 16;

  // The driver is quick at downloads. One of less than this size is left to it, unless it gets a
  // worker for each piece or this many workers.
  uint64_t small_download_bytes = 32 << 20;
  int workers_for_small_download = 8;

  // For tests: lets a copy use more workers than its thread has CPUs.
  bool oversubscribe = false;
};

static_assert(StagingOptions().max_pinned_bytes() <= 128 << 20, "the documented bound");

}  // namespace sluice::cuda
