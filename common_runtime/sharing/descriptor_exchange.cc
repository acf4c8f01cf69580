#include "common_runtime/sharing/descriptor_exchange.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/types.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "absl/strings/strip.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/file_descriptor.h"
#include "stream_executor/status_macros.h"

namespace sluice::internal {
namespace {

using Key = DescriptorServer::Key;

// A ticket is these two, its kind, the server's key, the offer's, and the owner's user in
// hexadecimal.
constexpr absl::string_view kTicketPrefix = "sluice-";
constexpr absl::string_view kTicketVersion = "1-";
constexpr size_t kUserDigits = 8;

// Each connection has one request and one reply, so a client cannot make descriptors pile up.
constexpr size_t kItemsPerBatch = 64;
// The server answers one client at a time, and must not wait long for one that has stopped.
constexpr timeval kServersPatience = {.tv_sec = 2};
constexpr timeval kClientsPatience = {.tv_sec = 60};

absl::string_view TextOf(const Key& key) { return {key.data(), key.size()}; }

absl::StatusOr<Key> NewKey() {
  std::array<char, std::tuple_size_v<Key> / 2> random{};
  if (getentropy(random.data(), random.size()) != 0)
    return absl::ErrnoToStatus(errno, "getentropy");
  Key key{};
  absl::c_copy(absl::BytesToHexString({random.data(), random.size()}), key.begin());
  return key;
}

absl::StatusOr<FileDescriptor> NewSocket() {
  FileDescriptor opened(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  if (!opened.is_open()) return absl::ErrnoToStatus(errno, "cannot open a socket");
  return opened;
}

// Calls `bind` or `connect` with a server's address.
bool WithAddress(int (*call)(int, const sockaddr*, socklen_t), const FileDescriptor& socket,
                 const Key& server) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::string name = absl::StrCat(kTicketPrefix, TextOf(server));
  // The leading zero makes it abstract.
  absl::c_copy(name, address.sun_path + 1);
  const auto bytes = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name.size());
  return TEMP_FAILURE_RETRY(call(socket.number(), reinterpret_cast<sockaddr*>(&address), bytes)) ==
         0;
}

void SetPatience(const FileDescriptor& socket, timeval patience) {
  for (const int direction : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(socket.number(), SOL_SOCKET, direction, &patience, sizeof patience);
  }
}

std::optional<uid_t> UserAt(const FileDescriptor& socket) {
  ucred peer{};
  socklen_t bytes = sizeof peer;
  if (getsockopt(socket.number(), SOL_SOCKET, SO_PEERCRED, &peer, &bytes) != 0) return std::nullopt;
  return peer.uid;
}

// A message's header, with room for a batch of descriptors.
struct Envelope {
  Envelope(void* message, size_t bytes) : body{message, bytes} {}

  iovec body;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kItemsPerBatch * sizeof(int))> control{};
  msghdr header{.msg_iov = &body,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
};

template <typename Message>
bool Send(const FileDescriptor& socket, Message message, const std::vector<FileDescriptor>& files) {
  Envelope envelope(&message, sizeof message);
  cmsghdr* const rights = CMSG_FIRSTHDR(&envelope.header);
  rights->cmsg_len = CMSG_LEN(files.size() * sizeof(int));
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  for (size_t i = 0; i < files.size(); ++i) {
    const int number = files[i].number();
    std::memcpy(CMSG_DATA(rights) + i * sizeof number, &number, sizeof number);
  }
  envelope.header.msg_controllen = files.empty() ? 0 : CMSG_SPACE(files.size() * sizeof(int));
  return TEMP_FAILURE_RETRY(sendmsg(socket.number(), &envelope.header, MSG_NOSIGNAL)) > 0;
}

// False unless a whole message has come. Descriptors that the process has no room for are missing.
template <typename Message>
bool Receive(const FileDescriptor& socket, Message& message, std::vector<FileDescriptor>& files) {
  Envelope envelope(&message, sizeof message);
  const ssize_t bytes =
      TEMP_FAILURE_RETRY(recvmsg(socket.number(), &envelope.header, MSG_CMSG_CLOEXEC));
  const cmsghdr* const rights = bytes >= 0 ? CMSG_FIRSTHDR(&envelope.header) : nullptr;
  if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
    for (size_t at = 0; CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
      int number = -1;
      std::memcpy(&number, CMSG_DATA(rights) + at, sizeof number);
      files.emplace_back(number);
    }
  }
  return bytes == sizeof message;
}

