// The contents of a sleeping pool, in the host's memory.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "stream_executor/backend.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/host_pages.h"
#include "stream_executor/core/executor_core.h"

namespace sluice::internal {

// A copy that is made once goes through the back end's staging threads, which takes less time than
// pinning it would, and can be given back without waiting for the device. One that is kept is
// pinned, and then moves at the link's speed. Not thread-safe.
class HostCopy {
 public:
  explicit HostCopy(ExecutorCore& parts) : parts_(parts) {}
  HostCopy(const HostCopy&) = delete;
  HostCopy& operator=(const HostCopy&) = delete;
  ~HostCopy() {
    Clear();
    UnpinDropped();
  }

  uint64_t bytes() const { return bytes_; }

  // These two copy on a stream of their own, and wait for it. `ranges` are in order, and no work is
  // using them. The first reuses the memory that it has for the same addresses, and copies nothing
  // if that covers them and `is_unchanged`. If it fails, it has no contents.
  absl::Status Save(absl::Span<const AddressRange> ranges, bool is_unchanged);
  absl::Status Load(absl::Span<const AddressRange> ranges);

  void Clear();

  // These three may run the reclaimer's tasks, so the caller does not have the page table's lock.
  // The first comes before a Save of about `bytes`, and the second after Save and Clear.
  void MakeRoom(uint64_t bytes);
  void UnpinDropped();
  // What the device refuses to pin is only slower.
  void Pin();

 private:
  struct Piece {
    AddressRange range;
    HostPages pages;
    bool is_pinned = false;
  };
  using CopyPart =
      absl::FunctionRef<absl::Status(StreamBackend&, void* device, void* host, uint64_t bytes)>;

  // The parts of `ranges` that no piece has.
  std::vector<AddressRange> GapsIn(absl::Span<const AddressRange> ranges) const;
  absl::Status AddPieces(absl::Span<const AddressRange> gaps);
  void Drop(Piece piece);
  absl::Status CopyParts(absl::Span<const AddressRange> ranges, CopyPart copy);

  ExecutorCore& parts_;
  // By the end of their ranges.
  absl::btree_map<uint64_t, Piece> pieces_;
  uint64_t bytes_ = 0;
  // The pinned ones among those that it no longer needs.
  std::vector<HostPages> dropped_;
};

}  // namespace sluice::internal
