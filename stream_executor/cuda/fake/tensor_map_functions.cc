// Tensor maps, as far as the cuBLAS plugin uses them.

#include <cstdint>
#include <cstring>
#include <vector>

#include "cuda.h"
#include "cudaTypedefs.h"
#include "stream_executor/cuda/fake/call.h"
#include "stream_executor/cuda/fake/functions.h"
#include "stream_executor/cuda/fake/tensor_map.h"

namespace sluice::cuda::fake {
namespace {

constexpr uint64_t kAlignment = 16;
constexpr uint64_t kLargestExtent = uint64_t{1} << 32;
constexpr uint64_t kStrideLimit = uint64_t{1} << 40;
constexpr uint32_t kLargestBoxExtent = 256;

CUresult TensorMapEncodeTiled(CUtensorMap* opaque, CUtensorMapDataType type, cuuint32_t rank,
                              void* address, const cuuint64_t* extents, const cuuint64_t* strides,
                              const cuuint32_t* box, const cuuint32_t* /*steps*/,
                              CUtensorMapInterleave /*interleave*/, CUtensorMapSwizzle /*swizzle*/,
                              CUtensorMapL2promotion /*promotion*/,
                              CUtensorMapFloatOOBfill /*fill*/) {
  return Call::Run("cuTensorMapEncodeTiled", Needs::kContext, [&](Call&) {
    if (type != CU_TENSOR_MAP_DATA_TYPE_UINT16 || rank != 2) return CUDA_ERROR_NOT_SUPPORTED;
    const TensorMap map{reinterpret_cast<uintptr_t>(address), extents[0], extents[1], strides[0]};
    for (cuuint32_t i = 0; i < rank; ++i) {
      if (extents[i] == 0 || extents[i] > kLargestExtent) return CUDA_ERROR_INVALID_VALUE;
      if (box[i] == 0 || box[i] > kLargestBoxExtent) return CUDA_ERROR_INVALID_VALUE;
    }
    if ((map.address | map.stride_bytes | box[0] * sizeof(uint16_t)) % kAlignment != 0 ||
        map.stride_bytes < map.line_elements * sizeof(uint16_t) ||
        map.stride_bytes >= kStrideLimit) {
      return CUDA_ERROR_INVALID_VALUE;
    }
    std::memcpy(opaque, &map, sizeof(map));
    return CUDA_SUCCESS;
  });
}

}  // namespace

std::vector<Export> TensorMapFunctions() {
  return {SLUICE_FAKE_EXPORT(TensorMapEncodeTiled, 12000)};
}

}  // namespace sluice::cuda::fake