struct Ticket {
  Key server{};
  Key offer{};
  uid_t owner = 0;
};

absl::StatusOr<Ticket> ParseTicket(absl::string_view text, TicketKind kind) {
  // It may have come as a line of a file.
  text = absl::StripAsciiWhitespace(text);
  Ticket ticket;
  if (!absl::ConsumePrefix(&text, kTicketPrefix)) {
    return absl::InvalidArgumentError("the ticket is cut off, or is not Sluice's");
  }
  if (!absl::ConsumePrefix(&text, kTicketVersion) ||
      text.size() != 1 + ticket.server.size() + ticket.offer.size() + kUserDigits ||
      !absl::SimpleHexAtoi(text.substr(text.size() - kUserDigits), &ticket.owner)) {
    return absl::InvalidArgumentError(
        "the ticket is cut off, or is not from this version of Sluice");
  }
  if (text[0] != static_cast<char>(kind)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the ticket is not for ", kind == TicketKind::kEvent    ? "an event"
                                  : kind == TicketKind::kMemory ? "an Exporter's memory"
                                                                : "a tensor"));
  }
  text.copy(ticket.server.data(), ticket.server.size(), 1);
  text.copy(ticket.offer.data(), ticket.offer.size(), 1 + ticket.server.size());
  return ticket;
}

}  // namespace

struct DescriptorServer::Request {
  Key offer{};
  uint64_t first_item = 0;
};

struct DescriptorServer::Reply {
  absl::StatusCode code = absl::StatusCode::kOk;
  std::array<char, 252> error{};
  // The offer's items from the request's first on. Those of this batch come with their descriptors.
  uint64_t items_left = 0;
  std::array<uint64_t, kItemsPerBatch> item_bytes{};
};

bool IsTicket(absl::string_view text) { return absl::StartsWith(text, kTicketPrefix); }

absl::StatusOr<Item> NewFileItem(uint64_t zero_bytes, absl::string_view contents) {
  Item item{FileDescriptor(memfd_create("sluice", MFD_CLOEXEC)), zero_bytes + contents.size()};
  const int file = item.file.number();
  if (file < 0 || ftruncate(file, static_cast<off_t>(item.bytes)) != 0 ||
      pwrite(file, contents.data(), contents.size(), static_cast<off_t>(zero_bytes)) !=
          static_cast<ssize_t>(contents.size())) {
    return absl::ErrnoToStatus(errno, "cannot write a file in memory");
  }
  return item;
}

DescriptorServer::Offer::~Offer() {
  if (InForkedChild()) return;
  // What the supplier keeps is dropped after the lock.
  Published withdrawn;
  const MutexLock lock(server_->mutex_);
  withdrawn = std::move(server_->published_.extract(key_).mapped());
}

absl::StatusOr<std::shared_ptr<DescriptorServer>> DescriptorServer::Start(
    std::vector<uid_t> other_users) {
  SLUICE_ASSIGN_OR_RETURN(const Key name, NewKey());
  SLUICE_ASSIGN_OR_RETURN(FileDescriptor listener, NewSocket());
  if (!WithAddress(bind, listener, name) || listen(listener.number(), SOMAXCONN) != 0) {
    return absl::ErrnoToStatus(errno, "cannot listen on a Unix socket");
  }
  WatchForFork();
  return ShareUnlessForked<DescriptorServer>(name, std::move(listener), std::move(other_users));
}

DescriptorServer::~DescriptorServer() {
  shutdown(listener_.number(), SHUT_RDWR);
  thread_.join();
}

absl::StatusOr<std::shared_ptr<DescriptorServer::Offer>> DescriptorServer::Publish(
    TicketKind kind, size_t items, Supplier supplier) {
  SLUICE_ASSIGN_OR_RETURN(const Key key, NewKey());
  const MutexLock lock(mutex_);
  published_[key] = {items, std::move(supplier)};
  return std::shared_ptr<Offer>(
      new Offer(shared_from_this(), key,
                absl::StrCat(kTicketPrefix, kTicketVersion, std::string(1, static_cast<char>(kind)),
                             TextOf(name_), TextOf(key), absl::Hex(geteuid(), absl::kZeroPad8))));
}

