#include "stream_executor/graph.h"

#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/allocator.h"
#include "stream_executor/blas.h"
#include "stream_executor/conformance/device_fixture.h"
#include "stream_executor/conformance/kernels.h"
#include "stream_executor/conformance/kernels_fatbin.h"
#include "stream_executor/module.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/testing/gate.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::conformance {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using Floats = DeviceMemory<float>;

// A driver region for each block, so that any platform has an allocator to capture with.
class RegionAllocator final : public Allocator {
 public:
  explicit RegionAllocator(Executor& executor)
      : Allocator(executor, MemoryKind::kDevice, "the test's allocator") {}

 private:
  absl::StatusOr<Allocation> DoAllocate(const Request& request, Stream& /*stream*/) override {
    SLUICE_ASSIGN_OR_RETURN(void* address, executor().AllocateRegion(kind(), request.bytes));
    bytes_in_use_ += request.bytes;
    return Allocation{address};
  }
  absl::Status DoDeallocate(void* address, uint64_t bytes, const StreamPoints& last_uses) override {
    bytes_in_use_ -= bytes;
    ReleaseAfter(last_uses, bytes, [&device = executor(), address, bytes] {
      EXPECT_OK(device.FreeRegion(MemoryKind::kDevice, address, bytes));
    });
    return absl::OkStatus();
  }
  absl::Status DoTrim() override { return absl::OkStatus(); }
  AllocatorStats GetStats() override { return {.bytes_in_use = bytes_in_use_}; }

  std::atomic<uint64_t> bytes_in_use_{0};
};

class GraphConformance : public test::DeviceTest {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    if (IsSkipped() || HasFailure()) return;
    const absl::Status empty = Graph::Capture(*stream_, [] { return absl::OkStatus(); }).status();
    if (MayLackParts() && absl::IsUnimplemented(empty)) {
      GTEST_SKIP() << empty.message();
    }
    ASSERT_OK(empty);
    allocator_ = std::make_shared<RegionAllocator>(*executor_);
    ASSERT_OK_AND_ASSIGN(const Module module, executor_->LoadModule(KernelsFatbin()));
    ASSERT_OK_AND_ASSIGN(axpy_, module.GetKernel("Axpy", Axpy));
    x_ = Upload<float>({1, 2, 3, 4});
    y_ = Upload<float>({0, 0, 0, 0});
  }

  // y += a * x
  absl::Status Add(Stream& stream, float a, const Floats& x, const Floats& y) {
    return stream.Launch(axpy_, LaunchConfig::ForElements(y.size()), a, x, y,
                         static_cast<int64_t>(y.size()));
  }

  absl::StatusOr<std::unique_ptr<Graph>> Capture(absl::FunctionRef<absl::Status()> body) {
    return Graph::Capture(*stream_, body);
  }

  void ExpectUsable(Stream& stream) {
    EXPECT_FALSE(stream.is_capturing());
    EXPECT_OK(stream.Fill(y_, 5));
    EXPECT_THAT(Download(y_, &stream), Each(5));
    ASSERT_OK_AND_ASSIGN(const auto graph,
                         Graph::Capture(stream, [&] { return stream.Fill(y_, 0); }));
    EXPECT_OK(graph->Launch(stream));
    EXPECT_THAT(Download(y_, &stream), Each(0));
  }

  std::shared_ptr<Allocator> allocator_;
  Kernel<float, const float*, float*, int64_t> axpy_;
  Buffer<float> x_;
  Buffer<float> y_;
};

TEST_F(GraphConformance, RunsOnlyWhenLaunchedAndOnAnyStream) {
  ASSERT_OK_AND_ASSIGN(const auto graph, Capture([&] {
                         EXPECT_TRUE(stream_->is_capturing());
                         return Add(*stream_, 1, x_, y_);
                       }));
  EXPECT_THAT(Download(y_), Each(0));
  // Nothing else orders these launches.
  for (int i = 0; i < 10; ++i) ASSERT_OK(graph->Launch(i % 2 == 0 ? *other_stream_ : *stream_));
  EXPECT_THAT(Download(y_), ElementsAre(10, 20, 30, 40));
}

