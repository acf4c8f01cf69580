// The instructions of sm_90a that the realigning kernel uses. The PTX manual has their contracts.

#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

#include "cuda.h"

namespace sluice::cuda::hopper {

inline constexpr int kWarpThreads = 32;

// The shuffle tells the compiler that a warp's threads all have the same result.
__device__ inline int Warp() { return __shfl_sync(~0U, threadIdx.x / kWarpThreads, 0); }
__device__ inline int Lane() { return threadIdx.x % kWarpThreads; }

__device__ inline uint32_t SharedAddress(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// Every thread of the cluster waits for the others, and then sees the barriers that they set up.
__device__ inline void SyncCluster() {
  asm volatile("barrier.cluster.arrive;\n barrier.cluster.wait;" ::: "memory");
}

// A warp group gives up registers, or takes those that others gave up, until a thread has kCount.
template <int kCount>
__device__ void ShrinkRegisters() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kCount));
}
template <int kCount>
__device__ void GrowRegisters() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kCount));
}

// A barrier in shared memory. A round ends once its arrivals and its expected bytes have come.
class Barrier {
 public:
  __device__ void Init(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(arrivals));
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }

  __device__ void Arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address()) : "memory");
  }

  __device__ void ArriveExpecting(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address()),
                 "r"(bytes)
                 : "memory");
  }

  // Arrives at this barrier's counterpart in a block of the cluster.
  __device__ void ArriveIn(int block) {
    asm volatile(
        "{ .reg .b32 remote;\n"
        "mapa.shared::cluster.u32 remote, %0, %1;\n"
        "mbarrier.arrive.shared::cluster.b64 _, [remote]; }" ::"r"(address()),
        "r"(block)
        : "memory");
  }

  // Waits for the end of `round`, which is the current one or the last. Round -1 has ended.
  __device__ void Await(int round) {
    uint32_t has_ended = 0;
    while (has_ended == 0) {
      asm volatile(
          "{ .reg .pred ended;\n"
          "mbarrier.try_wait.parity.shared::cta.b64 ended, [%1], %2;\n"
          "selp.u32 %0, 1, 0, ended; }"
          : "=r"(has_ended)
          : "r"(address()), "r"(round & 1)
          : "memory");
    }
  }

  __device__ uint32_t address() const { return SharedAddress(&state_); }

 private:
  uint64_t state_;
};

// Spares a tensor's first copy the wait for its map.
__device__ inline void Prefetch(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// Starts a copy of the box at that element and line, whose bytes `barrier` counts. What lies
// outside the tensor arrives as zeros.
__device__ inline void LoadBox(const CUtensorMap& map, int element, int line, void* to,
                               Barrier& barrier) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%2, %3}], [%4];" ::"r"(SharedAddress(to)),
      "l"(&map), "r"(element), "r"(line), "r"(barrier.address())
      : "memory");
}

// The same, to that place and barrier in each of the cluster's kBlocks blocks.
template <int kBlocks>
__device__ void BroadcastBox(const CUtensorMap& map, int element, int line, void* to,
                             Barrier& barrier) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".multicast::cluster [%0], [%1, {%2, %3}], [%4], %5;" ::"r"(SharedAddress(to)),
      "l"(&map), "r"(element), "r"(line), "r"(barrier.address()),
      "h"(static_cast<uint16_t>((1 << kBlocks) - 1))
      : "memory");
}

// A matrix in shared memory, made of panels that are `panel_bytes` apart. A panel's lines have 128
// bytes, and are swizzled in groups of eight.
class Panels {
 public:
  __device__ Panels(const void* start, int panel_bytes)
      : low_((SharedAddress(start) & 0x3FFFF) / 16 | panel_bytes / 16 << 16) {}

  // Describes to the tensor cores the part that starts so many bytes in.
  __device__ uint64_t DescriptorAt(int bytes) const {
    constexpr uint64_t kGroupBytes = 8 * 128;
    constexpr uint64_t kSwizzle128 = 1;
    return (low_ + bytes / 16) | kGroupBytes / 16 << 32 | kSwizzle128 << 62;
  }

