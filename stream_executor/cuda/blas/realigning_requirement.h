// For the tests that force the realigning route.

#pragma once

#include "gtest/gtest.h"
#include "stream_executor/cuda/blas/helper_kernels.h"
#include "stream_executor/executor.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::cuda {

// Skips the test on a card that is not a Hopper. On one that is, it fails the test if the kernel
// does not load, since the route would then pass by falling back to cuBLAS.
inline void RequireRealigning(Executor& executor) {
  if (RealigningClustersOf(executor) == 0) GTEST_SKIP() << "the card is not a Hopper";
  HelperKernels kernels(executor);
  ASSERT_OK(kernels.Load());
  ASSERT_TRUE(kernels.can_realign());
}

}  // namespace sluice::cuda
