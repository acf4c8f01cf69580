// A buffer whose size changes in place, such as a KV cache. Get it from
// MemoryPool::AllocateGrowable.
//
//   SLUICE_ASSIGN_OR_RETURN(auto cache, pool->AllocateGrowable<float>(most, stream));
//   SLUICE_RETURN_IF_ERROR(cache.Resize(needed, stream));
//   SLUICE_RETURN_IF_ERROR(stream.Launch(attend, config, cache.whole(), length));
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "stream_executor/buffer.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"

namespace sluice {

class MemoryPool;

namespace internal {
absl::Status ResizeBlock(MemoryPool& pool, const DeviceMemory<std::byte>& whole, uint64_t bytes,
                         Stream& stream);
}  // namespace internal

// It has addresses for its capacity, and memory for its size. Its address never changes, so views
// and graphs stay valid. Its uses are tracked, and it is freed, as a Buffer is. It keeps its pool
// alive. Only its const methods are thread-safe.
template <typename T>
class GrowableBuffer {
 public:
  GrowableBuffer() = default;
  GrowableBuffer(GrowableBuffer&& other) noexcept { *this = std::move(other); }
  GrowableBuffer& operator=(GrowableBuffer&& other) noexcept {
    buffer_ = std::move(other.buffer_);
    pool_ = std::move(other.pool_);
    size_ = std::exchange(other.size_, 0);
    return *this;
  }
  ~GrowableBuffer() = default;

  uint64_t size() const { return size_; }
  uint64_t capacity() const { return buffer_.size(); }

  // The present elements.
  DeviceMemory<T> view() const { return *buffer_.Slice(0, size_); }
  // All of the capacity, for a kernel that is told the size, as in a graph. A kernel that touches
  // an element past the size faults. Any other operation on one is OutOfRange, and so is the launch
  // of a graph that holds such an operation.
  DeviceMemory<T> whole() const { return buffer_; }

  // Keeps the first elements, and leaves new ones uninitialised. They are ready for `stream`'s
  // later work, and for whatever is ordered after that. Those that are cut off stay until the work
  // that the buffer has been given so far, and that which `stream` has now, has finished. It waits
  // only as a request for memory does.
  //
  // OutOfRange past the capacity, and ResourceExhausted as for Allocator::Allocate. It is refused
  // on a capturing stream. A call that fails changes nothing.
  absl::Status Resize(uint64_t count, Stream& stream) {
    if (count > capacity()) {
      return absl::OutOfRangeError(
          absl::StrCat("cannot resize to ", count, " elements: the capacity is ", capacity()));
    }
    if (count == size_) return absl::OkStatus();
    SLUICE_RETURN_IF_ERROR(
        internal::ResizeBlock(*pool_, buffer_.AsBytes(), count * sizeof(T), stream));
    size_ = count;
    return absl::OkStatus();
  }

 private:
  friend class MemoryPool;

  GrowableBuffer(std::shared_ptr<MemoryPool> pool, Buffer<T> buffer)
      : pool_(std::move(pool)), buffer_(std::move(buffer)) {}

  std::shared_ptr<MemoryPool> pool_;
  Buffer<T> buffer_;
  uint64_t size_ = 0;
};

}  // namespace sluice
