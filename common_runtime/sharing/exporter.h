// Gives other processes on the same machine a pool's memory, with no copy.
//
//   SLUICE_ASSIGN_OR_RETURN(auto exporter, Exporter::Create());
//   SLUICE_ASSIGN_OR_RETURN(auto weights, exporter.Share(*pool, {.is_read_only = true}));
//   Send(weights.ticket());  // by any means; the other process gives it to SharedMemory::Import
//
// The processes need the same network namespace, and no privilege.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "common_runtime/allocator/memory_pool.h"
#include "common_runtime/sharing/shared_event.h"
#include "stream_executor/device_memory.h"

namespace sluice {

namespace internal {
class DescriptorServer;
}  // namespace internal

struct ExporterOptions {
  // Who may import, besides this process's own user.
  std::vector<uid_t> other_users;
};

struct ShareOptions {
  // Importers get const views, and a mapping in which a write faults. That stops mistakes. It does
  // not stop a hostile program, since the driver has no descriptor that is only for reading.
  bool is_read_only = false;
};

// Its ticket can be imported any number of times, while it lives, its pool is awake and its blocks
// have not been freed or cut off. What has been imported lasts until the importer lets go, whatever
// becomes of those or of this process, and the pool cannot sleep meanwhile.
class Export {
 public:
  // Short printable text. Whoever has it, and is an allowed user, can import.
  const std::string& ticket() const { return ticket_; }

 private:
  friend class Exporter;
  Export(std::string ticket, std::shared_ptr<void> offer)
      : ticket_(std::move(ticket)), offer_(std::move(offer)) {}

  std::string ticket_;
  std::shared_ptr<void> offer_;
};

// A thread and a socket, which last as long as this handle, its copies or anything that it has
// made. Thread-safe. No call orders any work: use an event, or wait before you send the ticket.
class Exporter {
 public:
  static absl::StatusOr<Exporter> Create(ExporterOptions options = {});

  // The pool of these two was created with SiblingOptions::is_shareable.

  // All the blocks that it has now, named by their tags. This *seals* it: from now on only
  // AllocateApart and AllocateGrowable work, so that importers never see another block.
  absl::StatusOr<Export> Share(MemoryPool& pool, const ShareOptions& options = {}) const;
  // One block, which is part or all of a buffer from the pool's AllocateApart or AllocateGrowable.
  // The rest of the pages that it lies in can be reached too. Any other buffer is refused.
  template <typename T>
  absl::StatusOr<Export> Share(MemoryPool& pool, const DeviceMemory<T>& view,
                               const ShareOptions& options = {}) const {
    return ShareView(pool, view.AsBytes(), options);
  }

  absl::StatusOr<ExportedEvent> CreateEvent() const { return ExportedEvent::Create(*server_); }

 private:
  explicit Exporter(std::shared_ptr<internal::DescriptorServer> server)
      : server_(std::move(server)) {}

  absl::StatusOr<Export> ShareView(MemoryPool& pool, const DeviceMemory<const std::byte>& view,
                                   const ShareOptions& options) const;

  std::shared_ptr<internal::DescriptorServer> server_;
};

}  // namespace sluice
