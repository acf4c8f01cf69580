#include "stream_executor/cuda/blas/routing/realigning.h"

#include <algorithm>
#include <cstdint>

#include "stream_executor/blas_backend.h"
#include "stream_executor/cuda/blas/routing/geometry.h"
#include "stream_executor/cuda/blas/routing/repack.h"
#include "stream_executor/cuda/blas/routing/schedule.h"
#include "stream_executor/data_type.h"
#include "stream_executor/memory_kind.h"

namespace sluice::cuda {
namespace {

// Each of x's phases needs a line.
constexpr int64_t kLeastExtent = 8;
// The kernel counts elements, jobs and the bytes of a stride in 32 bits.
constexpr int64_t kLargestExtent = int64_t{1} << 30;
constexpr int64_t kLargestOutput = int64_t{1} << 36;

// A band's part of the smaller input should stay in the cache. If k is too long for that, a wave
// reads least when its tiles make a square.
constexpr int64_t kBandBytes = int64_t{12} << 20;
constexpr int64_t kLeastBandTiles = 10;
// A shorter job spends more time on its partial sums than it saves.
constexpr int kLeastStepsInACut = 4;

Schedule WholeTiles(int64_t rows, int64_t columns, int64_t k) {
  Schedule schedule{Cover(rows, Schedule::kTileRows), Cover(columns, Schedule::kTileColumns),
                    Cover(k, Schedule::kStepTerms)};
  const int across = std::min(schedule.row_tiles, schedule.column_tiles);
  const int64_t widest = std::max(kLeastBandTiles, kBandBytes / (k * 2 * Schedule::kTileRows));
  schedule.band_tiles = Cover(across, Cover(across, widest));
  return schedule;
}

}  // namespace

bool CanRealign(const GemmCall& call) {
  return SizeOf(call.a.type) == 2 && call.batch_count == 1 &&
         (call.bias == nullptr || call.bias_is_column) &&
         std::min({call.m, call.n, call.k}) >= kLeastExtent &&
         std::max({call.m, call.n, call.k, call.a.leading_dimension, call.b.leading_dimension,
                   call.c.leading_dimension}) <= kLargestExtent &&
         call.m * call.n <= kLargestOutput;
}

Realigning Realign(const GemmCall& call, bool is_x_a, uintptr_t scratch) {
  const Realigning::Input a{LinesOf(call.a, call.m, call.k), IsTransposed(call.a)};
  const Realigning::Input b{LinesOf(call.b, call.k, call.n), !IsTransposed(call.b)};
  Realigning realigning{
      .is_x_a = is_x_a,
      .rows = static_cast<int>(is_x_a ? call.m : call.n),
      .columns = static_cast<int>(is_x_a ? call.n : call.m),
      .x = is_x_a ? a : b,
      .y = is_x_a ? b : a,
      .can_write = call.c.type == call.a.type && call.scaling.beta == 0.0,
      .output_bytes = call.m * call.n * SizeOf(call.c.type) * (call.scaling.beta == 0.0 ? 1 : 2)};
  if (Lines& y = realigning.y.lines; AlignmentOf(y.address | y.stride) < kFastAlignment) {
    const int64_t line_bytes = RoundUp(y.line_bytes, kFastAlignment);
    realigning.before = Repack{y, {scratch, line_bytes, y.count, PaddedStride(line_bytes)}};
    y = realigning.before->to;
    realigning.partial_sums_offset = RoundUp(y.stride * y.count, kDefaultAlignment);
  }
  realigning.schedule = WholeTiles(realigning.rows, realigning.columns, call.k);
  if (realigning.can_write) realigning.schedule.writing_jobs = realigning.schedule.tiles();
  return realigning;
}

Schedule Reschedule(const Realigning& realigning, int clusters, int shares_per_tile,
                    bool cuts_last_wave) {
  Schedule schedule = realigning.schedule;
  schedule.shares_per_tile = shares_per_tile;
  const int last_wave = schedule.shares() % clusters;
  const int most_cuts = schedule.steps / shares_per_tile / kLeastStepsInACut;
  const int cuts = cuts_last_wave && last_wave > 0 ? std::min(clusters / last_wave, most_cuts) : 1;
  schedule.cut_shares = cuts > 1 ? last_wave : 0;
  schedule.jobs_per_cut_share = std::max(cuts, 1);
  schedule.writing_jobs =
      realigning.can_write && shares_per_tile == 1 ? schedule.uncut_shares() : 0;
  return schedule;
}

}  // namespace sluice::cuda