TEST_F(GraphConformance, CapturesEveryKindOfWorkAcrossForkedStreams) {
  const auto pinned = Upload<float>({10, 20, 30, 40}, MemoryKind::kPinned);
  ASSERT_OK_AND_ASSIGN(const auto event, executor_->CreateEvent());
  float seen = 0;
  ASSERT_OK_AND_ASSIGN(
      const auto graph, Capture([&]() -> absl::Status {
        SLUICE_ASSIGN_OR_RETURN(const auto sum, allocator_->Allocate<float>(4, *stream_));
        SLUICE_RETURN_IF_ERROR(stream_->Copy(pinned, sum));
        SLUICE_RETURN_IF_ERROR(stream_->Record(*event));
        SLUICE_RETURN_IF_ERROR(other_stream_->WaitFor(*event));
        SLUICE_ASSIGN_OR_RETURN(const auto twos, allocator_->Allocate<float>(4, *other_stream_));
        SLUICE_RETURN_IF_ERROR(other_stream_->Fill(twos, 2));
        {
          // A fork of a fork, which ends before the capture does.
          SLUICE_ASSIGN_OR_RETURN(const auto brief, executor_->CreateStream());
          SLUICE_RETURN_IF_ERROR(brief->WaitFor(*other_stream_));
          SLUICE_RETURN_IF_ERROR(Add(*brief, 1, twos, sum));
          SLUICE_RETURN_IF_ERROR(stream_->WaitFor(*brief));
        }
        SLUICE_RETURN_IF_ERROR(Add(*stream_, 1, x_, sum));
        SLUICE_RETURN_IF_ERROR(stream_->Copy(sum, pinned));
        return stream_->AddHostTask([&] { seen += pinned.data()[0]; });
      }));
  EXPECT_FALSE(other_stream_->is_capturing());
  for (int i = 0; i < 2; ++i) ASSERT_OK(graph->Launch(*stream_));
  EXPECT_THAT(Download(pinned), ElementsAre(16, 28, 40, 52));
  EXPECT_EQ(seen, 13 + 16);
}

TEST_F(GraphConformance, FillsOfAnyWidthAndKind) {
  for (const MemoryKind kind : {MemoryKind::kDevice, MemoryKind::kPinned, MemoryKind::kUnified}) {
    const auto values = Upload(std::vector<double>(10'000), kind);
    ASSERT_OK_AND_ASSIGN(const auto graph, Capture([&] { return stream_->Fill(values, 0.1); }));
    ASSERT_OK(graph->Launch(*stream_));
    EXPECT_THAT(Download(values), Each(0.1));
  }
}

TEST_F(GraphConformance, ATimerMeasuresItsPartOfTheLatestLaunch) {
  ASSERT_OK_AND_ASSIGN(auto timer, executor_->CreateTimer());
  std::atomic<int> milliseconds = 0;
  auto body = [&] {
    SLUICE_RETURN_IF_ERROR(timer->Start(*stream_));
    SLUICE_RETURN_IF_ERROR(stream_->AddHostTask(
        [&] { std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds)); }));
    SLUICE_RETURN_IF_ERROR(timer->Stop(*stream_));
    EXPECT_ERROR(timer->Elapsed(), kFailedPrecondition, "has not been launched");
    return stream_->Fill(y_, 1);
  };
  const auto graph = Graph::Capture(*stream_, body);
  if (absl::IsUnimplemented(graph.status()) && MayLackParts()) GTEST_SKIP() << graph.status();
  ASSERT_OK(graph);
  auto expect_launch_takes = [&](int least, Stream& stream) {
    milliseconds = least + 1;
    ASSERT_OK((*graph)->Launch(stream));
    ASSERT_OK_AND_ASSIGN(const absl::Duration elapsed, timer->Elapsed());
    EXPECT_GE(elapsed, absl::Milliseconds(least));
    EXPECT_LT(elapsed, absl::Seconds(15));
  };
  EXPECT_ERROR(timer->Elapsed(), kFailedPrecondition, "has not been launched");
  expect_launch_takes(5, *stream_);
  expect_launch_takes(20, *other_stream_);
  ASSERT_OK((*graph)->Recapture(*stream_, body));
  expect_launch_takes(30, *stream_);

  // Once it is started again, the graph no longer affects it, and may outlive it.
  ASSERT_OK(timer->Start(*stream_));
  ASSERT_OK(timer->Stop(*stream_));
  ASSERT_OK_AND_ASSIGN(const absl::Duration outside, timer->Elapsed());
  ASSERT_OK((*graph)->Launch(*stream_));
  EXPECT_EQ(timer->Elapsed().value(), outside);
  timer.reset();
  ASSERT_OK((*graph)->Launch(*stream_));
  EXPECT_THAT(Download(y_), Each(1));
}

