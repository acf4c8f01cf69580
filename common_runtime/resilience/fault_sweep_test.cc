// Runs each scenario once for each call that it makes to the driver or to cuBLAS, teardown
// included, and makes that call fail. Nothing may leak, except an object whose own release was the
// call that failed.

#include <cstdint>
#include <iostream>
#include <memory>
#include <set>
#include <string>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/base/log_severity.h"
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "common_runtime/resilience/fault_scenarios.h"
#include "common_runtime/runtime/runtime_fixture.h"
#include "cuda.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/cuda/activation.h"
#include "stream_executor/cuda/driver.h"
#include "stream_executor/cuda/fake/fake_cuda.h"
#include "stream_executor/testing/log_capture.h"
#include "stream_executor/testing/sanitizers.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::test {
namespace {

// A passing error, a shortage, and the end of the device.
constexpr CUresult kFaults[] = {CUDA_ERROR_UNKNOWN, CUDA_ERROR_OUT_OF_MEMORY,
                                CUDA_ERROR_ILLEGAL_ADDRESS};

// The figure in docs/failures.md. How often a stream is polled varies a little from run to run.
constexpr int kLeastFaults = kUnderAsan ? 9'000 : 20'000;

// Sluice makes each release once. If the driver refuses it, that is logged, and FakeCuda::Finish
// then reports exactly that object, with whatever the object keeps alive.
struct RefusedRelease {
  const char* function;
  const char* report;
};

constexpr RefusedRelease kRefusedReleases[] = {
    {"cuDevicePrimaryCtxRelease", "leaked 1 contexts"},
    {"cuEventDestroy", "cuDevicePrimaryCtxRelease: leaked 1 events"},
    {"cuGraphDestroy", "leaked 1 graphs"},
    // The graph of ForeignStreams holds a block, which holds the pool.
    {"cuGraphDestroy",
     "leaked 1 pages\nleaked 1 reservations\nleaked 1 graphs\nleaked 1 user objects"},
    {"cuGraphExecDestroy", "leaked 1 graphs"},
    {"cuMemAddressFree", "leaked 1 reservations"},
    {"cuMemFree", "cuDevicePrimaryCtxRelease: leaked 1 allocations"},
    {"cuMemFreeAsync",
     "cuMemPoolDestroy: a block is not freed\n"
     "cuDevicePrimaryCtxRelease: leaked 1 allocations\nleaked 1 pools"},
    {"cuMemFreeHost", "cuDevicePrimaryCtxRelease: leaked 1 allocations"},
    {"cuMemHostUnregister", "cuDevicePrimaryCtxRelease: leaked 1 allocations"},
    {"cuMemPoolDestroy", "leaked 1 pools"},
    {"cuMemRelease", "leaked 1 pages"},
    {"cuMemUnmap",
     "cuMemAddressFree: a page is still mapped in the reservation\n"
     "leaked 1 pages\nleaked 1 reservations"},
    {"cuMemUnmap", "leaked 1 pages\nleaked 1 reservations"},
    {"cuModuleUnload", "cuDevicePrimaryCtxRelease: leaked 1 modules"},
    {"cuStreamDestroy", "cuDevicePrimaryCtxRelease: leaked 1 streams"},
    {"cublasDestroy_v2", "cuDevicePrimaryCtxRelease: leaked 1 cuBLAS handles"},
};

// A release begins by making its context current, so the driver can refuse it in these calls too.
constexpr const char* kActivationCalls[] = {"cuCtxGetId", "cuCtxGetCurrent", "cuCtxSetCurrent"};

// Whether `log` tells of a refused release that leaves just what `report` says.
bool ExplainsLeak(absl::Span<const std::string> log, absl::string_view report) {
  auto logs_failure_of = [&](absl::string_view function) {
    return !log.empty() && absl::StrContains(log.front(), absl::StrCat(function, " failed"));
  };
  return absl::c_any_of(kRefusedReleases, [&](const RefusedRelease& release) {
    return report == release.report &&
           (logs_failure_of(release.function) || absl::c_any_of(kActivationCalls, logs_failure_of));
  });
}

class FaultSweep {
 public:
  // Returns whether the scenario got as far as the call.
  bool Run(const Scenario& scenario, CUresult fault, int64_t nth) {
    const auto fake = cuda::FakeCuda::Create({.device_count = 2, .memory_bytes = 1 << 30}).value();
    LogCapture log;
    auto session = std::make_unique<Session>(Session{*fake});
    auto request = [&] {
      const absl::Status started = session->Start(scenario.options);
      return started.ok() && scenario.request != nullptr ? scenario.request(*session) : started;
    };
    // Start-up has a scenario to itself.
    if (scenario.request != nullptr) {
      EXPECT_OK(session->Start(scenario.options));
    }
    if (scenario.needs_pages) {
      EXPECT_OK(session->device->GetAllocator());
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
      CheckNextRequest(*session, request(), fault, log);
    }
    session.reset();
    if (const absl::Status left = fake->Finish(); !left.ok()) {
      EXPECT_TRUE(ExplainsLeak(log.lines, left.message()))
          << left << "\nLogged: " << absl::StrJoin(log.lines, "\n");
    }
    const bool is_reached = fake->CallCount() >= nth;
    if (!is_reached) NoteCalls(*fake);
    return is_reached;
  }

  const std::set<std::string>& never_called() const { return never_called_; }

 private:
  static void CheckNextRequest(Session& session, const absl::Status& next, CUresult fault,
                               const LogCapture& log) {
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
    // A graph that the driver has refused to destroy keeps its block. Run checks what that leaks.
    const bool may_keep_graph = !log.lines.empty() && session.fake.resources().graphs > 0;
    if (session.other_pool != nullptr && !may_keep_graph) {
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
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  FaultSweep sweep;
  int faults = 0;
  for (const Scenario& scenario : FaultScenarios()) {
    // Most calls only make the context current. ASan is slow, so there only start-up fails each of
    // them. Every other scope still fails, in the call that checks for a reset.
    const bool is_exclusive = kUnderAsan && scenario.request != nullptr;
    ASSERT_OK(cuda::SetThreadActivationPolicy(is_exclusive ? cuda::ActivationPolicy::kExclusive
                                                           : cuda::ActivationPolicy::kShared));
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
