// Runs the installed NCCL as two processes on card 0. Each takes itself for another machine, so
// they talk through sockets on the loopback interface.

#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <memory>
#include <string>
#include <vector>

#include "absl/debugging/leak_check.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/string_view.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "common_runtime/allocator/async_allocator.h"
#include "common_runtime/allocator/paged_allocator.h"
#include "gtest/gtest.h"
#include "stream_executor/backend.h"
#include "stream_executor/buffer.h"
#include "stream_executor/builtins/builtins.h"
#include "stream_executor/collectives.h"
#include "stream_executor/collectives_options.h"
#include "stream_executor/cuda/collectives/nccl_library.h"
#include "stream_executor/executor.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/platform.h"
#include "stream_executor/platform_manager.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"
#include "stream_executor/testing/collective_values.h"
#include "stream_executor/testing/every_wait.h"
#include "stream_executor/testing/reset_context.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::cuda {
namespace {

constexpr char kRankVariable[] = "SLUICE_TEST_RANK";
// A rank's standard input is a socket to the other rank.
constexpr int kPeerSocket = STDIN_FILENO;

constexpr absl::Duration kShortTimeout = absl::Seconds(3);
// What a timed-out call may take beyond its timeout, mostly for NCCL's abort.
constexpr absl::Duration kLateness = absl::Seconds(6);
constexpr absl::Duration kLongTimeout = absl::Seconds(25);
constexpr absl::Duration kLimitOfTheTest = absl::Seconds(120);

absl::StatusOr<Platform*> CudaPlatform() {
  SLUICE_RETURN_IF_ERROR(RegisterBuiltins());
  return PlatformManager::Global().Find("CUDA");
}

// One process's part. Both take the same steps in the same order.
class Rank {
 public:
  explicit Rank(int rank) : rank_(rank) {}

  void SetUp() {
    ASSERT_OK_AND_ASSIGN(Platform* const platform, CudaPlatform());
    ASSERT_OK_AND_ASSIGN(executor_, platform->GetExecutor(0));
    ASSERT_OK_AND_ASSIGN(stream_, executor_->CreateStream());
    ASSERT_OK_AND_ASSIGN(data_, executor_->Allocate<float>(1024));
    ASSERT_OK(stream_->Fill(data_, 0));
  }

  void CheckValues() {
    ASSERT_OK_AND_ASSIGN(const auto comm, Join(kLongTimeout));
    Log("checking each operation");
    test::ExpectRightValuesOfEveryOperation(*comm, *stream_, 1003);
    // Two sends of 8 MiB, more than NCCL buffers, finish only if they are grouped with receives.
    test::ExpectRightValuesOfEveryOperation(*comm, *stream_, 512 * 1024);
    Log("checking each reduction");
    test::ExpectRightValuesOfEveryReduction(*comm, *stream_);

    Log("checking two streams, on mapped pages and on a pool's blocks");
    CheckTwoStreams(*comm);

    Log("checking that a send outlives its communicator");
    EXPECT_OK(rank_ == 0 ? comm->Send(*stream_, data_, 1) : comm->Receive(*stream_, data_, 0));
    if (rank_ == 1) {
      EXPECT_OK(comm->Synchronize(*stream_));
    }
  }

  // Rank 0 exits with a kernel that waits for its peer, and neither destroys its communicator.
  void LeaveWorkToTheExit() {
    ASSERT_OK_AND_ASSIGN(auto comm, Join(kLongTimeout));
    ASSERT_OK(AllReduce(*comm));
    MeetPeer();
    if (rank_ == 0) {
      EXPECT_OK(comm->AllReduce(*stream_, data_, data_));
    } else {
      // Stays until rank 0 is gone, so that only the exit's own abort can end that kernel.
      char none = 0;
      EXPECT_EQ(read(kPeerSocket, &none, 1), 0);
    }
    absl::IgnoreLeak(comm.release());
  }

