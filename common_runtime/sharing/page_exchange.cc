#include "common_runtime/sharing/page_exchange.h"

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
#include <string>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/memory/memory.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "absl/strings/strip.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/file_descriptor.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/virtual_memory.h"

namespace sluice::internal {
namespace {

using Key = PageServer::Key;

// A ticket is these two, the server's key and the offer's.
constexpr absl::string_view kTicketPrefix = "sluice-pages-";
constexpr absl::string_view kTicketVersion = "1:";

// Each connection has one request and one reply, so a client cannot make descriptors pile up.
constexpr size_t kPagesPerBatch = 64;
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

bool IsSameUser(const FileDescriptor& socket) {
  ucred peer{};
  socklen_t bytes = sizeof peer;
  return getsockopt(socket.number(), SOL_SOCKET, SO_PEERCRED, &peer, &bytes) == 0 &&
         peer.uid == geteuid();
}

// A message's header, with room for a batch of descriptors.
struct Envelope {
  Envelope(void* message, size_t bytes) : body{message, bytes} {}

  iovec body;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kPagesPerBatch * sizeof(int))> control{};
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

}  // namespace

struct PageServer::Request {
  Key offer{};
  uint64_t first_page = 0;
};

struct PageServer::Reply {
  absl::StatusCode code = absl::StatusCode::kOk;
  std::array<char, 252> error{};
  // The offer's pages from the request's first on. Those of this batch come with their descriptors.
  uint64_t pages_left = 0;
  std::array<uint64_t, kPagesPerBatch> page_bytes{};
};

bool IsPageTicket(absl::string_view text) { return absl::StartsWith(text, kTicketPrefix); }

PageServer::Offer::~Offer() {
  if (InForkedChild()) return;
  const MutexLock lock(server_.mutex_);
  server_.published_.erase(key_);
  // A later offer may have taken this one's place already.
  const auto entry = server_.offers_.find(identity_);
  if (entry != server_.offers_.end() && entry->second.expired()) server_.offers_.erase(entry);
}

std::string PageServer::Offer::ticket() const {
  return absl::StrCat(kTicketPrefix, kTicketVersion, TextOf(server_.name_), TextOf(key_));
}

absl::StatusOr<std::unique_ptr<PageServer>> PageServer::Start() {
  SLUICE_ASSIGN_OR_RETURN(const Key name, NewKey());
  SLUICE_ASSIGN_OR_RETURN(FileDescriptor listener, NewSocket());
  if (!WithAddress(bind, listener, name) || listen(listener.number(), SOMAXCONN) != 0) {
    return absl::ErrnoToStatus(errno, "cannot listen on a Unix socket");
  }
  return absl::WrapUnique(new PageServer(name, std::move(listener)));
}

PageServer::~PageServer() {
  shutdown(listener_.number(), SHUT_RDWR);
  thread_.join();
}

absl::StatusOr<std::shared_ptr<PageServer::Offer>> PageServer::Publish(
    VirtualMemory& memory, std::vector<PhysicalPage> pages) {
  Identity identity{&memory, {}};
  for (const PhysicalPage page : pages) identity.second.push_back(page.handle);
  const MutexLock lock(mutex_);
  if (const auto known = offers_.find(identity); known != offers_.end()) {
    if (std::shared_ptr<Offer> offer = known->second.lock()) return offer;
  }
  // The owner is the one who can do something about a refusal.
  SLUICE_RETURN_IF_ERROR(memory.ExportPage(pages.front()).status());
  SLUICE_ASSIGN_OR_RETURN(const Key key, NewKey());
  published_[key] = {&memory, std::move(pages)};
  std::shared_ptr<Offer> offer(new Offer(*this, key, identity));
  offers_[std::move(identity)] = offer;
  return offer;
}

void PageServer::Serve() {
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

void PageServer::Answer(const FileDescriptor& client) {
  if (!IsSameUser(client)) return;
  SetPatience(client, kServersPatience);
  Request request;
  if (std::vector<FileDescriptor> unwanted; !Receive(client, request, unwanted)) return;
  Reply reply;
  std::vector<FileDescriptor> files;
  if (const absl::Status status = Export(request, reply, files); !status.ok()) {
    files.clear();
    reply.code = status.code();
    status.message().copy(reply.error.data(), reply.error.size() - 1);
  }
  Send(client, reply, files);
}

absl::Status PageServer::Export(const Request& request, Reply& reply,
                                std::vector<FileDescriptor>& files) {
  const MutexLock lock(mutex_);
  const auto offer = published_.find(request.offer);
  if (offer == published_.end() || request.first_page >= offer->second.pages.size()) {
    return absl::NotFoundError("it has freed that memory");
  }
  const auto& [memory, pages] = offer->second;
  reply.pages_left = pages.size() - request.first_page;
  for (size_t i = 0; i < std::min(kPagesPerBatch, reply.pages_left); ++i) {
    const PhysicalPage page = pages[request.first_page + i];
    SLUICE_ASSIGN_OR_RETURN(FileDescriptor file, memory->ExportPage(page));
    files.push_back(std::move(file));
    reply.page_bytes[i] = page.bytes;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<ImportedPages>> ImportedPages::Fetch(absl::string_view ticket,
                                                                    VirtualMemory& memory) {
  Key server{};
  Key offer{};
  if (!absl::ConsumePrefix(&ticket, kTicketPrefix) ||
      !absl::ConsumePrefix(&ticket, kTicketVersion) ||
      ticket.size() != server.size() + offer.size()) {
    return absl::InvalidArgumentError(
        "the handle is cut off, or is not from this version of Sluice");
  }
  ticket.copy(server.data(), server.size());
  ticket.copy(offer.data(), offer.size(), server.size());

  auto imported = absl::WrapUnique(new ImportedPages(memory));
  for (bool has_more = true; has_more;) {
    SLUICE_ASSIGN_OR_RETURN(has_more, imported->FetchBatch(server, offer));
  }
  SLUICE_ASSIGN_OR_RETURN(imported->address_, memory.Reserve(imported->bytes_));
  SLUICE_RETURN_IF_ERROR(memory.Map(imported->address_, imported->pages_));
  imported->is_mapped_ = true;
  return imported;
}

absl::StatusOr<bool> ImportedPages::FetchBatch(const Key& server, const Key& offer) {
  SLUICE_ASSIGN_OR_RETURN(const FileDescriptor connection, NewSocket());
  SetPatience(connection, kClientsPatience);
  if (!WithAddress(connect, connection, server)) {
    return absl::UnavailableError(
        "the process that owns the memory has exited, or is in another network namespace");
  }
  if (!IsSameUser(connection)) {
    return absl::PermissionDeniedError("the process that owns the memory is another user's");
  }
  PageServer::Reply reply;
  std::vector<FileDescriptor> files;
  if (!Send(connection, PageServer::Request{offer, pages_.size()}, {}) ||
      !Receive(connection, reply, files)) {
    return absl::UnavailableError(
        "the process that owns the memory has exited, or does not answer");
  }
  if (reply.code != absl::StatusCode::kOk) {
    reply.error.back() = '\0';
    return absl::Status(
        reply.code, absl::StrCat("the process that owns the memory refuses: ", reply.error.data()));
  }
  if (files.size() != std::min(kPagesPerBatch, reply.pages_left)) {
    return absl::ResourceExhaustedError(
        absl::StrCat("taking pages needs room for ", kPagesPerBatch,
                     " more open files. Close some, or raise `ulimit -n`"));
  }
  for (size_t i = 0; i < files.size(); ++i) {
    SLUICE_ASSIGN_OR_RETURN(const PhysicalPage page,
                            memory_.ImportPage(files[i], reply.page_bytes[i]));
    pages_.push_back(page);
    bytes_ += page.bytes;
  }
  return reply.pages_left > files.size();
}

ImportedPages::~ImportedPages() {
  if (InForkedChild()) return;
  absl::Status status = is_mapped_ ? memory_.Unmap(address_, bytes_) : absl::OkStatus();
  for (const PhysicalPage page : pages_) {
    if (status.ok()) LogIfError("Releasing another process's page", memory_.ReleasePage(page));
  }
  if (address_ != nullptr) status.Update(memory_.Unreserve(address_, bytes_));
  LogIfError("Unmapping another process's pages", status);
}

}  // namespace sluice::internal
