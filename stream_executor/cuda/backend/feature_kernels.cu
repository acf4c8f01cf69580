#include <cstdint>

#include "cooperative_groups.h"
#include "cuda.h"
#include "stream_executor/cuda/backend/feature_kernels.h"
#include "stream_executor/dependent_launch.h"
#include "stream_executor/portable_kernel.h"

namespace sluice::cuda {
namespace {

__device__ void StoreNeighboursIndex(uint32_t* out) {
#if __CUDA_ARCH__ >= 900
  __shared__ uint32_t index;
  const cooperative_groups::cluster_group cluster = cooperative_groups::this_cluster();
  index = blockIdx.x;
  cluster.sync();
  out[blockIdx.x] =
      *cluster.map_shared_rank(&index, (cluster.block_rank() + 1) % cluster.num_blocks());
  // A block's shared memory goes when it ends.
  cluster.sync();
#endif
}

__device__ uint64_t Nanoseconds() {
  uint64_t now = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

}  // namespace

SLUICE_KERNEL void __launch_bounds__(kBoundedThreads) ReverseWithinBounds(int32_t* values) {
  __shared__ int32_t staged[kStaticSharedWords];
  for (const int64_t i : GridStride(kStaticSharedWords)) staged[i] = values[i];
  __syncthreads();
  for (const int64_t i : GridStride(kStaticSharedWords))
    values[i] = staged[kStaticSharedWords - 1 - i];
}

SLUICE_KERNEL void ReadNeighbour(uint32_t* out) { StoreNeighboursIndex(out); }

#if __CUDA_ARCH__ >= 900
SLUICE_KERNEL void __cluster_dims__(2, 1, 1) ReadNeighbourInPairs(uint32_t* out) {
  StoreNeighboursIndex(out);
}
#endif

SLUICE_KERNEL void LoadTile(SLUICE_GRID_CONSTANT CUtensorMap matrix, int32_t column, int32_t row,
                            float* out) {
#if __CUDA_ARCH__ >= 900
  alignas(128) __shared__ float tile[kTileSide * kTileSide];
  __shared__ uint64_t arrival;
  const auto tile_address = static_cast<uint32_t>(__cvta_generic_to_shared(tile));
  const auto barrier = static_cast<uint32_t>(__cvta_generic_to_shared(&arrival));
  if (threadIdx.x == 0) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(barrier) : "memory");
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier),
                 "n"(sizeof(tile))
                 : "memory");
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
        " [%0], [%1, {%2, %3}], [%4];" ::"r"(tile_address),
        "l"(&matrix), "r"(column), "r"(row), "r"(barrier)
        : "memory");
  }
  __syncthreads();
  for (uint32_t has_arrived = 0; has_arrived == 0;) {
    asm volatile(
        "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0; selp.u32 %0, 1, 0, "
        "p; }"
        : "=r"(has_arrived)
        : "r"(barrier)
        : "memory");
  }
  for (const int64_t i : GridStride(kTileSide * kTileSide)) out[i] = tile[i];
#endif
}

SLUICE_KERNEL void AwaitFlag(const int32_t* flag, int32_t* was_set) {
  LetDependentsStart();
  const volatile int32_t& changing = *flag;
  const uint64_t deadline = Nanoseconds() + 50'000'000;
  while (changing == 0 && Nanoseconds() < deadline) __nanosleep(1000);
  // A dependent launch that did not wait would have read the result by now.
  for (int i = 0; i < 100; ++i) __nanosleep(10'000);
  *was_set = changing;
}

SLUICE_KERNEL void SetFlagEarly(int32_t* flag, const int32_t* was_set, int32_t* copy) {
  atomicExch(flag, 1);
  WaitForPredecessor();
  *copy = *was_set;
}

}  // namespace sluice::cuda
