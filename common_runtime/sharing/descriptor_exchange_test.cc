#include "common_runtime/sharing/descriptor_exchange.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstddef>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/base/read_file.h"
#include "stream_executor/file_descriptor.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::internal {
namespace {

// Each item holds its index.
std::shared_ptr<DescriptorServer::Offer> Offer(size_t items, std::vector<uid_t> other_users = {}) {
  return DescriptorServer::Start(std::move(other_users))
      .value()
      ->Publish(TicketKind::kMemory, items,
                [](size_t index) { return NewFileItem(0, absl::StrCat(index)); })
      .value();
}

absl::StatusOr<std::vector<std::string>> Fetch(const std::string& ticket) {
  std::vector<std::string> texts;
  SLUICE_RETURN_IF_ERROR(FetchItems(ticket, TicketKind::kMemory, [&](const Item& item) {
    return ReadAt(item.file.number(), 0, texts.emplace_back(item.bytes, '\0').data(), item.bytes);
  }));
  return texts;
}

TEST(DescriptorExchangeTest, SeveralBatchesArriveInOrder) {
  ASSERT_OK_AND_ASSIGN(const auto texts, Fetch(Offer(130)->ticket()));
  ASSERT_EQ(texts.size(), 130);
  for (size_t i = 0; i < texts.size(); ++i) EXPECT_EQ(texts[i], absl::StrCat(i));
}

TEST(DescriptorExchangeTest, ABadTicketIsNamed) {
  const auto offer = Offer(1);
  const std::string& ticket = offer->ticket();
  EXPECT_TRUE(IsTicket(ticket.substr(0, 20)));
  EXPECT_FALSE(IsTicket("other"));
  for (size_t length = 0; length < ticket.size(); ++length) {
    EXPECT_ERROR(Fetch(ticket.substr(0, length)), kInvalidArgument, "cut off");
  }
  EXPECT_ERROR(Fetch(ticket + "0"), kInvalidArgument, "cut off");
  EXPECT_ERROR(Fetch(std::string(ticket).replace(ticket.size() - 9, 1, "x")), kNotFound,
               "withdrawn");
  EXPECT_OK(Fetch(" " + ticket + "\r\n"));
}

TEST(DescriptorExchangeTest, TheImporterHearsWhyTheOwnerRefuses) {
  ASSERT_OK_AND_ASSIGN(const auto offer, DescriptorServer::Start().value()->Publish(
                                             TicketKind::kMemory, 1, [](size_t) {
                                               return absl::DataLossError(std::string(1000, 'x'));
                                             }));
  EXPECT_ERROR(Fetch(offer->ticket()), kDataLoss, "the owner refuses: xxx");
}

TEST(DescriptorExchangeTest, ALackOfDescriptorsIsAnErrorAndTheNextFetchWorks) {
  const auto offer = Offer(64);
  rlimit usual{};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &usual), 0);
  const rlimit low{static_cast<rlim_t>(FileDescriptor(dup(0)).number() + 16), usual.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &low), 0);
  const absl::Status status = Fetch(offer->ticket()).status();
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &usual), 0);
  EXPECT_ERROR(status, kResourceExhausted, "open files");
  EXPECT_OK(Fetch(offer->ticket()));
}

TEST(DescriptorExchangeTest, AnotherUserIsRefusedUnlessTheOwnerAllowsIt) {
  constexpr uid_t kNobody = 65534;
  constexpr int kCannotChangeUser = 100;
  auto fetch_as_nobody = [](const std::string& ticket) {
    const pid_t child = fork();
    if (child == 0) {
      _exit(seteuid(kNobody) == 0 ? Fetch(ticket).status().raw_code() : kCannotChangeUser);
    }
    int status = 0;
    waitpid(child, &status, 0);
    return WEXITSTATUS(status);
  };
  const int code = fetch_as_nobody(Offer(1)->ticket());
  if (code == kCannotChangeUser || geteuid() == kNobody) GTEST_SKIP() << "it needs to be root";
  EXPECT_EQ(code, static_cast<int>(absl::StatusCode::kPermissionDenied));
  EXPECT_EQ(fetch_as_nobody(Offer(1, {kNobody})->ticket()), 0);
}

}  // namespace
}  // namespace sluice::internal
