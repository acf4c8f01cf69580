// What only the fake driver can show: calls, failures, a second card, and what is left alive.

#include "stream_executor/cuda/copy/pageable_copier.h"

#include <fcntl.h>
#include <sched.h>

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "cuda.h"
#include "gtest/gtest.h"
#include "stream_executor/buffer.h"
#include "stream_executor/cuda/activation.h"
#include "stream_executor/cuda/copy/copy_worker.h"
#include "stream_executor/cuda/copy/staging_options.h"
#include "stream_executor/cuda/copy/test_copier.h"
#include "stream_executor/file_descriptor.h"
#include "stream_executor/testing/fake_fixture.h"
#include "stream_executor/testing/scratch_file.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::cuda {
namespace {

// The ids of the workers' threads.
std::vector<pid_t> WorkerThreads() {
  std::vector<pid_t> threads;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::getline(std::ifstream(task.path() / "comm"), name);
    if (name == "sluice copy") threads.push_back(std::stoi(task.path().filename()));
  }
  return threads;
}

bool IsAsleep(pid_t thread) {
  std::string stat;
  std::getline(std::ifstream(absl::StrCat("/proc/self/task/", thread, "/stat")), stat);
  return absl::StrContains(stat, "(sluice copy) S");
}

// Runs `body` on a thread that may use one CPU.
template <typename Body>
void OnOneCpu(Body body) {
  std::thread([&] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
    body();
  }).join();
}

class PageableCopierTest : public test::FakeCudaTest {
 protected:
  void SetUp() override {
    FakeCudaTest::SetUp();
    ASSERT_OK_AND_ASSIGN(device_, first_->Allocate<char>(kCopyBytes));
    copier_ = std::make_unique<TestCopier>(*first_);
  }

  // The fake reports pinned memory and events that outlive their context. A thread that outlives
  // its worker times the test out.
  void TearDown() override {
    copier_.reset();
    device_.Reset();
    FakeCudaTest::TearDown();
    while (!WorkerThreads().empty()) std::this_thread::yield();
  }

  Buffer<char> device_;
  std::unique_ptr<TestCopier> copier_;
};

TEST_F(PageableCopierTest, ASmallCopyIsOneCopyInTheDriverAndNoQuery) {
  std::string host(StagingOptions().min_staged_bytes - 1, 'a');
  ASSERT_OK_AND_ASSIGN(const auto device, first_->Allocate<char>(host.size()));
  fake_->ResetCallCounts();
  ASSERT_OK(stream_->CopyToDevice(host, device));
  ASSERT_OK(stream_->CopyToHost(device, absl::MakeSpan(host)));
  EXPECT_EQ(fake_->CallCount("cuMemcpyAsync"), 2);
  EXPECT_EQ(fake_->CallCount("cuPointerGetAttributes"), 0);
}

// The real driver may read a pageable source at once, though the fake does not.
TEST_F(PageableCopierTest, TheDriverDoesNotSeeASourceUntilEarlierWorkHasFinished) {
  ASSERT_OK_AND_ASSIGN(auto hold, fake_->HoldStream(*stream_));
  fake_->ResetCallCounts();
  std::thread caller([&] { EXPECT_OK(stream_->CopyToDevice({'a'}, device_)); });
  while (fake_->CallCount("cuStreamSynchronize") == 0) std::this_thread::yield();
  EXPECT_EQ(fake_->CallCount("cuMemcpyAsync"), 0);
  hold.Release();
  caller.join();
}

TEST_F(PageableCopierTest, AStreamStagesInBothDirectionsOnceTheTrafficPaysForWorkers) {
  constexpr StagingOptions kOptions;
  std::string host(kOptions.worker_bytes() * kOptions.traffic_per_pinned_byte / 2, 'a');
  ASSERT_OK_AND_ASSIGN(const auto device, first_->Allocate<char>(host.size()));
  auto staged = [&](const absl::Status& copied) {
    EXPECT_OK(copied);
    const bool used_chunks = fake_->CallCount("cuEventSynchronize") > 0;
    fake_->ResetCallCounts();
    return used_chunks;
  };
  for (int i = 0; i < 3; ++i) EXPECT_FALSE(staged(stream_->CopyToDevice(host, device)));
  const bool has_cpus = Affinity::OfThisThread().count() > 1;
  EXPECT_EQ(staged(stream_->CopyToDevice(host, device)), has_cpus);
  EXPECT_EQ(staged(stream_->CopyToHost(device, absl::MakeSpan(host))), has_cpus);
}

