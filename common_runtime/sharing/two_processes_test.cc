// The owner is this program, started again with kOwnerVariable set.

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "common_runtime/allocator/memory_pool.h"
#include "common_runtime/sharing/exporter.h"
#include "common_runtime/sharing/shared_event.h"
#include "common_runtime/sharing/shared_memory.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/buffer.h"
#include "stream_executor/conformance/device_fixture.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/file_descriptor.h"
#include "stream_executor/stream.h"
#include "stream_executor/testing/gate.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::test {
namespace {

using testing::Each;

constexpr char kOwnerVariable[] = "SLUICE_TEST_OWNER";
// The owner's end of the socket.
constexpr int kOwnersSocket = 100;
constexpr uint64_t kCount = 1 << 20;

// What the importer asks of the owner.
constexpr char kBeginRound[] = "begin";
constexpr char kFinishRound[] = "finish";

class TwoProcessesTest : public DeviceTest {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    if (IsSkipped() || HasFailure()) return;
    ASSERT_OK_AND_ASSIGN(pool_, CreateMemoryPool(*executor_));
    if (std::getenv(kOwnerVariable) != nullptr) {
      socket_ = kOwnersSocket;
      BeTheOwner();
      std::_Exit(1);
    }
    StartOwner();
    ASSERT_OK_AND_ASSIGN(shared_, SharedMemory::Import(ticket_ = Hear(), *pool_, *stream_));
    ASSERT_OK_AND_ASSIGN(ready_, ImportedEvent::Import(Hear(), *executor_));
  }

  void TearDown() override {
    KillOwner();
    close(socket_);
  }

  void StartOwner() {
    int ends[2];
    ASSERT_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), 0);
    socket_ = ends[0];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], kOwnersSocket);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    char program[] = "/proc/self/exe";
    char filter[] = "--gtest_filter=TwoProcessesTest.*";
    char* const arguments[] = {program, filter, nullptr};
    setenv(kOwnerVariable, "1", /*overwrite=*/1);
    EXPECT_EQ(posix_spawn(&owner_, program, &actions, nullptr, arguments, environ), 0);
    unsetenv(kOwnerVariable);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
  }

  void KillOwner() {
    if (owner_ == 0) return;
    kill(owner_, SIGKILL);
    waitpid(std::exchange(owner_, 0), nullptr, 0);
  }

  // Each round's weights are its number. They are written only once the importer says so.
  void BeTheOwner() {
    const auto pool = pool_->CreateSibling("weights", {.is_shareable = true}).value();
    const auto weights = pool->Allocate<int>(kCount, *stream_, {.tag = "weights"}).value();
    ASSERT_OK(stream_->Fill(weights, 1));
    ASSERT_OK(stream_->Synchronize());
    const Exporter exporter = Exporter::Create().value();
    const Export offer = exporter.Share(*pool, {.is_read_only = true}).value();
    const ExportedEvent written = exporter.CreateEvent().value();
    // As a data loader's worker would, this outlives the owner, until the importer has gone.
    if (fork() == 0) {
      pollfd importer{.fd = socket_};
      _exit(poll(&importer, 1, /*timeout=*/-1));
    }
    Say(offer.ticket());
    Say(written.ticket());
    for (int round = 2; Hear() == kBeginRound; ++round) {
      const Gate gate(*stream_);
      ASSERT_OK(stream_->Fill(weights, round));
      ASSERT_OK(written.Record(*stream_));
      Say("recorded");
      ASSERT_EQ(Hear(), kFinishRound);
    }
  }

  void Say(const std::string& message) const {
    EXPECT_EQ(write(socket_, message.data(), message.size()), message.size());
  }
  std::string Hear() const {
    std::string message(256, '\0');
    message.resize(std::max<ssize_t>(read(socket_, message.data(), message.size()), 0));
    return message;
  }

  DeviceMemory<const int> weights() const { return shared_.Find<const int>("weights").value(); }

  pid_t owner_ = 0;
  int socket_ = -1;
  std::shared_ptr<MemoryPool> pool_;
  std::string ticket_;
  SharedMemory shared_;
  std::optional<ImportedEvent> ready_;
};

TEST_F(TwoProcessesTest, NewWeightsArriveInOrder) {
  ASSERT_OK_AND_ASSIGN(const auto copy, pool_->Allocate<int>(kCount, *stream_));
  for (int round = 2; round <= 4; ++round) {
    Say(kBeginRound);
    ASSERT_EQ(Hear(), "recorded");
    ASSERT_OK(ready_->OrderBefore(*stream_));
    ASSERT_OK(stream_->Copy(weights(), copy));
    ExpectStalled(*stream_);
    Say(kFinishRound);
    EXPECT_THAT(Download(copy), Each(round));
  }
}

TEST_F(TwoProcessesTest, AWriteToReadOnlyMemoryFaults) {
  if (platform_->name() != "Host") GTEST_SKIP() << "it would be the end of this process's context";
  const FileDescriptor zeros(open("/dev/zero", O_RDONLY | O_CLOEXEC));
  EXPECT_EQ(read(zeros.number(), const_cast<int*>(weights().data()), 1), -1);
  EXPECT_EQ(errno, EFAULT);
}

TEST_F(TwoProcessesTest, TheMemoryOutlivesAnOwnerThatIsKilled) {
  KillOwner();
  EXPECT_THAT(Download(weights()), Each(1));
  EXPECT_ERROR(SharedMemory::Import(ticket_, *pool_, *stream_), kUnavailable, "exited");
  EXPECT_OK(ready_->Synchronize());
}

TEST_F(TwoProcessesTest, AWaitForAKilledOwnersWorkEndsWithAnError) {
  Say(kBeginRound);
  ASSERT_EQ(Hear(), "recorded");
  ASSERT_OK(ready_->OrderBefore(*stream_));
  KillOwner();
  EXPECT_ERROR(stream_->Synchronize(), kUnavailable, "has ended");
  EXPECT_ERROR(ready_->Synchronize(), kUnavailable, "has ended");
  EXPECT_THAT(Download(weights(), other_stream_.get()), Each(1));
}

}  // namespace
}  // namespace sluice::test
