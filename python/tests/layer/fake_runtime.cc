// Stands in for libcudart beside the fake driver, whose memory is the host's. It has only what c10
// and the layer call in layer_test.cc.

#include <cstddef>
#include <cstring>

#include "cuda_runtime_api.h"

namespace {

thread_local int current_device = 0;

}  // namespace

cudaError_t cudaGetLastError() { return cudaSuccess; }

// c10 looks up some of the driver's functions at start-up. Each of them refuses.
// NOLINTBEGIN(readability-identifier-naming): the names are those of the declaration.
cudaError_t cudaGetDriverEntryPointByVersion(
    const char* /*name*/, void** funcPtr, unsigned /*version*/,
    unsigned long long /*flags*/,  // NOLINT(google-runtime-int)
    cudaDriverEntryPointQueryResult* driverStatus) {
  *funcPtr = reinterpret_cast<void*>(+[] { return cudaErrorNotSupported; });
  *driverStatus = cudaDriverEntryPointSuccess;
  return cudaSuccess;
}
// NOLINTEND(readability-identifier-naming)

cudaError_t cudaGetDeviceCount(int* count) {
  *count = 2;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = current_device;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  current_device = device;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  *properties = {};
  properties->totalGlobalMem = size_t{8} << 30;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  *least = 0;
  *greatest = -1;
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t /*stream*/, cudaStreamCaptureStatus* status) {
  *status = cudaStreamCaptureStatusNone;
  return cudaSuccess;
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* /*mode*/) {
  return cudaSuccess;
}

// With no peer access the real one refuses another card's pages. This refuses every copy, so that a
// test can tell which was called.
cudaError_t cudaMemcpyAsync(void* /*to*/, const void* /*from*/, size_t /*bytes*/,
                            cudaMemcpyKind /*kind*/, cudaStream_t /*stream*/) {
  return cudaErrorInvalidValue;
}

cudaError_t cudaMemcpyPeerAsync(void* dst, int /*to_device*/, const void* src, int /*from_device*/,
                                size_t count, cudaStream_t /*stream*/) {
  std::memcpy(dst, src, count);
  return cudaSuccess;
}
