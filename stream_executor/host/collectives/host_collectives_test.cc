#include "stream_executor/host/collectives/host_collectives.h"

#include <cstdint>
#include <future>
#include <limits>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/collectives.h"
#include "stream_executor/collectives_options.h"
#include "stream_executor/host/host_platform.h"
#include "stream_executor/platform.h"
#include "stream_executor/testing/collective_values.h"
#include "stream_executor/testing/collectives_fixture.h"
#include "stream_executor/testing/every_wait.h"
#include "stream_executor/testing/gate.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::test {
namespace {

using testing::Each;

class HostCollectivesTest : public CollectivesTest {
 protected:
  void SetUp() override { ASSERT_OK(host::RegisterCollectives(*platform_)); }
  void TearDown() override { ranks_.clear(); }

  void Start(int rank_count, absl::Duration timeout = absl::Seconds(20)) {
    Join(*platform_, rank_count, timeout);
  }

  absl::Status Create(const CommunicatorOptions& options) {
    return Communicator::Create(**platform_->GetExecutor(0), options).status();
  }
  std::string NewId() { return *Communicator::CreateId(**platform_->GetExecutor(0)); }

  // Every rank gets the same error, and no data has moved.
  void ExpectMismatch(const char* text) {
    for (const Rank& rank : ranks_) {
      EXPECT_ERROR(rank.Synchronize(), kInvalidArgument, text);
      EXPECT_THAT(rank.Download(), Each(rank.comm->rank() + 1));
    }
  }

