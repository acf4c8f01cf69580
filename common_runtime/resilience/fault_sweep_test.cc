// Runs each scenario once for each call that it makes to the driver or to cuBLAS, teardown
// included, and makes that call fail.

#include <cstdint>
#include <iostream>
#include <memory>
#include <set>
#include <string>
#include <utility>

#include "absl/base/log_severity.h"
#include "absl/log/globals.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "common_runtime/resilience/fault_scenarios.h"
#include "common_runtime/runtime/runtime_fixture.h"
#include "cuda.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/cuda/driver.h"
#include "stream_executor/cuda/fake/fake_cuda.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::test {
namespace {

// A passing error, a shortage, and the end of the device.
constexpr CUresult kFaults[] = {CUDA_ERROR_UNKNOWN, CUDA_ERROR_OUT_OF_MEMORY,
                                CUDA_ERROR_ILLEGAL_ADDRESS};

// The figure in docs/failures.md. How often a stream is polled varies a little from run to run.
constexpr int kLeastFaults = 13'000;

class FaultSweep {
 public:
  // Returns whether the scenario got as far as the call.
  bool Run(const Scenario& scenario, CUresult fault, int64_t nth) {
    const auto fake = cuda::FakeCuda::Create({.device_count = 2, .memory_bytes = 1 << 30}).value();
    auto session = std::make_unique<Session>(Session{*fake});
    auto request = [&] {
      const absl::Status started = session->Start(scenario.options);
      return started.ok() && scenario.request != nullptr ? scenario.request(*session) : started;
    };
    // Start-up has a scenario to itself.
    if (scenario.request != nullptr) {
      EXPECT_OK(session->Start(scenario.options));
    }
    fake->ResetCallCounts();
    fake->FailCall("", nth, fault);

    const absl::Status first = request();
    if (fake->CallCount() < nth) {
      EXPECT_OK(first);
    } else {
      EXPECT_FALSE(absl::IsDataLoss(first));
      if (fault == CUDA_ERROR_ILLEGAL_ADDRESS && !first.ok()) {
        EXPECT_ERROR(first, kInternal, "ILLEGAL_ADDRESS");
      }
      CheckNextRequest(*session, request(), fault);
    }
    session.reset();
    EXPECT_OK(fake->Finish());
    const bool is_reached = fake->CallCount() >= nth;
    if (!is_reached) NoteCalls(*fake);
    return is_reached;
  }

  const std::set<std::string>& never_called() const { return never_called_; }

 private:
  static void CheckNextRequest(Session& session, const absl::Status& next, CUresult fault) {
    if (fault == CUDA_ERROR_ILLEGAL_ADDRESS && !next.ok()) {
      EXPECT_ERROR(next, kInternal, "ILLEGAL_ADDRESS");
      return;
    }
    ASSERT_OK(next);
    Executor& executor = session.stream->executor();
    if (fault == CUDA_ERROR_ILLEGAL_ADDRESS) {
      // The request did not need the device that failed, or no longer did.
      EXPECT_FALSE(executor.CheckHealth().ok() &&
                   session.fake.platform().GetExecutor(1).value()->CheckHealth().ok());
      return;
    }
    EXPECT_OK(executor.CheckHealth());
    EXPECT_OK(executor.Synchronize());
    // A block that is lost inside a pool would not show in the driver. BLAS keeps its workspace,
    // unless that was a graph's.
    const uint64_t workspaces = session.fake.resources().cublas_handles * kMiB;
    EXPECT_THAT(StatsOf(*session.device).bytes_in_use, testing::AnyOf(0, workspaces));
    if (session.other_pool != nullptr) {
      EXPECT_EQ(session.other_pool->stats().bytes_in_use, 0);
    }
  }

  void NoteCalls(const cuda::FakeCuda& fake) {
    for (const std::string& function : std::exchange(never_called_, {})) {
      if (fake.CallCount(function) == 0) never_called_.insert(function);
    }
  }

#define SLUICE_NAME(name, version) absl::StrCat("cu", #name),
  std::set<std::string> never_called_ = {SLUICE_CUDA_DRIVER_FUNCTIONS(SLUICE_NAME)};
#undef SLUICE_NAME
};

int FailureCount() {
  return testing::UnitTest::GetInstance()->current_test_info()->result()->total_part_count();
}

TEST(FaultSweepTest, EveryFaultGivesAStatusOrIsSurvivedAndLeaksNothing) {
  // Destructors log the faults that they meet.
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
  FaultSweep sweep;
  int faults = 0;
  for (const Scenario& scenario : FaultScenarios()) {
    for (const CUresult fault : kFaults) {
      for (int64_t nth = 1, before = FailureCount(); FailureCount() == before; ++nth, ++faults) {
        SCOPED_TRACE(absl::StrCat(scenario.name, ", error ", fault, " in call ", nth));
        if (!sweep.Run(scenario, fault, nth)) break;
      }
    }
  }
  std::cout << faults << " faults tried\n";
  EXPECT_GE(faults, kLeastFaults);
  // These are called only once another call has failed.
  EXPECT_THAT(sweep.never_called(),
              testing::ElementsAre("cuGetErrorName", "cuGetErrorString", "cuUserObjectRelease"));
}

}  // namespace
}  // namespace sluice::test
