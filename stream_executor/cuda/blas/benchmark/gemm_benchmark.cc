// Blas::Gemm against cublasGemmEx, interleaved. testing/targets.h gives the exit codes.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <iostream>
#include <iterator>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/flags/usage.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "stream_executor/blas_options.h"
#include "stream_executor/builtins/builtins.h"
#include "stream_executor/cuda/blas/benchmark/problems.h"
#include "stream_executor/cuda/blas/benchmark/rig.h"
#include "stream_executor/cuda/blas/routing/route.h"
#include "stream_executor/data_type.h"
#include "stream_executor/executor.h"
#include "stream_executor/platform_manager.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/testing/targets.h"

ABSL_FLAG(int, random, 300, "How many random problems of each kind to race after the fixed ones.");
ABSL_FLAG(int, seed, 1, "Of the random problems.");
ABSL_FLAG(
    int, calibrate, 0,
    "Instead, print CSV with each strategy's time on the layers, and this many random problems.");

namespace sluice::cuda {
namespace {

constexpr const char* kStrategyNames[] = {"direct",  "split",       "staged",     "remainder",
                                          "flipped", "realigned a", "realigned b"};
// Below this, a speed is a loss and not noise.
constexpr double kLeastSpeed = 0.97;
constexpr double kLayerSpeed = 2.4;

struct Result {
  double cublas_microseconds;
  double sluice_microseconds;
  // Medians over the rounds: cuBLAS's time over ours, and our host time over its.
  double speed;
  double host_ratio;
};

double Median(std::vector<double> values) {
  absl::c_sort(values);
  return values[values.size() / 2];
}

double MedianRatio(std::vector<double> numerators, const std::vector<double>& denominators) {
  for (size_t i = 0; i < numerators.size(); ++i) numerators[i] /= denominators[i];
  return Median(numerators);
}

// Nothing if cuBLAS refuses the problem.
std::optional<Result> Race(Rig& rig, const Problem& problem, int rounds, double run_microseconds) {
  const Rig::Contender cublas = rig.Cublas(problem);
  if (cublas == nullptr) return std::nullopt;
  const auto times = rig.Race({cublas, rig.Sluice(problem)}, rounds, run_microseconds);
  return Result{Median(times[0].device), Median(times[1].device),
                MedianRatio(times[0].device, times[1].device),
                MedianRatio(times[1].host, times[0].host)};
}

void Print(Rig& rig, const Problem& problem, const Result& result) {
  absl::PrintF("%-36s %9.1f %9.1f %6.3f %6.2f  %s\n", problem.Name(), result.cublas_microseconds,
               result.sluice_microseconds, result.speed, result.host_ratio,
               kStrategyNames[static_cast<int>(rig.RouteOf(problem).strategy)]);
}

struct Summary {
  void Add(const Result& result) {
    ++count;
    log_speeds += std::log(result.speed);
    log_host_ratios += std::log(result.host_ratio);
    least_speed = std::min(least_speed, result.speed);
    worst_host_ratio = std::max(worst_host_ratio, result.host_ratio);
  }
  double mean_speed() const { return std::exp(log_speeds / count); }
  double mean_host_ratio() const { return std::exp(log_host_ratios / count); }