  // Rank 0 exits after a send that has finished, and with work pending. Rank 1 receives more than
  // a minute later, but within the default timeout.
  void CheckSendBeforeTheExit() {
    ASSERT_OK_AND_ASSIGN(auto comm, Join(CommunicatorOptions().operation_timeout));
    std::vector<float> values(256 * 1024);
    ASSERT_OK_AND_ASSIGN(const auto message, executor_->Allocate<float>(values.size()));
    auto transfer = [&] {
      return rank_ == 0 ? comm->Send(*stream_, message, 1) : comm->Receive(*stream_, message, 0);
    };
    // These two make the connections, for which a call waits.
    ASSERT_OK(transfer());
    ASSERT_OK(AllReduce(*comm));
    ASSERT_OK(stream_->Fill(message, rank_ == 0 ? 7 : 0));
    if (rank_ == 1) {
      MeetPeer();  // Rank 0 gets there only once its send has finished.
      absl::SleepFor(absl::Seconds(75));
    }
    ASSERT_OK(transfer());
    ASSERT_OK(stream_->CopyToHost(message, absl::MakeSpan(values)));
    EXPECT_TRUE(values == std::vector<float>(values.size(), 7));
    if (rank_ == 0) MeetPeer();
    EXPECT_OK(rank_ == 0 ? comm->AllReduce(*stream_, data_, data_) : AllReduce(*comm));
    absl::IgnoreLeak(comm.release());
  }

  void CheckEveryWaitAndRecovery() {
    ASSERT_OK_AND_ASSIGN(auto comm, Join(kShortTimeout));
    ASSERT_OK(AllReduce(*comm));
    if (rank_ == 0) {
      ASSERT_OK(comm->AllReduce(*stream_, data_, data_));
      test::ExpectEveryWaitToGive(*stream_, absl::StatusCode::kDeadlineExceeded);
    }
    MeetPeer();
    ASSERT_OK_AND_ASSIGN(comm, Join(kLongTimeout));
    ASSERT_OK(comm->AllReduce(*stream_, data_, data_));
    test::ExpectEveryWaitToGive(*stream_, absl::StatusCode::kOk);
    MeetPeer();
  }

  void CheckReset() {
    ASSERT_OK_AND_ASSIGN(const auto comm, Join(kLongTimeout));
    MeetPeer();
    test::ResetContext(*executor_);
    EXPECT_ERROR(AllReduce(*comm), kInternal, "cudaDeviceReset");
  }

  void CheckSilentPeer() {
    ASSERT_OK(stream_->Synchronize());
    ASSERT_OK_AND_ASSIGN(const auto comm, Join(kShortTimeout));
    ASSERT_OK(AllReduce(*comm));
    if (rank_ == 0) {
      Log("waiting for a peer that makes no call");
      const absl::Time start = absl::Now();
      EXPECT_ERROR(AllReduce(*comm), kDeadlineExceeded, "AllReduce did not finish");
      ExpectTook(start, kShortTimeout);
    }
    MeetPeer();
  }

  // The driver's free waits for the stuck kernel, and must not keep the timeout from ending it.
  void CheckSilentPeerDuringAFree() {
    ASSERT_OK_AND_ASSIGN(const auto comm, Join(kShortTimeout));
    ASSERT_OK(AllReduce(*comm));
    if (rank_ == 0) {
      ExecutorBackend& device = executor_->backend();
      ASSERT_OK_AND_ASSIGN(void* const region, device.Allocate(MemoryKind::kDevice, 64 << 20));
      const absl::Time start = absl::Now();
      ASSERT_OK(comm->AllReduce(*stream_, data_, data_));
      Log("freeing behind a peer that makes no call");
      EXPECT_OK(device.Free(MemoryKind::kDevice, region, 64 << 20));
      EXPECT_ERROR(comm->Synchronize(*stream_), kDeadlineExceeded, "AllReduce did not finish");
      ExpectTook(start, kShortTimeout);
    }
    MeetPeer();
  }

  void CheckAbort() {
    ASSERT_OK_AND_ASSIGN(const auto comm, Join(kLongTimeout));
    ASSERT_OK(AllReduce(*comm));
    if (rank_ == 0) {
      Log("aborting");
      ASSERT_OK(comm->AllReduce(*stream_, data_, data_));
      const absl::Time start = absl::Now();
      comm->Abort();
      EXPECT_ERROR(comm->Synchronize(*stream_), kAborted, "called Abort");
      ExpectTook(start, absl::ZeroDuration());
    }
    MeetPeer();
  }

