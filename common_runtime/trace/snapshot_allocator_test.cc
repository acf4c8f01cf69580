#include "common_runtime/trace/snapshot_allocator.h"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/time/time.h"
#include "common_runtime/allocator/memory_pool.h"
#include "common_runtime/allocator/paged_allocator.h"
#include "common_runtime/trace/snapshot.h"
#include "common_runtime/trace/snapshot_reader.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/host/host_platform.h"
#include "stream_executor/out_of_memory.h"
#include "stream_executor/testing/scratch_file.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice {
namespace {

using ::testing::_;
using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::HasSubstr;
using ::testing::Optional;

constexpr uint64_t kMiB = 1 << 20;

class SnapshotAllocatorTest : public testing::Test {
 protected:
  const std::unique_ptr<Platform> platform_ = host::CreatePlatform();
  Executor& executor_ = *platform_->GetExecutor(0).value();
  const std::unique_ptr<Stream> stream_ = executor_.CreateStream().value();
  const std::shared_ptr<Allocator> pool_ = CreatePagedAllocator(executor_, {8 * kMiB}).value();
  const std::string path_ = test::WriteScratchFile("oom.snapshot", "older");
};

TEST_F(SnapshotAllocatorTest, ARefusalWritesTheLiveBlocksAndTheLatestCalls) {
  ASSERT_OK_AND_ASSIGN(const auto allocator,
                       CreateSnapshotAllocator(pool_, {.path = path_, .history_events = 2}));
  ASSERT_OK_AND_ASSIGN(const auto cache,
                       allocator->Allocate<std::byte>(4 * kMiB, *stream_, {.tag = "cache"}));
  ASSERT_OK_AND_ASSIGN(auto passing,
                       allocator->Allocate<std::byte>(100, *stream_, {}, {"model.cc", 88}));
  passing.Reset();
  ASSERT_OK_AND_ASSIGN(const auto last, allocator->Allocate<std::byte>(7, *stream_, {.tag = "x"}));
  EXPECT_EQ(test::ReadFile(path_), "older");

  const auto refused = allocator->Allocate<std::byte>(
      6 * kMiB, *stream_, {.wait_for_frees = absl::Milliseconds(1), .tag = "batch"});
  EXPECT_ERROR(refused, kResourceExhausted, "oom.snapshot");
  EXPECT_TRUE(GetOutOfMemoryReport(refused.status()).has_value());

  ASSERT_OK_AND_ASSIGN(const Snapshot snapshot, ReadSnapshot(path_));
  EXPECT_THAT(snapshot.owners, ElementsAre("", "cache", "model.cc:88", "x", "batch"));
  EXPECT_EQ(snapshot.limit_bytes, 8 * kMiB);
  EXPECT_EQ(snapshot.earlier_events, 2);
  EXPECT_THAT(snapshot.earlier_blocks,
              testing::UnorderedElementsAre(
                  FieldsAre(reinterpret_cast<uintptr_t>(cache.data()), 4 * kMiB, 0, 1),
                  FieldsAre(_, 100, 0, 2)));
  EXPECT_THAT(snapshot.events, ElementsAre(FieldsAre(FieldsAre(_, 100, 0, 2), 6 * kMiB, true),
                                           FieldsAre(FieldsAre(_, 7, 0, 3), 6 * kMiB, false)));
  EXPECT_THAT(snapshot.refusal,
              Optional(FieldsAre(6 * kMiB, _, 4, HasSubstr("verdict"), testing::Eq(std::nullopt))));
  EXPECT_THAT(snapshot.pools, testing::IsEmpty());
}

TEST_F(SnapshotAllocatorTest, ARefusalAndItsSnapshotTellOfSiblingsAndSleep) {
  ASSERT_OK_AND_ASSIGN(const auto first, CreateMemoryPool(executor_, {8 * kMiB}));
  ASSERT_OK_AND_ASSIGN(const auto weights, first->CreateSibling("weights"));
  ASSERT_OK_AND_ASSIGN(const auto cache, first->CreateSibling("a | cache"));
  ASSERT_OK_AND_ASSIGN(const auto asleep, weights->Allocate<char>(6 * kMiB, *stream_));
  ASSERT_OK(weights->Sleep());
  ASSERT_OK_AND_ASSIGN(const auto awake, cache->Allocate<char>(3 * kMiB, *stream_));
  ASSERT_OK_AND_ASSIGN(const auto allocator, CreateSnapshotAllocator(first, {.path = path_}));
  EXPECT_ERROR(allocator->Allocate<char>(6 * kMiB, *stream_), kResourceExhausted,
               "6.00 MiB asleep: the pool 'weights'");
  ASSERT_OK_AND_ASSIGN(const Snapshot snapshot, ReadSnapshot(path_));
  EXPECT_THAT(snapshot.pools, ElementsAre(FieldsAre("the paged allocator", 0, 0, 0),
                                          FieldsAre("the pool 'a | cache'", 4 * kMiB, 3 * kMiB, 0),
                                          FieldsAre("the pool 'weights'", 0, 0, 6 * kMiB)));
}

TEST_F(SnapshotAllocatorTest, ASnapshotIsWholeWhileOtherThreadsAllocateAndAreRefused) {
  ASSERT_OK_AND_ASSIGN(const auto allocator,
                       CreateSnapshotAllocator(pool_, {.path = path_, .history_events = 50}));
  std::vector<std::thread> threads(4);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (int round = 0; round < 10; ++round) {
        for (int i = 1; i < 20; ++i) EXPECT_OK(allocator->Allocate<char>(i, *stream_));
        EXPECT_FALSE(allocator->Allocate<char>(9 * kMiB, *stream_).ok());
        EXPECT_OK(ReadSnapshot(path_));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
}

TEST_F(SnapshotAllocatorTest, AFileErrorIsAddedToTheRefusal) {
  ASSERT_OK_AND_ASSIGN(const auto allocator,
                       CreateSnapshotAllocator(pool_, {test::ScratchPath("absent/oom")}));
  EXPECT_ERROR(allocator->Allocate<char>(9 * kMiB, *stream_), kResourceExhausted,
               "absent/oom: cannot write");
  EXPECT_OK(allocator->Allocate<char>(1, *stream_));
}

TEST_F(SnapshotAllocatorTest, RefusesBadOptions) {
  EXPECT_ERROR(CreateSnapshotAllocator(nullptr, {path_}), kInvalidArgument, "null");
  EXPECT_ERROR(CreateSnapshotAllocator(pool_, {}), kInvalidArgument, "path is empty");
  EXPECT_ERROR(CreateSnapshotAllocator(pool_, {path_, 5'000'001}), kInvalidArgument, "limit");
}

}  // namespace
}  // namespace sluice
