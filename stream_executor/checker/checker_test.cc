// Each bug here is kept from doing harm by a wait that the checker does not see, so each case also
// shows that timing plays no part.

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/string_view.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "common_runtime/allocator/bfc_allocator.h"
#include "common_runtime/allocator/paged_allocator.h"
#include "gmock/gmock.h"
#include "gtest/gtest-spi.h"
#include "gtest/gtest.h"
#include "stream_executor/blas.h"
#include "stream_executor/checker/no_findings.h"
#include "stream_executor/checker/race_checker.h"
#include "stream_executor/conformance/device_fixture.h"
#include "stream_executor/conformance/kernels.h"
#include "stream_executor/conformance/kernels_fatbin.h"
#include "stream_executor/graph.h"
#include "stream_executor/observer.h"
#include "stream_executor/testing/gate.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using Kind = Finding::Kind;

auto Found(Kind kind, const std::string& text = "") {
  return AllOf(Field(&Finding::kind, kind), Field(&Finding::message, HasSubstr(text)));
}

class CheckerTest : public test::DeviceTest {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    StopCheckingRaces();
    checker_.Watch(*executor_);
    ASSERT_OK_AND_ASSIGN(allocator_, CreatePagedAllocator(*executor_, {.limit_bytes = 64 << 20}));
    x_ = Zeros("x");
    y_ = Zeros("y");
  }

  void TearDown() override { EXPECT_TRUE(NoFindings(checker_)); }

  Buffer<float> Zeros(absl::string_view tag) {
    Buffer<float> buffer = allocator_->Allocate<float>(64, *stream_, {.tag = tag}).value();
    EXPECT_OK(stream_->Fill(buffer, 0));
    EXPECT_OK(stream_->Synchronize());
    return buffer;
  }

  // Lets the call's work finish, unseen.
  void Run(const absl::Status& enqueued) {
    EXPECT_OK(enqueued);
    EXPECT_OK(stream_->Now().Wait());
    EXPECT_OK(other_stream_->Now().Wait());
  }

  std::vector<Finding> Take() { return checker_.TakeFindings(); }

  std::unique_ptr<Graph> Capture(absl::FunctionRef<absl::Status()> body) {
    return Graph::Capture(*stream_, body).value();
  }

  static DeviceMemory<float> Adopted(void* address) {
    return DeviceMemory<float>::Adopt(static_cast<float*>(address), 64);
  }

  RaceChecker checker_{{.log = false}};
  std::shared_ptr<Allocator> allocator_;
  Buffer<float> x_;
  Buffer<float> y_;
};

TEST_F(CheckerTest, AReportNamesTheBufferBothOperationsAndTheWait) {
  Run(stream_->Fill(*x_.Slice(4, 8), 1, {"producer.cc", 10}));
  Run(other_stream_->Copy(x_, y_, {"consumer.cc", 20}));
  const std::string main =
      absl::StrFormat("'main' (stream %d)", static_cast<uint64_t>(stream_->id()));
  const std::string other =
      absl::StrFormat("'other' (stream %d)", static_cast<uint64_t>(other_stream_->id()));
  EXPECT_NONFATAL_FAILURE(EXPECT_TRUE(NoFindings(checker_)), "consumer.cc:20");
  EXPECT_THAT(
      Take(),
      ElementsAre(
          AllOf(Found(Kind::kRace,
                      "race on bytes 16 to 47 of the buffer 'x' of 256 B of device memory, "
                      "allocated at " __FILE__),
                Found(Kind::kRace, absl::StrCat("\n  written by Fill at producer.cc:10, on ", main,
                                                "\n  read by Copy at consumer.cc:20, on ", other,
                                                "\n  add a wait before consumer.cc:20: make ",
                                                other, " WaitFor ", main)))));
}

