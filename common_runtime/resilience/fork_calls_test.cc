#include <sys/wait.h>
#include <unistd.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "common_runtime/allocator/memory_pool.h"
#include "common_runtime/resilience/test_worker.h"
#include "common_runtime/sharing/exporter.h"
#include "common_runtime/sharing/shared_event.h"
#include "common_runtime/sharing/shared_memory.h"
#include "gtest/gtest.h"
#include "stream_executor/conformance/kernels.h"
#include "stream_executor/testing/fake_fixture.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::test {
namespace {

using ForkCallsTest = FakeCudaTest;

TEST_F(ForkCallsTest, NeitherAChildsCallsNorItsDestructorsReachTheDriver) {
  fake_->RegisterKernel("DoNothing", conformance::DoNothing);
  std::vector<std::unique_ptr<Worker>> workers;
  for (const char* options : kEveryAllocator) {
    ASSERT_OK_AND_ASSIGN(workers.emplace_back(), Worker::Create(fake_->platform(), options));
  }
  ASSERT_OK(first_->Synchronize());
  fake_->ResetCallCounts();
  const pid_t child = fork();
  if (child == 0) {
    for (const auto& worker : workers) worker->TryEverything();
    workers.clear();
    stream_.reset();
    _exit(fake_->CallCount() == 0 ? 0 : 1);
  }
  int outcome = -1;
  waitpid(child, &outcome, 0);
  EXPECT_EQ(outcome, 0);
}

TEST_F(ForkCallsTest, AChildCanNeitherSleepNorGrowNorShare) {
  auto pool = CreateMemoryPool(*first_).value()->CreateSibling("a", {.is_shareable = true}).value();
  auto cache = pool->AllocateGrowable<char>(1 << 30, *stream_).value();
  ASSERT_OK(cache.Resize(1, *stream_));
  std::optional exporter = Exporter::Create().value();
  std::optional offer = exporter->Share(*pool, cache.view()).value();
  auto shared = SharedMemory::Import(offer->ticket(), *pool, *stream_).value();
  std::optional written = exporter->CreateEvent().value();
  std::optional ready = ImportedEvent::Import(written->ticket(), *first_).value();
  ASSERT_OK(first_->Synchronize());
  fake_->ResetCallCounts();
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    int64_t faults = 0;
    for (const absl::Status& status :
         {pool->Sleep(), pool->Wake(), cache.Resize(2, *stream_), exporter->Share(*pool).status(),
          pool->AllocateApart<char>(1, *stream_).status(), exporter->CreateEvent().status(),
          SharedMemory::Import(offer->ticket(), *pool, *stream_).status(),
          written->Record(*stream_), ready->OrderBefore(*stream_), ready->Synchronize(),
          stream_->CopyFromFile("/proc/self/exe", 0, cache.view())}) {
      faults += absl::StrContains(status.message(), "after fork") ? 0 : 1;
    }
    shared = {};
    cache = {};
    ready.reset();
    written.reset();
    offer.reset();
    exporter.reset();
    pool.reset();
    _exit(faults + fake_->CallCount() == 0 ? 0 : 1);
  }
  int outcome = -1;
  waitpid(child, &outcome, 0);
  EXPECT_EQ(outcome, 0);
  EXPECT_OK(SharedMemory::Import(offer->ticket(), *pool, *stream_));
}

}  // namespace
}  // namespace sluice::test
