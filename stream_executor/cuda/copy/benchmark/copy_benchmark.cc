// Stream::CopyToDevice and CopyToHost against the driver's own pageable copies, interleaved.
// testing/targets.h gives the exit codes.

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <iostream>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/flags/usage.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"
#include "stream_executor/builtins/builtins.h"
#include "stream_executor/cuda/copy/benchmark/rig.h"
#include "stream_executor/cuda/copy/benchmark/tuning.h"
#include "stream_executor/cuda/copy/copy_worker.h"
#include "stream_executor/cuda/copy/staging_options.h"
#include "stream_executor/executor.h"
#include "stream_executor/platform_manager.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/testing/targets.h"

ABSL_FLAG(bool, tune, false, "Instead, time the alternatives to the staging options.");

namespace sluice::cuda {
namespace {

// Below this, a speed is a loss and not noise.
constexpr double kLeastSpeed = 0.95;

double TargetSpeed(Direction direction, uint64_t bytes) {
  if (bytes < Rig::kBytes) return kLeastSpeed;
  return direction == Direction::kToDevice ? 4 : 3;
}

// Prints and judges one row.
void Race(Rig& rig, Direction direction, uint64_t bytes) {
  // Where there is room they use separate halves, so that neither evicts the other's memory.
  const Rig::Job ours{direction, 0, bytes};
  const Rig::Job theirs{direction, bytes < Rig::kBytes ? Rig::kBytes / 2 : 0, bytes};
  const uint64_t rounds = std::clamp<uint64_t>((256 << 20) / bytes, 5, 400) | 1;
  std::vector<double> calls;
  std::vector<double> driver_times;
  std::vector<double> our_times;
  std::vector<double> speeds;
  for (uint64_t round = 0; round < rounds; ++round) {
    const bool we_go_first = round % 2 == 0;
    if (we_go_first) our_times.push_back(rig.ByStream(ours));
    const Rig::DriverSeconds driver = rig.ByDriver(theirs);
    if (!we_go_first) our_times.push_back(rig.ByStream(ours));
    calls.push_back(driver.call);
    driver_times.push_back(driver.whole);
    speeds.push_back(driver.whole / our_times.back());
  }
  const double speed = Median(speeds);
  const double target = TargetSpeed(direction, bytes);
  const double gigabytes = static_cast<double>(bytes) / 1e9;
  absl::PrintF("%5s %12.1f %10.1f %10.1f %12.1f %12.1f %6.2f %7.2f %s\n", SizeName(bytes),
               Median(calls) * 1e6, Median(driver_times) * 1e6, Median(our_times) * 1e6,
               gigabytes / Median(driver_times), gigabytes / Median(our_times), speed, target,
               test::JudgeAtLeast(speed, target));
}

void RaceAll(Rig& rig) {
  absl::PrintF("The first %s to the device, which pins the chunks (at most %s), took %.1f ms.\n",
               SizeName(Rig::kBytes), SizeName(StagingOptions().max_pinned_bytes()),
               rig.ByStream({Direction::kToDevice, 0, Rig::kBytes}) * 1e3);
  absl::PrintF(
      "'call' is cuMemcpyAsync alone. 'driver' adds the cuStreamSynchronize after which the\n"
      "memory may be used again. All figures are medians.\n");
  constexpr uint64_t kSmallest = 4 << 10;
  for (const Direction direction : {Direction::kToDevice, Direction::kToHost}) {
    absl::PrintF("\nTo the %s\n%5s %12s %10s %10s %12s %12s %6s %7s\n",
                 direction == Direction::kToDevice ? "device" : "host", "size", "call us",
                 "driver us", "Sluice us", "driver GB/s", "Sluice GB/s", "speed", "target");
    for (uint64_t bytes = kSmallest; bytes <= Rig::kBytes; bytes *= 2) {
      Race(rig, direction, bytes);
    }
  }
  for (uint64_t bytes = kSmallest; bytes <= Rig::kBytes; bytes *= 2) {
    if (test::Require(
            rig.MovesTheRightBytes(bytes, [&](const Rig::Job& job) { rig.ByStream(job); })))
      continue;
    absl::PrintF("\nWRONG BYTES in a copy of %s.\n", SizeName(bytes));
    return;
  }
  absl::PrintF("\nThe bytes are right at every size.\n");
}

absl::StatusOr<Executor*> FirstGpu() {
  SLUICE_RETURN_IF_ERROR(RegisterBuiltins());
  SLUICE_ASSIGN_OR_RETURN(auto* platform, PlatformManager::Global().Find("CUDA"));
  return platform->GetExecutor(0);
}

}  // namespace
}  // namespace sluice::cuda

int main(int argc, char** argv) {
  absl::SetProgramUsageMessage("Times pageable copies against the driver's on the first GPU.");
  absl::ParseCommandLine(argc, argv);
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  const absl::StatusOr<sluice::Executor*> gpu = sluice::cuda::FirstGpu();
  if (!gpu.ok()) {
    std::cerr << "This benchmark needs a GPU: " << gpu.status().message() << "\n";
    return 1;
  }
  absl::PrintF("%s, %d CPUs\n", (*gpu)->description().name,
               sluice::cuda::Affinity::OfThisThread().count());
  sluice::cuda::Rig rig(**gpu);
  absl::GetFlag(FLAGS_tune) ? sluice::cuda::Tune(rig) : sluice::cuda::RaceAll(rig);
  return sluice::test::BenchmarkExitCode();
}