TEST_F(CheckerTest, AnEarlyReadRacesWithAllThatADependentLaunchMayOverlap) {
  ASSERT_OK_AND_ASSIGN(const Module module, executor_->LoadModule(conformance::KernelsFatbin()));
  ASSERT_OK_AND_ASSIGN(const auto axpy, module.GetKernel("Axpy", conformance::Axpy));
  const LaunchConfig plain(1, 1);
  const LaunchConfig dependent = plain.Dependent();
  // The kernel never waits, so it is given no element.
  auto idle = [&](const LaunchConfig& config) {
    return stream_->Launch(axpy, config, 0, nullptr, nullptr, 0);
  };
  const std::pair<std::function<absl::Status()>, bool> races_after[] = {
      {[&] { return absl::OkStatus(); }, true},       {[&] { return idle(dependent); }, true},
      {[&] { return stream_->RecordUse(y_); }, true}, {[&] { return idle(plain); }, false},
      {[&] { return stream_->Fill(y_, 0); }, false},
  };
  for (const auto& each : races_after) {
    auto body = [&] {
      EXPECT_OK(stream_->Launch(axpy, plain, 0, y_, x_, 0));
      EXPECT_OK(each.first());
      EXPECT_OK(stream_->Launch(axpy, dependent, 0, x_, y_, 0));
      return stream_->Launch(axpy, dependent, 0, ReadEarly(x_), y_, 0);
    };
    for (const bool in_graph : {false, true}) {
      Run(in_graph ? Capture(body)->Launch(*stream_) : body());
      const std::vector<Finding> findings = Take();
      EXPECT_EQ(findings.size(), each.second ? 1 : 0) << &each - races_after;
      EXPECT_THAT(findings,
                  testing::Each(Found(Kind::kRace, "before it waits for its predecessor")));
    }
  }

  auto write = [&] { return stream_->Launch(axpy, dependent, 0, y_, x_, 0); };
  auto read = [&] { return stream_->Launch(axpy, dependent, 0, ReadEarly(x_), y_, 0); };
  // An ordinary launch, a wait by the host, and either end of a graph leave nothing running.
  Run(write());
  Run(stream_->Launch(axpy, plain, 0, ReadEarly(x_), y_, 0));
  Run(write());
  Run(stream_->Synchronize());
  Run(read());
  Run(write());
  Run(Capture(read)->Launch(*stream_));
  Run(Capture(write)->Launch(*stream_));
  Run(read());

  // So does a wait for another stream, but not in a graph.
  auto read_on_a_fork = [&] {
    EXPECT_OK(write());
    EXPECT_OK(other_stream_->WaitFor(*stream_));
    EXPECT_OK(other_stream_->Launch(axpy, dependent, 0, ReadEarly(x_), y_, 0));
    return stream_->WaitFor(*other_stream_);
  };
  Run(read_on_a_fork());
  EXPECT_THAT(Take(), IsEmpty());
  Run(Capture(read_on_a_fork)->Launch(*stream_));
  EXPECT_THAT(Take(), ElementsAre(Found(Kind::kRace, "before it waits")));
}

TEST_F(CheckerTest, SeesAStructsViewsAndAModulesVariables) {
  using conformance::Terms;
  ASSERT_OK_AND_ASSIGN(const Module module, executor_->LoadModule(conformance::KernelsFatbin()));
  ASSERT_OK_AND_ASSIGN(const auto add, module.GetKernel("AddTerms", conformance::AddTerms));
  WithViews<Terms> terms;
  terms.Set(terms->inputs[0], x_).Set(&Terms::sum, y_);
  Run(stream_->Launch(add, {1, 1}, conformance::Pair{}, terms));
  Run(other_stream_->RecordUse(DeviceMemory<const float>(x_)));
  EXPECT_THAT(Take(), IsEmpty());
  Run(other_stream_->RecordUse(DeviceMemory<const float>(y_)));
  EXPECT_THAT(Take(), ElementsAre(Found(Kind::kRace, "written by AddTerms")));

  Run(stream_->Fill(module.GetGlobal("total", conformance::total).value(), 1));
  Run(other_stream_->Fill(module.GetGlobal("total", conformance::total).value(), 2));
  EXPECT_THAT(Take(), ElementsAre(Found(Kind::kRace, "the 8 bytes at")));
}

TEST_F(CheckerTest, SeesEachRowOfABlockAndEachPartOfABatch) {
  auto from = [](const Buffer<float>& buffer, uint64_t first) {
    return *buffer.Slice(first, 64 - first);
  };
  auto copy_columns = [&](Stream& stream, uint64_t first) {
    Run(stream.CopyStrided(StridedView(x_, 8), StridedView(from(y_, first), 8), {2, 8}));
  };
  copy_columns(*stream_, 0);
  copy_columns(*other_stream_, 2);
  Run(other_stream_->CopyBatch({{*x_.Slice(0, 4), from(y_, 4)}, {*x_.Slice(0, 4), from(y_, 12)}}));
  EXPECT_THAT(Take(), IsEmpty());
  Run(stream_->Fill(*y_.Slice(15, 1), 0));
  EXPECT_THAT(Take(), ElementsAre(Found(Kind::kRace, "written by CopyBatch")));
  Run(other_stream_->Fill(*x_.Slice(57, 1), 0));
  EXPECT_THAT(Take(), ElementsAre(Found(Kind::kRace, "read by CopyStrided")));
}

