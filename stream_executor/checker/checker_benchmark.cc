// What the race checker costs: in memory over a million operations, and in time on the digits
// example. testing/targets.h gives the exit codes.

#include <algorithm>
#include <array>
#include <cstdint>
#include <iostream>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/flags/usage.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/string_view.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "common_runtime/allocator/paged_allocator.h"
#include "examples/run_command.h"
#include "stream_executor/allocator.h"
#include "stream_executor/builtins/builtins.h"
#include "stream_executor/checker/race_checker.h"
#include "stream_executor/executor.h"
#include "stream_executor/graph.h"
#include "stream_executor/platform_manager.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/testing/heap_bytes.h"
#include "stream_executor/testing/targets.h"

ABSL_FLAG(bool, host, false, "Measure on the Host platform, and not on CUDA.");

namespace sluice::checker {
namespace {

constexpr int64_t kOperations = 1'000'000;
// A leak of one byte for each operation would exceed this.
constexpr int64_t kMostGrowthBytes = 384 << 10;
constexpr double kMostSlowdown = 2;
constexpr int kDigitsRuns = 5;

constexpr uint64_t kTableElements = 1 << 22;
constexpr int kStepsInRequest = 30;
constexpr int kOperationsInStep = 7;

absl::Status ServeRequest(Stream& main, Allocator& allocator, DeviceMemory<int> table,
                          std::mt19937& random) {
  SLUICE_ASSIGN_OR_RETURN(const auto side, main.executor().CreateStream());
  SLUICE_ASSIGN_OR_RETURN(const auto event, main.executor().CreateEvent());
  for (int i = 0; i < kStepsInRequest; ++i) {
    SLUICE_ASSIGN_OR_RETURN(const auto row, allocator.Allocate<int>(1 + random() % 64, *side));
    SLUICE_ASSIGN_OR_RETURN(const auto place,
                            table.Slice(random() % (kTableElements - 64), row.size()));
    SLUICE_RETURN_IF_ERROR(side->Fill(row, i));
    SLUICE_RETURN_IF_ERROR(side->Record(*event));
    SLUICE_RETURN_IF_ERROR(main.WaitFor(*event));
    SLUICE_RETURN_IF_ERROR(main.Copy(row, place));
    SLUICE_RETURN_IF_ERROR(main.RecordUse(DeviceMemory<const int>(place)));
  }
  SLUICE_ASSIGN_OR_RETURN(const auto graph, Graph::Capture(main, [&]() -> absl::Status {
                            SLUICE_RETURN_IF_ERROR(side->WaitFor(main));
                            SLUICE_RETURN_IF_ERROR(side->Fill(*table.Slice(0, 64), 0));
                            return main.WaitFor(*side);
                          }));
  SLUICE_RETURN_IF_ERROR(graph->Launch(main));
  return main.Synchronize();
}

// Makes at least `operations` correct calls of every sort that the checker keeps a record of: on
// streams, events, graphs and buffers that come and go, and on random slices of a buffer that
// stays. Returns the heap's size after each tenth of them, with the device idle.
absl::StatusOr<std::vector<int64_t>> Churn(Executor& executor, int64_t operations) {
  SLUICE_ASSIGN_OR_RETURN(const auto allocator,
                          CreatePagedAllocator(executor, {.limit_bytes = 64 << 20}));
  SLUICE_ASSIGN_OR_RETURN(const auto main, executor.CreateStream());
  SLUICE_ASSIGN_OR_RETURN(const auto table, allocator->Allocate<int>(kTableElements, *main));
  SLUICE_RETURN_IF_ERROR(main->Fill(table, 0));
  SLUICE_RETURN_IF_ERROR(main->Synchronize());
  std::mt19937 random(1);
  std::vector<int64_t> heap_bytes(10);
  for (int64_t& bytes : heap_bytes) {
    for (int64_t done = 0; done < operations / 10; done += kStepsInRequest * kOperationsInStep) {
      SLUICE_RETURN_IF_ERROR(ServeRequest(*main, *allocator, table, random));
    }
    SLUICE_RETURN_IF_ERROR(executor.Synchronize());
    bytes = test::HeapBytes();
  }
  return heap_bytes;
}

absl::Status MeasureMemory(absl::string_view platform_name) {
  SLUICE_RETURN_IF_ERROR(RegisterBuiltins());
  SLUICE_ASSIGN_OR_RETURN(Platform * platform, PlatformManager::Global().Find(platform_name));
  SLUICE_ASSIGN_OR_RETURN(Executor * executor, platform->GetExecutor(0));
  RaceChecker checker;
  int64_t growth = 0;
  for (const bool is_on : {false, true}) {
    if (is_on) checker.Watch(*executor);
    const absl::Time start = absl::Now();
    SLUICE_ASSIGN_OR_RETURN(const std::vector<int64_t> heap, Churn(*executor, kOperations));
    absl::PrintF(
        "checker %-3s %5.2f us an operation; heap KiB after each tenth:", is_on ? "on" : "off",
        absl::ToDoubleMicroseconds(absl::Now() - start) / kOperations);
    for (const int64_t bytes : heap) absl::PrintF(" %d", bytes >> 10);
    absl::PrintF("\n");
    // Peak against peak, since the heap rises and falls with no checker too.
    growth = *std::max_element(heap.begin() + 5, heap.end()) -
             *std::max_element(heap.begin(), heap.begin() + 5);
  }
  checker.Finish();
  if (!checker.findings().empty()) return absl::InternalError("the checker has findings");
  return growth <= kMostGrowthBytes ? absl::OkStatus()
                                    : absl::InternalError("the checker's memory grows");
}

// It lies at this path both in Bazel's runfiles and in the bundle.
absl::StatusOr<double> DigitsMilliseconds(absl::string_view platform, bool is_on) {
  const examples::Outcome run = examples::RunCommand(
      absl::StrFormat("SLUICE_OPTIONS='debug { race_checker: %v }' examples/digits --platform=%s",
                      is_on, platform));
  const std::pair<std::string, std::string> halves = absl::StrSplit(run.output, " epochs in ");
  double milliseconds = 0;
  if (run.exit_code != 0 ||
      !absl::SimpleAtod(halves.second.substr(0, halves.second.find(' ')), &milliseconds)) {
    return absl::InternalError("digits failed: " + run.output);
  }
  return milliseconds;
}

absl::Status MeasureDigits(absl::string_view platform) {
  std::array<std::vector<double>, 2> times;
  for (int i = 0; i < 2 * kDigitsRuns; ++i) {
    SLUICE_ASSIGN_OR_RETURN(times[i % 2].emplace_back(), DigitsMilliseconds(platform, i % 2 == 1));
  }
  for (std::vector<double>& each : times) absl::c_sort(each);
  const double off = times[0][kDigitsRuns / 2];
  const double on = times[1][kDigitsRuns / 2];
  absl::PrintF("digits trains in %.0f ms, and %.0f ms under the checker: %.2fx, %s\n", off, on,
               on / off, test::JudgeAtMost(on / off, kMostSlowdown));
  return absl::OkStatus();
}

}  // namespace
}  // namespace sluice::checker

int main(int argc, char** argv) {
  absl::SetProgramUsageMessage("Measures what the race checker costs.");
  absl::ParseCommandLine(argc, argv);
  for (const auto measure : {sluice::checker::MeasureDigits, sluice::checker::MeasureMemory}) {
    const absl::Status status = measure(absl::GetFlag(FLAGS_host) ? "host" : "cuda");
    if (!sluice::test::Require(status.ok())) std::cout << "FAILED: " << status.message() << "\n";
  }
  return sluice::test::BenchmarkExitCode();
}
