// Passes a device's pages to another process of the same user, on the same machine.
//
// The owner publishes some pages and gets a *ticket*: a short text that it may send by any means.
// Whoever has the ticket fetches the pages' descriptors over a Unix socket, which takes no
// privilege, and maps them. Descriptors are open only while they are on their way.
//
//   SLUICE_ASSIGN_OR_RETURN(auto offer, server->Publish(memory, pages));
//   Send(offer->ticket());
//   ...
//   SLUICE_ASSIGN_OR_RETURN(auto mapped, ImportedPages::Fetch(ticket, memory));
//
// The socket is an abstract one, so the two processes need the same network namespace.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/file_descriptor.h"
#include "stream_executor/virtual_memory.h"

namespace sluice::internal {

// Whether `text` is meant as a ticket, whole or not.
bool IsPageTicket(absl::string_view text);

// A thread that answers for a process's published pages. Thread-safe.
class PageServer {
 public:
  // Random hexadecimal digits, which name a server or an offer.
  using Key = std::array<char, 32>;

  // A device, and the handles of some of its pages.
  using Identity = std::pair<const VirtualMemory*, std::vector<uint64_t>>;

  // Its pages can be fetched, any number of times, until it is destroyed. That is before the pages
  // are released, and before the server is destroyed.
  class Offer {
   public:
    Offer(const Offer&) = delete;
    Offer& operator=(const Offer&) = delete;
    ~Offer();

    std::string ticket() const;

   private:
    friend class PageServer;
    Offer(PageServer& server, Key key, Identity identity)
        : server_(server), key_(key), identity_(std::move(identity)) {}

    PageServer& server_;
    const Key key_;
    const Identity identity_;
  };

  static absl::StatusOr<std::unique_ptr<PageServer>> Start();
  ~PageServer();

  // `pages` are exportable, and there is at least one. The same pages get the same offer, so that a
  // receiver can map them once for all the blocks in them.
  absl::StatusOr<std::shared_ptr<Offer>> Publish(VirtualMemory& memory,
                                                 std::vector<PhysicalPage> pages);

 private:
  struct Published {
    VirtualMemory* memory = nullptr;
    std::vector<PhysicalPage> pages;
  };
  struct Request;
  struct Reply;
  friend class ImportedPages;

  PageServer(Key name, FileDescriptor listener) : name_(name), listener_(std::move(listener)) {}

  void Serve();
  void Answer(const FileDescriptor& client);
  absl::Status Export(const Request& request, Reply& reply, std::vector<FileDescriptor>& files);

  const Key name_;
  const FileDescriptor listener_;
  Mutex mutex_;
  absl::flat_hash_map<Key, Published> published_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<Identity, std::weak_ptr<Offer>> offers_ ABSL_GUARDED_BY(mutex_);
  std::thread thread_{&PageServer::Serve, this};
};

// Another process's pages, mapped end to end. They stay valid even if that process is killed. No
// work may be using them when this is destroyed.
class ImportedPages {
 public:
  // InvalidArgument for a damaged ticket, NotFound for one whose offer has been withdrawn, and
  // Unavailable if its process has gone or does not answer within a minute.
  static absl::StatusOr<std::unique_ptr<ImportedPages>> Fetch(absl::string_view ticket,
                                                              VirtualMemory& memory);
  ImportedPages(const ImportedPages&) = delete;
  ImportedPages& operator=(const ImportedPages&) = delete;
  ~ImportedPages();

  void* address() const { return address_; }
  uint64_t bytes() const { return bytes_; }

 private:
  explicit ImportedPages(VirtualMemory& memory) : memory_(memory) {}

  // Adds the offer's next pages, and returns whether it has more.
  absl::StatusOr<bool> FetchBatch(const PageServer::Key& server, const PageServer::Key& offer);

  VirtualMemory& memory_;
  std::vector<PhysicalPage> pages_;
  uint64_t bytes_ = 0;
  void* address_ = nullptr;
  bool is_mapped_ = false;
};

}  // namespace sluice::internal
