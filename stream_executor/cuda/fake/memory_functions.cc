// Allocation, copies and memsets.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "cuda.h"
#include "stream_executor/backend.h"
#include "stream_executor/cuda/fake/call.h"
#include "stream_executor/cuda/fake/functions.h"
#include "stream_executor/cuda/fake/state.h"
#include "stream_executor/host/host_memory.h"
#include "stream_executor/memory_kind.h"

namespace sluice::cuda::fake {
namespace {

using CopyPiece = StreamBackend::CopyPiece;
using StridedCopy = StreamBackend::StridedCopy;

constexpr size_t kRememberedFrees = 16;

CUresult Allocate(absl::string_view function, MemoryKind kind, size_t bytes, CUdeviceptr* address) {
  return Call::Run(function, Needs::kContext, [&](Call& call) {
    return call.state().Allocate({call.context(), kind, bytes}, address);
  });
}

CUresult Free(absl::string_view function, bool pinned, CUdeviceptr address) {
  return Call::Run(function, Needs::kContextToCleanUp, [&](Call& call) {
    const auto it = call.state().allocations.find(address);
    if (it == call.state().allocations.end() || it->second.memory == nullptr ||
        pinned != (it->second.kind == MemoryKind::kPinned)) {
      return call.Misuse(CUDA_ERROR_INVALID_VALUE, "not the start of an allocation of this kind");
    }
    const Allocation& allocation = it->second;
    if (allocation.context != call.context()) {
      return call.Misuse(CUDA_ERROR_INVALID_CONTEXT, "the memory belongs to another context");
    }
    call.AwaitContext(*allocation.context);
    call.Keep(allocation.memory);
    auto& freed = call.state().freed;
    freed.push_back(call.state().Deallocate(address));
    if (freed.size() > kRememberedFrees) freed.pop_front();
    return CUDA_SUCCESS;
  });
}

CUresult MemAlloc(CUdeviceptr* address, size_t bytes) {
  return Allocate("cuMemAlloc", MemoryKind::kDevice, bytes, address);
}

CUresult MemAllocManaged(CUdeviceptr* address, size_t bytes, unsigned /*flags*/) {
  return Allocate("cuMemAllocManaged", MemoryKind::kUnified, bytes, address);
}

CUresult MemHostAlloc(void** pointer, size_t bytes, unsigned /*flags*/) {
  CUdeviceptr address = 0;
  const CUresult result = Allocate("cuMemHostAlloc", MemoryKind::kPinned, bytes, &address);
  *pointer = reinterpret_cast<void*>(address);
  return result;
}

CUresult MemFree(CUdeviceptr address) { return Free("cuMemFree", /*pinned=*/false, address); }

CUresult MemFreeHost(void* pointer) {
  return Free("cuMemFreeHost", /*pinned=*/true, reinterpret_cast<CUdeviceptr>(pointer));
}

CUresult MemHostRegister(void* pointer, size_t bytes, unsigned /*flags*/) {
  return Call::Run("cuMemHostRegister", Needs::kContext, [&](Call& call) {
    State& state = call.state();
    const auto address = reinterpret_cast<CUdeviceptr>(pointer);
    if (pointer == nullptr || bytes == 0) return CUDA_ERROR_INVALID_VALUE;
    const auto next = state.allocations.lower_bound(address);
    if (state.KindAt(address).has_value() ||
        (next != state.allocations.end() && next->first < address + bytes)) {
      return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    }
    state.allocations[address] = {call.context(), MemoryKind::kPinned, bytes};
    return CUDA_SUCCESS;
  });
}

CUresult MemHostUnregister(void* pointer) {
  return Call::Run("cuMemHostUnregister", Needs::kContextToCleanUp, [&](Call& call) {
    const auto it = call.state().allocations.find(reinterpret_cast<CUdeviceptr>(pointer));
    if (it == call.state().allocations.end() || it->second.memory != nullptr) {
      return call.Misuse(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED,
                         "not the start of registered memory");
    }
    call.AwaitContext(*it->second.context);
    call.state().allocations.erase(it);
    return CUDA_SUCCESS;
  });
}

CUresult MemGetInfo(size_t* free, size_t* total) {
  return Call::Run("cuMemGetInfo", Needs::kContext, [&](Call& call) {
    *total = call.state().options.memory_bytes;
    *free = call.state().FreeBytes(*call.context());
    return CUDA_SUCCESS;
  });
}

// `to_user` and `from_user` are as for State::CanAccess.
CUresult Copy(Call& call, Stream& stream, const StridedCopy& copy, const Context* to_user,
              const Context* from_user) {
  const auto destination = reinterpret_cast<CUdeviceptr>(copy.first_row.destination);
  const auto source = reinterpret_cast<CUdeviceptr>(copy.first_row.source);
  const CopyPiece last_row =
      copy.planes.Step(copy.rows.Step(copy.first_row, copy.rows.count - 1), copy.planes.count - 1);
  const uint64_t to_bytes =
      reinterpret_cast<CUdeviceptr>(last_row.destination) + last_row.bytes - destination;
  const uint64_t from_bytes =
      reinterpret_cast<CUdeviceptr>(last_row.source) + last_row.bytes - source;
  if (call.state().WasFreed(destination) || call.state().WasFreed(source)) {
    return call.Misuse(CUDA_ERROR_INVALID_VALUE, "the memory has been freed");
  }
  const std::optional<MemoryKind> to = call.state().KindAt(destination);
  const std::optional<MemoryKind> from = call.state().KindAt(source);
  if (destination == 0 || source == 0 ||
      (to.has_value() && !call.state().CanAccess(to_user, destination, to_bytes)) ||
      (from.has_value() && !call.state().CanAccess(from_user, source, from_bytes))) {
    return call.Misuse(CUDA_ERROR_INVALID_VALUE,
                       "the copy passes the end of an allocation or of the accessible pages");
  }
  stream.Run([copy] {
    const auto copy_row = [](const CopyPiece& row) {
      std::memmove(row.destination, row.source, row.bytes);
      return absl::OkStatus();
    };
    copy.ForEachRow(copy_row).IgnoreError();
  });
  if (stream.capture != nullptr) {
    stream.capture->blocks |= to == MemoryKind::kPinned && from == MemoryKind::kPinned;
    return CUDA_SUCCESS;
  }
  // A pageable source is read as late as the manual allows: when the copy runs.
  const bool from_host = !from.has_value() || from == MemoryKind::kPinned;
  if (!to.has_value() || (to == MemoryKind::kPinned && from_host)) {
    call.Await(stream.queue->Tail());
  }
  return CUDA_SUCCESS;
}

CopyPiece PieceAt(CUdeviceptr destination, CUdeviceptr source, size_t bytes) {
  return {reinterpret_cast<void*>(destination), reinterpret_cast<void*>(source), bytes};
}

CUresult CopyOnStream(Call& call, CUstream handle, const StridedCopy& copy) {
  return call.WithStream(handle, [&](Stream& stream) {
    auto is_device_memory = [&](const void* address) {
      return call.state().KindAt(reinterpret_cast<CUdeviceptr>(address)) == MemoryKind::kDevice;
    };
    // Between devices, pages and pools need the stream's device to have been given access.
    const bool is_between_devices =
        is_device_memory(copy.first_row.destination) && is_device_memory(copy.first_row.source);
    const Context* user = is_between_devices ? stream.context : nullptr;
    return Copy(call, stream, copy, user, user);
  });
}

CUresult MemcpyAsync(CUdeviceptr destination, CUdeviceptr source, size_t bytes, CUstream handle) {
  return Call::Run("cuMemcpyAsync", Needs::kContext, [&](Call& call) {
    return CopyOnStream(call, handle, {PieceAt(destination, source, bytes)});
  });
}

// `Native` is CUDA_MEMCPY2D or CUDA_MEMCPY3D. The fake takes only unified addresses, with no
// offset.
template <typename Native>
CUresult CopyPlanes(Call& call, CUstream handle, const Native& native, StridedCopy::Axis planes) {
  if (native.srcMemoryType != CU_MEMORYTYPE_UNIFIED ||
      native.dstMemoryType != CU_MEMORYTYPE_UNIFIED ||
      (native.srcXInBytes | native.srcY | native.dstXInBytes | native.dstY) != 0) {
    return CUDA_ERROR_NOT_SUPPORTED;
  }
  if (std::min(native.srcPitch, native.dstPitch) < native.WidthInBytes ||
      std::max(native.srcPitch, native.dstPitch) > INT32_MAX) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (native.WidthInBytes == 0 || native.Height == 0 || planes.count == 0) return CUDA_SUCCESS;
  return CopyOnStream(call, handle,
                      {PieceAt(native.dstDevice, native.srcDevice, native.WidthInBytes),
                       {native.Height, native.dstPitch, native.srcPitch},
                       planes});
}

CUresult Memcpy2DAsync(const CUDA_MEMCPY2D* copy, CUstream handle) {
  return Call::Run("cuMemcpy2DAsync", Needs::kContext,
                   [&](Call& call) { return CopyPlanes(call, handle, *copy, {}); });
}

CUresult Memcpy3DAsync(const CUDA_MEMCPY3D* copy, CUstream handle) {
  return Call::Run("cuMemcpy3DAsync", Needs::kContext, [&](Call& call) {
    if ((copy->srcZ | copy->dstZ) != 0) return CUDA_ERROR_NOT_SUPPORTED;
    if (std::min(copy->srcHeight, copy->dstHeight) < copy->Height) return CUDA_ERROR_INVALID_VALUE;
    return CopyPlanes(
        call, handle, *copy,
        {copy->Depth, copy->dstHeight * copy->dstPitch, copy->srcHeight * copy->srcPitch});
  });
}

CUresult MemcpyPeerAsync(CUdeviceptr destination, CUcontext destination_context, CUdeviceptr source,
                         CUcontext source_context, size_t bytes, CUstream handle) {
  return Call::Run("cuMemcpyPeerAsync", Needs::kContext, [&](Call& call) {
    return call.WithUncapturedStream(handle, [&](Stream& stream) {
      const Context* to = call.state().FindContext(destination_context);
      const Context* from = call.state().FindContext(source_context);
      if (to == nullptr || from == nullptr) {
        return call.Misuse(CUDA_ERROR_INVALID_CONTEXT, "there is no such context");
      }
      return Copy(call, stream, {PieceAt(destination, source, bytes)}, to, from);
    });
  });
}

// Sets `height` rows of `width` words, `pitch` bytes apart.
template <typename Word>
CUresult Memset(absl::string_view function, CUdeviceptr destination, size_t pitch, Word value,
                size_t width, size_t height, CUstream handle) {
  return Call::Run(function, Needs::kContext, [&](Call& call) {
    return call.WithStream(handle, [&](Stream& stream) {
      if (width == 0 || height == 0) return CUDA_SUCCESS;
      if (destination % sizeof(Word) != 0 || pitch % sizeof(Word) != 0) {
        return call.Misuse(CUDA_ERROR_INVALID_VALUE, "the memset is not aligned to its word");
      }
      const size_t bytes = pitch * (height - 1) + width * sizeof(Word);
      if (!call.state().CanAccess(stream.context, destination, bytes)) {
        return call.Misuse(CUDA_ERROR_INVALID_VALUE,
                           "the memset is not inside memory that the device can access");
      }
      stream.Run([=] {
        for (size_t row = 0; row < height; ++row) {
          host::FillHostMemory(reinterpret_cast<void*>(destination + row * pitch),
                               {reinterpret_cast<const std::byte*>(&value), sizeof(Word)}, width);
        }
      });
      return CUDA_SUCCESS;
    });
  });
}

CUresult MemsetD8Async(CUdeviceptr destination, uint8_t value, size_t count, CUstream stream) {
  return Memset("cuMemsetD8Async", destination, 0, value, count, 1, stream);
}

CUresult MemsetD16Async(CUdeviceptr destination, uint16_t value, size_t count, CUstream stream) {
  return Memset("cuMemsetD16Async", destination, 0, value, count, 1, stream);
}

CUresult MemsetD32Async(CUdeviceptr destination, uint32_t value, size_t count, CUstream stream) {
  return Memset("cuMemsetD32Async", destination, 0, value, count, 1, stream);
}

CUresult MemsetD2D8Async(CUdeviceptr destination, size_t pitch, uint8_t value, size_t width,
                         size_t height, CUstream stream) {
  return Memset("cuMemsetD2D8Async", destination, pitch, value, width, height, stream);
}

CUresult MemsetD2D32Async(CUdeviceptr destination, size_t pitch, uint32_t value, size_t width,
                          size_t height, CUstream stream) {
  return Memset("cuMemsetD2D32Async", destination, pitch, value, width, height, stream);
}

}  // namespace

std::vector<Export> MemoryFunctions() {
  return {
      SLUICE_FAKE_EXPORT(MemAlloc, 3020),          SLUICE_FAKE_EXPORT(MemAllocManaged, 6000),
      SLUICE_FAKE_EXPORT(MemFree, 3020),           SLUICE_FAKE_EXPORT(MemFreeHost, 2000),
      SLUICE_FAKE_EXPORT(MemGetInfo, 3020),        SLUICE_FAKE_EXPORT(MemHostAlloc, 2020),
      SLUICE_FAKE_EXPORT(MemcpyAsync, 4000),       SLUICE_FAKE_EXPORT(MemsetD16Async, 3020),
      SLUICE_FAKE_EXPORT(MemsetD2D32Async, 3020),  SLUICE_FAKE_EXPORT(MemsetD2D8Async, 3020),
      SLUICE_FAKE_EXPORT(MemsetD32Async, 3020),    SLUICE_FAKE_EXPORT(MemsetD8Async, 3020),
      SLUICE_FAKE_EXPORT(MemcpyPeerAsync, 4000),   SLUICE_FAKE_EXPORT(MemHostRegister, 6050),
      SLUICE_FAKE_EXPORT(MemHostUnregister, 4000), SLUICE_FAKE_EXPORT(Memcpy2DAsync, 3020),
      SLUICE_FAKE_EXPORT(Memcpy3DAsync, 3020),
  };
}

}  // namespace sluice::cuda::fake