TEST_F(PageableCopierTest, ACopyOfFewPiecesTakesAWorkerForEach) {
  StagingOptions options = SmallWorkers();
  options.min_staged_bytes = 0;
  TestCopier copier(*first_, options);
  ASSERT_OK_AND_ASSIGN(const auto view, device_.Slice(0, 3 * options.min_piece_bytes));
  EXPECT_OK(copier.RoundTrip(*stream_, view));
  EXPECT_EQ(copier.workers().pinned_bytes(), 3 * options.worker_bytes());
}

TEST_F(PageableCopierTest, ASmallDownloadWithFewWorkersIsLeftToTheDriver) {
  StagingOptions options = SmallWorkers();
  options.small_download_bytes = kCopyBytes;
  options.max_workers = 8;
  // Each copy pays for one worker.
  options.traffic_per_pinned_byte = kCopyBytes / options.worker_bytes();
  TestCopier copier(*first_, options);
  std::string host = Pattern(kCopyBytes);
  for (int i = 0; i < 2; ++i) ASSERT_OK(copier.Upload(*stream_, host.data(), device_));
  const uint64_t staged = copier.staged_bytes();
  EXPECT_OK(copier.Download(*stream_, *device_.Slice(0, kCopyBytes / 2), host.data()));
  EXPECT_EQ(copier.staged_bytes(), staged);
  EXPECT_OK(copier.Download(*stream_, device_, host.data()));
  EXPECT_EQ(copier.staged_bytes(), staged + kCopyBytes);
  EXPECT_TRUE(host == Pattern(kCopyBytes));
}

TEST_F(PageableCopierTest, AFileIsStagedAndAnyFailureIsReported) {
  const std::string contents = Pattern(kCopyBytes + 3);
  const FileDescriptor file(open(test::WriteScratchFile("staged", contents).c_str(), O_RDONLY));
  auto read_from = [&](uint64_t offset) {
    return copier_->FromFile(stream_->backend(), file.number(),
                             {{device_.data(), offset, kCopyBytes}});
  };
  EXPECT_ERROR(read_from(4), kOutOfRange, "");
  for (const char* function : {"cuMemcpyAsync", "cuEventRecord", "cuEventSynchronize"}) {
    fake_->FailCall(function, 3, CUDA_ERROR_UNKNOWN);
    EXPECT_ERROR(read_from(3), kInternal, function);
  }
  const uint64_t staged = copier_->staged_bytes();
  ASSERT_OK(read_from(3));
  EXPECT_EQ(copier_->staged_bytes(), staged + kCopyBytes);
  EXPECT_TRUE(std::string(device_.data(), kCopyBytes) == contents.substr(3));
}

TEST_F(PageableCopierTest, LeavesAnotherCardsMemoryToTheDriver) {
  ASSERT_OK_AND_ASSIGN(const auto there, second_->Allocate<char>(kCopyBytes));
  EXPECT_OK(copier_->RoundTrip(*stream_, there));
  EXPECT_EQ(copier_->staged_bytes(), 0);

  TestCopier its_own(*second_);
  ASSERT_OK_AND_ASSIGN(const auto its_stream, second_->CreateStream());
  EXPECT_OK(its_own.RoundTrip(*its_stream, there));
  EXPECT_EQ(its_own.staged_bytes(), 2 * kCopyBytes);
}

TEST_F(PageableCopierTest, ARefusedWorkerCostsOnlySpeedAndIsTriedAgainAfterMoreTraffic) {
  StagingOptions options = SmallWorkers();
  options.traffic_per_pinned_byte = 1;
  const std::string source = Pattern(kCopyBytes);
  for (const char* function : {"cuMemHostAlloc", "cuEventCreate"}) {
    SCOPED_TRACE(function);
    TestCopier copier(*first_, options);
    ASSERT_OK(stream_->Fill(device_, 0));
    fake_->FailCall(function, 1, CUDA_ERROR_OUT_OF_MEMORY);
    ASSERT_OK(copier.Upload(*stream_, source.data(), device_));
    EXPECT_EQ(copier.workers().pinned_bytes(), 0);

    std::string back(kCopyBytes, '\0');
    ASSERT_OK(copier.Download(*stream_, device_, back.data()));
    EXPECT_EQ(copier.staged_bytes(), kCopyBytes);
    EXPECT_TRUE(back == source);
  }
}

