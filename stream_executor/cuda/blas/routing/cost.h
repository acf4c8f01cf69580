// Estimates of the time that an H100 takes. Only their comparisons matter.

#pragma once

#include <algorithm>

#include "stream_executor/blas_backend.h"
#include "stream_executor/cuda/blas/routing/realigning.h"
#include "stream_executor/cuda/blas/routing/staging.h"

namespace sluice::cuda {

// In microseconds.
struct Cost {
  Cost& operator+=(Cost other) {
    host += other.host;
    device += other.device;
    return *this;
  }
  // In a run of such calls, the slower side sets the pace.
  double total() const { return std::max(host, device); }

  double host = 0;
  double device = 0;
};

// Whether alignment changes the speed of such a product at all.
bool IsSensitiveToAlignment(const GemmCall& call);

// Of one call to cuBLAS.
Cost CostOf(const GemmCall& call);
Cost CostOf(const Staging& staging);
Cost CostOf(const Realigning& realigning, int clusters);

// No staged route takes less.
double LeastStagingMicroseconds();

}  // namespace sluice::cuda