TEST_F(CheckerTest, ACapturedTimerOrdersOnlyTheWorkBeforeItsStop) {
  ASSERT_OK_AND_ASSIGN(const auto timer, executor_->CreateTimer());
  const auto graph = Capture([&] {
    EXPECT_OK(timer->Start(*stream_));
    EXPECT_OK(stream_->Fill(x_, 1));
    EXPECT_OK(timer->Stop(*stream_));
    return stream_->Fill(y_, 1);
  });
  Run(graph->Launch(*stream_));
  ASSERT_OK(timer->Elapsed());
  Run(other_stream_->Fill(x_, 2));
  EXPECT_THAT(Take(), IsEmpty());
  Run(other_stream_->Fill(y_, 2));
  EXPECT_THAT(Take(), ElementsAre(Found(Kind::kRace, "'y'")));
}

TEST_F(CheckerTest, EveryKindOfWaitOrders) {
  ASSERT_OK_AND_ASSIGN(const auto event, executor_->CreateEvent());
  ASSERT_OK_AND_ASSIGN(const auto third, executor_->CreateStream());
  float value = 0;
  const std::function<void()> waits[] = {
      [&] { EXPECT_OK(other_stream_->WaitFor(*stream_)); },
      [&] { EXPECT_OK(other_stream_->WaitFor(*event)); },
      [&] { EXPECT_OK(stream_->Synchronize()); },
      [&] { EXPECT_OK(stream_->Synchronize(absl::Now() + absl::Minutes(1))); },
      [&] { EXPECT_OK(event->Synchronize()); },
      [&] { EXPECT_OK(executor_->Synchronize()); },
      [&] { EXPECT_TRUE(stream_->IsIdle().value()); },
      [&] { EXPECT_TRUE(event->IsComplete().value()); },
      [&] { EXPECT_OK(stream_->CopyToHost(*y_.Slice(0, 1), absl::MakeSpan(&value, 1))); },
      [&] { std::thread([&] { EXPECT_OK(stream_->Synchronize()); }).join(); },
      [&] {
        EXPECT_OK(third->WaitFor(*event));
        EXPECT_OK(other_stream_->WaitFor(*third));
      },
  };
  for (const auto& wait : waits) {
    for (const bool waits_first : {false, true}) {
      ASSERT_OK(stream_->Fill(x_, 1));
      Run(stream_->Record(*event));
      if (waits_first) wait();
      Run(other_stream_->Fill(x_, 2));
      EXPECT_EQ(Take().size(), waits_first ? 0 : 1) << &wait - waits;
      ASSERT_OK(executor_->Synchronize());
    }
  }
}

TEST_F(CheckerTest, AWaitCoversOnlyTheWorkBeforeItsRecord) {
  ASSERT_OK_AND_ASSIGN(const auto event, executor_->CreateEvent());
  ASSERT_OK(stream_->Record(*event));
  ASSERT_OK(other_stream_->WaitFor(*event));
  ASSERT_OK(stream_->Fill(x_, 1));
  Run(stream_->Record(*event));
  Run(other_stream_->Fill(x_, 2));
  EXPECT_THAT(Take(), ElementsAre(Found(Kind::kRace)));
}

TEST_F(CheckerTest, AWaitThatTimesOutOrdersNothing) {
  {
    const test::Gate gate(*stream_);
    ASSERT_OK(stream_->Fill(x_, 1));
    EXPECT_ERROR(stream_->Synchronize(absl::Now()), kDeadlineExceeded, "");
  }
  Run(absl::OkStatus());
  Run(other_stream_->Fill(x_, 2));
  EXPECT_THAT(Take(), ElementsAre(Found(Kind::kRace)));
}

