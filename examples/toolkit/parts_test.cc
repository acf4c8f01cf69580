// Ordinary C++ can use each part of the toolkit through its target. None of this needs a GPU.

#include <cuda_runtime_api.h>
#include <nvrtc.h>

#include <cstddef>
#include <cuda/std/numeric>
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace {

TEST(PartsTest, CcclIsThere) { EXPECT_EQ(cuda::std::gcd(12, 18), 6); }

TEST(PartsTest, TheRuntimeIsLinked) {
  EXPECT_STREQ(cudaGetErrorName(cudaErrorInvalidValue), "cudaErrorInvalidValue");
}

TEST(PartsTest, NvrtcCompilesAKernel) {
  constexpr const char* kSource =
      R"(extern "C" __global__ void Root(float* x) { *x = sqrtf(*x); })";
  nvrtcProgram program = nullptr;
  ASSERT_EQ(nvrtcCreateProgram(&program, kSource, "root.cu", 0, nullptr, nullptr), NVRTC_SUCCESS);
  ASSERT_EQ(nvrtcCompileProgram(program, 0, nullptr), NVRTC_SUCCESS);
  size_t bytes = 0;
  ASSERT_EQ(nvrtcGetPTXSize(program, &bytes), NVRTC_SUCCESS);
  std::string ptx(bytes, '\0');
  EXPECT_EQ(nvrtcGetPTX(program, ptx.data()), NVRTC_SUCCESS);
  EXPECT_THAT(ptx, testing::HasSubstr(".entry Root"));
  EXPECT_EQ(nvrtcDestroyProgram(&program), NVRTC_SUCCESS);
}

}  // namespace
