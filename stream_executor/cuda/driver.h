#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <type_traits>

#include "absl/base/attributes.h"
#include "absl/base/optimization.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "cuda.h"
#include "cudaTypedefs.h"
#include "stream_executor/backend.h"
#include "stream_executor/library/shared_library.h"

// Each function with the API version that selects its signature. The version is pinned because
// newer drivers give other signatures under the same names. The "cu" is left off because cuda.h
// defines many of the full names as macros.
#define SLUICE_CUDA_DRIVER_FUNCTIONS(X)              \
  X(CtxEnablePeerAccess, 4000)                       \
  X(CtxGetCurrent, 4000)                             \
  X(CtxGetId, 12000)                                 \
  X(CtxSetCurrent, 4000)                             \
  X(DeviceCanAccessPeer, 4000)                       \
  X(DeviceGet, 2000)                                 \
  X(DeviceGetAttribute, 2000)                        \
  X(DeviceGetCount, 2000)                            \
  X(DeviceGetName, 2000)                             \
  X(DeviceGetPCIBusId, 4010)                         \
  X(DeviceGetUuid, 11040)                            \
  X(DevicePrimaryCtxRelease, 11000)                  \
  X(DevicePrimaryCtxRetain, 7000)                    \
  X(DeviceTotalMem, 3020)                            \
  X(EventCreate, 2000)                               \
  X(EventDestroy, 4000)                              \
  X(EventElapsedTime, 2000)                          \
  X(EventQuery, 2000)                                \
  X(EventRecord, 2000)                               \
  X(EventRecordWithFlags, 11010)                     \
  X(EventSynchronize, 2000)                          \
  X(FuncGetAttribute, 2020)                          \
  X(FuncSetAttribute, 9000)                          \
  X(GetErrorName, 6000)                              \
  X(GetErrorString, 6000)                            \
  X(GraphDestroy, 10000)                             \
  X(GraphExecDestroy, 10000)                         \
  X(GraphExecUpdate, 12000)                          \
  X(GraphInstantiateWithFlags, 11040)                \
  X(GraphLaunch, 10000)                              \
  X(GraphRetainUserObject, 11030)                    \
  X(Init, 2000)                                      \
  X(LaunchHostFunc, 10000)                           \
  X(LaunchKernel, 4000)                              \
  X(LaunchKernelEx, 11060)                           \
  X(MemAddressFree, 10020)                           \
  X(MemAddressReserve, 10020)                        \
  X(MemAlloc, 3020)                                  \
  X(MemAllocFromPoolAsync, 11020)                    \
  X(MemAllocManaged, 6000)                           \
  X(MemCreate, 10020)                                \
  X(MemExportToShareableHandle, 10020)               \
  X(MemFree, 3020)                                   \
  X(MemFreeAsync, 11020)                             \
  X(MemFreeHost, 2000)                               \
  X(MemGetAllocationGranularity, 10020)              \
  X(MemGetInfo, 3020)                                \
  X(MemHostAlloc, 2020)                              \
  X(MemHostRegister, 6050)                           \
  X(MemHostUnregister, 4000)                         \
  X(MemImportFromShareableHandle, 10020)             \
  X(MemMap, 10020)                                   \
  X(MemPoolCreate, 11020)                            \
  X(MemPoolDestroy, 11020)                           \
  X(MemPoolGetAttribute, 11020)                      \
  X(MemPoolSetAccess, 11020)                         \
  X(MemPoolSetAttribute, 11020)                      \
  X(MemPoolTrimTo, 11020)                            \
  X(MemRelease, 10020)                               \
  X(MemSetAccess, 10020)                             \
  X(MemUnmap, 10020)                                 \
  X(Memcpy2DAsync, 3020)                             \
  X(Memcpy3DAsync, 3020)                             \
  X(MemcpyAsync, 4000)                               \
  X(MemcpyPeerAsync, 4000)                           \
  X(MemsetD16Async, 3020)                            \
  X(MemsetD2D32Async, 3020)                          \
  X(MemsetD2D8Async, 3020)                           \
  X(MemsetD32Async, 3020)                            \
  X(MemsetD8Async, 3020)                             \
  X(ModuleGetFunction, 2000)                         \
  X(ModuleGetGlobal, 3020)                           \
  X(ModuleLoadDataEx, 2010)                          \
  X(ModuleUnload, 2000)                              \
  X(OccupancyMaxActiveBlocksPerMultiprocessor, 6050) \
  X(OccupancyMaxActiveClusters, 11070)               \
  X(OccupancyMaxPotentialClusterSize, 11070)         \
  X(PointerGetAttributes, 7000)                      \
  X(StreamAddCallback, 5000)                         \
  X(StreamBeginCapture, 10010)                       \
  X(StreamCreateWithPriority, 5050)                  \
  X(StreamDestroy, 4000)                             \
  X(StreamEndCapture, 10000)                         \
  X(StreamGetCaptureInfo, 11030)                     \
  X(StreamGetCtx, 9020)                              \
  X(StreamGetId, 12000)                              \
  X(StreamGetPriority, 5050)                         \
  X(StreamIsCapturing, 10000)                        \
  X(StreamQuery, 2000)                               \
  X(StreamSynchronize, 2000)                         \
  X(StreamWaitEvent, 3020)                           \
  X(StreamWaitValue32, 11070)                        \
  X(TensorMapEncodeTiled, 12000)                     \
  X(ThreadExchangeStreamCaptureMode, 10010)          \
  X(UserObjectCreate, 11030)                         \
  X(UserObjectRelease, 11030)

