// Passes open files to another process on the same machine.
//
// The owner publishes some *items* and gets a *ticket*: a short text that it may send by any means.
// Whoever has the ticket fetches the items' descriptors over a Unix socket, which takes no
// privilege. They are open only while they are on their way, a few at a time.
//
// The socket is an abstract one, so the two processes need the same network namespace.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "common_runtime/sharing/uninherited_descriptor.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/file_descriptor.h"

namespace sluice::internal {

// What a ticket's items stand for.
enum class TicketKind : char { kTensor = 't', kMemory = 'm', kEvent = 'e' };

struct Item {
  FileDescriptor file;
  uint64_t bytes = 0;
};

// Whether `text` is meant as a ticket, whole or not.
bool IsTicket(absl::string_view text);

// Gives `take` each item, in order. InvalidArgument for a ticket that is damaged or of another
// kind, NotFound for one whose offer has been withdrawn, PermissionDenied if this user is not
// allowed, and Unavailable if its process has gone or does not answer within a minute.
absl::Status FetchItems(absl::string_view ticket, TicketKind kind,
                        absl::FunctionRef<absl::Status(Item)> take);

// An item that is a new file in memory, of `zero_bytes` zeros and then `contents`.
absl::StatusOr<Item> NewFileItem(uint64_t zero_bytes, absl::string_view contents = "");

// A thread that answers for a process's published items. Thread-safe.
class DescriptorServer : public std::enable_shared_from_this<DescriptorServer> {
 public:
  // Random hexadecimal digits, which name a server or an offer.
  using Key = std::array<char, 32>;
  // Opens the item of this index. It is called on the server's thread, and not after the offer's
  // destructor has returned.
  using Supplier = std::function<absl::StatusOr<Item>(size_t index)>;

  // Its items can be fetched, any number of times, until it is destroyed. It keeps the server.
  class Offer {
   public:
    Offer(const Offer&) = delete;
    Offer& operator=(const Offer&) = delete;
    ~Offer();

    const std::string& ticket() const { return ticket_; }

   private:
    friend class DescriptorServer;
    Offer(std::shared_ptr<DescriptorServer> server, Key key, std::string ticket)
        : server_(std::move(server)), key_(key), ticket_(std::move(ticket)) {}

    const std::shared_ptr<DescriptorServer> server_;
    const Key key_;
    const std::string ticket_;
  };

  // It answers its own user, and `other_users`.
  static absl::StatusOr<std::shared_ptr<DescriptorServer>> Start(
      std::vector<uid_t> other_users = {});
  DescriptorServer(const DescriptorServer&) = delete;
  DescriptorServer& operator=(const DescriptorServer&) = delete;
  ~DescriptorServer();

  // There is at least one item.
  absl::StatusOr<std::shared_ptr<Offer>> Publish(TicketKind kind, size_t items, Supplier supplier);

  // The messages, for FetchItems.
  struct Request;
  struct Reply;

  DescriptorServer(Key name, FileDescriptor listener, std::vector<uid_t> other_users)
      : name_(name), listener_(std::move(listener)), other_users_(std::move(other_users)) {}

 private:
  struct Published {
    size_t items = 0;
    Supplier supplier;
  };

  void Serve();
  void Answer(const FileDescriptor& client);
  absl::Status Supply(const Request& request, Reply& reply, std::vector<FileDescriptor>& files);

  const Key name_;
  const UninheritedDescriptor listener_;
  const std::vector<uid_t> other_users_;
  Mutex mutex_;
  absl::flat_hash_map<Key, Published> published_ ABSL_GUARDED_BY(mutex_);
  std::thread thread_{&DescriptorServer::Serve, this};
};

}  // namespace sluice::internal
