// Forks and exits.

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/base/no_destructor.h"
#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/string_view.h"
#include "common_runtime/allocator/budget_allocator.h"
#include "common_runtime/allocator/paged_allocator.h"
#include "common_runtime/resilience/test_worker.h"
#include "common_runtime/runtime/runtime.h"
#include "gtest/gtest.h"
#include "stream_executor/conformance/device_fixture.h"
#include "stream_executor/testing/own_process.h"
#include "stream_executor/testing/sanitizers.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::test {
namespace {

[[noreturn]] void End(int code) {
  // A sanitizer would report the memory and the threads that a child leaves to the system.
  if (kUnderAsan || kUnderTsan) _exit(code);
  std::exit(code);
}

class ForkTest : public DeviceTest {
 protected:
  // In a child: tries every call, destroys everything, and exits with the number of wrong answers.
  [[noreturn]] void CheckAndExit(std::vector<std::unique_ptr<Worker>>& workers) {
    alarm(20);
    std::vector<absl::Status> statuses = {
        platform_->DeviceCount().status(), Runtime::Create().status(),
        CreatePagedAllocator(*executor_).status(),
        CreateBudgetAllocator(workers[0]->allocator, {"child", 1}).status()};
    for (const auto& worker : workers) {
      for (const absl::Status& status : worker->TryEverything()) statuses.push_back(status);
      statuses.push_back(worker->allocator->Trim());
      statuses.push_back(worker->allocator->RecordRawUse(worker->input.data(), *worker->stream));
      statuses.push_back(worker->allocator->AddListener(nullptr));
      statuses.push_back(worker->allocator->DeallocateRaw(worker->input.data(), *worker->stream));
      statuses.push_back(worker->device->GetPinnedAllocator().status());
      statuses.push_back(worker->pinned.HostSpan().status());
      worker->allocator->stats();
      worker->context->thread_buffers().Release();
    }
    workers.clear();
    stream_.reset();
    other_stream_.reset();
    End(static_cast<int>(absl::c_count_if(statuses, [](const absl::Status& status) {
      return !absl::IsFailedPrecondition(status) ||
             !absl::StrContains(status.message(), "after fork");
    })));
  }
};

TEST_F(ForkTest, TheChildIsRefusedWhateverLocksWereHeldAndTheParentGoesOn) {
  std::vector<std::unique_ptr<Worker>> workers;
  for (const char* options : kEveryAllocator) {
    ASSERT_OK_AND_ASSIGN(workers.emplace_back(), Worker::Create(*platform_, options));
  }
  std::atomic<bool> is_over = false;
  std::vector<std::thread> threads;
  if (kUnderAsan) {
    // ASan's own malloc can deadlock in the child of a busy process.
    ASSERT_OK(executor_->Synchronize());
  } else {
    threads.reserve(workers.size());
    for (const auto& worker : workers) {
      threads.emplace_back([&is_over, &worker = *worker] {
        while (!is_over) {
          EXPECT_OK(worker.Enqueue());
          for (int i = 0; i < 100; ++i)
            EXPECT_OK(worker.allocator->Allocate<char>(1, *worker.stream));
          EXPECT_OK(worker.stream->Synchronize());
        }
      });
    }
  }
  for (int i = 0; i < 30 && !HasFailure(); ++i) {
    std::fflush(nullptr);
    const pid_t child = fork();
    if (child == 0) CheckAndExit(workers);
    int outcome = -1;
    waitpid(child, &outcome, 0);
    EXPECT_EQ(outcome, 0);
  }
  is_over = true;
  for (std::thread& thread : threads) thread.join();
  for (const auto& worker : workers) {
    ASSERT_OK(worker->Enqueue());
    EXPECT_EQ(Download(worker->output, worker->stream.get())[0], Worker::kSide);
  }
}

// Made before main, so destroyed after the exit handlers of every library that is loaded later.
std::shared_ptr<Platform> global_platform;
std::vector<std::unique_ptr<Worker>> global_workers;

class ExitTest : public DeviceTest {
 protected:
  std::unique_ptr<Worker> BusyWorker(absl::string_view options = "") {
    std::unique_ptr<Worker> worker = Worker::Create(*platform_, options).value();
    for (int i = 0; i < 20; ++i) EXPECT_OK(worker->Enqueue());
    return worker;
  }
};

TEST_F(ExitTest, WithOwnersInGlobals) {
  for (const bool destroys_platform : {false, true}) {
    ExpectCleanExit([&] {
      for (const char* options : kEveryAllocator) global_workers.push_back(BusyWorker(options));
      if (!destroys_platform) return;
      stream_.reset();
      other_stream_.reset();
      global_platform = std::move(platform_);
    });
  }
}

TEST_F(ExitTest, WithOwnersInStatics) {
  ExpectCleanExit([&] {
    // The first is destroyed after BLAS's exit handlers but before the driver's; the second before
    // both.
    static std::unique_ptr<Worker> early;
    early = BusyWorker();
    static const std::unique_ptr<Worker> late = BusyWorker();
  });
}

TEST_F(ExitTest, WithOwnersInThreadLocals) {
  ExpectCleanExit([&] {
    const auto keep = [&] { thread_local const std::unique_ptr<Worker> worker = BusyWorker(); };
    std::thread(keep).join();
    keep();
  });
}

TEST_F(ExitTest, WithOwnersThatAreNeverDestroyed) {
  ExpectCleanExit(
      [&] { static const absl::NoDestructor<std::unique_ptr<Worker>> worker(BusyWorker()); });
}

}  // namespace
}  // namespace sluice::test