// Only reading another library's graph needs these. Each is null if the driver lacks it.
#define SLUICE_CUDA_GRAPH_READERS(X)    \
  X(GraphChildGraphNodeGetGraph, 10000) \
  X(GraphGetNodes, 10000)               \
  X(GraphKernelNodeGetParams, 12000)    \
  X(GraphMemcpyNodeGetParams, 10000)    \
  X(GraphMemsetNodeGetParams, 10000)    \
  X(GraphNodeGetType, 10000)

namespace sluice::cuda {

using GetProcAddressFunction = PFN_cuGetProcAddress_v12000;

// Loads the driver's library and returns its cuGetProcAddress.
absl::StatusOr<GetProcAddressFunction> OpenDriver(const std::string& library_name);

// The CUDA driver as a table of functions. Each Context has a copy, which reports the errors that
// are fatal to its device. Immutable once it is in use, and so thread-safe.
struct Driver {
  // Fills the table and initialises the driver. See DriverProblem for the errors.
  static absl::StatusOr<std::unique_ptr<const Driver>> Load(GetProcAddressFunction get_address);

  // Installation::CheckSupportsToolkit, for this driver and the toolkit of this build.
  absl::Status CheckSupportsToolkit(absl::string_view detail = "") const;

  // For a fatal error it makes no driver call, and so is safe in a host callback.
  absl::Status ToStatus(CUresult result, const char* function) const {
    return ABSL_PREDICT_TRUE(result == CUDA_SUCCESS) ? absl::OkStatus() : Error(result, function);
  }

  // For functions that need no context: `driver.Call(&Driver::DeviceGetCount, &count)`.
  template <typename Signature, typename... Args>
  absl::Status Call(library::Function<Signature> Driver::* function, Args... args) const {
    return ToStatus((this->*function).call(args...), (this->*function).name);
  }

  // NOLINTBEGIN(bugprone-macro-parentheses): `name` is being declared.
#define SLUICE_DECLARE(name, version) \
  library::Function<std::remove_pointer_t<PFN_cu##name##_v##version>> name{"cu" #name};
  SLUICE_CUDA_DRIVER_FUNCTIONS(SLUICE_DECLARE)
  SLUICE_CUDA_GRAPH_READERS(SLUICE_DECLARE)
#undef SLUICE_DECLARE
  // NOLINTEND(bugprone-macro-parentheses)

  // Null before CUDA 12.4. The types are spelled out for toolkits that old.
  library::Function<CUresult(CUfunction, size_t, size_t*, size_t*)> FuncGetParamInfo{
      "cuFuncGetParamInfo"};
  library::Function<CUresult(CUkernel, size_t, size_t*, size_t*)> KernelGetParamInfo{
      "cuKernelGetParamInfo"};

  // As cuDriverGetVersion gives it.
  int cuda_version = 0;

  // Null in the platform's own table.
  ExecutorBackend* device = nullptr;

 private:
  ABSL_ATTRIBUTE_COLD absl::Status Error(CUresult result, const char* function) const;
};

}  // namespace sluice::cuda