TEST_F(GraphConformance, CapturesBlasFromColdAndOutlivesIt) {
  for (const std::shared_ptr<Allocator>& allocator : {allocator_, std::shared_ptr<Allocator>()}) {
    auto blas = Blas::Create(*executor_, {allocator});
    if (MayLackParts() && absl::IsNotFound(blas.status())) {
      GTEST_SKIP() << blas.status().message();
    }
    ASSERT_OK(blas);
    const auto result = Upload<float>({NAN});
    const auto eights = Upload(std::vector<Float8E4M3>(3, Float8E4M3(2)));
    ASSERT_OK_AND_ASSIGN(
        const auto graph, Capture([&]() -> absl::Status {
          Blas& on = **blas;
          SLUICE_ASSIGN_OR_RETURN(const auto square, allocator_->Allocate<float>(4, *stream_));
          SLUICE_RETURN_IF_ERROR(
              on.Gemm(*stream_, RowMajor(x_, 2, 2), RowMajor(x_, 2, 2), RowMajor(square, 2, 2)));
          SLUICE_RETURN_IF_ERROR(on.Asum(*stream_, square, result));
          // On a GPU this needs scratch and the plugin's own kernels.
          return on.Gemm(*stream_, RowMajor(eights, 1, 3), RowMajor(eights, 3, 1),
                         RowMajor(result, 1, 1), {.beta = 1});
        }));
    blas->reset();
    ASSERT_OK(executor_->Synchronize());
    for (const float factor : {1.0F, 2.0F}) {
      ASSERT_OK(other_stream_->CopyToDevice({factor, 2 * factor, 3 * factor, 4 * factor}, x_));
      ASSERT_OK(graph->Launch(*other_stream_));
      EXPECT_THAT(Download(result, other_stream_.get()), ElementsAre(54 * factor * factor + 12));
    }
  }
  EXPECT_EQ(allocator_->stats().bytes_in_use, 0);
}

TEST_F(GraphConformance, CapturesListedBatchesAndTheOtherRoutines) {
  auto created = Blas::Create(*executor_);
  if (MayLackParts() && absl::IsNotFound(created.status())) {
    GTEST_SKIP() << created.status().message();
  }
  ASSERT_OK_AND_ASSIGN(const auto blas, std::move(created));
  const auto two = Upload<float>({2});
  auto cell = [](const Floats& memory, int i) { return RowMajor(*memory.Slice(i, 1), 1, 1); };
  ASSERT_OK_AND_ASSIGN(
      const auto graph, Capture([&] {
        const std::vector<Matrix> outputs = {cell(y_, 2), cell(y_, 0), cell(y_, 3), cell(y_, 1)};
        SLUICE_RETURN_IF_ERROR(
            blas->GemmBatched(*stream_, {cell(x_, 0), cell(x_, 1), cell(x_, 2), cell(x_, 3)},
                              {cell(x_, 3)}, outputs));
        SLUICE_RETURN_IF_ERROR(
            blas->TrsmBatched(*stream_, {cell(two, 0)}, Triangle::kLower, outputs));
        return blas->Axpy(*stream_, 100, x_, y_);
      }));
  for (int i = 0; i < 2; ++i) ASSERT_OK(graph->Launch(*stream_));
  EXPECT_THAT(Download(y_), ElementsAre(104, 208, 302, 406));
}

