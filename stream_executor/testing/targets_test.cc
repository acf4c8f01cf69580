#include "stream_executor/testing/targets.h"

#include <limits>

#include "gtest/gtest.h"

namespace sluice::test {
namespace {

TEST(TargetsTest, TheWorstVerdictDecidesTheExitCode) {
  EXPECT_STREQ(JudgeAtLeast(2, 2), "met");
  EXPECT_TRUE(Require(true));
  EXPECT_EQ(BenchmarkExitCode(), 0);
  EXPECT_STREQ(JudgeAtLeast(1.7, 2), "MISSED");
  EXPECT_STREQ(JudgeAtMost(2.4, 2), "MISSED");
  EXPECT_STREQ(JudgeAtMost(1, 2), "met");
  EXPECT_STREQ(JudgeKnownMiss(3.5, 1, 3), "MISSED");
  EXPECT_STREQ(JudgeKnownMiss(1, 1, 3), "met");
  EXPECT_EQ(BenchmarkExitCode(), kExitMissedATarget);
  EXPECT_FALSE(Require(false));
  EXPECT_EQ(BenchmarkExitCode(), 1);
  EXPECT_STREQ(JudgeAtLeast(1.5, 2), "REGRESSED");
  EXPECT_STREQ(JudgeKnownMiss(4, 1, 3), "REGRESSED");
  EXPECT_STREQ(JudgeAtMost(2.6, 2), "REGRESSED");
  EXPECT_STREQ(JudgeAtMost(std::numeric_limits<double>::quiet_NaN(), 2), "REGRESSED");
}

}  // namespace
}  // namespace sluice::test
