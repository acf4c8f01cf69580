#pragma once

#include <vector>

#include "gtest/gtest.h"
#include "stream_executor/checker/finding.h"
#include "stream_executor/checker/race_checker.h"

namespace sluice {

// For GoogleTest: `EXPECT_TRUE(sluice::NoFindings(checker))` fails with each finding's report.
// Leaks are among them only after RaceChecker::Finish.
inline ::testing::AssertionResult NoFindings(const RaceChecker& checker) {
  const std::vector<Finding> findings = checker.findings();
  if (findings.empty()) return ::testing::AssertionSuccess();
  ::testing::AssertionResult failure = ::testing::AssertionFailure();
  for (const Finding& finding : findings) failure << "\n" << finding.message;
  return failure;
}

}  // namespace sluice