TEST_F(GraphConformance, OwnsItsBuffersKernelsAndTasksUntilItsLaunchesEnd) {
  StopCheckingRaces();  // It uses a stale view.
  ASSERT_OK_AND_ASSIGN(auto weights, allocator_->Allocate<float>(4, *stream_));
  ASSERT_OK(stream_->Fill(weights, 7));
  auto runs = std::make_shared<int>(0);
  ASSERT_OK_AND_ASSIGN(auto graph, Capture([&]() -> absl::Status {
                         SLUICE_RETURN_IF_ERROR(Add(*stream_, 1, weights, y_));
                         return stream_->AddHostTask([runs] { ++*runs; });
                       }));
  const Floats stale = weights;
  weights.Reset();
  axpy_ = {};
  ASSERT_OK(executor_->Synchronize());
  EXPECT_ERROR(stream_->Fill(stale, 0), kFailedPrecondition, "stale");
  EXPECT_EQ(allocator_->stats().bytes_in_use, 16);

  ASSERT_OK(graph->Launch(*other_stream_));  // A first launch may load code, and wait.
  ASSERT_OK(other_stream_->Synchronize());
  test::Gate gate(*other_stream_);
  ASSERT_OK(graph->Launch(*other_stream_));
  graph.reset();
  EXPECT_EQ(allocator_->stats().bytes_in_use, 0);
  gate.Open();
  ASSERT_OK(executor_->Synchronize());
  EXPECT_THAT(Download(y_), Each(14));
  EXPECT_EQ(*runs, 2);
  EXPECT_EQ(runs.use_count(), 1);
}

TEST_F(GraphConformance, ReusesWhatItFreesAndKeepsAResultThatTheCallerTakes) {
  Buffer<float> result;
  ASSERT_OK_AND_ASSIGN(auto graph, Capture([&]() -> absl::Status {
                         for (int layer = 0; layer < 20; ++layer) {
                           SLUICE_ASSIGN_OR_RETURN(auto next,
                                                   allocator_->Allocate<float>(4, *stream_));
                           SLUICE_RETURN_IF_ERROR(stream_->Copy(layer == 0 ? x_ : result, next));
                           SLUICE_RETURN_IF_ERROR(Add(*stream_, 1, x_, next));
                           result = std::move(next);
                         }
                         return absl::OkStatus();
                       }));
  EXPECT_EQ(graph->allocated_bytes(), 32);
  ASSERT_OK(graph->Launch(*stream_));
  graph.reset();
  EXPECT_EQ(allocator_->stats().bytes_in_use, 16);
  EXPECT_THAT(Download(result), ElementsAre(21, 42, 63, 84));
}

TEST_F(GraphConformance, AForkThatGetsReusedMemoryFollowsItsLastUser) {
  constexpr int64_t kCount = 1 << 20;
  const auto copy = Upload(std::vector<float>(kCount));
  ASSERT_OK_AND_ASSIGN(
      const auto graph, Capture([&]() -> absl::Status {
        SLUICE_RETURN_IF_ERROR(other_stream_->WaitFor(*stream_));
        SLUICE_ASSIGN_OR_RETURN(auto first, allocator_->Allocate<float>(kCount, *stream_));
        for (int i = 0; i < 10; ++i) SLUICE_RETURN_IF_ERROR(stream_->Fill(first, 1));
        first.Reset();
        SLUICE_ASSIGN_OR_RETURN(const auto second, allocator_->Allocate<float>(kCount, *stream_));
        SLUICE_RETURN_IF_ERROR(other_stream_->Fill(second, 2));
        SLUICE_RETURN_IF_ERROR(stream_->WaitFor(*other_stream_));
        return stream_->Copy(second, copy);
      }));
  EXPECT_EQ(graph->allocated_bytes(), kCount * sizeof(float));
  ASSERT_OK(graph->Launch(*stream_));
  EXPECT_TRUE(Download(copy) == std::vector<float>(kCount, 2));
}

