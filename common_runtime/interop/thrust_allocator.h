#pragma once

#include <thrust/device_malloc_allocator.h>
#include <thrust/device_ptr.h>

#include <cstddef>
#include <cuda/stream_ref>
#include <new>

#include "common_runtime/interop/memory_resource.h"

namespace sluice {
inline namespace SLUICE_INTERNAL_STREAM_NAMESPACE {

// A MemoryResource on one stream, for a thrust::device_vector and for an algorithm's temporaries:
//
//   sluice::ThrustAllocator<char> scratch(sluice::MemoryResource(0), stream);
//   thrust::sort(thrust::cuda::par_nosync(scratch).on(stream), keys, keys + count);
//
// Memory is ready, and is freed, in the order of that stream alone. A device_vector does its own
// fills and copies on the default stream, so give it that one.
template <typename T>
class ThrustAllocator : public thrust::device_malloc_allocator<T> {
 public:
  template <typename U>
  struct rebind {
    using other = ThrustAllocator<U>;
  };

  ThrustAllocator(MemoryResource resource, ::cuda::stream_ref stream)
      : resource_(resource), stream_(stream) {}
  template <typename U>
  ThrustAllocator(const ThrustAllocator<U>& other)  // NOLINT: allocators convert implicitly.
      : resource_(other.resource_), stream_(other.stream_) {}

  thrust::device_ptr<T> allocate(size_t count) {
    if (count > this->max_size()) throw std::bad_array_new_length();
    return thrust::device_ptr<T>(
        static_cast<T*>(resource_.allocate(stream_, count * sizeof(T), alignof(T))));
  }
  void deallocate(thrust::device_ptr<T> address, size_t count) noexcept {
    resource_.deallocate(stream_, address.get(), count * sizeof(T));
  }

  bool operator==(const ThrustAllocator& other) const {
    return resource_ == other.resource_ && stream_ == other.stream_;
  }
  bool operator!=(const ThrustAllocator& other) const { return !(*this == other); }

 private:
  template <typename U>
  friend class ThrustAllocator;

  MemoryResource resource_;
  ::cuda::stream_ref stream_;
};

}  // namespace SLUICE_INTERNAL_STREAM_NAMESPACE
}  // namespace sluice
