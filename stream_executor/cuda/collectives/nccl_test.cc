// The NCCL plugin's own logic, over a fake NCCL on the fake driver.

#include "stream_executor/cuda/collectives/nccl.h"

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_format.h"
#include "absl/strings/string_view.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "cuda.h"
#include "cudaTypedefs.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/collectives.h"
#include "stream_executor/collectives_options.h"
#include "stream_executor/cuda/activation.h"
#include "stream_executor/cuda/collectives/fake_nccl.h"
#include "stream_executor/cuda/collectives/nccl_abi.h"
#include "stream_executor/cuda/collectives/nccl_library.h"
#include "stream_executor/cuda/collectives/nccl_plugin.h"
#include "stream_executor/cuda/collectives/process_exit.h"
#include "stream_executor/cuda/fake/fake_cuda.h"
#include "stream_executor/cuda/library/toolkit.h"
#include "stream_executor/graph.h"
#include "stream_executor/host/host_platform.h"
#include "stream_executor/testing/collective_values.h"
#include "stream_executor/testing/collectives_fixture.h"
#include "stream_executor/testing/every_wait.h"
#include "stream_executor/testing/reset_context.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::cuda::nccl {
namespace {

using testing::Each;

// A test fails if it misuses or leaks anything of the driver's or of NCCL's.
class NcclTest : public test::CollectivesTest {
 protected:
  void SetUp() override {
    ASSERT_OK_AND_ASSIGN(cuda_, FakeCuda::Create({.device_count = 3}));
    ASSERT_OK_AND_ASSIGN(executor_, cuda_->platform().GetExecutor(0));
    nccl_.emplace(*cuda_);
  }

  void TearDown() override {
    ranks_.clear();
    // With a short timeout, a communicator may still be ending, and the fake needs the driver.
    nccl_.reset();
    EXPECT_OK(cuda_->Finish());
  }

  void Register() {
    ASSERT_OK(RegisterPlugin(cuda_->platform(),
                             [] { return Library::Bind({"the fake", FakeNccl::Find}); }));
  }

  // By default only a failure other than the timeout can end a wait.
  void Start(int rank_count, absl::Duration timeout = absl::InfiniteDuration()) {
    Register();
    Join(cuda_->platform(), rank_count, timeout);
  }

  absl::Status Create(const CommunicatorOptions& options) {
    return Communicator::Create(*executor_, options).status();
  }
  std::string NewId() { return Communicator::CreateId(*executor_).value_or(""); }

  // For what the watchdog does in its own time.
  bool IsSoonCalled(absl::string_view function, int times = 1) {
    const absl::Time limit = absl::Now() + absl::Seconds(10);
    while (nccl_->CallCount(function) < times && absl::Now() < limit) absl::SleepFor(kShort / 10);
    return nccl_->CallCount(function) >= times;
  }