TEST_F(GraphConformance, RefusesWhatItCannotReplayAndGoesOn) {
  ASSERT_OK_AND_ASSIGN(const auto outside, executor_->CreateEvent());
  ASSERT_OK_AND_ASSIGN(const auto inside, executor_->CreateEvent());
  auto nothing = [] { return absl::OkStatus(); };
  ASSERT_OK_AND_ASSIGN(const auto another, Capture(nothing));
  ASSERT_OK(other_stream_->Record(*outside));
  std::vector<float> host(4);
  ASSERT_OK_AND_ASSIGN(
      const auto graph, Capture([&] {
        Stream& on = *stream_;
        EXPECT_ERROR(on.Synchronize(), kFailedPrecondition, "capturing");
        EXPECT_ERROR(on.IsIdle(), kFailedPrecondition, "capturing");
        EXPECT_ERROR(on.CopyToDevice(host, y_), kFailedPrecondition, "capturing");
        EXPECT_ERROR(on.CopyToHost(y_, absl::MakeSpan(host)), kFailedPrecondition, "capturing");
        EXPECT_ERROR(on.AddCallback([](const absl::Status&) {}), kFailedPrecondition, "capturing");
        EXPECT_ERROR(another->Launch(on), kFailedPrecondition, "capturing");
        EXPECT_ERROR(Capture(nothing), kFailedPrecondition, "capturing");
        EXPECT_ERROR(on.WaitFor(*outside), kFailedPrecondition, "its own capture");
        EXPECT_ERROR(on.WaitFor(*other_stream_), kFailedPrecondition, "its own capture");
        EXPECT_OK(on.Record(*inside));
        EXPECT_ERROR(inside->Synchronize(), kFailedPrecondition, "recorded in a capture");
        EXPECT_ERROR(Graph::Capture(*other_stream_, [&] { return other_stream_->WaitFor(on); }),
                     kFailedPrecondition, "capturing already");
        std::thread([&] {
          EXPECT_ERROR(on.Fill(y_, 9), kFailedPrecondition, "another thread");
          EXPECT_ERROR(Add(on, 9, x_, y_), kFailedPrecondition, "another thread");
          EXPECT_ERROR(allocator_->Allocate<float>(1, on), kFailedPrecondition, "another thread");
          EXPECT_OK(executor_->Synchronize());
        }).join();
        return Add(on, 1, x_, y_);
      }));
  ASSERT_OK(graph->Launch(*stream_));
  EXPECT_THAT(Download(y_), ElementsAre(1, 2, 3, 4));
  EXPECT_ERROR(stream_->WaitFor(*inside), kFailedPrecondition, "recorded in a capture");
  EXPECT_OK(stream_->Record(*inside));
  EXPECT_OK(inside->Synchronize());
}

TEST_F(GraphConformance, AnEarlyReturnOrAnUnjoinedForkLeavesTheStreamsUsable) {
  for (const absl::Status& result : {absl::DataLossError("early"), absl::OkStatus()}) {
    const absl::Status status =
        Capture([&]() -> absl::Status {
          SLUICE_ASSIGN_OR_RETURN(const auto temporary, allocator_->Allocate<float>(4, *stream_));
          SLUICE_RETURN_IF_ERROR(other_stream_->WaitFor(*stream_));
          SLUICE_RETURN_IF_ERROR(Add(*other_stream_, 1, x_, y_));
          return result;
        }).status();
    if (result.ok()) {
      EXPECT_ERROR(status, kFailedPrecondition, "not joined");
    } else {
      EXPECT_EQ(status, result);
    }
    EXPECT_THAT(Download(y_), Each(0));
    EXPECT_EQ(allocator_->stats().bytes_in_use, 0);
    ExpectUsable(*stream_);
    ExpectUsable(*other_stream_);
  }
}

