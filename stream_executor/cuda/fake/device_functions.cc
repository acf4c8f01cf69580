// Initialisation, errors, devices and contexts.

#include <cstddef>
#include <cstring>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/string_view.h"
#include "cuda.h"
#include "stream_executor/base/unique_id.h"
#include "stream_executor/cuda/fake/call.h"
#include "stream_executor/cuda/fake/fake_cuda_options.h"
#include "stream_executor/cuda/fake/functions.h"
#include "stream_executor/cuda/fake/state.h"
#include "stream_executor/host/launch_limits.h"

namespace sluice::cuda::fake {
namespace {

CUresult OnDevice(absl::string_view function, CUdevice device,
                  absl::FunctionRef<CUresult(Call&, Context&)> body) {
  return Call::Run(function, Needs::kInit, [&](Call& call) {
    Context* context = call.state().FindDevice(device);
    return context != nullptr ? body(call, *context) : CUDA_ERROR_INVALID_DEVICE;
  });
}

CUresult Init(unsigned flags) {
  return Call::Run("cuInit", Needs::kNothing, [&](Call& call) {
    if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
    if (call.state().contexts.empty()) return CUDA_ERROR_NO_DEVICE;
    call.state().initialized = true;
    return CUDA_SUCCESS;
  });
}

CUresult DriverGetVersion(int* version) {
  return Call::Run("cuDriverGetVersion", Needs::kNothing, [&](Call& call) {
    *version = call.state().options.driver_version;
    return CUDA_SUCCESS;
  });
}

const char* NameOf(CUresult error) {
  switch (error) {
#define SLUICE_NAME(error) \
  case error:              \
    return #error
    SLUICE_NAME(CUDA_ERROR_ILLEGAL_ADDRESS);
    SLUICE_NAME(CUDA_ERROR_INVALID_CONTEXT);
    SLUICE_NAME(CUDA_ERROR_INVALID_HANDLE);
    SLUICE_NAME(CUDA_ERROR_INVALID_PTX);
    SLUICE_NAME(CUDA_ERROR_INVALID_VALUE);
    SLUICE_NAME(CUDA_ERROR_LAUNCH_FAILED);
    SLUICE_NAME(CUDA_ERROR_NOT_PERMITTED);
    SLUICE_NAME(CUDA_ERROR_OUT_OF_MEMORY);
    SLUICE_NAME(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    SLUICE_NAME(CUDA_ERROR_UNKNOWN);
#undef SLUICE_NAME
    default:
      return nullptr;
  }
}

CUresult GetErrorName(CUresult error, const char** name) {
  return Call::Run("cuGetErrorName", Needs::kNothing, [&](Call&) {
    *name = NameOf(error);
    return *name != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
  });
}

CUresult GetErrorString(CUresult /*error*/, const char** description) {
  return Call::Run("cuGetErrorString", Needs::kNothing, [&](Call&) {
    *description = "reported by the fake driver";
    return CUDA_SUCCESS;
  });
}

CUresult DeviceGetCount(int* count) {
  return Call::Run("cuDeviceGetCount", Needs::kInit, [&](Call& call) {
    *count = call.state().options.device_count;
    return CUDA_SUCCESS;
  });
}

CUresult DeviceGet(CUdevice* device, int ordinal) {
  return OnDevice("cuDeviceGet", ordinal, [&](Call&, Context&) {
    *device = ordinal;
    return CUDA_SUCCESS;
  });
}

CUresult DeviceGetName(char* name, int length, CUdevice device) {
  return OnDevice("cuDeviceGetName", device, [&](Call&, Context&) {
    absl::SNPrintF(name, length, "Fake GPU");
    return CUDA_SUCCESS;
  });
}

CUresult DeviceGetPCIBusId(char* id, int length, CUdevice device) {
  return OnDevice("cuDeviceGetPCIBusId", device, [&](Call&, Context&) {
    absl::SNPrintF(id, length, "0000:%02X:00.0", 0x1a + device);
    return CUDA_SUCCESS;
  });
}

CUresult DeviceGetUuid(CUuuid* uuid, CUdevice device) {
  return OnDevice("cuDeviceGetUuid", device, [&](Call&, Context&) {
    std::memset(uuid->bytes, 0xfa, sizeof(uuid->bytes));
    std::memcpy(uuid->bytes, &device, sizeof(device));
    return CUDA_SUCCESS;
  });
}

CUresult DeviceTotalMem(size_t* bytes, CUdevice device) {
  return OnDevice("cuDeviceTotalMem", device, [&](Call& call, Context&) {
    *bytes = call.state().options.memory_bytes;
    return CUDA_SUCCESS;
  });
}

CUresult DeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return OnDevice("cuDeviceGetAttribute", device, [&](Call& call, Context&) {
    const FakeCudaOptions& options = call.state().options;
    const std::pair<CUdevice_attribute, int> attributes[] = {
        {CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, 1},
        {CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH, 1},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0},
        {CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH, 1},
        {CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED,
         options.virtual_memory && options.rdma != FakeRdma::kUnsupported ? 1 : 0},
        {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, host::kMaxBlock.x},
        {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y, host::kMaxBlock.y},
        {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z, host::kMaxBlock.z},
        {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, host::kMaxGrid.x},
        {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, host::kMaxGrid.y},
        {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, host::kMaxGrid.z},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, host::kMaxSharedBytes},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR,
         host::kSharedBytesPerMultiprocessor},
        {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, host::kMaxThreadsPerBlock},
        {CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, 1},
        {CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, options.memory_pools ? 1 : 0},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, host::kMultiprocessors},
        {CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, options.virtual_memory ? 1 : 0},
    };
    for (const auto& [known, known_value] : attributes) {
      if (known != attribute) continue;
      *value = known_value;
      return CUDA_SUCCESS;
    }
    return CUDA_ERROR_INVALID_VALUE;
  });
}

