// A GEMM as the work of the plugin's own Hopper kernel, which computes x * y. It takes x and the
// output at any alignment, and y with lines that start on 16 bytes.

#pragma once

#include <cstdint>
#include <optional>

#include "stream_executor/blas_backend.h"
#include "stream_executor/cuda/blas/routing/repack.h"
#include "stream_executor/cuda/blas/routing/schedule.h"

namespace sluice::cuda {

struct Realigning {
  // An input, as it is stored.
  struct Input {
    Lines lines;
    bool is_along_k = true;
  };

  // Whether x * y is a * b. If not, it is the transpose of that, and x is b.
  bool is_x_a = true;
  int rows = 0;
  int columns = 0;
  Input x;
  Input y;
  // Makes y, if the call's own is misaligned.
  std::optional<Repack> before;
  // Whether a job that has a whole tile can write it: c has the inputs' type, and is not read.
  bool can_write = false;
  // What is read and written of c.
  int64_t output_bytes = 0;
  Schedule schedule;
  // Where the partial sums go. What lies before that in scratch is y.
  uint64_t partial_sums_offset = 0;

  uint64_t scratch_bytes() const { return partial_sums_offset + schedule.scratch_bytes(); }
};

// Whether the kernel takes the call's types, sizes and options.
bool CanRealign(const GemmCall& call);

// Requires CanRealign. The schedule has a job for each tile. `scratch` is aligned to 256 bytes, and
// may be zero for planning.
Realigning Realign(const GemmCall& call, bool is_x_a, uintptr_t scratch);

// The same tiles, each in so many shares. With `cuts_last_wave`, those of a last wave that would
// leave at least half of the clusters idle are cut again. `shares_per_tile` is at most the steps.
Schedule Reschedule(const Realigning& realigning, int clusters, int shares_per_tile,
                    bool cuts_last_wave);

}  // namespace sluice::cuda
