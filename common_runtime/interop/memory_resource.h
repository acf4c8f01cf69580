// The paged allocator as a cuda::mr resource, for CCCL, RMM and whatever else takes one. Like them
// it needs exceptions and the CUDA runtime. It shares each device's pool with sluice.h.

#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cuda/memory_resource>
#include <cuda/stream_ref>
#include <new>
#include <stdexcept>

#include "common_runtime/interop/sluice.h"

namespace sluice {

// Its message has the figures and the cause.
class BadAlloc : public std::bad_alloc {
 public:
  explicit BadAlloc(const char* message) : message_(message) {}

  const char* what() const noexcept override { return message_.what(); }

 private:
  // A string that is copied without throwing.
  std::runtime_error message_;
};

// Files that differ in their default stream must not share these classes' inline functions.
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
#define SLUICE_INTERNAL_STREAM_NAMESPACE per_thread_default_stream
#else
#define SLUICE_INTERNAL_STREAM_NAMESPACE legacy_default_stream
#endif

inline namespace SLUICE_INTERNAL_STREAM_NAMESPACE {

// A handle to one device's pool: cheap to copy, thread-safe, and safe on a stream that captures a
// graph or is destroyed with work pending. Allocation throws BadAlloc if memory has run out,
// std::invalid_argument for an alignment over 256, and otherwise std::runtime_error.
class MemoryResource {
 public:
  static constexpr size_t kAlignment = 256;

  // `device` is a CUDA ordinal.
  explicit MemoryResource(int device) : device_(device) {}

  // In the order of `stream`, which is one of the device's.
  void* allocate(::cuda::stream_ref stream, size_t bytes, size_t alignment = kAlignment) {
    if (alignment == 0 || kAlignment % alignment != 0) {
      throw std::invalid_argument("sluice::MemoryResource aligns to powers of two up to 256");
    }
    void* const address = sluice_alloc(bytes, device_, stream.get());
    if (address != nullptr || bytes == 0) return address;
    constexpr int kResourceExhausted = 8;
    if (sluice_last_error_code() == kResourceExhausted) throw BadAlloc(sluice_last_error());
    throw std::runtime_error(sluice_last_error());
  }
  void deallocate(::cuda::stream_ref stream, void* address, size_t bytes,
                  size_t /*alignment*/ = kAlignment) noexcept {
    sluice_free(address, bytes, device_, stream.get());
  }

  // Ready for any stream at once. Waits for this thread's default stream.
  void* allocate_sync(size_t bytes, size_t alignment = kAlignment) {
    void* const address = allocate(cudaStreamPerThread, bytes, alignment);
    const cudaError_t error = SynchronizeThreadStream();
    if (error == cudaSuccess) return address;
    deallocate_sync(address, bytes);
    throw std::runtime_error(cudaGetErrorString(error));
  }
  // All work that uses the block has finished.
  void deallocate_sync(void* address, size_t bytes, size_t alignment = kAlignment) noexcept {
    deallocate(cudaStreamPerThread, address, bytes, alignment);
  }

  // The same four, as CCCL named them before 3.1.
  void* allocate_async(size_t bytes, size_t alignment, ::cuda::stream_ref stream) {
    return allocate(stream, bytes, alignment);
  }
  void deallocate_async(void* address, size_t bytes, size_t alignment,
                        ::cuda::stream_ref stream) noexcept {
    deallocate(stream, address, bytes, alignment);
  }
  void* allocate(size_t bytes, size_t alignment) { return allocate_sync(bytes, alignment); }
  void deallocate(void* address, size_t bytes, size_t alignment) noexcept {
    deallocate_sync(address, bytes, alignment);
  }

  friend void get_property(const MemoryResource&, ::cuda::mr::device_accessible) noexcept {}
  friend bool operator==(const MemoryResource& a, const MemoryResource& b) noexcept {
    return a.device_ == b.device_;
  }
  friend bool operator!=(const MemoryResource& a, const MemoryResource& b) noexcept {
    return !(a == b);
  }

 private:
  // The handle names a stream of the current device, which need not be ours.
  cudaError_t SynchronizeThreadStream() const {
    int current = device_;
    cudaError_t error = cudaGetDevice(&current);
    if (error == cudaSuccess && current != device_) error = cudaSetDevice(device_);
    if (error == cudaSuccess) error = cudaStreamSynchronize(cudaStreamPerThread);
    if (current != device_) cudaSetDevice(current);
    return error;
  }

  int device_;
};

}  // namespace SLUICE_INTERNAL_STREAM_NAMESPACE
}  // namespace sluice