CUresult DeviceCanAccessPeer(int* possible, CUdevice device, CUdevice peer) {
  return OnDevice("cuDeviceCanAccessPeer", device, [&](Call& call, Context&) {
    if (call.state().FindDevice(peer) == nullptr) return CUDA_ERROR_INVALID_DEVICE;
    *possible = call.state().options.peer_access && peer != device ? 1 : 0;
    return CUDA_SUCCESS;
  });
}

CUresult DevicePrimaryCtxRetain(CUcontext* handle, CUdevice device) {
  return OnDevice("cuDevicePrimaryCtxRetain", device, [&](Call&, Context& context) {
    ++context.references;
    *handle = context.handle();
    return CUDA_SUCCESS;
  });
}

// Destroys all that the context holds. The real driver does so silently, which hides leaks.
void Reset(Call& call, Context& context) {
  State& state = call.state();
  call.AwaitContext(context);
  auto report = [&](int count, absl::string_view what) {
    if (count > 0) call.Misuse(CUDA_SUCCESS, absl::StrCat("leaked ", count, " ", what));
  };
  auto owned = [&](const auto& object) { return object.context == &context; };
  report(state.streams.EraseIf(owned), "streams");
  report(state.events.EraseIf(owned), "events");
  report(state.modules.EraseIf(owned), "modules");
  report(state.blas_handles.EraseIf(owned), "cuBLAS handles");
  state.functions.EraseIf(owned);
  context.streams_by_thread.clear();

  int allocations = 0;
  for (auto it = state.allocations.begin(); it != state.allocations.end();) {
    const auto& [address, allocation] = *it++;
    if (!owned(allocation)) continue;
    call.Keep(state.Deallocate(address).memory);
    ++allocations;
  }
  report(allocations, "allocations");
  context.id = internal::NextId<Context>();
  context.peers.clear();
}

CUresult DevicePrimaryCtxRelease(CUdevice device) {
  return OnDevice("cuDevicePrimaryCtxRelease", device, [&](Call& call, Context& context) {
    if (context.references == 0) return call.Misuse(CUDA_ERROR_INVALID_CONTEXT, "not retained");
    if (--context.references == 0) Reset(call, context);
    return CUDA_SUCCESS;
  });
}

CUresult CtxGetCurrent(CUcontext* handle) {
  return Call::Run("cuCtxGetCurrent", Needs::kInit, [&](Call& call) {
    *handle = call.context() != nullptr ? call.context()->handle() : nullptr;
    return CUDA_SUCCESS;
  });
}

// NOLINTNEXTLINE(google-runtime-int): the driver's type.
CUresult CtxGetId(CUcontext handle, unsigned long long* id) {
  return Call::Run("cuCtxGetId", Needs::kInit, [&](Call& call) {
    const Context* context = call.state().FindContext(handle);
    if (context == nullptr)
      return call.Misuse(CUDA_ERROR_INVALID_CONTEXT, "there is no such context");
    *id = context->id;
    return context->references > 0 ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
  });
}

CUresult CtxSetCurrent(CUcontext handle) {
  return Call::Run("cuCtxSetCurrent", Needs::kInit, [&](Call& call) {
    Context* context = call.state().FindContext(handle);
    if (context == nullptr && handle != nullptr) {
      return call.Misuse(CUDA_ERROR_INVALID_CONTEXT, "there is no such context");
    }
    call.context() = context;
    return CUDA_SUCCESS;
  });
}

CUresult CtxEnablePeerAccess(CUcontext handle, unsigned flags) {
  return Call::Run("cuCtxEnablePeerAccess", Needs::kContext, [&](Call& call) {
    const Context* peer = call.state().FindContext(handle);
    if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
    if (peer == nullptr || peer->references == 0) return CUDA_ERROR_INVALID_CONTEXT;
    if (peer == call.context() || !call.state().options.peer_access) {
      return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
    }
    return call.context()->peers.insert(peer).second ? CUDA_SUCCESS
                                                     : CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
  });
}

}  // namespace

std::vector<Export> DeviceFunctions() {
  return {
      SLUICE_FAKE_EXPORT(CtxEnablePeerAccess, 4000),
      SLUICE_FAKE_EXPORT(CtxGetCurrent, 4000),
      SLUICE_FAKE_EXPORT(CtxGetId, 12000),
      SLUICE_FAKE_EXPORT(CtxSetCurrent, 4000),
      SLUICE_FAKE_EXPORT(DeviceCanAccessPeer, 4000),
      SLUICE_FAKE_EXPORT(DeviceGet, 2000),
      SLUICE_FAKE_EXPORT(DeviceGetAttribute, 2000),
      SLUICE_FAKE_EXPORT(DeviceGetCount, 2000),
      SLUICE_FAKE_EXPORT(DeviceGetName, 2000),
      SLUICE_FAKE_EXPORT(DeviceGetPCIBusId, 4010),
      SLUICE_FAKE_EXPORT(DeviceGetUuid, 11040),
      SLUICE_FAKE_EXPORT(DevicePrimaryCtxRelease, 11000),
      SLUICE_FAKE_EXPORT(DevicePrimaryCtxRetain, 7000),
      SLUICE_FAKE_EXPORT(DeviceTotalMem, 3020),
      SLUICE_FAKE_EXPORT(DriverGetVersion, 2020),
      SLUICE_FAKE_EXPORT(GetErrorName, 6000),
      SLUICE_FAKE_EXPORT(GetErrorString, 6000),
      SLUICE_FAKE_EXPORT(Init, 2000),
  };
}

}  // namespace sluice::cuda::fake
