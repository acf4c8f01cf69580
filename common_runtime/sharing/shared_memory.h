// Maps the memory that another process has given an Exporter.
//
//   SLUICE_ASSIGN_OR_RETURN(auto weights, SharedMemory::Import(ticket, *pool, stream));
//   SLUICE_ASSIGN_OR_RETURN(auto embedding, weights.Find<const float>("embedding"));
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <type_traits>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "common_runtime/allocator/memory_pool.h"
#include "stream_executor/buffer.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/source_location.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"

namespace sluice {

// Its views are tracked, and it is freed, as a Buffer is. The memory stays valid even if its owner
// frees it or is killed. Its const methods are thread-safe.
class SharedMemory {
 public:
  struct Block {
    // Its tag, or else the owner's "file:line".
    std::string name;
    DeviceMemory<const std::byte> view;
  };

  // The pages count as one block of `pool`, under its limit, and keep it and the owner's from
  // sleeping. They take no more of the card. The pool is on the owner's device, and `stream` is one
  // of that device's.
  //
  // InvalidArgument for a ticket that is cut off, is not for memory, or is for another device.
  // NotFound if its Export is gone, and Unavailable if its process is, or does not answer within a
  // minute. PermissionDenied if that has not allowed this user. FailedPrecondition while its pool
  // sleeps.
  static absl::StatusOr<SharedMemory> Import(absl::string_view ticket, MemoryPool& pool,
                                             Stream& stream,
                                             SourceLocation location = SourceLocation::Current());

  SharedMemory() = default;

  bool is_read_only() const { return is_read_only_; }
  // In the order of the owner's addresses.
  absl::Span<const Block> blocks() const { return blocks_; }

  // One of those as elements. Unless T is const, read-only memory is PermissionDenied.
  template <typename T>
  absl::StatusOr<DeviceMemory<T>> View(size_t index = 0) const {
    SLUICE_ASSIGN_OR_RETURN(const auto bytes, BytesOf(index, /*is_written=*/!std::is_const_v<T>));
    return bytes.template As<T>();
  }
  // The same by name. NotFound if no block has it, and InvalidArgument if several have.
  template <typename T>
  absl::StatusOr<DeviceMemory<T>> Find(absl::string_view name) const {
    SLUICE_ASSIGN_OR_RETURN(const size_t index, IndexOf(name));
    return View<T>(index);
  }

 private:
  absl::StatusOr<DeviceMemory<std::byte>> BytesOf(size_t index, bool is_written) const;
  absl::StatusOr<size_t> IndexOf(absl::string_view name) const;

  Buffer<std::byte> pages_;
  bool is_read_only_ = false;
  std::vector<Block> blocks_;
  // SIZE_MAX for a name that several have.
  absl::flat_hash_map<std::string, size_t> indices_;
};

}  // namespace sluice