TEST_F(PageableCopierTest, AnyFailedCallIsReportedAndLeavesNothingInFlight) {
  const auto pieces = static_cast<int>(kCopyBytes / SmallWorkers().chunk_bytes);
  const std::pair<const char*, int> calls_per_copy[] = {{"cuStreamSynchronize", 1},
                                                        {"cuPointerGetAttributes", 2},
                                                        {"cuMemcpyAsync", pieces},
                                                        {"cuEventRecord", pieces},
                                                        {"cuEventSynchronize", pieces}};
  std::string host(kCopyBytes, 'a');
  std::string other(kCopyBytes, 'b');
  for (const auto& [function, calls] : calls_per_copy) {
    for (int nth = 1; nth <= calls; ++nth) {
      for (const bool upload : {true, false}) {
        SCOPED_TRACE(testing::Message() << function << " " << nth << ", upload " << upload);
        fake_->FailCall(function, nth, CUDA_ERROR_UNKNOWN);
        EXPECT_ERROR(upload ? copier_->Upload(*stream_, host.data(), device_)
                            : copier_->Download(*stream_, device_, host.data()),
                     kInternal, function);
        EXPECT_TRUE(stream_->IsIdle().value());
        host.assign(kCopyBytes, 'a');
        ASSERT_OK(copier_->Download(*stream_, device_, other.data()));
        EXPECT_TRUE(host == std::string(kCopyBytes, 'a'))
            << "a later copy finished this one's pieces";
        ASSERT_OK(copier_->RoundTrip(*stream_, device_));
      }
    }
  }
  EXPECT_EQ(copier_->workers().Borrow(SmallWorkers().max_workers).size(),
            SmallWorkers().max_workers);
}

TEST_F(PageableCopierTest, AFaultDuringACopyEndsIt) {
  std::thread caller([&] {
    absl::Status status;
    while (status.ok()) status = copier_->RoundTrip(*stream_, device_);
    EXPECT_ERROR(status, kInternal, "CUDA_ERROR_ILLEGAL_ADDRESS");
  });
  while (fake_->CallCount("cuMemcpyAsync") < 10) std::this_thread::yield();
  EXPECT_OK(fake_->FailDevice(0, CUDA_ERROR_ILLEGAL_ADDRESS));
  caller.join();
}

TEST_F(PageableCopierTest, LeavesAnotherLibrarysCaptureIntact) {
  const ScopedActivation scope(*first_);
  CUstream theirs = nullptr;
  ASSERT_EQ(FAKE_CUDA(StreamCreateWithPriority, 5050)(&theirs, CU_STREAM_NON_BLOCKING, 0),
            CUDA_SUCCESS);
  ASSERT_EQ(FAKE_CUDA(StreamBeginCapture, 10010)(theirs, CU_STREAM_CAPTURE_MODE_GLOBAL),
            CUDA_SUCCESS);
  EXPECT_OK(copier_->RoundTrip(*stream_, device_));
  EXPECT_EQ(copier_->staged_bytes(), 2 * kCopyBytes);
  copier_.reset();
  CUgraph graph = nullptr;
  ASSERT_EQ(FAKE_CUDA(StreamEndCapture, 10000)(theirs, &graph), CUDA_SUCCESS);
  FAKE_CUDA(GraphDestroy, 10000)(graph);
  FAKE_CUDA(StreamDestroy, 4000)(theirs);
}

TEST_F(PageableCopierTest, AThreadWithOneCpuIsLeftToTheDriver) {
  StagingOptions options = SmallWorkers();
  options.oversubscribe = false;
  TestCopier copier(*first_, options);
  OnOneCpu([&] { EXPECT_OK(copier.RoundTrip(*stream_, device_)); });
  EXPECT_EQ(copier.workers().pinned_bytes(), 0);
}

TEST_F(PageableCopierTest, WorkersMoveToTheCallersCpus) {
  const std::string source(kCopyBytes, 'a');
  ASSERT_OK(copier_->Upload(*stream_, source.data(), device_));
  OnOneCpu([&] { EXPECT_OK(copier_->Upload(*stream_, source.data(), device_)); });
  int confined = 0;
  for (const pid_t thread : WorkerThreads()) {
    cpu_set_t cpus{};
    ASSERT_EQ(sched_getaffinity(thread, sizeof(cpus), &cpus), 0);
    confined += CPU_COUNT(&cpus) == 1 ? 1 : 0;
  }
  EXPECT_GE(confined, SmallWorkers().max_workers - 1);
}

TEST_F(PageableCopierTest, IdleWorkersSleep) {
  ASSERT_OK(copier_->RoundTrip(*stream_, device_));
  const std::vector<pid_t> threads = WorkerThreads();
  ASSERT_FALSE(threads.empty());
  // A thread that spins never sleeps, however long the test waits.
  const absl::Time give_up = absl::Now() + absl::Seconds(30);
  for (const pid_t thread : threads) {
    while (!IsAsleep(thread)) {
      ASSERT_LT(absl::Now(), give_up) << "an idle worker keeps running";
      std::this_thread::yield();
    }
  }
}

}  // namespace
}  // namespace sluice::cuda
