#include "stream_executor/testing/every_wait.h"

#include <atomic>
#include <thread>

#include "absl/status/status.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "gtest/gtest.h"
#include "stream_executor/buffer.h"
#include "stream_executor/event.h"
#include "stream_executor/executor.h"
#include "stream_executor/graph.h"
#include "stream_executor/stream.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::test {

void ExpectEveryWaitToGive(Stream& stream, absl::StatusCode code) {
  Executor& executor = stream.executor();
  ASSERT_OK_AND_ASSIGN(const auto event, executor.CreateEvent());
  ASSERT_OK_AND_ASSIGN(const auto after_event, executor.CreateStream());
  ASSERT_OK_AND_ASSIGN(const auto after_stream, executor.CreateStream());
  ASSERT_OK_AND_ASSIGN(const auto alias, executor.AdoptStream(stream.native_handle()));
  ASSERT_OK_AND_ASSIGN(const auto unrelated, executor.CreateStream());
  ASSERT_OK_AND_ASSIGN(const auto buffer, executor.Allocate<int>(1));
  std::atomic<int> tasks_run = 0;
  auto add_task = [&](Stream& on) { return on.AddHostTask([&tasks_run] { ++tasks_run; }); };
  ASSERT_OK_AND_ASSIGN(const auto graph,
                       Graph::Capture(*unrelated, [&] { return add_task(*unrelated); }));

  std::atomic<absl::StatusCode> told = absl::StatusCode::kUnknown;
  ASSERT_OK(stream.AddCallback([&told](const absl::Status& status) { told = status.code(); }));
  ASSERT_OK(add_task(stream));
  ASSERT_OK(graph->Launch(stream));
  ASSERT_OK(stream.Fill(buffer, 7));
  ASSERT_OK(stream.Record(*event));
  ASSERT_OK(after_event->WaitFor(*event));
  ASSERT_OK(after_stream->WaitFor(*after_event));

  const absl::Time deadline = absl::Now() + absl::Minutes(1);
  const absl::StatusCode timed =
      code == absl::StatusCode::kDeadlineExceeded ? absl::StatusCode::kAborted : code;
  auto wait = [&] {
    for (Stream* each : {&stream, alias.get(), after_event.get(), after_stream.get()}) {
      int value = 0;
      EXPECT_EQ(each->CopyToHost(buffer, absl::MakeSpan(&value, 1)).code(), code);
      EXPECT_EQ(value, 7);
      EXPECT_EQ(each->Synchronize().code(), code);
      EXPECT_EQ(each->Synchronize(deadline).code(), timed);
    }
    EXPECT_EQ(event->Synchronize().code(), code);
    EXPECT_EQ(event->Synchronize(deadline).code(), timed);
    EXPECT_EQ(event->IsComplete().status().code(), code);
    EXPECT_EQ(executor.Synchronize().code(), code);
    EXPECT_EQ(executor.Synchronize(deadline).code(), timed);
  };
  std::thread other(wait);
  wait();
  other.join();
  EXPECT_EQ(stream.IsIdle().status().code(), code);
  EXPECT_EQ(told, code);
  const int expected_tasks = code == absl::StatusCode::kOk ? 2 : 0;
  EXPECT_EQ(tasks_run, expected_tasks);

  // Sharing a graph and a buffer with the stream passes no error on.
  ASSERT_OK(graph->Launch(*unrelated));
  ASSERT_OK(unrelated->Fill(buffer, 8));
  EXPECT_OK(unrelated->Synchronize());
  EXPECT_EQ(tasks_run, expected_tasks + 1);
  EXPECT_OK(executor.CheckHealth());
  for (Stream* each : {after_event.get(), after_stream.get()}) {
    EXPECT_EQ(each->SynchronizeAndClearError().code(), code);
    EXPECT_OK(each->Synchronize());
  }
}

}  // namespace sluice::test
