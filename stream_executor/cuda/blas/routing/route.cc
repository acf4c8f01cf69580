#include "stream_executor/cuda/blas/routing/route.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>

#include "absl/status/status.h"
#include "stream_executor/blas_backend.h"
#include "stream_executor/cuda/blas/routing/cost.h"
#include "stream_executor/cuda/blas/routing/geometry.h"
#include "stream_executor/cuda/blas/routing/realigning.h"
#include "stream_executor/cuda/blas/routing/splitting.h"
#include "stream_executor/cuda/blas/routing/staging.h"
#include "stream_executor/data_type.h"

namespace sluice::cuda {
namespace {

// Pieces start at multiples of this, so that each is as aligned as the whole.
constexpr int64_t kPieceUnit = 128;
// Padded, a dimension must still fit cuBLASLt's 32 bits.
constexpr int64_t kLargestDimension = std::numeric_limits<int32_t>::max() - kPieceUnit;
// The copy kernels count in 32 bits too.
constexpr uint64_t kMostScratchBytes = uint64_t{16} << 30;
// Staging that cannot be avoided is not cut finer than this.
constexpr uint64_t kLeastRequiredLimitBytes = uint64_t{16} << 20;
// Cutting the last wave does the rest.
constexpr int kMostSharesPerTile = 6;

// A repair must save this much more than the policy asks, since a short call's estimate is rough.
constexpr double kMarginMicroseconds = 1;
// The estimates cannot tell shorter times apart.
constexpr double kLeastRepairMicroseconds = 10;
constexpr double kNoDeadline = std::numeric_limits<double>::infinity();

// There may be millions of pieces, so it stops counting at the one that passes either bound.
Route StagedInPieces(Strategy strategy, const GemmCall& call, OutputBox piece, uint64_t most_bytes,
                     double to_beat) {
  Route route{strategy, piece};
  Cost cost;
  ForEachPiece(call, piece, [&](const GemmCall& part) {
    const Staging staging = Stage(part, strategy == Strategy::kFlipped, 0);
    route.scratch_bytes = std::max(route.scratch_bytes, staging.scratch_bytes);
    cost += CostOf(staging);
    return route.scratch_bytes > most_bytes || cost.total() >= to_beat ? absl::CancelledError()
                                                                       : absl::OkStatus();
  }).IgnoreError();
  route.microseconds = cost.total();
  return route;
}

// False if the piece is as small as pieces get.
bool Halve(OutputBox& piece) {
  if (piece.matrices > 1) {
    piece.matrices = (piece.matrices + 1) / 2;
    return true;
  }
  int64_t& longer = piece.rows >= piece.columns ? piece.rows : piece.columns;
  if (longer <= kPieceUnit) return false;
  longer = RoundUp((longer + 1) / 2, kPieceUnit);
  return true;
}

std::optional<Route> StagedRoute(Strategy strategy, const GemmCall& call, uint64_t limit_bytes,
                                 double to_beat) {
  const bool flipped = strategy == Strategy::kFlipped;
  if (IsComplex(call.c.type) || (flipped && SizeOf(call.c.type) > 4) ||
      (call.bias != nullptr && call.bias_is_column == flipped) ||
      std::max({call.m, call.n, call.k}) > kLargestDimension) {
    return std::nullopt;
  }
  OutputBox piece = ExtentOf(call);
  if (strategy == Strategy::kStagedWithRemainder) {
    if (call.m < kPieceUnit || call.m % OutputUnit(call) == 0) return std::nullopt;
    piece.rows -= call.m % kPieceUnit;
  }
  while (true) {
    OutputBox smaller = piece;
    const bool is_last = !Halve(smaller);
    const uint64_t most_bytes =
        is_last ? kMostScratchBytes : std::min(limit_bytes, kMostScratchBytes);
    const Route route = StagedInPieces(strategy, call, piece, most_bytes, to_beat);
    if (route.microseconds >= to_beat) return std::nullopt;
    if (route.scratch_bytes <= most_bytes) return route;
    if (is_last) return std::nullopt;
    piece = smaller;
  }
}

std::optional<Route> SplitRoute(const GemmCall& call, double to_beat) {
  const GemmParts parts = Split(call);
  Cost cost;
  for (const GemmCall& part : parts) cost += CostOf(part);
  if (parts.empty() || cost.total() >= to_beat) return std::nullopt;
  return Route{.strategy = Strategy::kSplit, .microseconds = cost.total()};
}

// If the copy of y is too large, it goes in pieces of y's columns. They share x, which has no copy.
std::optional<Route> RealignedRoute(Strategy strategy, const GemmCall& call,
                                    const RoutingPolicy& policy, double to_beat) {
  if (policy.clusters == 0 || !CanRealign(call)) return std::nullopt;
  const bool is_x_a = strategy == Strategy::kRealignedA;
  const uint64_t limit_bytes = std::min(policy.scratch_limit_bytes, kMostScratchBytes);
  Realigning plan = Realign(call, is_x_a, /*scratch=*/0);
  OutputBox piece = ExtentOf(call);
  int pieces = 1;
  if (plan.scratch_bytes() > limit_bytes) {
    // A quarter of the limit is left for partial sums.
    const int tiles = plan.schedule.column_tiles;
    const uint64_t fitting =
        limit_bytes * 3 / 4 / (plan.scratch_bytes() / plan.columns + 1) / Schedule::kTileColumns;
    if (fitting == 0) return std::nullopt;
    pieces = Cover(tiles, static_cast<int64_t>(fitting));
    (is_x_a ? piece.columns : piece.rows) = int64_t{Cover(tiles, pieces)} * Schedule::kTileColumns;
    plan = Realign(Part(call, {}, piece), is_x_a, /*scratch=*/0);
  }

  std::optional<Route> best;
  for (int shares = 1; shares <= std::min(plan.schedule.steps, kMostSharesPerTile); ++shares) {
    for (const bool cuts_last_wave : {false, true}) {
      plan.schedule = Reschedule(plan, policy.clusters, shares, cuts_last_wave);
      if (plan.scratch_bytes() > limit_bytes) continue;
      if (cuts_last_wave && plan.schedule.cut_shares == 0) continue;
      const double time = pieces * CostOf(plan, policy.clusters).total();
      if (time >= to_beat) continue;
      best = Route{strategy, piece, plan.schedule, plan.scratch_bytes(), time};
      to_beat = time;
    }
  }
  return best;
}

std::optional<Route> RealignedInOneLaunch(const GemmCall& call, int clusters, double to_beat) {
  if (clusters == 0 || !CanRealign(call)) return std::nullopt;
  const bool is_x_a = LineAlignment(call.a, call.m, call.k) < kFastAlignment;
  const Realigning plan = Realign(call, is_x_a, /*scratch=*/0);
  if (plan.scratch_bytes() > 0) return std::nullopt;
  const double time = CostOf(plan, clusters).total();
  if (time >= to_beat) return std::nullopt;
  return Route{is_x_a ? Strategy::kRealignedA : Strategy::kRealignedB, ExtentOf(call),
               plan.schedule, 0, time};
}

// Nothing if it does not apply, does not fit, or takes too long.
std::optional<Route> RepairBy(Strategy strategy, const GemmCall& call, const RoutingPolicy& policy,
                              double to_beat) {
  const uint64_t limit_bytes = policy.scratch_limit_bytes;
  if (IsRealigned(strategy)) return RealignedRoute(strategy, call, policy, to_beat);
  if (strategy == Strategy::kSplit) return SplitRoute(call, to_beat);
  if (strategy == Strategy::kDirect || limit_bytes == 0) return std::nullopt;
  const std::optional<Route> route = StagedRoute(strategy, call, limit_bytes, to_beat);
  return route.has_value() && route->scratch_bytes <= limit_bytes ? route : std::nullopt;
}

}  // namespace

Route ChooseRoute(const GemmCall& call, const RoutingPolicy& policy) {
  if (policy.forced.has_value())
    return RepairBy(*policy.forced, call, policy, kNoDeadline).value_or(Route{});
  if (IsFast(call) || !IsSensitiveToAlignment(call)) return {};

  Route best{.microseconds = CostOf(call).total()};
  double to_beat = (best.microseconds - kMarginMicroseconds) / policy.least_gain;
  // A short call's time is all on the host, where a search adds to it. So it looks only at what
  // needs no search, if anything.
  if (to_beat <= LeastStagingMicroseconds()) {
    if (to_beat <= kLeastRepairMicroseconds) return best;
    return RealignedInOneLaunch(call, policy.clusters, to_beat).value_or(best);
  }
  for (const Strategy strategy : kRepairs) {
    if (const std::optional<Route> route = RepairBy(strategy, call, policy, to_beat)) {
      best = *route;
      to_beat = best.microseconds;
    }
  }
  return best;
}

std::optional<Route> ChooseStaging(const GemmCall& call, const RoutingPolicy& policy) {
  const uint64_t limit = std::max(policy.scratch_limit_bytes, kLeastRequiredLimitBytes);
  std::optional<Route> best;
  for (const Strategy strategy : kRepairs) {
    if (strategy == Strategy::kSplit || IsRealigned(strategy)) continue;
    const std::optional<Route> route = StagedRoute(strategy, call, limit, kNoDeadline);
    if (!route.has_value()) continue;
    if (strategy == policy.forced) return route;
    if (!best.has_value() || route->microseconds < best->microseconds) best = route;
  }
  return best;
}

}  // namespace sluice::cuda