TEST_F(CheckerTest, AWaitDoesNotCoverWhatAnotherThreadEnqueuesDuringIt) {
  // Hears of the wait's beginning just after the checker, and enqueues there.
  struct Intruder : Observer {
    void OnOperation(const Operation& operation) override {
      if (operation.kind == OperationKind::kBeginSynchronize) std::thread(intrude).join();
    }
    std::function<void()> intrude;
  };
  ASSERT_OK_AND_ASSIGN(const auto event, executor_->CreateEvent());
  const auto intruder = std::make_shared<Intruder>();
  intruder->intrude = [&] {
    EXPECT_OK(stream_->Fill(x_, 1));
    EXPECT_OK(stream_->Record(*event));
  };
  const std::function<absl::Status()> waits[] = {[&] { return stream_->Synchronize(); },
                                                 [&] { return event->Synchronize(); },
                                                 [&] { return executor_->Synchronize(); }};
  for (const auto& wait : waits) {
    executor_->AddObserver(intruder);
    Run(wait());
    executor_->RemoveObserver(*intruder);
    Run(other_stream_->Fill(x_, 2));
    EXPECT_THAT(Take(), ElementsAre(Found(Kind::kRace)));
    ASSERT_OK(executor_->Synchronize());
  }
}

TEST_F(CheckerTest, ACallbackMayOwnItsStream) {
  for (int i = 0; i < 100; ++i) {
    ASSERT_OK_AND_ASSIGN(auto owned, executor_->CreateStream());
    Stream& stream = *owned;
    ASSERT_OK(stream.AddCallback([owned = std::move(owned)](const absl::Status&) {}));
  }
  ASSERT_OK(executor_->Synchronize());
}

TEST_F(CheckerTest, AKernelWritesWhatIsNotConst) {
  ASSERT_OK_AND_ASSIGN(const Module module, executor_->LoadModule(conformance::KernelsFatbin()));
  ASSERT_OK_AND_ASSIGN(const auto axpy, module.GetKernel("Axpy", conformance::Axpy));
  const Buffer<float> z = Zeros("z");
  Run(stream_->Launch(axpy, {1, 64}, 1, x_, y_, 64));
  Run(other_stream_->Launch(axpy, {1, 64}, 1, x_, z, 64));
  EXPECT_THAT(Take(), IsEmpty());
  Run(other_stream_->Launch(axpy, {1, 64}, 1, z, x_, 64));
  EXPECT_THAT(Take(), ElementsAre(Found(Kind::kRace, "read by Axpy at " __FILE__)));
}

TEST_F(CheckerTest, BlocksOfOneMatrixAreApart) {
  ASSERT_OK_AND_ASSIGN(const auto blas, Blas::Create(*executor_));
  auto write_columns = [&](Stream& stream, int first) {
    return blas->Gemm(stream, RowMajor(x_, 8, 8), RowMajor(x_, 8, 4),
                      RowMajor(*y_.Slice(first, 60), 8, 4, 8));
  };
  Run(write_columns(*stream_, 0));
  Run(write_columns(*other_stream_, 4));
  EXPECT_THAT(Take(), IsEmpty());
  Run(write_columns(*other_stream_, 3));
  EXPECT_THAT(Take(), ElementsAre(Found(Kind::kRace, "bytes 12 to 15 of the buffer 'y'")));
}

TEST_F(CheckerTest, TheHostMustWaitForAStream) {
  ASSERT_OK_AND_ASSIGN(const auto pinned, executor_->Allocate<float>(64, MemoryKind::kPinned));
  Run(stream_->Copy(pinned, x_));
  ASSERT_OK(DeviceMemory<const float>(pinned).HostSpan());
  EXPECT_THAT(Take(), IsEmpty());
  ASSERT_OK(pinned.HostSpan());
  EXPECT_THAT(Take(), ElementsAre(Found(Kind::kRace, "call Synchronize on 'main'")));
  ASSERT_OK(stream_->Synchronize());
  ASSERT_OK(pinned.HostSpan());
}

TEST_F(CheckerTest, AnAllocatorsWaitOrdersItsBlockAndNothingElse) {
  ASSERT_OK_AND_ASSIGN(const auto one_block, CreateBfcAllocator(*executor_, {.limit_bytes = 256}));
  ASSERT_OK_AND_ASSIGN(auto block, one_block->Allocate<float>(64, *stream_));
  const test::Gate gate(*stream_);
  ASSERT_OK(stream_->Fill(x_, 1));
  ASSERT_OK(stream_->Fill(block, 1));
  block.Reset();
  ASSERT_OK_AND_ASSIGN(block, one_block->Allocate<float>(64, *other_stream_));
  ASSERT_OK(other_stream_->Fill(block, 2));
  ASSERT_FALSE(other_stream_->IsIdle().value());
  ASSERT_OK(other_stream_->Fill(x_, 2));
  EXPECT_THAT(Take(), ElementsAre(Found(Kind::kRace, "'x'")));
}

