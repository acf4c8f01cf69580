// Stream-ordered pools. They hold only the blocks in use: a freed block is no longer charged to the
// device, since the real pool could reuse it. Graphs cannot allocate or free.

#include <cstddef>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"
#include "cuda.h"
#include "stream_executor/cuda/fake/call.h"
#include "stream_executor/cuda/fake/functions.h"
#include "stream_executor/cuda/fake/state.h"
#include "stream_executor/memory_kind.h"

namespace sluice::cuda::fake {
namespace {

CUresult OnPool(absl::string_view function, CUmemoryPool handle,
                absl::FunctionRef<CUresult(Call&, Pool&)> body, Needs needs = Needs::kContext) {
  return Call::Run(function, needs, [&](Call& call) {
    return call.With(call.state().pools, handle, [&](Pool& pool) { return body(call, pool); });
  });
}

CUresult MemPoolCreate(CUmemoryPool* handle, const CUmemPoolProps* properties) {
  return Call::Run("cuMemPoolCreate", Needs::kContext, [&](Call& call) {
    if (!call.state().options.memory_pools) return CUDA_ERROR_NOT_SUPPORTED;
    Context* owner = call.state().FindDevice(properties->location);
    if (properties->allocType != CU_MEM_ALLOCATION_TYPE_PINNED || owner == nullptr) {
      return CUDA_ERROR_INVALID_VALUE;
    }
    *handle = call.state().pools.Insert({owner, {owner}});
    return CUDA_SUCCESS;
  });
}

CUresult MemPoolDestroy(CUmemoryPool handle) {
  auto destroy = [&](Call& call, Pool& pool) {
    if (pool.held_bytes > 0) return call.Misuse(CUDA_ERROR_INVALID_VALUE, "a block is not freed");
    call.state().pools.Erase(handle);
    return CUDA_SUCCESS;
  };
  return OnPool("cuMemPoolDestroy", handle, destroy, Needs::kAnyContext);
}

CUresult MemPoolSetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void* /*value*/) {
  return OnPool("cuMemPoolSetAttribute", handle, [&](Call&, Pool&) {
    return attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED;
  });
}

CUresult MemPoolGetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void* value) {
  return OnPool(
      "cuMemPoolGetAttribute", handle,
      [&](Call&, Pool& pool) {
        if (attribute != CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT) return CUDA_ERROR_NOT_SUPPORTED;
        *static_cast<cuuint64_t*>(value) = pool.held_bytes;
        return CUDA_SUCCESS;
      },
      Needs::kAnyContext);
}

CUresult MemPoolSetAccess(CUmemoryPool handle, const CUmemAccessDesc* access, size_t count) {
  return OnPool("cuMemPoolSetAccess", handle, [&](Call& call, Pool& pool) {
    return call.state().Grant(*pool.context, {access, count}, pool.users);
  });
}

CUresult MemPoolTrimTo(CUmemoryPool handle, size_t /*bytes_to_keep*/) {
  return OnPool(
      "cuMemPoolTrimTo", handle, [](Call&, Pool&) { return CUDA_SUCCESS; }, Needs::kAnyContext);
}

CUresult MemAllocFromPoolAsync(CUdeviceptr* address, size_t bytes, CUmemoryPool handle,
                               CUstream stream_handle) {
  return OnPool("cuMemAllocFromPoolAsync", handle, [&](Call& call, Pool& pool) {
    return call.WithUncapturedStream(stream_handle, [&](Stream&) {
      return call.state().Allocate({pool.context, MemoryKind::kDevice, bytes, &pool}, address);
    });
  });
}

CUresult MemFreeAsync(CUdeviceptr address, CUstream handle) {
  return Call::Run("cuMemFreeAsync", Needs::kContextToCleanUp, [&](Call& call) {
    return call.WithUncapturedStream(handle, [&](Stream& stream) {
      const auto block = call.state().allocations.find(address);
      if (block == call.state().allocations.end() || block->second.pool == nullptr) {
        return call.Misuse(CUDA_ERROR_INVALID_VALUE, "not the start of a pool's block");
      }
      stream.Run([last_reference = call.state().Deallocate(address).memory] {});
      return CUDA_SUCCESS;
    });
  });
}

}  // namespace

std::vector<Export> PoolFunctions() {
  return {
      SLUICE_FAKE_EXPORT(MemAllocFromPoolAsync, 11020), SLUICE_FAKE_EXPORT(MemFreeAsync, 11020),
      SLUICE_FAKE_EXPORT(MemPoolCreate, 11020),         SLUICE_FAKE_EXPORT(MemPoolDestroy, 11020),
      SLUICE_FAKE_EXPORT(MemPoolGetAttribute, 11020),   SLUICE_FAKE_EXPORT(MemPoolSetAccess, 11020),
      SLUICE_FAKE_EXPORT(MemPoolSetAttribute, 11020),   SLUICE_FAKE_EXPORT(MemPoolTrimTo, 11020),
  };
}

}  // namespace sluice::cuda::fake