  int count = 0;
  double log_speeds = 0;
  double log_host_ratios = 0;
  double least_speed = INFINITY;
  double worst_host_ratio = 0;
  int losses = 0;
  // Those that remain when Sluice too may keep partial sums in 16 bits.
  int losses_with_narrow_sums = 0;
};

Summary RaceAll(Rig& rig, const char* title, const std::vector<Problem>& problems, int rounds) {
  absl::PrintF("\n%-36s %9s %9s %6s %6s  %s\n", title, "cuBLAS us", "Sluice us", "speed", "host",
               "route");
  Summary summary;
  for (const Problem& problem : problems) {
    const std::optional<Result> result = Race(rig, problem, rounds, 1000);
    if (!result.has_value()) continue;
    Print(rig, problem, *result);
    summary.Add(*result);
  }
  return summary;
}

// A quick look at each, and a long one at any that looks like a loss. Those are printed.
Summary RaceRandom(Rig& rig, const char* title, Problem (*draw)(std::mt19937&),
                   std::mt19937& random) {
  const int count = absl::GetFlag(FLAGS_random);
  absl::PrintF("\n%s that are slower than cuBLAS:\n", title);
  Summary summary;
  while (summary.count < count) {
    Problem problem = draw(random);
    std::optional<Result> result = Race(rig, problem, 4, 300);
    if (!result.has_value()) continue;
    if (result->speed < kLeastSpeed) result = Race(rig, problem, 30, 1000);
    summary.Add(*result);
    if (result->speed >= kLeastSpeed) continue;
    Print(rig, problem, *result);
    ++summary.losses;
    if (SizeOf(problem.output) == 2) {
      problem.precision = Precision::kNarrowSums;
      result = Race(rig, problem, 30, 1000);
      Print(rig, problem, *result);
    }
    if (result->speed < kLeastSpeed) ++summary.losses_with_narrow_sums;
  }
  return summary;
}

void RaceAll(Rig& rig, std::mt19937& random) {
  const Summary aligned = RaceAll(rig, "Aligned", AlignedProblems(), 60);
  const Summary misaligned = RaceAll(rig, "Misaligned", MisalignedProblems(), 20);
  const Summary layers = RaceAll(rig, "Layers", LayerProblems(), 10);
  const Summary held_out = RaceAll(rig, "Held-out layers", HeldOutLayerProblems(), 10);
  const Summary other = RaceAll(rig, "Other", OtherProblems(), 20);
  const Summary drawn = RaceRandom(rig, "Random problems", RandomProblem, random);
  const Summary drawn_layers =
      RaceRandom(rig, "Random layers' products", RandomLayerProblem, random);

  auto check = [&](const char* what, double value, double target, bool at_most = false) {
    absl::PrintF("%-36s %6.3f  target: at %s %.2f, %s\n", what, value, at_most ? "most" : "least",
                 target, (at_most ? test::JudgeAtMost : test::JudgeAtLeast)(value, target));
  };
  absl::PrintF("\n");
  check("Misaligned, geometric mean", misaligned.mean_speed(), 3);
  check("Layers, geometric mean", layers.mean_speed(), kLayerSpeed);
  check("Layers, least", layers.least_speed, kLeastSpeed);
  check("Held-out layers, geometric mean", held_out.mean_speed(), kLayerSpeed);
  check("Held-out layers, least", held_out.least_speed, kLeastSpeed);
  check("Aligned, geometric mean", aligned.mean_speed(), 1);
  check("Aligned, least", aligned.least_speed, kLeastSpeed);
  check("Aligned host time, geometric mean", aligned.mean_host_ratio(), 0.95, /*at_most=*/true);
  check("Aligned host time, most", aligned.worst_host_ratio, 0.95, /*at_most=*/true);
  check("Other, least", other.least_speed, kLeastSpeed);
  absl::PrintF("%-36s %6.3f\n", "Other, geometric mean", other.mean_speed());
  if (drawn.count > 0) {
    check("Random layers, least", drawn_layers.least_speed, kLeastSpeed);
    absl::PrintF("%-36s %6.3f\n", "Random layers, geometric mean", drawn_layers.mean_speed());
    check("Random, least", drawn.least_speed, kLeastSpeed);
    absl::PrintF("%-36s %6.3f\n", "Random, geometric mean", drawn.mean_speed());
    absl::PrintF("Of %d random problems, %d are slower than cuBLAS, or %d with narrow sums.\n",
                 drawn.count, drawn.losses, drawn.losses_with_narrow_sums);
  }
}

// The data that routing/cost.cc is fitted to.
void Calibrate(Rig& rig, std::mt19937& random, int count) {
  absl::PrintF("problem,cublas,%s\n", absl::StrJoin(kStrategyNames, ","));
  std::vector<Problem> problems = LayerProblems();
  for (int i = 0; i < count; ++i) {
    problems.push_back(i % 2 == 0 ? RandomLayerProblem(random) : RandomProblem(random));
  }
  for (const Problem& problem : problems) {
    std::vector<Rig::Contender> all = {rig.Cublas(problem), rig.Sluice(problem, Strategy::kDirect)};
    const bool is_considered = rig.RouteOf(problem).microseconds > 0;
    for (size_t i = 1; i < std::size(kStrategyNames); ++i)
      all.push_back(is_considered ? rig.Sluice(problem, static_cast<Strategy>(i)) : nullptr);
    std::vector<Rig::Contender> present;
    absl::c_copy_if(all, std::back_inserter(present),
                    [](const auto& contender) { return contender != nullptr; });
    const std::vector<Rig::Times> times = rig.Race(present, 2, 200);
    std::string line = problem.Name();
    auto next = times.begin();
    for (const Rig::Contender& contender : all) {
      line += contender != nullptr ? absl::StrFormat(",%.2f", *absl::c_min_element(next++->device))
                                   : ",";
    }
    std::cout << line << std::endl;  // NOLINT(performance-avoid-endl): a run may be cut short.
  }
}

absl::StatusOr<Executor*> FirstGpu() {
  SLUICE_RETURN_IF_ERROR(RegisterBuiltins());
  SLUICE_ASSIGN_OR_RETURN(auto* platform, PlatformManager::Global().Find("CUDA"));
  return platform->GetExecutor(0);
}

}  // namespace
}  // namespace sluice::cuda

int main(int argc, char** argv) {
  absl::SetProgramUsageMessage("Times Blas::Gemm against cublasGemmEx on the first GPU.");
  absl::ParseCommandLine(argc, argv);
  const absl::StatusOr<sluice::Executor*> gpu = sluice::cuda::FirstGpu();
  if (!gpu.ok()) {
    std::cerr << "This benchmark needs a GPU: " << gpu.status().message() << "\n";
    return 1;
  }
  sluice::cuda::Rig rig(**gpu);
  std::mt19937 random(absl::GetFlag(FLAGS_seed));
  if (const int count = absl::GetFlag(FLAGS_calibrate); count > 0) {
    sluice::cuda::Calibrate(rig, random, count);
    return 0;
  }
  absl::PrintF("%s\n", (*gpu)->description().name);
  sluice::cuda::RaceAll(rig, random);
  return sluice::test::BenchmarkExitCode();
}
