#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "stream_executor/file_descriptor.h"

namespace sluice {

// Device memory that has no address of its own. It is mapped and released as a whole.
struct PhysicalPage {
  uint64_t handle = 0;
  uint64_t bytes = 0;
};

// For allocators: a device's addresses and its memory, managed apart. Get it from
// Executor::GetVirtualMemory. Touching an address that has no page faults.
//
// Addresses and sizes are multiples of granularity(), and sizes are not zero. No call waits for
// the device or is ordered with a stream, and none may be made in a host callback. Thread-safe.
class VirtualMemory {
 public:
  virtual ~VirtualMemory() = default;

  // A power of two.
  virtual uint64_t granularity() const = 0;

  // Addresses with no memory behind them. ResourceExhausted if there are not that many.
  virtual absl::StatusOr<void*> Reserve(uint64_t bytes) = 0;
  // Takes a whole reservation in which nothing is mapped.
  virtual absl::Status Unreserve(void* address, uint64_t bytes) = 0;

  // ResourceExhausted if the memory is not there.
  virtual absl::StatusOr<PhysicalPage> CreatePage(uint64_t bytes) = 0;
  // The page is not mapped anywhere.
  virtual absl::Status ReleasePage(PhysicalPage page) = 0;

  // Maps `pages` end to end from `address`, for this device and its peers to read and write. Maps
  // none if it fails. A page may be mapped at several addresses, which are coherent between
  // operations that are ordered.
  virtual absl::Status Map(void* address, absl::Span<const PhysicalPage> pages) = 0;
  // The range is made of whole mapped pages, and no pending work uses these addresses.
  virtual absl::Status Unmap(void* address, uint64_t bytes) = 0;

  // Passing pages to another process is optional. As CreatePage, for a page that ExportPage takes.
  // A device that cannot export gives an ordinary one.
  virtual absl::StatusOr<PhysicalPage> CreateExportablePage(uint64_t bytes) {
    return CreatePage(bytes);
  }
  // The descriptor gives access to the whole page, and keeps its memory.
  virtual absl::StatusOr<FileDescriptor> ExportPage(PhysicalPage /*page*/) {
    return absl::UnimplementedError("the device cannot pass pages to another process");
  }
  // The page of `bytes` that any process has exported from the same kind of device. Release it like
  // any other. Its memory lasts until the last process has.
  virtual absl::StatusOr<PhysicalPage> ImportPage(const FileDescriptor& /*exported*/,
                                                  uint64_t /*bytes*/) {
    return absl::UnimplementedError("the device cannot take pages from another process");
  }
  // As Map, but a write faults.
  virtual absl::Status MapReadOnly(void* /*address*/, absl::Span<const PhysicalPage> /*pages*/) {
    return absl::UnimplementedError("the device cannot map pages for reading only");
  }
};

}  // namespace sluice