TEST_F(GraphConformance, EarlierWorkRunsAndIsWaitedForAsEver) {
  StopCheckingRaces();                  // It waits as an allocator does.
  ASSERT_OK(Add(*stream_, 0, x_, y_));  // A first launch may load code, and wait.
  test::Gate gate(*stream_);
  ASSERT_OK(stream_->Fill(y_, 100));
  const StreamPoint filled = stream_->Now();
  ASSERT_OK_AND_ASSIGN(const auto graph, Capture([&] {
                         EXPECT_FALSE(filled.HasPassed());
                         gate.Open();
                         EXPECT_OK(filled.Wait());
                         EXPECT_THAT(Download(y_, other_stream_.get()), Each(100));
                         return Add(*stream_, 1, x_, y_);
                       }));
  ASSERT_OK(graph->Launch(*stream_));
  EXPECT_THAT(Download(y_), ElementsAre(101, 102, 103, 104));
}

TEST_F(GraphConformance, LaunchesFollowEarlierWorkAndEachOtherAcrossARecapture) {
  ASSERT_OK(Add(*stream_, 0, x_, y_));  // A first launch may load code, and wait.
  ASSERT_OK_AND_ASSIGN(const auto third, executor_->CreateStream());
  ASSERT_OK_AND_ASSIGN(const auto fourth, executor_->CreateStream());
  test::Gate gate(*stream_);
  ASSERT_OK(stream_->Fill(y_, 100));
  ASSERT_OK_AND_ASSIGN(const auto graph, Capture([&] { return Add(*stream_, 1, x_, y_); }));
  ASSERT_OK(graph->Launch(*other_stream_));
  EXPECT_FALSE(other_stream_->IsIdle().value());
  ASSERT_OK(graph->Recapture(*third, [&] {
    SLUICE_RETURN_IF_ERROR(third->Copy(y_, x_));
    return Add(*third, 1, x_, y_);
  }));
  ASSERT_OK(graph->Launch(*fourth));
  test::ExpectStalled(*fourth);
  gate.Open();
  EXPECT_THAT(Download(y_, fourth.get()), ElementsAre(202, 204, 206, 208));
}

TEST_F(GraphConformance, ATaskIsDestroyedOnceItsOwnLaunchesEnd) {
  const auto owned = std::make_shared<int>();
  ASSERT_OK_AND_ASSIGN(auto graph, Capture([&] { return stream_->AddHostTask([owned] {}); }));
  // An open capture puts off all that waits for an idle device.
  ASSERT_OK(Graph::Capture(*other_stream_, [&] {
    EXPECT_OK(graph->Launch(*stream_));
    graph.reset();
    EXPECT_OK(stream_->Synchronize());
    EXPECT_EQ(owned.use_count(), 1);
    return absl::OkStatus();
  }));
}

TEST_F(GraphConformance, ACapturedStreamHasOneWrapper) {
  auto adopt = [&] { return executor_->AdoptStream(stream_->native_handle()); };
  EXPECT_ERROR(Capture([&] { return adopt().status(); }), kFailedPrecondition, "is capturing");
  ASSERT_OK_AND_ASSIGN(const auto second, adopt());
  EXPECT_ERROR(Capture([] { return absl::OkStatus(); }), kFailedPrecondition, "another Stream");
}

