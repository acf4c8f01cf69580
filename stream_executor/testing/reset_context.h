#pragma once

#include "cuda.h"
#include "gtest/gtest.h"
#include "stream_executor/cuda/context.h"
#include "stream_executor/cuda/driver.h"
#include "stream_executor/executor.h"

namespace sluice::test {

// Plays another library that resets the context of a CUDA executor and starts it again. It does so
// by dropping every reference to the context, which works on the fake driver too.
inline void ResetContext(const Executor& executor) {
  const cuda::Context& context = *cuda::ContextOwner::ContextOf(executor);
  const cuda::Driver& driver = context.driver();
  int references = 0;
  // NOLINTNEXTLINE(google-runtime-int): the driver's type.
  for (unsigned long long id = 0; driver.CtxGetId.call(context.handle(), &id) == CUDA_SUCCESS;
       ++references) {
    ASSERT_EQ(driver.DevicePrimaryCtxRelease.call(context.device()), CUDA_SUCCESS);
  }
  for (CUcontext handle = nullptr; references > 0; --references) {
    ASSERT_EQ(driver.DevicePrimaryCtxRetain.call(&handle, context.device()), CUDA_SUCCESS);
  }
}

}  // namespace sluice::test