  std::unique_ptr<FakeCuda> cuda_;
  Executor* executor_ = nullptr;
  std::optional<FakeNccl> nccl_;
};

TEST_F(NcclTest, AMissingPluginNamesItsTarget) {
  EXPECT_ERROR(Communicator::CreateId(*executor_), kNotFound, "//stream_executor/cuda/collectives");
}

TEST_F(NcclTest, RegistersOnceAndOnlyOnCuda) {
  EXPECT_OK(RegisterNccl(cuda_->platform()));
  EXPECT_OK(RegisterNccl(cuda_->platform()));
  EXPECT_ERROR(RegisterNccl(*host::CreatePlatform()), kInvalidArgument, "not Host");
}

TEST_F(NcclTest, AMissingLibrarySaysWhatToDo) {
  ASSERT_OK(RegisterPlugin(cuda_->platform(),
                           [] { return OpenToolkitLibrary("NCCL", "libabsent.so.2").status(); }));
  EXPECT_ERROR(Communicator::CreateId(*executor_), kFailedPrecondition, "LD_LIBRARY_PATH");
  EXPECT_ERROR(Create({}), kFailedPrecondition, "libabsent.so.2");
}

TEST_F(NcclTest, AnOldLibraryIsRefused) {
  auto find = [](const char* symbol) {
    return symbol == std::string("ncclCommFinalize") ? nullptr : FakeNccl::Find(symbol);
  };
  EXPECT_ERROR(Library::Bind({"the fake", find}), kFailedPrecondition,
               "2.27 or later, but the fake has no symbol ncclCommFinalize");
  nccl_->SetVersion(22605);
  EXPECT_ERROR(Library::Bind({"the fake", FakeNccl::Find}), kFailedPrecondition, "22605");
}

TEST_F(NcclTest, ADamagedIdIsRefused) {
  Register();
  const std::string id = NewId();
  for (const std::string& bad : {std::string(), id.substr(2), id + "\n", "zz" + id.substr(2)}) {
    EXPECT_ERROR(Create({.id = bad}), kInvalidArgument, "`id` is not from CreateId");
  }
  EXPECT_OK(Create({.id = id}));
}

TEST_F(NcclTest, GivesTheRightValuesOnOneTwoAndThreeRanks) {
  for (const int rank_count : {1, 2, 3}) {
    Start(rank_count, absl::Seconds(20));
    OnEveryRank([&](int i) {
      test::ExpectRightValuesOfEveryOperation(*ranks_[i].comm, *ranks_[i].stream, 1003);
      test::ExpectRightValuesOfEveryReduction(*ranks_[i].comm, *ranks_[i].stream);
    });
  }
  ranks_.clear();
  EXPECT_EQ(nccl_->CallCount("ncclCommDestroy"), 6);
  EXPECT_EQ(nccl_->CallCount("ncclCommAbort"), 0);
}

TEST_F(NcclTest, ARankThatNeverJoinsTimesOut) {
  Register();
  EXPECT_ERROR(Create({.id = NewId(), .rank_count = 2, .join_timeout = kShort}), kDeadlineExceeded,
               "not every rank joined within the join timeout of 50ms");
  EXPECT_EQ(nccl_->CallCount("ncclCommAbort"), 1);
}

TEST_F(NcclTest, AJoinThatFailsGivesNcclsReason) {
  Register();
  nccl_->FailCall("ncclCommInitRankConfig", Result::kUnhandledCudaError);
  EXPECT_ERROR(Create({.id = NewId()}), kInternal, "last warning: the fake was told to fail");
  EXPECT_EQ(nccl_->CallCount("ncclCommAbort"), 0);
  nccl_->FailInBackground(Result::kInvalidUsage);
  EXPECT_ERROR(Create({.id = NewId()}), kInvalidArgument, "cannot join as rank 0 of 1");
  EXPECT_EQ(nccl_->CallCount("ncclCommAbort"), 1);
}

TEST_F(NcclTest, ASilentPeerTimesOutAndTheStreamGoesOn) {
  Start(2, kShort);
  const absl::Time start = absl::Now();
  ASSERT_OK(ranks_[0].AllReduce());
  absl::Status seen_by_later_work;
  ASSERT_OK(ranks_[0].stream->AddCallback(
      [&](const absl::Status&) { seen_by_later_work = ranks_[0].comm->status(); }));
  EXPECT_ERROR(ranks_[0].Synchronize(), kDeadlineExceeded, "AllReduce did not finish");
  EXPECT_GE(absl::Now() - start, kShort);
  EXPECT_ERROR(seen_by_later_work, kDeadlineExceeded, "operation timeout of 50ms");
  EXPECT_ERROR(ranks_[0].AllReduce(), kDeadlineExceeded, "rank 0 of 2 has failed");
  EXPECT_EQ(nccl_->CallCount("ncclAllReduce"), 1);
}

TEST_F(NcclTest, EveryWaitGivesATimeoutUntilThereAreNewCommunicators) {
  Start(2, kShort);
  ASSERT_OK(ranks_[0].AllReduce());
  test::ExpectEveryWaitToGive(*ranks_[0].stream, absl::StatusCode::kDeadlineExceeded);
  Rejoin(absl::Seconds(20));
  for (const Rank& rank : ranks_) {
    ASSERT_OK(rank.stream->Fill(rank.data, 2));
    ASSERT_OK(rank.stream->Synchronize());
  }
  for (const Rank& rank : ranks_) ASSERT_OK(rank.AllReduce());
  test::ExpectEveryWaitToGive(*ranks_[0].stream, absl::StatusCode::kOk);
  EXPECT_THAT(ranks_[0].Download(), Each(4));
}

TEST_F(NcclTest, AnAbortLeavesWorkThatWasSeenToFinishGood) {
  Start(1);
  ASSERT_OK(ranks_[0].AllReduce());
  ASSERT_OK(ranks_[0].stream->Synchronize());
  ranks_[0].comm->Abort();
  test::ExpectEveryWaitToGive(*ranks_[0].stream, absl::StatusCode::kOk);
}

TEST_F(NcclTest, AnAbortLeavesAnEventAfterFinishedWorkGood) {
  Start(1);
  ASSERT_OK_AND_ASSIGN(const auto event, executor_->CreateEvent());
  for (int i = 0; i < 10; ++i) {
    ASSERT_OK(ranks_[0].AllReduce());
    ASSERT_OK(ranks_[0].stream->Record(*event));
    ASSERT_OK(ranks_[0].stream->Now().Wait());
    ranks_[0].comm->Abort();
    EXPECT_OK(event->Synchronize());
    Rejoin(absl::InfiniteDuration());
  }
}

TEST_F(NcclTest, NoEventIsQueriedOnceAWaitHasShownSuccess) {
  Start(1);
  for (int i = 0; i < 10; ++i) {
    ASSERT_OK(ranks_[0].AllReduce());
    ASSERT_OK(i % 2 == 0 ? ranks_[0].stream->Synchronize() : executor_->Synchronize());
    const auto queries = cuda_->CallCount("cuEventQuery");
    // The watchdog looks at whatever it has left before it aborts.
    ranks_[0].comm->Abort();
    ASSERT_TRUE(IsSoonCalled("ncclCommAbort", i + 1));
    EXPECT_EQ(cuda_->CallCount("cuEventQuery"), queries);
    Rejoin(absl::InfiniteDuration());
  }
}

TEST_F(NcclTest, ANativeLaunchDoesNotShiftWhichLaunchSkipsItsTasks) {
  Start(2);
  Stream& stream = *ranks_[0].stream;
  std::atomic<int> runs = 0;
  ASSERT_OK_AND_ASSIGN(const auto graph, Graph::Capture(stream, [&] {
                         return stream.AddHostTask([&runs] { ++runs; });
                       }));
  const ScopedActivation scope(*executor_);
  ASSERT_EQ(cuda_->Find<PFN_cuGraphLaunch_v10000>("cuGraphLaunch", 10000)(
                static_cast<CUgraphExec>(graph->native_handle()),
                static_cast<CUstream>(stream.native_handle())),
            CUDA_SUCCESS);
  ASSERT_OK(stream.Synchronize());
  ASSERT_OK(ranks_[0].AllReduce());
  ASSERT_OK(graph->Launch(stream));
  ranks_[0].comm->Abort();
  EXPECT_ERROR(ranks_[0].Synchronize(), kAborted, "rank 0 called Abort");
  EXPECT_EQ(runs, 1);
  ASSERT_OK(graph->Launch(stream));
  ASSERT_OK(stream.Synchronize());
  EXPECT_EQ(runs, 2);
}

TEST_F(NcclTest, APeerThatNeverConnectsTimesOutInTheCall) {
  Start(2, kShort);
  nccl_->Stall("ncclGroupEnd");
  EXPECT_ERROR(ranks_[0].comm->Send(*ranks_[0].stream, ranks_[0].data, 1), kDeadlineExceeded,
               "Send did not finish");
  EXPECT_ERROR(ranks_[0].stream->Synchronize(), kDeadlineExceeded, "Send did not finish");
  EXPECT_TRUE(IsSoonCalled("ncclCommAbort"));
}

TEST_F(NcclTest, EarlierWorkAndEarlierOperationsDoNotCountAgainstTheTimeout) {
  Start(2, kShort);
  const Rank& rank = ranks_[0];
  ASSERT_OK_AND_ASSIGN(const auto second, rank.executor->CreateStream());
  ASSERT_OK_AND_ASSIGN(auto hold, cuda_->HoldStream(*rank.stream));
  ASSERT_OK(rank.AllReduce());
  ASSERT_OK(rank.comm->Broadcast(*second, rank.data, 0));
  absl::SleepFor(4 * kShort);
  EXPECT_OK(rank.comm->status());
  hold.Release();
  EXPECT_ERROR(rank.comm->Synchronize(*second), kDeadlineExceeded, "AllReduce");
}

TEST_F(NcclTest, FinishedOperationsNeverTimeOutAndTheirEventsAreReused) {
  Start(1, 4 * kShort);
  for (int i = 0; i < 6; ++i) {
    ASSERT_OK(ranks_[0].AllReduce());
    absl::SleepFor(kShort);
  }
  EXPECT_OK(ranks_[0].Synchronize());
  EXPECT_LT(cuda_->resources().events, 12);
}

TEST_F(NcclTest, AnErrorInTheBackgroundEndsABlockedSynchronize) {
  Start(2);
  ASSERT_OK(ranks_[0].AllReduce());
  nccl_->FailInBackground(Result::kRemoteError);
  EXPECT_ERROR(ranks_[0].stream->Synchronize(), kUnavailable, "remote process exited");
  EXPECT_ERROR(ranks_[0].comm->status(), kUnavailable, "remote process exited");
  // With nothing pending, no poll has seen it.
  EXPECT_ERROR(ranks_[1].comm->status(), kUnavailable, "remote process exited");
}

TEST_F(NcclTest, ARefusedCallFailsTheCommunicatorAndClosesItsGroup) {
  Start(2);
  nccl_->FailCall("ncclSend", Result::kInvalidArgument);
  EXPECT_ERROR(ranks_[0].comm->Send(*ranks_[0].stream, ranks_[0].data, 1), kInvalidArgument,
               "ncclSend failed");
  EXPECT_EQ(nccl_->CallCount("ncclGroupEnd"), 1);
  EXPECT_EQ(nccl_->CallCount("ncclCommAbort"), 1);
  EXPECT_ERROR(ranks_[0].AllReduce(), kInvalidArgument, "ncclSend failed");
}

TEST_F(NcclTest, AnOperationThatCannotBeTimedIsAborted) {
  Start(2);
  cuda_->FailCall("cuEventRecord", 2, CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_ERROR(ranks_[0].AllReduce(), kResourceExhausted, "cuEventRecord");
  EXPECT_ERROR(ranks_[0].Synchronize(), kResourceExhausted, "has failed");
}

TEST_F(NcclTest, AbortEndsPendingOperations) {
  Start(2);
  ASSERT_OK(ranks_[0].AllReduce());
  ASSERT_OK(ranks_[0].AllReduce());
  ranks_[0].comm->Abort();
  EXPECT_ERROR(ranks_[0].Synchronize(), kAborted, "rank 0 called Abort");
}

TEST_F(NcclTest, PendingWorkOutlivesACommunicatorDestroyedInACallback) {
  Start(2);
  ASSERT_OK(ranks_[0].AllReduce());
  ASSERT_OK_AND_ASSIGN(const auto second, executor_->CreateStream());
  ASSERT_OK(second->AddCallback([comm = std::move(ranks_[0].comm)](const absl::Status&) {}));
  ASSERT_OK(second->Synchronize());
  ASSERT_OK(ranks_[1].AllReduce());
  EXPECT_THAT(ranks_[0].Download(), Each(3));
  EXPECT_TRUE(IsSoonCalled("ncclCommDestroy"));
  EXPECT_EQ(nccl_->CallCount("ncclCommAbort"), 0);
}

TEST_F(NcclTest, TheTimeoutOutlivesTheCommunicator) {
  Start(2, kShort);
  ASSERT_OK(ranks_[0].AllReduce());
  ranks_[0].comm.reset();
  EXPECT_ERROR(ranks_[0].stream->Synchronize(), kDeadlineExceeded, "AllReduce did not finish");
  EXPECT_EQ(nccl_->CallCount("ncclCommAbort"), 1);
}

TEST_F(NcclTest, AFinalizeThatNeverEndsIsAborted) {
  Start(1, kShort);
  nccl_->Stall("ncclCommFinalize");
  ranks_.clear();
  EXPECT_TRUE(IsSoonCalled("ncclCommAbort"));
}

TEST_F(NcclTest, AnAbortThatHangsHoldsUpNeitherTheStatusNorTeardown) {
  Start(2, kShort);
  nccl_->Stall("ncclCommAbort");
  ASSERT_OK(ranks_[0].AllReduce());
  EXPECT_ERROR(ranks_[0].Synchronize(), kDeadlineExceeded, "AllReduce");
  ranks_.clear();
  ASSERT_TRUE(IsSoonCalled("ncclCommDestroy"));
  EXPECT_OK(cuda_->Finish());
  nccl_->Stall("ncclCommAbort", false);
}

class NcclExitTest : public NcclTest {
 protected:
  // Leaves both ranks with a send that has finished.
  void StartAndSend(absl::Duration timeout = absl::InfiniteDuration()) {
    Start(2, timeout);
    for (const int i : {0, 1}) {
      const Rank& rank = ranks_[i];
      ASSERT_OK(rank.comm->SendAndReceive(*rank.stream, *rank.data.Slice(0, 2), 1 - i,
                                          *rank.data.Slice(2, 2), 1 - i));
    }
    for (const Rank& rank : ranks_) ASSERT_OK(rank.Synchronize());
  }
};

TEST_F(NcclExitTest, TheWaitForDeliveryLastsForTheOperationTimeout) {
  constexpr absl::Duration kTimeout = absl::Seconds(2);
  StartAndSend(kTimeout);
  // A send that has not come up yet has no timeout running, so only the exit can end it.
  ASSERT_OK_AND_ASSIGN(auto hold, cuda_->HoldStream(*ranks_[0].stream));
  ASSERT_OK(ranks_[0].comm->Send(*ranks_[0].stream, ranks_[0].data, 1));
  const absl::Time start = absl::Now();
  EndAll(kShort);
  EXPECT_GE(absl::Now() - start, kTimeout);
  hold.Release();
  EXPECT_ERROR(ranks_[0].Synchronize(), kAborted, "the process is exiting");
}

TEST_F(NcclExitTest, AnAbortSparesTheWaitForDelivery) {
  StartAndSend();
  ASSERT_OK(ranks_[0].comm->Send(*ranks_[0].stream, ranks_[0].data, 1));
  ranks_[0].comm->Abort();
  EndAll();
  EXPECT_EQ(nccl_->CallCount("ncclCommAbort"), 1);
}

TEST_F(NcclExitTest, AnAllReduceThatFinishesLateDoesNotCutTheOrderlyEndShort) {
  StartAndSend();
  ASSERT_OK_AND_ASSIGN(const auto idle, Communicator::Create(*executor_, {.id = NewId()}));
  ASSERT_OK_AND_ASSIGN(auto hold, cuda_->HoldStream(*ranks_[1].stream));
  for (const Rank& rank : ranks_) ASSERT_OK(rank.AllReduce());
  nccl_->Stall("ncclCommFinalize");
  std::thread exiting([] { EndAll(kShort); });
  // The abort of `idle` shows that the wait for delivery has begun.
  EXPECT_TRUE(IsSoonCalled("ncclCommAbort"));
  hold.Release();
  constexpr char kPoll[] = "ncclCommGetAsyncError";
  EXPECT_TRUE(IsSoonCalled("ncclCommFinalize", 3));
  EXPECT_TRUE(IsSoonCalled(kPoll, nccl_->CallCount(kPoll) + 5000));
  nccl_->Stall("ncclCommFinalize", false);
  exiting.join();
  EXPECT_EQ(nccl_->CallCount("ncclCommDestroy"), 2);
}

class NcclDeathTest : public NcclTest {
 protected:
  NcclDeathTest() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }

  // Stands for NCCL's own exit handlers, which a join registers.
  void ReportAtExit() {
    static const FakeNccl* const nccl = &*nccl_;
    ASSERT_EQ(std::atexit([] {
                absl::FPrintF(stderr, "%d destroyed, %d aborted",
                              nccl->CallCount("ncclCommDestroy"), nccl->CallCount("ncclCommAbort"));
                std::_Exit(0);
              }),
              0);
  }
};

TEST_F(NcclDeathTest, ExitEndsLiveAndDestroyedCommunicatorsBeforeNcclGoes) {
  auto run = [&] {
    ReportAtExit();
    Start(2);
    ASSERT_OK(ranks_[1].stream->AddCallback([](const absl::Status&) { absl::SleepFor(kShort); }));
    ASSERT_OK(ranks_[0].AllReduce());
    ASSERT_OK(ranks_[1].AllReduce());
    ranks_[0].comm.reset();
    std::exit(1);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "2 destroyed, 0 aborted");
}

TEST_F(NcclDeathTest, ExitWaitsUntilASendThatHasFinishedIsDelivered) {
  auto run = [&] {
    ReportAtExit();
    Start(2);
    ASSERT_OK(ranks_[0].comm->Send(*ranks_[0].stream, ranks_[0].data, 1));
    ASSERT_OK(ranks_[1].comm->Receive(*ranks_[1].stream, ranks_[1].data, 0));
    ASSERT_OK(ranks_[0].Synchronize());
    // Neither can end until the exit has given up on the receiver.
    nccl_->Stall("ncclCommFinalize");
    std::thread([this] {
      while (!IsSoonCalled("ncclCommAbort")) {
      }
      nccl_->Stall("ncclCommFinalize", false);
    }).detach();
    std::exit(1);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "1 destroyed, 1 aborted");
}

TEST_F(NcclDeathTest, NcclIsLeftAloneOnceTheContextHasBeenReset) {
  auto run = [&] {
    ReportAtExit();
    Start(1);
    test::ResetContext(*executor_);
    const absl::Status status = ranks_[0].AllReduce();
    absl::FPrintF(stderr, "%s; %d calls, ", status.message(), nccl_->CallCount("ncclAllReduce"));
    ranks_.clear();
    std::exit(1);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0),
              "cudaDeviceReset.*; 0 calls, 0 destroyed, 0 aborted");
}

TEST_F(NcclDeathTest, ExitAbortsAJoinOnAnotherThread) {
  auto run = [&] {
    ReportAtExit();
    Register();
    std::thread([this] { Create({.id = NewId(), .rank_count = 2}).IgnoreError(); }).detach();
    while (nccl_->CallCount("ncclCommGetAsyncError") == 0) absl::SleepFor(absl::Milliseconds(1));
    std::exit(1);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "0 destroyed, 1 aborted");
}

TEST_F(NcclDeathTest, ExitAbortsWorkThatDoesNotFinish) {
  auto run = [&] {
    ReportAtExit();
    Start(2);
    ASSERT_OK(ranks_[0].AllReduce());
    std::exit(1);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "1 destroyed, 1 aborted");
}

}  // namespace
}  // namespace sluice::cuda::nccl