TEST_F(CheckerTest, FollowsWaitsBetweenDevices) {
  Executor* const second = SecondDevice();
  if (second == nullptr) GTEST_SKIP() << "it needs two devices";
  checker_.Watch(*second);
  ASSERT_OK_AND_ASSIGN(const auto far, second->CreateStream());
  Run(stream_->Fill(x_, 1));
  ASSERT_OK(second->Synchronize());
  ASSERT_OK(far->Copy(x_, y_));
  EXPECT_THAT(Take(), ElementsAre(Found(Kind::kRace)));
  ASSERT_OK(stream_->WaitFor(*far));
  ASSERT_OK(stream_->Fill(y_, 1));
}

TEST_F(CheckerTest, TwoStreamsOverOneNativeStreamAreOne) {
  ASSERT_OK(stream_->Fill(x_, 1));
  for (int i = 0; i < 2; ++i) {
    ASSERT_OK_AND_ASSIGN(const auto adopted, executor_->AdoptStream(stream_->native_handle()));
    ASSERT_OK(adopted->Fill(x_, 2));
  }
  Run(stream_->Fill(x_, 3));
}

TEST_F(CheckerTest, ADestroyedStreamsWorkStillRacesWithItsSuccessors) {
  for (int i = 0; i < 2; ++i) {
    ASSERT_OK_AND_ASSIGN(const auto stream, executor_->CreateStream());
    ASSERT_OK(stream->Fill(x_, 1));
    ASSERT_OK(stream->Now().Wait());
  }
  EXPECT_THAT(Take(), ElementsAre(Found(Kind::kRace, "before it is destroyed")));
}

TEST_F(CheckerTest, FindsAMissingWaitInsideAGraph) {
  for (const bool waits : {true, false}) {
    const auto graph = Capture([&] {
      EXPECT_OK(other_stream_->WaitFor(*stream_));
      EXPECT_OK(stream_->RecordUse(x_));
      if (waits) {
        EXPECT_OK(other_stream_->WaitFor(*stream_));
      }
      EXPECT_OK(other_stream_->Copy(x_, y_));
      return stream_->WaitFor(*other_stream_);
    });
    Run(graph->Launch(*stream_));
    EXPECT_EQ(checker_.findings().empty(), waits);
  }
  EXPECT_THAT(Take(), ElementsAre(AllOf(Found(Kind::kRace, "captured on 'other'"),
                                        Found(Kind::kRace, "make 'other'"))));
}

TEST_F(CheckerTest, AGraphsLaunchesFollowEachOtherAndItsCapture) {
  ASSERT_OK(stream_->Fill(x_, 1));
  auto body = [&] { return stream_->Copy(x_, y_); };
  const auto graph = Capture(body);
  ASSERT_OK(graph->Launch(*other_stream_));
  ASSERT_OK(graph->Launch(*stream_));
  ASSERT_OK_AND_ASSIGN(const auto third, executor_->CreateStream());
  ASSERT_OK(graph->Launch(*third));
  ASSERT_OK(graph->Recapture(*stream_, body));
  Run(graph->Launch(*other_stream_));
  EXPECT_THAT(Take(), IsEmpty());
  Run(stream_->Fill(y_, 1));
  EXPECT_THAT(Take(), ElementsAre(Found(Kind::kRace, "run by Graph::Launch at " __FILE__)));
}

TEST_F(CheckerTest, MemoryThatAGraphReusesIsNoRaceButItsResultMayBe) {
  Buffer<float> result;
  const auto graph = Capture([&] {
    EXPECT_OK(other_stream_->WaitFor(*stream_));
    auto temporary = allocator_->Allocate<float>(64, *stream_).value();
    const float* address = temporary.data();
    EXPECT_OK(stream_->Fill(temporary, 1));
    temporary.Reset();
    result = allocator_->Allocate<float>(64, *stream_, {.tag = "result"}).value();
    EXPECT_EQ(result.data(), address);
    EXPECT_OK(other_stream_->Fill(result, 2));
    return stream_->WaitFor(*other_stream_);
  });
  ASSERT_OK(graph->Launch(*stream_));
  ASSERT_OK(other_stream_->WaitFor(*stream_));
  Run(other_stream_->Copy(result, y_));
  EXPECT_THAT(Take(), IsEmpty());
  Run(graph->Launch(*stream_));
  EXPECT_THAT(Take(), ElementsAre(Found(Kind::kRace, "read by Copy"),
                                  Found(Kind::kRace, "buffer 'result'")));
}

