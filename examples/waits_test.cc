// Takes each wait out of the examples in turn, and runs them under the race checker. The
// server needs a model, so its own tests do the same for it.

#include <string>

#include "examples/run_command.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

examples::Outcome RunChecked(const std::string& command) {
  return examples::RunCommand("SLUICE_OPTIONS='debug { race_checker: true }' " + command +
                              " --platform=host");
}

TEST(Waits, TheExamplesHaveNoFindings) {
  for (const char* command : {"examples/digits", "examples/pluggable_device/npu_demo"}) {
    const examples::Outcome run = RunChecked(command);
    EXPECT_EQ(run.exit_code, 0);
    EXPECT_THAT(run.output, Not(HasSubstr("race checker")));
  }
}

TEST(Waits, TheCasesBelowCoverThemAll) {
  EXPECT_EQ(examples::RunCommand("grep -cE '(WaitFor|Synchronize)[(]' examples/digits.cc "
                                 "examples/pluggable_device/npu_demo.cc")
                .output,
            "examples/digits.cc:1\nexamples/pluggable_device/npu_demo.cc:0\n");
}

TEST(Waits, DigitsWaitsForEachUpload) {
  EXPECT_THAT(RunChecked("SKIPPED_WAIT=1 examples/digits_without_wait").output,
              ContainsRegex("add a wait .*: make 'compute' \\(stream [0-9]+\\) WaitFor 'copy'"));
}

}  // namespace
