#include <cuda_runtime_api.h>
#include <thrust/device_vector.h>
#include <thrust/execution_policy.h>
#include <thrust/reduce.h>
#include <thrust/sequence.h>

#include <cstddef>
#include <cstdlib>
#include <cuda/memory_resource>
#include <cuda/version>
#include <new>
#include <stdexcept>
#include <string>

#include "common_runtime/interop/memory_resource.h"
#include "common_runtime/interop/sluice.h"
#include "common_runtime/interop/thrust_allocator.h"
#include "gtest/gtest.h"

namespace sluice {
namespace {

#if CCCL_VERSION >= 3001000
static_assert(cuda::mr::resource_with<MemoryResource, cuda::mr::device_accessible>);
#else
static_assert(cuda::mr::async_resource_with<MemoryResource, cuda::mr::device_accessible>);
#endif

constexpr int kCount = 50'000;
constexpr int kSum = kCount / 2 * (kCount - 1);

class MemoryResourceTest : public testing::Test {
 protected:
  void SetUp() override {
    const cudaError_t error = cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking);
    if (error != cudaSuccess && std::getenv("SLUICE_REQUIRE_GPU") == nullptr) {
      GTEST_SKIP() << cudaGetErrorString(error);
    }
    ASSERT_EQ(error, cudaSuccess);
    ASSERT_EQ(sluice_trim(0), 0);
  }
  void TearDown() override {
    if (stream_ == nullptr) return;
    EXPECT_EQ(Usage().in_use, 0);
    EXPECT_EQ(cudaStreamSynchronize(stream_), cudaSuccess);
    EXPECT_EQ(cudaStreamDestroy(stream_), cudaSuccess);
  }

  struct Bytes {
    size_t in_use = 0;
    size_t held = 0;
  };
  static Bytes Usage() {
    Bytes bytes;
    EXPECT_EQ(sluice_memory_usage(0, &bytes.in_use, &bytes.held), 0);
    return bytes;
  }

  MemoryResource resource_{0};
  cudaStream_t stream_ = nullptr;
};

TEST_F(MemoryResourceTest, AnAlgorithmTakesItsTemporariesFromThePool) {
  int* values = nullptr;
  ASSERT_EQ(cudaMalloc(&values, kCount * sizeof(int)), cudaSuccess);
  ASSERT_EQ(Usage().held, 0);
  ThrustAllocator<char> scratch(resource_, stream_);
  const auto policy = thrust::cuda::par_nosync(scratch).on(stream_);
  thrust::sequence(policy, values, values + kCount);
  EXPECT_EQ(thrust::reduce(policy, values, values + kCount), kSum);
  EXPECT_GT(Usage().held, 0);
  EXPECT_EQ(cudaFree(values), cudaSuccess);
}

TEST_F(MemoryResourceTest, AVectorLivesInThePool) {
  thrust::device_vector<int, ThrustAllocator<int>> values(
      kCount, ThrustAllocator<int>(resource_, cudaStreamLegacy));
  thrust::sequence(values.begin(), values.end());
  values.resize(2 * kCount);
  EXPECT_GE(Usage().in_use, 2 * kCount * sizeof(int));
  EXPECT_EQ(thrust::reduce(values.begin(), values.end()), kSum);
}

TEST_F(MemoryResourceTest, WorksBehindCcclsTypeErasure) {
#if CCCL_VERSION >= 3001000
  cuda::mr::resource_ref<cuda::mr::device_accessible> erased(resource_);
  void* const ordered = erased.allocate(stream_, 1000, 16);
  void* const ready = erased.allocate_sync(1000, 16);
#else
  cuda::mr::async_resource_ref<cuda::mr::device_accessible> erased(resource_);
  void* const ordered = erased.allocate_async(1000, 16, stream_);
  void* const ready = erased.allocate(1000, 16);
#endif
  EXPECT_EQ(cudaMemsetAsync(ready, 7, 1000, stream_), cudaSuccess);
  EXPECT_EQ(cudaMemcpyAsync(ordered, ready, 1000, cudaMemcpyDefault, stream_), cudaSuccess);
  char last = 0;
  EXPECT_EQ(
      cudaMemcpyAsync(&last, static_cast<char*>(ordered) + 999, 1, cudaMemcpyDefault, stream_),
      cudaSuccess);
  EXPECT_EQ(cudaStreamSynchronize(stream_), cudaSuccess);
  EXPECT_EQ(last, 7);
  resource_.deallocate(stream_, ordered, 1000);
  resource_.deallocate_sync(ready, 1000);
}

TEST_F(MemoryResourceTest, FailuresAreThrownWithTheirCause) {
  EXPECT_EQ(resource_.allocate(stream_, 0), nullptr);
  EXPECT_THROW(resource_.allocate(stream_, 1, 512), std::invalid_argument);
  EXPECT_THROW(MemoryResource(1000).allocate(stream_, 1), std::runtime_error);
  std::string message;
  try {
    resource_.allocate(stream_, size_t{1} << 50);
  } catch (const std::bad_alloc& error) {
    message = error.what();
  }
  EXPECT_NE(message.find("the paged allocator"), std::string::npos) << message;
}

}  // namespace
}  // namespace sluice
