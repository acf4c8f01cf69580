#pragma once

#include <cstdlib>
#include <iostream>

#include "absl/functional/function_ref.h"
#include "gmock/gmock.h"

namespace sluice::test {

// Runs `body` in a new process, which has repeated the test up to this call and then calls exit.
// The test fails unless the exit code is zero and nothing was written to stderr.
inline void ExpectCleanExit(absl::FunctionRef<void()> body) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  auto run = [&] {
    body();
    // GoogleTest prints nothing in that process.
    const testing::TestResult& result =
        *testing::UnitTest::GetInstance()->current_test_info()->result();
    for (int i = 0; i < result.total_part_count(); ++i) std::cerr << result.GetTestPartResult(i);
    std::exit(0);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), testing::Eq(""));
}

}  // namespace sluice::test