TEST_F(CheckerTest, FindsAUseAfterFreeByViewOrByPointer) {
  const DeviceMemory<float> view = x_;
  x_.Reset();
  EXPECT_ERROR(stream_->Fill(view, 1), kFailedPrecondition, "stale");
  Run(stream_->Copy(Adopted(view.data()), y_));
  EXPECT_THAT(Take(), ElementsAre(Found(Kind::kUseAfterFree, "then written by Fill"),
                                  Found(Kind::kUseAfterFree, "of the buffer 'x'")));
}

TEST_F(CheckerTest, AddressesThatWentBackToTheDriverAreAnybodys) {
  ASSERT_OK_AND_ASSIGN(auto buffer, executor_->Allocate<float>(64));
  void* const address = buffer.data();
  buffer.Reset();
  ASSERT_OK(executor_->Synchronize());
  ASSERT_OK(stream_->RecordUse(Adopted(address)));
}

TEST_F(CheckerTest, FindsABufferFreedUnderAUseThatWasNotRecorded) {
  ASSERT_OK(other_stream_->RecordUse(y_));
  Run(other_stream_->Copy(Adopted(x_.data()), Adopted(y_.data())));
  y_.Reset();
  x_.Reset();
  EXPECT_THAT(Take(), ElementsAre(AllOf(Found(Kind::kUseAfterFree, "'x'"),
                                        Found(Kind::kUseAfterFree, "RecordUse"))));
}

TEST_F(CheckerTest, ARawBlocksUsesMustFollowItsAllocationAndPrecedeItsFree) {
  for (const bool waits : {true, false}) {
    ASSERT_OK_AND_ASSIGN(void* const raw, allocator_->AllocateRaw(256, *stream_));
    if (waits) Run(other_stream_->WaitFor(*stream_));
    Run(other_stream_->Fill(Adopted(raw), 1));
    if (waits) Run(stream_->WaitFor(*other_stream_));
    ASSERT_OK(allocator_->DeallocateRaw(raw, *stream_));
    EXPECT_EQ(checker_.findings().empty(), waits);
  }
  EXPECT_THAT(Take(), ElementsAre(Found(Kind::kRace, "make 'other'"),
                                  Found(Kind::kUseAfterFree, "make 'main'")));
}

TEST_F(CheckerTest, FindsAReadOfBytesThatNothingWrote) {
  x_.Reset();
  ASSERT_OK_AND_ASSIGN(x_, allocator_->Allocate<float>(64, *stream_));
  const DeviceMemory<const float> input = x_;
  ASSERT_OK(stream_->RecordUse(input));
  EXPECT_THAT(Take(), ElementsAre(Found(Kind::kUninitializedRead, "bytes 0 to 255")));
  ASSERT_OK(stream_->Fill(*x_.Slice(0, 60), 1));
  ASSERT_OK(stream_->RecordUse(input));  // It may read only a part.
  ASSERT_OK(stream_->Copy(x_, y_));
  EXPECT_THAT(Take(), ElementsAre(Found(Kind::kUninitializedRead, "bytes 240 to 255")));
}

TEST_F(CheckerTest, FinishFindsWhatWasNotFreed) {
  for (int i = 0; i < 3; ++i) ASSERT_OK(allocator_->AllocateRaw(16, *stream_));
  x_.Reset();
  checker_.Finish();
  EXPECT_THAT(Take(),
              testing::UnorderedElementsAre(Found(Kind::kLeak, "the buffer 'y'"),
                                            Found(Kind::kLeak, "and of 2 more from that line")));
  Run(stream_->Fill(y_, 1));
  Run(other_stream_->Fill(y_, 1));
}

TEST_F(CheckerTest, ReportsAPairOfLinesOnceAndKeepsALimitedNumber) {
  RaceChecker limited({.log = false, .max_findings = 1});
  limited.Watch(*executor_);
  for (int i = 0; i < 10; ++i) {
    Run(stream_->Fill(x_, 1));
    Run(other_stream_->Fill(x_, 2));
  }
  EXPECT_EQ(Take().size(), 2);
  EXPECT_EQ(limited.findings().size(), 1);
}

}  // namespace
}  // namespace sluice