TEST_F(GraphConformance, RecapturingChangesLaterLaunchesOnly) {
  ASSERT_OK_AND_ASSIGN(const auto graph, Capture([&] { return Add(*stream_, 1, x_, y_); }));
  ASSERT_OK(graph->Launch(*stream_));
  void* const handle = graph->native_handle();
  const auto ones = Upload<float>({1, 1, 1, 1});
  ASSERT_OK_AND_ASSIGN(const bool in_place,
                       graph->Recapture(*stream_, [&] { return Add(*stream_, 10, ones, y_); }));
  EXPECT_EQ(in_place, graph->native_handle() == handle);
  ASSERT_OK(graph->Launch(*stream_));

  EXPECT_ERROR(graph->Recapture(*stream_, [] { return absl::DataLossError("no"); }), kDataLoss,
               "no");
  ASSERT_OK(graph->Launch(*stream_));
  ASSERT_OK(graph->Recapture(*stream_, [&] {
    SLUICE_RETURN_IF_ERROR(Add(*stream_, 100, ones, y_));
    return Add(*stream_, 100, ones, y_);
  }));
  ASSERT_OK(graph->Launch(*stream_));
  EXPECT_THAT(Download(y_), ElementsAre(221, 222, 223, 224));
}

TEST_F(GraphConformance, MayBeDestroyedInAHostCallback) {
  ASSERT_OK_AND_ASSIGN(
      auto graph, Capture([&]() -> absl::Status {
        SLUICE_ASSIGN_OR_RETURN(const auto temporary, allocator_->Allocate<float>(4, *stream_));
        SLUICE_RETURN_IF_ERROR(stream_->AddHostTask(
            [&] { EXPECT_ERROR(other_stream_->Fill(y_, 9), kFailedPrecondition, "callback"); }));
        return Add(*stream_, 1, x_, y_);
      }));
  x_.Reset();
  ASSERT_OK(graph->Launch(*stream_));
  ASSERT_OK(stream_->AddCallback([graph = std::move(graph)](const absl::Status&) {}));
  EXPECT_THAT(Download(y_), ElementsAre(1, 2, 3, 4));
  EXPECT_EQ(allocator_->stats().bytes_in_use, 0);
}

// Giving these back to the driver may synchronise the device.
TEST_F(GraphConformance, SurvivesAnotherThreadsUnloading) {
  auto blas = Blas::Create(*executor_).value_or(nullptr);
  if (blas != nullptr) {
    ASSERT_OK(blas->WarmUp(*other_stream_));
  }
  ASSERT_OK_AND_ASSIGN(const auto graph, Capture([&] {
                         SLUICE_RETURN_IF_ERROR(Add(*stream_, 1, x_, y_));
                         std::thread([&] {
                           blas.reset();
                           EXPECT_OK(executor_->LoadModule(KernelsFatbin()));
                           EXPECT_OK(executor_->Allocate<float>(1 << 20));
                           EXPECT_OK(executor_->Allocate<float>(1 << 20, MemoryKind::kPinned));
                           EXPECT_OK(executor_->Synchronize());
                         }).join();
                         return Add(*stream_, 1, x_, y_);
                       }));
  ASSERT_OK(graph->Launch(*stream_));
  EXPECT_THAT(Download(y_), ElementsAre(2, 4, 6, 8));
}

TEST_F(GraphConformance, ObserversCanTellCapturedWorkFromItsLaunches) {
  struct Log : Observer {
    void OnOperation(const Operation& operation) override {
      seen.emplace_back(operation.kind, operation.graph);
    }
    std::vector<std::pair<OperationKind, GraphId>> seen;
  };
  const auto log = std::make_shared<Log>();
  executor_->AddObserver(log);
  ASSERT_OK_AND_ASSIGN(const auto graph, Capture([&] { return stream_->Fill(y_, 1); }));
  ASSERT_OK(graph->Launch(*stream_));
  ASSERT_OK(stream_->Fill(y_, 1));
  executor_->RemoveObserver(*log);
  const GraphId id = log->seen.at(0).second;
  EXPECT_NE(id, GraphId{});
  EXPECT_THAT(log->seen, ElementsAre(std::pair(OperationKind::kFill, id),
                                     std::pair(OperationKind::kLaunchGraph, id),
                                     std::pair(OperationKind::kFill, GraphId{})));
}

}  // namespace
}  // namespace sluice::conformance
