// The constants are a least-squares fit, in the logarithm of time, to the output of
// `gemm_benchmark --calibrate` with cuBLAS 13.1. Most estimates are within 20%.

#include "stream_executor/cuda/blas/routing/cost.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

#include "absl/types/span.h"
#include "stream_executor/blas_backend.h"
#include "stream_executor/blas_options.h"
#include "stream_executor/cuda/blas/routing/geometry.h"
#include "stream_executor/cuda/blas/routing/realigning.h"
#include "stream_executor/cuda/blas/routing/repack.h"
#include "stream_executor/cuda/blas/routing/schedule.h"
#include "stream_executor/cuda/blas/routing/staging.h"
#include "stream_executor/data_type.h"

namespace sluice::cuda {
namespace {

constexpr double kGemmHostMicroseconds = 9.3;
constexpr double kCopyHostMicroseconds = 4.3;
constexpr double kCopyStartMicroseconds = 1.9;
constexpr double kCopyTerabytes = 2.95;
constexpr double kTransposeTerabytes = 2.5;
// A transposition takes the time of whole tiles.
constexpr int64_t kTileWidthBytes = 128;
constexpr int64_t kTileLengthBytes = 256;

// The realigning kernel, and the one that adds its partial sums.
constexpr double kRealigningHostMicroseconds = 6;
constexpr double kRealigningStartMicroseconds = 4.7;
constexpr double kStepMicroseconds = 0.71;
constexpr double kJobMicroseconds = 1.24;
constexpr double kRealigningTerabytes = 2.4;
constexpr double kAddingStartMicroseconds = 1.7;
constexpr double kPartialSumsMicroseconds = 0.135;
constexpr double kAddingTerabytes = 1.4;

// The kernels that cuBLAS uses for one type and alignment. Rates are per second.
struct KernelFamily {
  double start_microseconds;
  double teraflops;
  double input_terabytes;
  double output_terabytes;
  // Tiles make a short m or n take the time of these, and add this much to k.
  double least_m;
  double least_n;
  double extra_k;
  // For one block to go along k. Outside a batch, cuBLAS can instead share k among blocks, and then
  // takes this long to add their sums.
  double nanoseconds_per_k;
  double sharing_microseconds = 0;
};

constexpr double kNever = std::numeric_limits<double>::infinity();

// clang-format off
constexpr KernelFamily k16BitAligned   { 3.8,  765,  2.76, 2.56,  39, 25, 29,  1.2};
constexpr KernelFamily k16BitOn4Bytes  { 5.8,  205,  2.58, 1.79,  62, 21, 12,  6.7, 7.3};
constexpr KernelFamily k16BitOn2Bytes  { 6.7,  110,  1.99, 1.81,  73, 94, 12, 15.5, 6.8};
constexpr KernelFamily kTf32Aligned    { 6.6,  280,  2.63, 2.90,  32, 23, 16,  4.4};
constexpr KernelFamily kTf32Misaligned {10.0,  101,  2.37, 2.80,  20, 30, 25,  8.2};
constexpr KernelFamily kF64Aligned     { 9.0,   53, 13.79, 2.61,  69, 67,  5,  4.8};
constexpr KernelFamily kF64Misaligned  { 5.4,   38,  2.79, 2.64,  31, 35, 27,  7.3};
constexpr KernelFamily k8BitAligned    { 9.7, 1072,  2.45, 2.72,  30, 42, 93,  0.6};
constexpr KernelFamily k8BitMisaligned {10.8,  356,  2.55, 2.28,  31, 34, 32,  5.2};
constexpr KernelFamily k8BitBAcrossK   { 3.6,  180,  2.82, 3.43, 116, 96, 76, 23.6, kNever};
constexpr KernelFamily k8BitAAcrossK   { 5.1,  111,  2.25, 3.59,  94, 85, 19, 30.4, kNever};
// clang-format on

const KernelFamily& FamilyOf(const GemmCall& call) {
  const int64_t alignment = Alignment(call);
  const bool is_aligned = alignment == kFastAlignment;
  switch (SizeOf(call.a.type)) {
    case 1:
      if (IsContiguousAlongK(call)) return is_aligned ? k8BitAligned : k8BitMisaligned;
      return IsTransposed(call.a) ? k8BitBAcrossK : k8BitAAcrossK;
    case 2:
      if (is_aligned) return k16BitAligned;
      return alignment > 2 ? k16BitOn4Bytes : k16BitOn2Bytes;
    case 4:
      return is_aligned ? kTf32Aligned : kTf32Misaligned;
    default:
      return is_aligned ? kF64Aligned : kF64Misaligned;
  }
}

// Cheaper than std::hypot, which guards against overflow.
double SmoothMax(double a, double b, double c = 0) { return std::sqrt(a * a + b * b + c * c); }

double BytesIn(const Lines& lines) { return static_cast<double>(lines.count * lines.line_bytes); }

double DeviceMicroseconds(const Repack& repack) {
  const Lines& to = repack.to;
  const bool transposes = repack.transposed_bytes != 0;
  const int64_t lines =
      transposes ? RoundUp(to.count, kTileWidthBytes / repack.transposed_bytes) : to.count;
  const int64_t line_bytes = transposes ? RoundUp(to.line_bytes, kTileLengthBytes) : to.line_bytes;
  return 2 * static_cast<double>(repack.batch_count * lines * line_bytes) /
         (transposes ? kTransposeTerabytes : kCopyTerabytes) / 1e6;
}

// Repacks of one kind share a launch.
Cost CostOfRepacks(absl::Span<const Repack> repacks) {
  Cost cost;
  int64_t launched = 0;
  for (const Repack& repack : repacks) {
    const int64_t kind = int64_t{1} << repack.transposed_bytes;
    if ((launched & kind) == 0) cost += {kCopyHostMicroseconds, kCopyStartMicroseconds};
    launched |= kind;
    cost.device += DeviceMicroseconds(repack);
  }
  return cost;
}

}  // namespace

bool IsSensitiveToAlignment(const GemmCall& call) {
  // The thinnest products have kernels of their own, which run at the speed of memory.
  constexpr int64_t kThinIntegerColumns = 16;
  if (std::min(call.m, call.n) == 1) return false;
  if (call.a.type == DataType::kI8) return call.n > kThinIntegerColumns;
  return !IsComplex(call.a.type) &&
         (call.a.type != DataType::kF32 || call.precision == Precision::kTensorFloat32);
}

Cost CostOf(const GemmCall& call) {
  const KernelFamily& family = FamilyOf(call);
  const auto m = static_cast<double>(call.m);
  const auto n = static_cast<double>(call.n);
  const auto k = static_cast<double>(call.k);
  const auto batch = static_cast<double>(call.batch_count);
  const double flops = 2 * batch * SmoothMax(m, family.least_m) * SmoothMax(n, family.least_n) *
                       (k + family.extra_k);
  const double input_bytes = batch * (m + n) * k * static_cast<double>(SizeOf(call.a.type));
  const double output_bytes =
      batch * m * n * static_cast<double>(SizeOf(call.c.type)) * (call.scaling.beta == 0.0 ? 1 : 2);
  const double arithmetic = flops / family.teraflops / 1e6;
  const double memory =
      (input_bytes / family.input_terabytes + output_bytes / family.output_terabytes) / 1e6;
  const double unshared = k * family.nanoseconds_per_k / 1e3;
  const double latency = batch == 1 ? std::min(unshared, family.sharing_microseconds) : unshared;
  return {kGemmHostMicroseconds,
          family.start_microseconds + SmoothMax(arithmetic, memory, latency)};
}

Cost CostOf(const Staging& staging) {
  Cost cost = CostOf(staging.product);
  cost += CostOfRepacks(staging.before);
  if (staging.after.has_value()) cost += CostOfRepacks({&*staging.after, 1});
  return cost;
}

Cost CostOf(const Realigning& realigning, int clusters) {
  const Schedule& schedule = realigning.schedule;
  const int waves = Cover(schedule.uncut_shares(), clusters);
  const int share_steps = Cover(schedule.steps, schedule.shares_per_tile);
  double arithmetic = waves * (share_steps * kStepMicroseconds + kJobMicroseconds);
  if (schedule.cut_shares > 0) {
    arithmetic +=
        Cover(share_steps, schedule.jobs_per_cut_share) * kStepMicroseconds + kJobMicroseconds;
  }
  const auto output_bytes = static_cast<double>(realigning.output_bytes);
  const double written_bytes = output_bytes * schedule.writing_jobs / schedule.tiles();
  const double memory =
      (BytesIn(realigning.x.lines) + BytesIn(realigning.y.lines) + written_bytes) /
      kRealigningTerabytes / 1e6;
  Cost cost{kRealigningHostMicroseconds,
            kRealigningStartMicroseconds + SmoothMax(arithmetic, memory)};
  if (const int jobs = schedule.jobs() - schedule.writing_jobs; jobs > 0) {
    cost += {kCopyHostMicroseconds, kAddingStartMicroseconds + jobs * kPartialSumsMicroseconds +
                                        (output_bytes - written_bytes) / kAddingTerabytes / 1e6};
  }
  if (realigning.before.has_value()) cost += CostOfRepacks({&*realigning.before, 1});
  return cost;
}

double LeastStagingMicroseconds() { return kGemmHostMicroseconds + kCopyHostMicroseconds; }

}  // namespace sluice::cuda
