#include "common_runtime/sharing/page_exchange.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/executor.h"
#include "stream_executor/file_descriptor.h"
#include "stream_executor/host/host_platform.h"
#include "stream_executor/platform.h"
#include "stream_executor/testing/status_matchers.h"
#include "stream_executor/virtual_memory.h"

namespace sluice::internal {
namespace {

constexpr uint64_t kPage = 2 << 20;

VirtualMemory& MemoryOf(Platform& platform) {
  return *platform.GetExecutor(0).value()->GetVirtualMemory().value();
}

// Each page starts with its index.
class Owner {
 public:
  explicit Owner(int count) : address_(static_cast<char*>(memory.Reserve(count * kPage).value())) {
    for (int i = 0; i < count; ++i) pages.push_back(memory.CreateExportablePage(kPage).value());
    EXPECT_OK(memory.Map(address_, pages));
    for (int i = 0; i < count; ++i) (*this)[i] = static_cast<char>(i);
    offer = server->Publish(memory, pages).value();
  }

  char& operator[](int page) { return address_[page * kPage]; }

  const std::unique_ptr<Platform> platform = host::CreatePlatform();
  VirtualMemory& memory = MemoryOf(*platform);
  std::vector<PhysicalPage> pages;
  std::unique_ptr<PageServer> server = PageServer::Start().value();
  std::shared_ptr<PageServer::Offer> offer;

 private:
  char* const address_;
};

class PageExchangeTest : public testing::Test {
 protected:
  absl::Status Fetch(const std::string& ticket) {
    return ImportedPages::Fetch(ticket, memory_).status();
  }

  const std::unique_ptr<Platform> platform_ = host::CreatePlatform();
  VirtualMemory& memory_ = MemoryOf(*platform_);
};

TEST_F(PageExchangeTest, SeveralBatchesArriveInOrderAndAreTheSameMemory) {
  Owner owner(130);
  ASSERT_OK_AND_ASSIGN(const auto pages, ImportedPages::Fetch(owner.offer->ticket(), memory_));
  ASSERT_EQ(pages->bytes(), 130 * kPage);
  auto* const bytes = static_cast<char*>(pages->address());
  for (int i = 0; i < 130; ++i) EXPECT_EQ(bytes[i * kPage], static_cast<char>(i));
  bytes[129 * kPage] = 5;
  EXPECT_EQ(owner[129], 5);
}

TEST_F(PageExchangeTest, PagesOutliveAnOwnerThatIsKilled) {
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  const FileDescriptor reader(ends[0]);
  const FileDescriptor writer(ends[1]);
  const pid_t child = fork();
  if (child == 0) {
    internal::in_forked_child = false;  // It uses nothing of its parent's.
    const Owner owner(2);
    const std::string ticket = owner.offer->ticket();
    if (write(writer.number(), ticket.data(), ticket.size()) > 0) pause();
    std::_Exit(1);
  }
  std::string ticket(256, '\0');
  ticket.resize(read(reader.number(), ticket.data(), ticket.size()));
  const auto pages = ImportedPages::Fetch(ticket, memory_);
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
  ASSERT_OK(pages);
  EXPECT_EQ(static_cast<char*>((*pages)->address())[kPage], 1);
  EXPECT_ERROR(Fetch(ticket), kUnavailable, "has exited");
}

TEST_F(PageExchangeTest, ABadTicketIsNamed) {
  Owner owner(1);
  const std::string ticket = owner.offer->ticket();
  EXPECT_TRUE(IsPageTicket(ticket.substr(0, 20)));
  EXPECT_FALSE(IsPageTicket("other"));
  for (const std::string& damaged : {ticket.substr(0, 20), ticket + "0", std::string()}) {
    EXPECT_ERROR(Fetch(damaged), kInvalidArgument, "cut off");
  }
  EXPECT_ERROR(Fetch(ticket.substr(0, ticket.size() - 1) + "x"), kNotFound, "freed");
  EXPECT_OK(Fetch(ticket));
  owner.offer.reset();
  EXPECT_ERROR(Fetch(ticket), kNotFound, "freed");
}

TEST_F(PageExchangeTest, TheSamePagesHaveOneTicketWhileTheyAreOffered) {
  Owner owner(2);
  const std::string ticket = owner.offer->ticket();
  EXPECT_EQ(owner.server->Publish(owner.memory, owner.pages).value()->ticket(), ticket);
  EXPECT_NE(owner.server->Publish(owner.memory, {owner.pages[0]}).value()->ticket(), ticket);
  EXPECT_OK(Fetch(ticket));
  owner.offer.reset();
  EXPECT_NE(owner.server->Publish(owner.memory, owner.pages).value()->ticket(), ticket);
}

TEST_F(PageExchangeTest, TheOwnerHearsOfAPageThatCannotBeExported) {
  const Owner owner(1);
  EXPECT_ERROR(owner.server->Publish(owner.memory, {owner.memory.CreatePage(kPage).value()}),
               kInvalidArgument, "not created exportable");
}

TEST_F(PageExchangeTest, ALackOfDescriptorsIsAnErrorAndTheNextFetchWorks) {
  const Owner owner(64);
  rlimit usual{};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &usual), 0);
  const rlimit low{static_cast<rlim_t>(FileDescriptor(dup(0)).number() + 16), usual.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &low), 0);
  const absl::Status status = Fetch(owner.offer->ticket());
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &usual), 0);
  EXPECT_ERROR(status, kResourceExhausted, "open files");
  EXPECT_OK(Fetch(owner.offer->ticket()));
}

}  // namespace
}  // namespace sluice::internal
