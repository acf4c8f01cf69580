#include "common_runtime/trace/recording_allocator.h"

#include <cstddef>
#include <memory>
#include <string>

#include "common_runtime/allocator/paged_allocator.h"
#include "common_runtime/trace/replay.h"
#include "common_runtime/trace/trace_reader.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/allocator.h"
#include "stream_executor/executor.h"
#include "stream_executor/host/host_platform.h"
#include "stream_executor/stream.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice {
namespace {

using ::testing::FieldsAre;

class RecordingAllocatorTest : public testing::Test {
 protected:
  const std::unique_ptr<Platform> platform_ = host::CreatePlatform();
  Executor& executor_ = *platform_->GetExecutor(0).value();
  const std::unique_ptr<Stream> first_ = executor_.CreateStream().value();
  const std::unique_ptr<Stream> second_ = executor_.CreateStream().value();
  const std::shared_ptr<Allocator> pool_ = CreatePagedAllocator(executor_, {8 << 20}).value();
};

TEST_F(RecordingAllocatorTest, WritesATraceThatReplays) {
  for (const char* name : {"recording.csv", "recording.csv.gz"}) {
    const std::string path = testing::TempDir() + name;
    ASSERT_OK_AND_ASSIGN(const auto recorder, CreateRecordingAllocator(pool_, path));
    ASSERT_OK_AND_ASSIGN(auto shared, recorder->Allocate<float>(10, *first_));
    ASSERT_OK_AND_ASSIGN(void* const raw, recorder->AllocateRaw(3000, *second_));
    EXPECT_FALSE(recorder->AllocateRaw(9 << 20, *first_).ok());
    ASSERT_OK(second_->Fill(shared, 1));
    shared.Reset();
    ASSERT_OK(recorder->DeallocateRaw(raw, *first_));
    ASSERT_OK(recorder->Flush());

    ASSERT_OK_AND_ASSIGN(const Trace trace, ReadTrace(path));
    EXPECT_THAT(trace.events,
                testing::ElementsAre(FieldsAre(40, 0, 0, false), FieldsAre(3000, 1, 1, false),
                                     FieldsAre(40, 0, 1, true), FieldsAre(3000, 1, 0, true)));
    EXPECT_EQ(Replay(trace, *pool_)->peak_live_bytes, 3040);
  }
}

TEST_F(RecordingAllocatorTest, RecordsEachBlocksTagOrCallSite) {
  const std::string path = testing::TempDir() + "tags.csv";
  ASSERT_OK_AND_ASSIGN(const auto recorder, CreateRecordingAllocator(pool_, path));
  for (const char* tag : {"kv cache", "", "a,\"b\"\r\nc", "kv cache"}) {
    ASSERT_OK(recorder->Allocate<float>(1, *first_, {.tag = tag}, {"model.cc", 88}));
  }
  ASSERT_OK(recorder->Flush());

  ASSERT_OK_AND_ASSIGN(const Trace trace, ReadTrace(path));
  EXPECT_THAT(trace.tags, testing::ElementsAre("", "kv cache", "model.cc:88", "a,\"b\"  c"));
  EXPECT_THAT(trace.allocation_tags, testing::ElementsAre(1, 2, 3, 1));
}

TEST_F(RecordingAllocatorTest, ALongTagIsCutBetweenCharactersInTheFileAndInARefusal) {
  // The most copies of `character` that fit in `bytes`, after `start`.
  auto repeat = [](std::string start, const std::string& character, size_t bytes) {
    while (start.size() + character.size() <= bytes) start += character;
    return start;
  };
  const std::string path = testing::TempDir() + "long.csv";
  for (const char* start : {"", "=", "ab", "-ab"}) {
    for (const char* character : {"a", "é", "模", "🙂"}) {
      ASSERT_OK_AND_ASSIGN(const auto recorder, CreateRecordingAllocator(pool_, path));
      const std::string tag = repeat(start, character, 300);
      ASSERT_OK_AND_ASSIGN(const auto block, recorder->Allocate<char>(1, *first_, {.tag = tag}));
      EXPECT_ERROR(recorder->Allocate<char>(8 << 20, *first_), kResourceExhausted,
                   ": " + repeat(start, character, 100) + "\n");
      ASSERT_OK(recorder->Flush());
      ASSERT_OK_AND_ASSIGN(const Trace trace, ReadTrace(path));
      EXPECT_THAT(trace.tags, testing::ElementsAre("", repeat(start, character, 256)));
    }
  }
}

TEST_F(RecordingAllocatorTest, AFileErrorIsReportedAndFailsNoAllocation) {
  EXPECT_ERROR(CreateRecordingAllocator(pool_, testing::TempDir() + "absent/trace.csv"), kNotFound,
               "absent/trace.csv");
  ASSERT_OK_AND_ASSIGN(const auto recorder, CreateRecordingAllocator(pool_, "/dev/full"));
  EXPECT_FALSE(recorder->Flush().ok());
  EXPECT_OK(recorder->Allocate<float>(1, *first_));
}

}  // namespace
}  // namespace sluice
