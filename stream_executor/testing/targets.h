// How a benchmark judges its figures. Machines differ and figures wander, so a figure that just
// misses its target is told from one that has regressed.
//
//   absl::PrintF("%.2fx, %s\n", speed, test::JudgeAtLeast(speed, 1.5));
//   return test::BenchmarkExitCode();
#pragma once

#include <algorithm>

namespace sluice::test {

// tools/gpu_bundle/run knows this one. Any other but zero is a failure.
inline constexpr int kExitMissedATarget = 3;

// How many times worse than its target a figure must be to count as a regression.
inline constexpr double kRegression = 1.25;

// The worst so far, in the order met, missed and regressed.
inline int worst_verdict = 0;

inline const char* RecordVerdict(bool is_met, bool is_near) {
  constexpr const char* kNames[] = {"met", "MISSED", "REGRESSED"};
  const int verdict = is_met ? 0 : 1 + static_cast<int>(!is_near);
  worst_verdict = std::max(worst_verdict, verdict);
  return kNames[verdict];
}

// These two return the verdict's name. A figure that is not a number has regressed.
inline const char* JudgeAtLeast(double figure, double target) {
  return RecordVerdict(figure >= target, figure * kRegression >= target);
}
inline const char* JudgeAtMost(double figure, double target) {
  return RecordVerdict(figure <= target, figure <= target * kRegression);
}

// For a target that Sluice is known to miss by far. A regression is then from the `usual` figure.
inline const char* JudgeKnownMiss(double figure, double target, double usual) {
  return RecordVerdict(figure <= target, figure <= usual * kRegression);
}

// For a result that is wrong, whatever its speed. Returns `is_right`.
inline bool Require(bool is_right) {
  RecordVerdict(is_right, /*is_near=*/false);
  return is_right;
}

inline int BenchmarkExitCode() {
  constexpr int kCodes[] = {0, kExitMissedATarget, 1};
  return kCodes[worst_verdict];
}

}  // namespace sluice::test
