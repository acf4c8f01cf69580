// Reservations, pages and mappings.

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/numeric/bits.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "cuda.h"
#include "stream_executor/cuda/fake/call.h"
#include "stream_executor/cuda/fake/fake_cuda_options.h"
#include "stream_executor/cuda/fake/functions.h"
#include "stream_executor/cuda/fake/state.h"
#include "stream_executor/file_descriptor.h"
#include "stream_executor/virtual_memory.h"

namespace sluice::cuda::fake {
namespace {

using Flags = unsigned long long;  // NOLINT(google-runtime-int): the driver's type.

CUresult IfSupported(absl::string_view function, Needs needs,
                     absl::FunctionRef<CUresult(Call&, State&)> body) {
  return Call::Run(function, needs, [&](Call& call) {
    State& state = call.state();
    return state.options.virtual_memory ? body(call, state) : CUDA_ERROR_NOT_SUPPORTED;
  });
}

// For an error from State::virtual_memory, which checks most of the driver's rules.
CUresult Refuse(Call& call, const absl::Status& status) {
  if (absl::IsResourceExhausted(status)) return CUDA_ERROR_OUT_OF_MEMORY;
  return call.Misuse(CUDA_ERROR_INVALID_VALUE, status.message());
}

// Null unless `properties` ask for a device's own memory.
Context* OwnerOf(State& state, const CUmemAllocationProp& properties) {
  if (properties.type != CU_MEM_ALLOCATION_TYPE_PINNED) return nullptr;
  return state.FindDevice(properties.location);
}

// A page lasts until it has been both released and unmapped.
void DropReference(State& state, CUmemGenericAllocationHandle handle) {
  Page& page = state.pages.at(handle);
  if (--page.references > 0) return;
  if (!page.imported) page.context->allocated_bytes -= page.bytes;
  state.virtual_memory.ReleasePage({handle, page.bytes}).IgnoreError();
  state.pages.erase(handle);
}

CUresult WithPage(Call& call, CUmemGenericAllocationHandle handle,
                  absl::FunctionRef<CUresult(Page&)> body) {
  const auto page = call.state().pages.find(handle);
  if (page != call.state().pages.end() && !page->second.released) return body(page->second);
  return call.Misuse(CUDA_ERROR_INVALID_VALUE, "the handle is not live");
}

CUresult MemGetAllocationGranularity(size_t* granularity, const CUmemAllocationProp* properties,
                                     CUmemAllocationGranularity_flags /*option*/) {
  return IfSupported("cuMemGetAllocationGranularity", Needs::kAnyContext, [&](Call&, State& state) {
    if (OwnerOf(state, *properties) == nullptr) return CUDA_ERROR_INVALID_VALUE;
    *granularity = state.virtual_memory.granularity();
    return CUDA_SUCCESS;
  });
}

CUresult MemAddressReserve(CUdeviceptr* address, size_t bytes, size_t alignment,
                           CUdeviceptr /*hint*/, Flags flags) {
  return IfSupported("cuMemAddressReserve", Needs::kAnyContext, [&](Call& call, State& state) {
    if (flags != 0 || absl::popcount(alignment) > 1) return CUDA_ERROR_INVALID_VALUE;
    if (alignment > state.virtual_memory.granularity()) return CUDA_ERROR_NOT_SUPPORTED;
    if (bytes > state.options.largest_reservation_bytes) return CUDA_ERROR_OUT_OF_MEMORY;
    const absl::StatusOr<void*> reserved = state.virtual_memory.Reserve(bytes);
    if (!reserved.ok()) return Refuse(call, reserved.status());
    *address = reinterpret_cast<CUdeviceptr>(*reserved);
    state.reservations[*address] = {bytes};
    return CUDA_SUCCESS;
  });
}

CUresult MemAddressFree(CUdeviceptr address, size_t bytes) {
  return IfSupported("cuMemAddressFree", Needs::kAnyContext, [&](Call& call, State& state) {
    const absl::Status status =
        state.virtual_memory.Unreserve(reinterpret_cast<void*>(address), bytes);
    if (!status.ok()) return Refuse(call, status);
    state.reservations.erase(address);
    return CUDA_SUCCESS;
  });
}

CUresult MemCreate(CUmemGenericAllocationHandle* handle, size_t bytes,
                   const CUmemAllocationProp* properties, Flags flags) {
  return IfSupported("cuMemCreate", Needs::kAnyContext, [&](Call& call, State& state) {
    Context* owner = OwnerOf(state, *properties);
    if (flags != 0 || owner == nullptr) return CUDA_ERROR_INVALID_VALUE;
    const bool rdma_capable = properties->allocFlags.gpuDirectRDMACapable != 0;
    if (rdma_capable && state.options.rdma != FakeRdma::kSupported)
      return CUDA_ERROR_INVALID_DEVICE;
    if (bytes > state.FreeBytes(*owner)) return CUDA_ERROR_OUT_OF_MEMORY;
    const absl::StatusOr<PhysicalPage> page =
        properties->requestedHandleTypes == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
            ? state.virtual_memory.CreateExportablePage(bytes)
            : state.virtual_memory.CreatePage(bytes);
    if (!page.ok()) return Refuse(call, page.status());
    owner->allocated_bytes += bytes;
    *handle = page->handle;
    state.pages[*handle] = {owner, bytes, rdma_capable};
    return CUDA_SUCCESS;
  });
}

CUresult MemExportToShareableHandle(void* exported, CUmemGenericAllocationHandle handle,
                                    CUmemAllocationHandleType type, Flags flags) {
  return IfSupported("cuMemExportToShareableHandle", Needs::kAnyContext,
                     [&](Call& call, State& state) {
                       if (flags != 0 || type != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR)
                         return CUDA_ERROR_INVALID_VALUE;
                       return WithPage(call, handle, [&](Page& page) {
                         absl::StatusOr<FileDescriptor> file =
                             state.virtual_memory.ExportPage({handle, page.bytes});
                         if (!file.ok()) return CUDA_ERROR_INVALID_VALUE;
                         *static_cast<int*>(exported) = file->Release();
                         return CUDA_SUCCESS;
                       });
                     });
}

CUresult MemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* exported,
                                      CUmemAllocationHandleType type) {
  return IfSupported(
      "cuMemImportFromShareableHandle", Needs::kAnyContext, [&](Call& call, State& state) {
        const FileDescriptor file(dup(static_cast<int>(reinterpret_cast<intptr_t>(exported))));
        struct stat about{};
        if (type != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR || fstat(file.number(), &about) != 0) {
          return CUDA_ERROR_INVALID_VALUE;
        }
        const absl::StatusOr<PhysicalPage> page =
            state.virtual_memory.ImportPage(file, about.st_size);
        if (!page.ok()) return CUDA_ERROR_INVALID_VALUE;
        *handle = page->handle;
        state.pages[*handle] = {.context = call.context(), .bytes = page->bytes, .imported = true};
        return CUDA_SUCCESS;
      });
}

CUresult MemRelease(CUmemGenericAllocationHandle handle) {
  return IfSupported("cuMemRelease", Needs::kAnyContext, [&](Call& call, State& state) {
    return WithPage(call, handle, [&](Page& page) {
      page.released = true;
      DropReference(state, handle);
      return CUDA_SUCCESS;
    });
  });
}

CUresult MemMap(CUdeviceptr address, size_t bytes, size_t offset,
                CUmemGenericAllocationHandle handle, Flags flags) {
  return IfSupported("cuMemMap", Needs::kAnyContext, [&](Call& call, State& state) {
    if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
    return WithPage(call, handle, [&](Page& page) {
      if (offset != 0 || bytes != page.bytes) {
        return call.Misuse(CUDA_ERROR_NOT_SUPPORTED, "only a whole page can be mapped");
      }
      auto* const pointer = reinterpret_cast<void*>(address);
      const absl::Status status = state.virtual_memory.Map(pointer, {{handle, bytes}});
      if (!status.ok()) return Refuse(call, status);
      mprotect(pointer, bytes, PROT_NONE);  // Until cuMemSetAccess.
      ++page.references;
      state.mappings[address] = {handle, bytes};
      return CUDA_SUCCESS;
    });
  });
}

// Does not wait, so work that is still queued faults.
CUresult MemUnmap(CUdeviceptr address, size_t bytes) {
  return IfSupported("cuMemUnmap", Needs::kAnyContext, [&](Call& call, State& state) {
    const absl::Status status = state.virtual_memory.Unmap(reinterpret_cast<void*>(address), bytes);
    if (!status.ok()) return Refuse(call, status);
    const auto first = state.mappings.find(address);
    const auto last = state.mappings.lower_bound(address + bytes);
    for (auto it = first; it != last; ++it) DropReference(state, it->second.page);
    state.mappings.erase(first, last);
    return CUDA_SUCCESS;
  });
}

CUresult MemSetAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc* access,
                      size_t count) {
  return IfSupported("cuMemSetAccess", Needs::kAnyContext, [&](Call& call, State& state) {
    std::vector<Mapping*> mappings;
    size_t covered = 0;
    for (auto it = state.mappings.find(address);
         covered < bytes && it != state.mappings.end() && it->first == address + covered; ++it) {
      mappings.push_back(&it->second);
      covered += it->second.bytes;
    }
    if (bytes == 0 || covered != bytes) {
      return call.Misuse(CUDA_ERROR_INVALID_VALUE, "the range is not made of whole mapped pages");
    }
    for (Mapping* mapping : mappings) {
      const Context& owner = *state.pages.at(mapping->page).context;
      const CUresult result = state.Grant(owner, {access, count}, mapping->users);
      if (result != CUDA_SUCCESS) return result;
    }
    const int write = access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE ? PROT_WRITE : 0;
    return mprotect(reinterpret_cast<void*>(address), bytes, PROT_READ | write) == 0
               ? CUDA_SUCCESS
               : CUDA_ERROR_OUT_OF_MEMORY;
  });
}

}  // namespace

std::vector<Export> VirtualMemoryFunctions() {
  return {
      SLUICE_FAKE_EXPORT(MemAddressFree, 10020),
      SLUICE_FAKE_EXPORT(MemAddressReserve, 10020),
      SLUICE_FAKE_EXPORT(MemCreate, 10020),
      SLUICE_FAKE_EXPORT(MemExportToShareableHandle, 10020),
      SLUICE_FAKE_EXPORT(MemGetAllocationGranularity, 10020),
      SLUICE_FAKE_EXPORT(MemImportFromShareableHandle, 10020),
      SLUICE_FAKE_EXPORT(MemMap, 10020),
      SLUICE_FAKE_EXPORT(MemRelease, 10020),
      SLUICE_FAKE_EXPORT(MemSetAccess, 10020),
      SLUICE_FAKE_EXPORT(MemUnmap, 10020),
  };
}

}  // namespace sluice::cuda::fake
