#include "examples/run_command.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace examples {
namespace {

TEST(QuickStart, TheReadmesProgramPrintsWhatItSays) {
  const Outcome run = RunCommand("examples/quick_start");
  EXPECT_EQ(run.exit_code, 0);
  EXPECT_THAT(run.output, testing::EndsWith("7 10 15 22\n"));
}

}  // namespace
}  // namespace examples