void DescriptorServer::Serve() {
  for (;;) {
    const FileDescriptor client(accept4(listener_.number(), nullptr, nullptr, SOCK_CLOEXEC));
    if (client.is_open()) {
      Answer(client);
    } else if (errno == EINVAL || errno == EBADF) {
      return;  // It has been shut down.
    } else {
      // The process may be out of descriptors for now.
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  }
}

void DescriptorServer::Answer(const FileDescriptor& client) {
  const std::optional<uid_t> user = UserAt(client);
  if (user != geteuid() && !absl::c_linear_search(other_users_, user)) return;
  SetPatience(client, kServersPatience);
  Request request;
  if (std::vector<FileDescriptor> unwanted; !Receive(client, request, unwanted)) return;
  Reply reply;
  std::vector<FileDescriptor> files;
  if (const absl::Status status = Supply(request, reply, files); !status.ok()) {
    files.clear();
    reply.code = status.code();
    status.message().copy(reply.error.data(), reply.error.size() - 1);
  }
  Send(client, reply, files);
}

absl::Status DescriptorServer::Supply(const Request& request, Reply& reply,
                                      std::vector<FileDescriptor>& files) {
  const MutexLock lock(mutex_);
  const auto offer = published_.find(request.offer);
  if (offer == published_.end() || request.first_item >= offer->second.items) {
    return absl::NotFoundError("it has withdrawn the ticket, or freed that memory");
  }
  reply.items_left = offer->second.items - request.first_item;
  for (size_t i = 0; i < std::min(kItemsPerBatch, reply.items_left); ++i) {
    SLUICE_ASSIGN_OR_RETURN(Item item, offer->second.supplier(request.first_item + i));
    files.push_back(std::move(item.file));
    reply.item_bytes[i] = item.bytes;
  }
  return absl::OkStatus();
}

namespace {

absl::Status FetchBatch(const Ticket& ticket, uint64_t first_item, DescriptorServer::Reply& reply,
                        std::vector<FileDescriptor>& files) {
  SLUICE_ASSIGN_OR_RETURN(const FileDescriptor connection, NewSocket());
  SetPatience(connection, kClientsPatience);
  // Once the owner has gone, anybody can listen under its name.
  if (!WithAddress(connect, connection, ticket.server) || UserAt(connection) != ticket.owner) {
    return absl::UnavailableError("the owner has exited, or is in another network namespace");
  }
  if (!Send(connection, DescriptorServer::Request{ticket.offer, first_item}, {}) ||
      !Receive(connection, reply, files)) {
    // A server hangs up on a user who is not allowed, so that none can hold it up.
    if (ticket.owner != geteuid()) {
      return absl::PermissionDeniedError(absl::StrCat("the owner is user ", ticket.owner,
                                                      ", and has not allowed user ", geteuid()));
    }
    return absl::UnavailableError("the owner has exited, or does not answer");
  }
  if (reply.code != absl::StatusCode::kOk) {
    reply.error.back() = '\0';
    return absl::Status(reply.code, absl::StrCat("the owner refuses: ", reply.error.data()));
  }
  if (files.empty() || files.size() != std::min(kItemsPerBatch, reply.items_left)) {
    return absl::ResourceExhaustedError(
        absl::StrCat("it needs room for ", kItemsPerBatch,
                     " more open files. Close some, or raise `ulimit -n`"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status FetchItems(absl::string_view ticket, TicketKind kind,
                        absl::FunctionRef<absl::Status(Item)> take) {
  SLUICE_ASSIGN_OR_RETURN(const Ticket parsed, ParseTicket(ticket, kind));
  for (uint64_t taken = 0;;) {
    DescriptorServer::Reply reply;
    std::vector<FileDescriptor> files;
    SLUICE_RETURN_IF_ERROR(FetchBatch(parsed, taken, reply, files));
    for (size_t i = 0; i < files.size(); ++i, ++taken) {
      SLUICE_RETURN_IF_ERROR(take({std::move(files[i]), reply.item_bytes[i]}));
    }
    if (reply.items_left == files.size()) return absl::OkStatus();
  }
}

}  // namespace sluice::internal