  void CheckKilledPeer() {
    ASSERT_OK_AND_ASSIGN(const auto comm, Join(kShortTimeout));
    ASSERT_OK(AllReduce(*comm));
    const absl::Time start = absl::Now();
    if (rank_ == 0) {
      EXPECT_OK(comm->AllReduce(*stream_, data_, data_));
    }
    MeetPeer();
    if (rank_ == 1) {
      // Dying of this signal is how rank 1 passes.
      if (!testing::Test::HasFailure()) raise(SIGKILL);
      return;
    }
    Log("waiting for a peer that is being killed");
    const absl::Status status = comm->Synchronize(*stream_);
    Log(status.ToString());
    EXPECT_TRUE(absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status)) << status;
    ExpectTook(start, absl::ZeroDuration());
    EXPECT_EQ(comm->AllReduce(*stream_, data_, data_).code(), status.code());
    EXPECT_OK(stream_->Fill(data_, 0));
    EXPECT_OK(stream_->Synchronize());
  }

  void CheckRankThatNeverJoins() {
    Log("waiting for a rank that never joins");
    ASSERT_OK_AND_ASSIGN(const std::string id, Communicator::CreateId(*executor_));
    const absl::Time start = absl::Now();
    EXPECT_ERROR(Communicator::Create(*executor_,
                                      {.id = id, .rank_count = 2, .join_timeout = kShortTimeout}),
                 kDeadlineExceeded, "not every rank joined");
    ExpectTook(start, kShortTimeout);
  }

 private:
  void CheckTwoStreams(Communicator& comm) {
    ASSERT_OK_AND_ASSIGN(const auto second, executor_->CreateStream());
    for (const auto& allocator :
         {CreatePagedAllocator(*executor_), CreateAsyncAllocator(*executor_)}) {
      ASSERT_OK(allocator);
      ASSERT_OK_AND_ASSIGN(const auto block, (*allocator)->Allocate<float>(1 << 16, *stream_));
      ASSERT_OK(stream_->Fill(block, rank_ == 0 ? 1 : 2));
      // Only the communicator orders the second after the first.
      ASSERT_OK(comm.AllReduce(*stream_, block, block));
      ASSERT_OK(comm.AllReduce(*second, block, block, Reduction::kProduct));
      std::vector<float> values(block.size());
      ASSERT_OK(second->CopyToHost(block, absl::MakeSpan(values)));
      EXPECT_OK(comm.status());
      EXPECT_TRUE(values == std::vector<float>(block.size(), 9));
    }
  }

  absl::StatusOr<std::unique_ptr<Communicator>> Join(absl::Duration operation_timeout) {
    Log("joining");
    std::string id;
    if (rank_ == 0) {
      SLUICE_ASSIGN_OR_RETURN(id, Communicator::CreateId(*executor_));
    }
    id += Exchange(id);
    auto comm = Communicator::Create(*executor_, {id, rank_, 2, kLongTimeout, operation_timeout});
    MeetPeer();
    return comm;
  }

  absl::Status AllReduce(Communicator& comm) {
    SLUICE_RETURN_IF_ERROR(comm.AllReduce(*stream_, data_, data_));
    return comm.Synchronize(*stream_);
  }

  // Gives the peer a line, and returns the peer's.
  static std::string Exchange(const std::string& text) {
    const std::string line = text + "\n";
    EXPECT_EQ(send(kPeerSocket, line.data(), line.size(), MSG_NOSIGNAL),
              static_cast<ssize_t>(line.size()))
        << "the peer has exited";
    std::string reply;
    for (char c = 0; read(kPeerSocket, &c, 1) == 1 && c != '\n';) reply += c;
    return reply;
  }
  static void MeetPeer() { Exchange(""); }

  static void ExpectTook(absl::Time start, absl::Duration least) {
    const absl::Duration elapsed = absl::Now() - start;
    EXPECT_GE(elapsed, least);
    EXPECT_LT(elapsed, kShortTimeout + kLateness);
  }

  void Log(absl::string_view text) const {
    std::fflush(stdout);
    absl::FPrintF(stderr, "rank %d at %.2f s: %s\n", rank_,
                  absl::ToDoubleSeconds(absl::Now() - start_), text);
  }

  const int rank_;
  const absl::Time start_ = absl::Now();
  Executor* executor_ = nullptr;
  std::unique_ptr<Stream> stream_;
  Buffer<float> data_;
};

