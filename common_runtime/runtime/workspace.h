#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "absl/status/statusor.h"
#include "stream_executor/buffer.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/status_macros.h"

namespace sluice {

// A bump arena for operators' temporaries. Memory that a Scope gives back is handed out again at
// once, so all work that uses a Workspace must be on one stream, or ordered by the caller. Not
// thread-safe.
//
//   sluice::Workspace::Scope scope(workspace);
//   SLUICE_ASSIGN_OR_RETURN(auto partial_sums, workspace.Allocate<float>(blocks));
class Workspace {
 public:
  // Gives back, at its end, all that was allocated since its start. Scopes nest.
  class Scope {
   public:
    explicit Scope(Workspace& workspace) : workspace_(workspace), start_(workspace.bytes_in_use_) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { workspace_.bytes_in_use_ = std::min(workspace_.bytes_in_use_, start_); }

   private:
    Workspace& workspace_;
    const uint64_t start_;
  };

  explicit Workspace(Buffer<std::byte>&& buffer) : owned_(std::move(buffer)), memory_(owned_) {}
  // Over memory that the caller keeps alive.
  explicit Workspace(DeviceMemory<std::byte> memory) : memory_(memory) {}
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  // Aligned to kDefaultAlignment. ResourceExhausted, changing nothing, if it does not fit.
  template <typename T>
  absl::StatusOr<DeviceMemory<T>> Allocate(uint64_t count) {
    static_assert(alignof(T) <= kDefaultAlignment);
    SLUICE_ASSIGN_OR_RETURN(const uint64_t bytes, internal::ArrayBytes(count, sizeof(T)));
    SLUICE_ASSIGN_OR_RETURN(const DeviceMemory<std::byte> memory, AllocateBytes(bytes));
    return memory.As<T>();
  }

  uint64_t capacity_bytes() const { return memory_.size(); }
  uint64_t bytes_in_use() const { return bytes_in_use_; }
  // The most that has been in use at once.
  uint64_t peak_bytes_in_use() const { return peak_bytes_in_use_; }

 private:
  absl::StatusOr<DeviceMemory<std::byte>> AllocateBytes(uint64_t bytes);

  const Buffer<std::byte> owned_;
  const DeviceMemory<std::byte> memory_;
  uint64_t bytes_in_use_ = 0;
  uint64_t peak_bytes_in_use_ = 0;
};

}  // namespace sluice
