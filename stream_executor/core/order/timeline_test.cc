#include "stream_executor/core/order/timeline.h"

#include <cstdint>

#include "absl/time/time.h"
#include "gtest/gtest.h"
#include "stream_executor/base/deadline.h"
#include "stream_executor/core/executor_core.h"
#include "stream_executor/core/manual_backend_fixture.h"
#include "stream_executor/stream_point.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::test {
namespace {

using TimelineTest = CoreTest;

TEST_F(TimelineTest, APointCostsNoEventUntilSomebodyAsksAboutIt) {
  const OpenStream stream = OpenBusy();
  const StreamPoint point = stream.Now();
  EXPECT_FALSE(point.IsKnownToHavePassed());
  EXPECT_EQ(stream.queue.records, 0);

  EXPECT_FALSE(point.HasPassed());
  EXPECT_FALSE(point.HasPassed());
  EXPECT_EQ(stream.queue.records, 1);

  stream.queue.Finish();
  EXPECT_FALSE(point.IsKnownToHavePassed());
  EXPECT_TRUE(point.HasPassed());
  EXPECT_TRUE(point.IsKnownToHavePassed());
}

TEST_F(TimelineTest, AnIdleStreamAnswersWithoutAnEvent) {
  const OpenStream stream = Open();
  EXPECT_TRUE(stream.Now().HasPassed());
  EXPECT_EQ(device_.events_made, 0);
}

TEST_F(TimelineTest, AMarkDoesNotCoverLaterWork) {
  const OpenStream stream = OpenBusy();
  const StreamPoint first = stream.Now();
  ASSERT_FALSE(first.HasPassed());
  stream.queue.AddWork();
  const StreamPoint second = stream.Now();
  EXPECT_TRUE(first.IsBefore(second));

  ASSERT_OK(first.Wait());
  EXPECT_EQ(stream.queue.finished, 1);
  EXPECT_FALSE(second.HasPassed());
}

TEST_F(TimelineTest, PollingAStalledStreamDoesNotPileUpEvents) {
  const OpenStream stream = Open();
  StreamPoint last;
  for (int i = 0; i < 1000; ++i) {
    stream.queue.AddWork();
    last = stream.Now();
    ASSERT_FALSE(last.HasPassed());
  }
  EXPECT_LE(device_.events_made, 8);
  stream.queue.Finish();
  EXPECT_TRUE(last.HasPassed());
}

TEST_F(TimelineTest, EventsAreReused) {
  const OpenStream stream = Open();
  for (int i = 0; i < 100; ++i) {
    stream.queue.AddWork();
    const StreamPoint point = stream.Now();
    ASSERT_FALSE(point.HasPassed());
    stream.queue.Finish();
    ASSERT_TRUE(point.HasPassed());
  }
  EXPECT_EQ(device_.events_made, 1);
}

TEST_F(TimelineTest, AnotherStreamWaitsOnlyForAPointThatHasNotPassed) {
  const OpenStream stream = OpenBusy();
  const OpenStream waiter = Open();
  const uint64_t position = stream.timeline.Now();
  ASSERT_OK(stream.timeline.OrderAfter(position, waiter.backend));
  EXPECT_EQ(waiter.queue.waits, 1);
  EXPECT_FALSE(stream.queue.is_idle());

  stream.queue.Finish();
  ASSERT_OK(stream.timeline.OrderAfter(position, waiter.backend));
  EXPECT_EQ(waiter.queue.waits, 1);
}

TEST_F(TimelineTest, ATimedWaitLeavesTheWorkRunning) {
  const OpenStream stream = OpenBusy();
  const internal::Deadline now(absl::ZeroDuration());
  EXPECT_ERROR(parts_.timelines.WaitForAll(now), kDeadlineExceeded, "deadline");
  EXPECT_FALSE(stream.queue.is_idle());
  ASSERT_OK(parts_.timelines.WaitForAll());
  EXPECT_TRUE(stream.queue.is_idle());
}

TEST_F(TimelineTest, AClosedStreamKeepsItsTimelineUntilItsWorkHasFinished) {
  const OpenStream closed = OpenBusy();
  const StreamPoint old_point = closed.Now();
  parts_.timelines.Close(closed.timeline);
  EXPECT_FALSE(closed.queue.is_destroyed);
  EXPECT_FALSE(old_point.HasPassed());
  EXPECT_NE(&Open().timeline, &closed.timeline);

  closed.queue.Finish();
  const OpenStream successor = OpenBusy();
  EXPECT_TRUE(closed.queue.is_destroyed);
  EXPECT_EQ(&successor.timeline, &closed.timeline);
  EXPECT_TRUE(old_point.IsKnownToHavePassed());
  EXPECT_TRUE(successor.timeline.HasClosedSince(internal::PositionOf(old_point)));
  EXPECT_FALSE(successor.timeline.HasClosedSince(successor.timeline.Now()));
  EXPECT_FALSE(successor.Now().HasPassed());
}

TEST_F(TimelineTest, ADetachedStreamIsTouchedOnlyAtCheckpoints) {
  const OpenStream stream = Open();
  ASSERT_OK(stream.timeline.Detach());
  for (int i = 0; i < 10; ++i) {
    stream.queue.AddWork();
    ASSERT_OK(stream.timeline.Checkpoint());
  }
  EXPECT_EQ(device_.events_made, 1);

  const StreamPoint point = stream.Now();
  stream.queue.AddWork();
  EXPECT_FALSE(point.HasPassed());
  stream.queue.finished = 10;
  EXPECT_TRUE(point.HasPassed());
  EXPECT_EQ(stream.queue.records, 10);
}

TEST_F(TimelineTest, APointThatCoversTheDevicePassesOnlyWithAWaitForAllWork) {
  const OpenStream stream = Open();
  const OpenStream other = OpenBusy();
  stream.timeline.CoverWholeDevice();
  const StreamPoint point = stream.Now();
  EXPECT_FALSE(point.HasPassed());
  EXPECT_ERROR(stream.timeline.OrderAfter(internal::PositionOf(point), other.backend),
               kFailedPrecondition, "whole device");

  ASSERT_OK(parts_.timelines.WaitForWholeDevice());
  EXPECT_TRUE(other.queue.is_idle());
  EXPECT_TRUE(point.IsKnownToHavePassed());
  EXPECT_FALSE(stream.Now().HasPassed());
}

}  // namespace
}  // namespace sluice::test