// Runs the current test in a new process.
absl::StatusOr<pid_t> SpawnRank(int rank, int peer_socket) {
  setenv(kRankVariable, absl::StrCat(rank).c_str(), 1);
  setenv("NCCL_HOSTID", absl::StrCat("sluice-rank-", rank).c_str(), 1);
  setenv("NCCL_SOCKET_IFNAME", "lo", 1);
  setenv("NCCL_IB_DISABLE", "1", 1);
  setenv("NCCL_DEBUG", "WARN", /*overwrite=*/0);
  // These files are this process's.
  for (const char* name : {"GTEST_OUTPUT", "XML_OUTPUT_FILE", "TEST_PREMATURE_EXIT_FILE"}) {
    unsetenv(name);
  }
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  std::string program = "/proc/self/exe";
  std::string filter = absl::StrCat("--gtest_filter=", test.test_suite_name(), ".", test.name());
  std::array<char*, 3> arguments{program.data(), filter.data(), nullptr};

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, peer_socket, kPeerSocket);
  pid_t pid = 0;
  const int error =
      posix_spawn(&pid, program.c_str(), &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  unsetenv(kRankVariable);
  if (error != 0) return absl::ErrnoToStatus(error, "posix_spawn");
  return pid;
}

// How the process ended. At `limit` it is killed.
std::string AwaitExit(pid_t pid, absl::Time limit) {
  int status = 0;
  while (waitpid(pid, &status, WNOHANG) == 0) {
    if (absl::Now() > limit) {
      kill(pid, SIGKILL);
      return "hung";
    }
    absl::SleepFor(absl::Milliseconds(20));
  }
  return WIFEXITED(status) ? absl::StrCat("exit ", WEXITSTATUS(status))
                           : absl::StrCat("signal ", WTERMSIG(status));
}

// Takes `steps` in two new processes. Rank 0 must exit with 0, and rank 1 must end as given.
void RunOnTwoRanks(std::initializer_list<void (Rank::*)()> steps,
                   const std::string& end_of_rank_1 = "exit 0") {
  if (int rank = 0; absl::SimpleAtoi(absl::NullSafeStringView(std::getenv(kRankVariable)), &rank)) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    Rank process(rank);
    ASSERT_NO_FATAL_FAILURE(process.SetUp());
    for (const auto step : steps) ASSERT_NO_FATAL_FAILURE((process.*step)());
    return;
  }

  ASSERT_OK_AND_ASSIGN(Platform* const platform, CudaPlatform());
  absl::Status usable = platform->DeviceCount().status();
  if (usable.ok()) usable = nccl::Library::OpenInstalled().status();
  if (!usable.ok() && std::getenv("SLUICE_REQUIRE_GPU") == nullptr)
    GTEST_SKIP() << usable.message();
  ASSERT_OK(usable);

  std::array<int, 2> sockets{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets.data()), 0);
  std::fflush(stdout);
  ASSERT_OK_AND_ASSIGN(const pid_t first, SpawnRank(0, sockets[0]));
  ASSERT_OK_AND_ASSIGN(const pid_t second, SpawnRank(1, sockets[1]));
  for (const int socket : sockets) close(socket);
  const absl::Time limit = absl::Now() + kLimitOfTheTest;
  EXPECT_EQ(AwaitExit(first, limit), "exit 0") << "rank 0";
  EXPECT_EQ(AwaitExit(second, limit), end_of_rank_1) << "rank 1";
}

TEST(NcclGpuTest, TwoProcessesGetTheRightValues) { RunOnTwoRanks({&Rank::CheckValues}); }

TEST(NcclGpuTest, AProcessMayExitWithWorkPending) { RunOnTwoRanks({&Rank::LeaveWorkToTheExit}); }

TEST(NcclGpuTest, ASendThatHasFinishedOutlivesItsProcess) {
  RunOnTwoRanks({&Rank::CheckSendBeforeTheExit});
}

TEST(NcclGpuTest, AStreamCarriesATimeoutUntilRecovery) {
  RunOnTwoRanks({&Rank::CheckEveryWaitAndRecovery});
}

TEST(NcclGpuTest, AResetIsAFailureAndNotACrash) { RunOnTwoRanks({&Rank::CheckReset}); }

TEST(NcclGpuTest, ARankOutlivesASilentADeadAndAnAbsentPeer) {
  RunOnTwoRanks({&Rank::CheckSilentPeer, &Rank::CheckKilledPeer, &Rank::CheckRankThatNeverJoins},
                absl::StrCat("signal ", SIGKILL));
}

TEST(NcclGpuTest, AbortAndTheTimeoutEndAStuckKernel) {
  RunOnTwoRanks({&Rank::CheckAbort, &Rank::CheckSilentPeerDuringAFree});
}

}  // namespace
}  // namespace sluice::cuda
