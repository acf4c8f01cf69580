#include <cuda_fp16.h>

#include <cstdint>
#include <vector>

#include "gtest/gtest.h"
#include "stream_executor/conformance/device_fixture.h"
#include "stream_executor/cuda/native_floats_test_fatbin.h"
#include "stream_executor/float16.h"
#include "stream_executor/module.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::cuda {
namespace {

using NativeFloatsGpuTest = test::DeviceTest;

TEST_F(NativeFloatsGpuTest, EveryFloatConvertsAsCudasTypesDo) {
  ASSERT_OK_AND_ASSIGN(const Module module, executor_->LoadModule(NativeFloatsTestFatbin()));
  for (const char* name :
       {"CompareHalf", "CompareBFloat16", "CompareFloat8E4M3", "CompareFloat8E5M2"}) {
    ASSERT_OK_AND_ASSIGN(const auto compare, module.GetKernel<uint32_t*>(name));
    auto differs = Upload<uint32_t>({0});
    ASSERT_OK(stream_->Launch(compare, {4096, 256}, differs));
    EXPECT_EQ(Download(differs)[0], 0) << name;
  }
}

TEST_F(NativeFloatsGpuTest, AKernelMixesBothTypes) {
  ASSERT_OK_AND_ASSIGN(const Module module, executor_->LoadModule(NativeFloatsTestFatbin()));
  ASSERT_OK_AND_ASSIGN(const auto kernel, module.GetKernel<__half*>("SquareAndSwap"));
  auto pair = Upload<Half>({Half(1.5F), Half(-3)});
  ASSERT_OK_AND_ASSIGN(const auto native, pair.As<__half>());
  ASSERT_OK(stream_->Launch(kernel, {1, 2}, native));
  const std::vector<Half> squares = Download(pair);
  EXPECT_EQ(static_cast<float>(squares[0]), 9);
  EXPECT_EQ(static_cast<float>(squares[1]), 2.25F);
}

}  // namespace
}  // namespace sluice::cuda
