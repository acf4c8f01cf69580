#pragma once

#include <cstdint>
#include <optional>

#include "stream_executor/blas_backend.h"
#include "stream_executor/cuda/blas/routing/geometry.h"
#include "stream_executor/cuda/blas/routing/schedule.h"

namespace sluice::cuda {

enum class Strategy : uint8_t {
  kDirect,
  // See Split and Stage.
  kSplit,
  kStaged,
  // Staged in two pieces, so that only the last few rows of a need padding.
  kStagedWithRemainder,
  kFlipped,
  // See Realign. Each names the input that becomes x.
  kRealignedA,
  kRealignedB,
};

inline constexpr Strategy kRepairs[] = {
    Strategy::kRealignedB, Strategy::kRealignedA,          Strategy::kSplit,
    Strategy::kStaged,     Strategy::kStagedWithRemainder, Strategy::kFlipped};

constexpr bool IsRealigned(Strategy strategy) {
  return strategy == Strategy::kRealignedA || strategy == Strategy::kRealignedB;
}

struct Route {
  Strategy strategy = Strategy::kDirect;
  // Staging and realigning go piece by piece through the output.
  OutputBox piece;
  // For realigning the first piece.
  Schedule schedule;
  uint64_t scratch_bytes = 0;
  // An estimate. Zero if the call needed no thought.
  double microseconds = 0;
};

struct RoutingPolicy {
  uint64_t scratch_limit_bytes = 0;
  // How much faster than the direct call a repair must be expected to be.
  double least_gain = 1;
  // For tests and calibration: taken whenever it is possible.
  std::optional<Strategy> forced;
  // How many of the realigning kernel's clusters the card runs at once. Zero if it cannot run it.
  int clusters = 0;
};

// In what follows, the matrices are evenly spaced and k is not zero.

// The quickest route that is within the policy, which may be the direct one.
Route ChooseRoute(const GemmCall& call, const RoutingPolicy& policy);

// The quickest staged route, for a call that has no other. The limit is only a preference. Nothing
// if the call is too large.
std::optional<Route> ChooseStaging(const GemmCall& call, const RoutingPolicy& policy);

}  // namespace sluice::cuda
