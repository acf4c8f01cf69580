#include "common_runtime/trace/replay.h"

#include <cstdint>
#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common_runtime/allocator/bfc_allocator.h"
#include "common_runtime/trace/trace.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/allocator.h"
#include "stream_executor/executor.h"
#include "stream_executor/host/host_platform.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/platform.h"
#include "stream_executor/stream.h"
#include "stream_executor/stream_point.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice {
namespace {

constexpr uint64_t kMiB = 1 << 20;

// Hands out an address that must not be touched, a set number of times.
class ScriptedAllocator : public Allocator {
 public:
  explicit ScriptedAllocator(Executor& executor)
      : Allocator(executor, MemoryKind::kDevice, "the script") {}

  int successes_left = 1000;
  absl::Status error = absl::ResourceExhaustedError("no more");
  int frees_used_by_two_streams = 0;

 private:
  absl::StatusOr<Allocation> DoAllocate(const Request& /*request*/, Stream& /*stream*/) override {
    if (successes_left == 0) return error;
    return Allocation{reinterpret_cast<void*>(kMiB * successes_left--)};
  }
  absl::Status DoDeallocate(void* /*address*/, uint64_t /*bytes*/,
                            const StreamPoints& last_uses) override {
    if (last_uses.size() == 2) ++frees_used_by_two_streams;
    return absl::OkStatus();
  }
  absl::Status DoTrim() override { return absl::OkStatus(); }
  AllocatorStats GetStats() override { return {}; }
};

class ReplayTest : public testing::Test {
 protected:
  std::shared_ptr<Allocator> Bfc(uint64_t limit_bytes) {
    return *CreateBfcAllocator(executor_, {.limit_bytes = limit_bytes, .allow_growth = true});
  }

  const std::unique_ptr<Platform> platform_ = host::CreatePlatform();
  Executor& executor_ = **platform_->GetExecutor(0);
  const std::shared_ptr<ScriptedAllocator> scripted_ =
      std::make_shared<ScriptedAllocator>(executor_);
  // Two blocks are freed on another stream, one of them empty, and one block is left live.
  const Trace trace_{.events = {{kMiB, 0, 0, false},
                                {0, 1, 0, false},
                                {0, 1, 1, true},
                                {2 * kMiB, 1, 1, false},
                                {kMiB, 0, 1, true}},
                     .block_count = 2,
                     .stream_count = 2,
                     .peak_live_bytes = 3 * kMiB};
};

TEST_F(ReplayTest, ReportsPeaksAndLeavesNothingLive) {
  const auto allocator = Bfc(64 * kMiB);
  ASSERT_OK_AND_ASSIGN(const ReplayResult result,
                       Replay(trace_, *allocator, {.warm_time = absl::InfiniteDuration()}));
  EXPECT_TRUE(result.completed);
  EXPECT_EQ(result.peak_live_bytes, 3 * kMiB);
  EXPECT_EQ(result.peak_reserved_bytes, 3 * kMiB);
  EXPECT_GT(result.ns_per_call, 0);
  EXPECT_EQ(allocator->stats().allocations, 2 * 6);
  EXPECT_EQ(allocator->stats().bytes_in_use, 0);
}

TEST_F(ReplayTest, WithNoTimeLeftThereIsNoWarmPass) {
  const auto allocator = Bfc(64 * kMiB);
  ASSERT_OK_AND_ASSIGN(const ReplayResult result,
                       Replay(trace_, *allocator, {.warm_time = absl::ZeroDuration()}));
  EXPECT_EQ(allocator->stats().allocations, 2);
  EXPECT_DOUBLE_EQ(result.ns_per_call, absl::ToDoubleNanoseconds(result.first_pass_time) / 5);
}

TEST_F(ReplayTest, RunningOutOfMemoryIsAResult) {
  const auto allocator = Bfc(2 * kMiB);
  ASSERT_OK_AND_ASSIGN(const ReplayResult result, Replay(trace_, *allocator));
  EXPECT_FALSE(result.completed);
  EXPECT_EQ(result.failed_event, 4);
  EXPECT_THAT(result.failure, testing::HasSubstr("cannot allocate 2.00 MiB"));
  EXPECT_EQ(result.peak_live_bytes, kMiB);
  EXPECT_EQ(allocator->stats().bytes_in_use, 0);
}

TEST_F(ReplayTest, NumbersTheFailingEventOfALongTrace) {
  Trace trace{.block_count = 2000, .stream_count = 1};
  for (uint32_t block = 0; block < trace.block_count; ++block) trace.events.push_back({1, block});
  ASSERT_OK_AND_ASSIGN(const ReplayResult result, Replay(trace, *scripted_));
  EXPECT_EQ(result.failed_event, 1001);
}

TEST_F(ReplayTest, OnlyTheFirstPassDecidesWhetherItCompleted) {
  scripted_->successes_left = 3;
  ASSERT_OK_AND_ASSIGN(const ReplayResult result, Replay(trace_, *scripted_));
  EXPECT_TRUE(result.completed);
}

TEST_F(ReplayTest, AFreeOnAnotherStreamIsAUseOnIt) {
  ASSERT_OK(Replay(trace_, *scripted_, {.warm_passes = 0}));
  EXPECT_EQ(scripted_->frees_used_by_two_streams, 1);
}

TEST_F(ReplayTest, OtherFailuresAreErrors) {
  scripted_->successes_left = 1;
  scripted_->error = absl::InternalError("broken");
  EXPECT_ERROR(Replay(trace_, *scripted_), kInternal, "event 4: broken");
  EXPECT_ERROR(Replay({.events = {{}}}, *scripted_), kInvalidArgument, "event 1 names a block");
}

TEST_F(ReplayTest, AnEmptyTraceCompletes) {
  ASSERT_OK_AND_ASSIGN(const ReplayResult result, Replay({}, *scripted_));
  EXPECT_TRUE(result.completed);
  EXPECT_EQ(result.ns_per_call, 0);
}

}  // namespace
}  // namespace sluice