  const std::unique_ptr<Platform> platform_ = host::CreatePlatform({.device_count = 3});
};

TEST_F(HostCollectivesTest, GivesTheRightValuesOnOneTwoAndThreeRanks) {
  for (const int rank_count : {1, 2, 3}) {
    Start(rank_count, rank_count == 2 ? absl::InfiniteDuration() : absl::Seconds(20));
    OnEveryRank([&](int i) {
      ExpectRightValuesOfEveryOperation(*ranks_[i].comm, *ranks_[i].stream, 1003);
      ExpectRightValuesOfEveryReduction(*ranks_[i].comm, *ranks_[i].stream);
    });
  }
}

TEST_F(HostCollectivesTest, IntegerSumsWrapAround) {
  Start(2);
  for (const Rank& rank : ranks_) {
    const auto integers = *rank.data.As<int32_t>();
    ASSERT_OK(rank.stream->Fill(integers, std::numeric_limits<int32_t>::max()));
    ASSERT_OK(rank.comm->AllReduce(*rank.stream, integers, integers));
  }
  std::vector<int32_t> sums(4);
  ASSERT_OK(ranks_[0].stream->CopyToHost(*ranks_[0].data.As<int32_t>(), absl::MakeSpan(sums)));
  EXPECT_THAT(sums, Each(-2));
}

TEST_F(HostCollectivesTest, RegisteringAgainKeepsEarlierIds) {
  const std::string id = NewId();
  ASSERT_OK(host::RegisterCollectives(*platform_));
  EXPECT_OK(Create({.id = id}));
}

TEST_F(HostCollectivesTest, AnIdServesOneGroup) {
  const std::string id = NewId();
  ASSERT_OK(Create({.id = id}));
  EXPECT_ERROR(Create({.id = id}), kInvalidArgument, "`id` has been used already");
  EXPECT_ERROR(Create({}), kInvalidArgument, "is not from CreateId");
}

TEST_F(HostCollectivesTest, ARankThatNeverJoinsTimesOut) {
  EXPECT_ERROR(Create({.id = NewId(), .rank_count = 2, .join_timeout = kShort}), kDeadlineExceeded,
               "cannot join as rank 0 of 2: only 1 of 2 ranks joined");
}

TEST_F(HostCollectivesTest, RanksThatDisagreeAboutTheGroupBothFail) {
  auto expect_error = [&](int rank, int rank_count, const char* text) {
    const std::string id = NewId();
    auto other = std::async(std::launch::async, [&] { return Create({id, 0, 2}); });
    EXPECT_ERROR(Create({id, rank, rank_count}), kInvalidArgument, text);
    EXPECT_ERROR(other.get(), kInvalidArgument, text);
  };
  expect_error(0, 2, "rank 0 joined twice");
  expect_error(1, 3, "the ranks disagree on `rank_count`");
}

TEST_F(HostCollectivesTest, DifferentReductionsAreAMismatch) {
  Start(2);
  ASSERT_OK(ranks_[0].AllReduce());
  const Rank& odd = ranks_[1];
  ASSERT_OK(odd.comm->AllReduce(*odd.stream, odd.data, odd.data, Reduction::kMax));
  ExpectMismatch(
      "rank 0 is in AllReduce(sum, f32, 16 bytes); rank 1 is in AllReduce(max, f32, 16 bytes)");
}

TEST_F(HostCollectivesTest, DifferentTypesSizesAndOperationsAreMismatches) {
  auto expect_mismatch = [&](const char* text, auto call) {
    Start(2);
    ASSERT_OK(ranks_[0].AllReduce());
    ASSERT_OK(call(*ranks_[1].comm, *ranks_[1].stream, ranks_[1].data.view()));
    ExpectMismatch(text);
  };
  using View = DeviceMemory<float>;
  expect_mismatch("AllReduce(sum, i32, 16 bytes)", [](Communicator& comm, Stream& on, View data) {
    return comm.AllReduce(on, *data.As<int32_t>(), *data.As<int32_t>());
  });
  expect_mismatch("AllReduce(sum, f32, 8 bytes)", [](Communicator& comm, Stream& on, View data) {
    return comm.AllReduce(on, *data.Slice(0, 2), *data.Slice(0, 2));
  });
  expect_mismatch("AllGather(8 bytes)", [](Communicator& comm, Stream& on, View data) {
    return comm.AllGather(on, *data.Slice(2, 2), data);
  });
  expect_mismatch("Receive(16 bytes from rank 0)", [](Communicator& comm, Stream& on, View data) {
    return comm.Receive(on, data, 0);
  });
}

TEST_F(HostCollectivesTest, DifferentRootsAreAMismatch) {
  Start(2);
  for (const Rank& rank : ranks_) {
    ASSERT_OK(rank.comm->Broadcast(*rank.stream, rank.data, rank.comm->rank()));
  }
  ExpectMismatch("Broadcast(16 bytes from rank 1)");
}

TEST_F(HostCollectivesTest, TwoRanksThatBothSendFirstAreAMismatch) {
  Start(2);
  for (const Rank& rank : ranks_) {
    ASSERT_OK(rank.comm->Send(*rank.stream, rank.data, 1 - rank.comm->rank()));
  }
  ExpectMismatch("rank 0 is in Send(16 bytes to rank 1); rank 1 is in Send(16 bytes to rank 0)");
}

TEST_F(HostCollectivesTest, AReceiveOfAnotherSizeIsAMismatch) {
  Start(3);
  ASSERT_OK(ranks_[0].comm->Send(*ranks_[0].stream, ranks_[0].data, 1));
  ASSERT_OK(ranks_[1].comm->Receive(*ranks_[1].stream, *ranks_[1].data.Slice(0, 1), 0));
  ExpectMismatch("rank 1 is in Receive(4 bytes from rank 0); rank 2 has not arrived");
}

TEST_F(HostCollectivesTest, ASilentPeerTimesOutAndTheStreamGoesOn) {
  Start(2, kShort);
  const absl::Time start = absl::Now();
  ASSERT_OK(ranks_[0].AllReduce());
  EXPECT_ERROR(ranks_[0].stream->Synchronize(), kDeadlineExceeded, "rank 1 has not arrived");
  EXPECT_GE(absl::Now() - start, kShort);
  EXPECT_ERROR(ranks_[0].comm->status(), kDeadlineExceeded, "rank 1 has not arrived");
  EXPECT_ERROR(ranks_[0].AllReduce(), kDeadlineExceeded, "operation timeout of 50ms");
  EXPECT_ERROR(ranks_[1].AllReduce(), kDeadlineExceeded, "rank 1 of 2 has failed");
}

TEST_F(HostCollectivesTest, EveryWaitGivesATimeoutUntilThereAreNewCommunicators) {
  Start(2, kShort);
  ASSERT_OK(ranks_[0].AllReduce());
  ExpectEveryWaitToGive(*ranks_[0].stream, absl::StatusCode::kDeadlineExceeded);
  Rejoin(absl::Seconds(20));
  for (const Rank& rank : ranks_) {
    ASSERT_OK(rank.stream->Fill(rank.data, 2));
    ASSERT_OK(rank.stream->Synchronize());
  }
  for (const Rank& rank : ranks_) ASSERT_OK(rank.AllReduce());
  ExpectEveryWaitToGive(*ranks_[0].stream, absl::StatusCode::kOk);
  EXPECT_THAT(ranks_[0].Download(), Each(4));
}

TEST_F(HostCollectivesTest, TheStreamReportsForADestroyedCommunicator) {
  Start(2);
  ASSERT_OK(ranks_[0].AllReduce());
  for (Rank& rank : ranks_) rank.comm.reset();
  ExpectEveryWaitToGive(*ranks_[0].stream, absl::StatusCode::kUnavailable);
  EXPECT_ERROR(ranks_[0].stream->SynchronizeAndClearError(), kUnavailable, "rank 1 has left");
  ExpectEveryWaitToGive(*ranks_[0].stream, absl::StatusCode::kOk);
}

TEST_F(HostCollectivesTest, ASendThatHasFinishedOutlivesTheEndOfItsRank) {
  Start(2);
  ASSERT_OK(ranks_[0].comm->Send(*ranks_[0].stream, ranks_[0].data, 1));
  ASSERT_OK(ranks_[1].comm->Receive(*ranks_[1].stream, ranks_[1].data, 0));
  ASSERT_OK(ranks_[0].Synchronize());
  ranks_[0].comm->Abort();
  ranks_[0].comm.reset();
  EXPECT_THAT(ranks_[1].Download(), Each(1));
}

TEST_F(HostCollectivesTest, EarlierWorkDoesNotCountAgainstTheTimeout) {
  Start(2, kShort);
  Gate gate(*ranks_[0].stream);
  ASSERT_OK(ranks_[0].AllReduce());
  ASSERT_OK(ranks_[1].comm->status());
  absl::SleepFor(3 * kShort);
  EXPECT_OK(ranks_[0].comm->status());
  gate.Open();
  EXPECT_ERROR(ranks_[0].Synchronize(), kDeadlineExceeded, "AllReduce");
}

TEST_F(HostCollectivesTest, OperationsOnDifferentStreamsRunInTheOrderOfTheCalls) {
  Start(2);
  ASSERT_OK_AND_ASSIGN(const auto second, ranks_[0].executor->CreateStream());
  Gate gate(*ranks_[0].stream);
  ASSERT_OK(ranks_[0].AllReduce());
  ASSERT_OK(ranks_[0].comm->Broadcast(*second, ranks_[0].data, 0));
  ASSERT_OK(ranks_[1].AllReduce());
  ASSERT_OK(ranks_[1].comm->Broadcast(*ranks_[1].stream, ranks_[1].data, 0));
  absl::SleepFor(kShort);
  gate.Open();
  EXPECT_OK(ranks_[1].Synchronize());
  EXPECT_THAT(ranks_[1].Download(), Each(3));
}

TEST_F(HostCollectivesTest, ADestroyedPeerIsUnavailableOnlyToThoseWhoNeedIt) {
  Start(3);
  ranks_[2].comm.reset();
  ASSERT_OK(ranks_[0].comm->Send(*ranks_[0].stream, ranks_[0].data, 1));
  ASSERT_OK(ranks_[1].comm->Receive(*ranks_[1].stream, ranks_[1].data, 0));
  EXPECT_OK(ranks_[1].Synchronize());
  ASSERT_OK(ranks_[0].AllReduce());
  EXPECT_ERROR(ranks_[0].Synchronize(), kUnavailable, "rank 2 has left");
}

TEST_F(HostCollectivesTest, AbortEndsPendingOperations) {
  Start(2, absl::InfiniteDuration());
  ASSERT_OK(ranks_[0].AllReduce());
  ASSERT_OK(ranks_[0].AllReduce());
  ranks_[0].comm->Abort();
  EXPECT_ERROR(ranks_[0].Synchronize(), kAborted, "rank 0 called Abort");
}

TEST_F(HostCollectivesTest, PendingWorkOutlivesACommunicatorDestroyedInACallback) {
  Start(2);
  ASSERT_OK(ranks_[0].AllReduce());
  ASSERT_OK_AND_ASSIGN(const auto second, ranks_[0].executor->CreateStream());
  ASSERT_OK(second->AddCallback([comm = std::move(ranks_[0].comm)](const absl::Status&) {}));
  ASSERT_OK(second->Synchronize());
  ASSERT_OK(ranks_[1].AllReduce());
  EXPECT_OK(ranks_[1].Synchronize());
  EXPECT_THAT(ranks_[0].Download(), Each(3));
}

}  // namespace
}  // namespace sluice::test