 private:
  const uint32_t low_;
};

// A thread's part of a warp group's 64 x 256 sums. With g = lane / 4 and t = lane % 4, element
// 4 * i + 2 * h + e is in row 16 * warp + g + 8 * h and column 8 * i + 2 * t + e.
using Sums = float[128];
// Its part of a 64 x 16 operand. Word 2 * i + h is in that row, and starts at column 8 * i + 2 * t.
using Fragment = uint32_t[4];

// Multiplications run in the background, in batches.
__device__ inline void BeginBatch() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void EndBatch() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int kStillRunning>
__device__ void AwaitBatches() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kStillRunning) : "memory");
}

// Keeps the compiler from moving a use of the registers across this point.
__device__ inline void Pin(Sums& sums) {
#pragma unroll
  for (float& sum : sums) asm volatile("" : "+f"(sum)::"memory");
}
__device__ inline void Pin(Fragment& fragment) {
#pragma unroll
  for (uint32_t& word : fragment) asm volatile("" : "+r"(word)::"memory");
}

// clang-format off
#define SLUICE_4_SUMS(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define SLUICE_16_SUMS(i) \
  SLUICE_4_SUMS(i), SLUICE_4_SUMS(i + 4), SLUICE_4_SUMS(i + 8), SLUICE_4_SUMS(i + 12)
#define SLUICE_64_SUMS(i) \
  SLUICE_16_SUMS(i), SLUICE_16_SUMS(i + 16), SLUICE_16_SUMS(i + 32), SLUICE_16_SUMS(i + 48)
#define SLUICE_10_OPERANDS(tens) \
  "%" #tens "0, %" #tens "1, %" #tens "2, %" #tens "3, %" #tens "4, " \
  "%" #tens "5, %" #tens "6, %" #tens "7, %" #tens "8, %" #tens "9, "
#define SLUICE_MULTIPLY(type)                                                                  \
  asm volatile(                                                                                \
      "{ .reg .pred adds;\n setp.ne.u32 adds, %133, 0;\n"                                      \
      "wgmma.mma_async.sync.aligned.m64n256k16.f32." type "." type " {"                        \
      SLUICE_10_OPERANDS() SLUICE_10_OPERANDS(1) SLUICE_10_OPERANDS(2) SLUICE_10_OPERANDS(3)   \
      SLUICE_10_OPERANDS(4) SLUICE_10_OPERANDS(5) SLUICE_10_OPERANDS(6) SLUICE_10_OPERANDS(7)  \
      SLUICE_10_OPERANDS(8) SLUICE_10_OPERANDS(9) SLUICE_10_OPERANDS(10)                       \
      SLUICE_10_OPERANDS(11) "%120, %121, %122, %123, %124, %125, %126, %127}, "               \
      "{%128, %129, %130, %131}, %132, adds, 1, 1, %134; }"                                    \
      : SLUICE_64_SUMS(0), SLUICE_64_SUMS(64)                                                  \
      : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "l"(y), "r"(uint32_t{adds}),               \
        "n"(kIsYAlongK ? 0 : 1))
// clang-format on

// Starts sums = x * y, or with `adds` sums += x * y, where y describes a 16 x 256 matrix.
template <typename T, bool kIsYAlongK>
__device__ void Multiply(const Fragment& x, uint64_t y, bool adds, Sums& sums) {
  if constexpr (std::is_same_v<T, __half>) {
    SLUICE_MULTIPLY("f16");
  } else {
    SLUICE_MULTIPLY("bf16");
  }
}

#undef SLUICE_MULTIPLY
#undef SLUICE_10_OPERANDS
#undef SLUICE_64_SUMS
#undef SLUICE_16_SUMS
#undef SLUICE_4_SUMS

}  // namespace sluice::cuda::hopper
