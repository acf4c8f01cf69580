// What the driver says about an address.

#include <map>
#include <optional>
#include <vector>

#include "cuda.h"
#include "stream_executor/cuda/fake/call.h"
#include "stream_executor/cuda/fake/fake_cuda_options.h"
#include "stream_executor/cuda/fake/functions.h"
#include "stream_executor/cuda/fake/state.h"
#include "stream_executor/memory_kind.h"

namespace sluice::cuda::fake {
namespace {

template <typename Range>
const Range* RangeAt(const std::map<CUdeviceptr, Range>& ranges, CUdeviceptr address) {
  auto after = ranges.upper_bound(address);
  if (after == ranges.begin()) return nullptr;
  const auto& [start, range] = *--after;
  return address - start < range.bytes ? &range : nullptr;
}

CUdevice DeviceAt(const State& state, CUdeviceptr address) {
  const Context* owner = nullptr;
  if (const Allocation* allocation = RangeAt(state.allocations, address)) {
    owner = allocation->context;
  } else if (const Mapping* mapping = RangeAt(state.mappings, address)) {
    owner = state.pages.at(mapping->page).context;
  }
  return owner != nullptr ? static_cast<CUdevice>(owner - state.contexts.data())
                          : CU_DEVICE_INVALID;
}

bool IsRdmaCapable(const State& state, CUdeviceptr address) {
  if (const Mapping* mapping = RangeAt(state.mappings, address)) {
    return state.pages.at(mapping->page).rdma_capable;
  }
  const Allocation* allocation = RangeAt(state.allocations, address);
  return allocation != nullptr && allocation->kind == MemoryKind::kDevice &&
         allocation->pool == nullptr && state.options.rdma != FakeRdma::kUnsupported;
}

unsigned TypeOf(MemoryKind kind) {
  return kind == MemoryKind::kPinned ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
}

CUresult PointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values,
                              CUdeviceptr address) {
  return Call::Run("cuPointerGetAttributes", Needs::kContext, [&](Call& call) {
    const std::optional<MemoryKind> kind = call.state().KindAt(address);
    for (unsigned i = 0; i < count; ++i) {
      switch (attributes[i]) {
        case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
          *static_cast<unsigned*>(values[i]) = kind.has_value() ? TypeOf(*kind) : 0;
          break;
        case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
          *static_cast<CUdeviceptr*>(values[i]) =
              call.state().CanAccess(call.context(), address, 1) ? address : 0;
          break;
        case CU_POINTER_ATTRIBUTE_IS_MANAGED:
          *static_cast<unsigned*>(values[i]) = kind == MemoryKind::kUnified ? 1 : 0;
          break;
        case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
          *static_cast<int*>(values[i]) = DeviceAt(call.state(), address);
          break;
        case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE:
          *static_cast<unsigned*>(values[i]) = IsRdmaCapable(call.state(), address) ? 1 : 0;
          break;
        default:
          return CUDA_ERROR_NOT_SUPPORTED;
      }
    }
    return CUDA_SUCCESS;
  });
}

}  // namespace

std::vector<Export> PointerFunctions() { return {SLUICE_FAKE_EXPORT(PointerGetAttributes, 7000)}; }

}  // namespace sluice::cuda::fake
