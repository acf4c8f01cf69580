#include <cstdio>
#include <cstdlib>
#include <string>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/testing/scratch_file.h"

namespace sluice::fuzz {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

struct Outcome {
  bool passed;
  std::string output;
};

Outcome Drive(absl::string_view arguments) {
  const std::string log = test::ScratchPath("log");
  const std::string command =
      absl::StrCat("BUILD_WORKING_DIRECTORY=", testing::TempDir(), " tools/fuzz/planted_bugs ",
                   arguments, " >", log, " 2>&1");
  std::remove(test::ScratchPath("failing_input").c_str());
  // NOLINTNEXTLINE(bugprone-command-processor): the test writes the whole command.
  return {std::system(command.c_str()) == 0, test::ReadFile(log)};
}

std::string Seeds(absl::string_view lines) {
  return absl::StrCat(" --seed_list=", test::WriteScratchFile("seeds", lines));
}

Outcome Search(absl::string_view flags) {
  return Drive(absl::StrCat(flags, Seeds("size=1;\n"),
                            " --word_list=", test::WriteScratchFile("words", "\\377unit\n")));
}

std::string SavedInput() { return test::ReadFile(test::ScratchPath("failing_input")); }

TEST(FuzzDriver, FindsPrintsSavesAndReplaysAPlantedBug) {
  const Outcome search = Search("--runs=100000");
  ASSERT_FALSE(search.passed);
  const std::string input = SavedInput();
  EXPECT_THAT(input, AllOf(HasSubstr("size=4294967296"), HasSubstr("\xFFunit")));
  EXPECT_THAT(search.output, AllOf(HasSubstr("signal 6"), HasSubstr(absl::CEscape(input))));

  test::WriteScratchFile("bad", input);
  test::WriteScratchFile("good", "size=1;");
  EXPECT_FALSE(Drive("--replay=bad").passed);
  EXPECT_TRUE(Drive("--replay=good").passed);
}

TEST(FuzzDriver, TheSeedChoosesTheMutations) {
  const Outcome first = Search("--runs=100000 --seed=7");
  const Outcome other = Search("--runs=100000 --seed=8");
  ASSERT_FALSE(first.passed || other.passed);
  EXPECT_NE(other.output, first.output);
  EXPECT_EQ(Search("--runs=100000 --seed=7").output, first.output);
}

TEST(FuzzDriver, StopsAfterItsRuns) {
  const Outcome outcome = Search("--runs=3");
  EXPECT_TRUE(outcome.passed);
  EXPECT_THAT(outcome.output, HasSubstr("3 mutations passed"));
}

TEST(FuzzDriver, RunsASeedFileWhole) {
  const std::string seed = std::string(10'000, '\0') + "size=4294967296\xFFunit";
  EXPECT_FALSE(Drive(absl::StrCat("--runs=0 ", test::WriteScratchFile("large", seed))).passed);
  EXPECT_EQ(SavedInput(), seed);
}

TEST(FuzzDriver, FailsHoweverTheTargetEnds) {
  const struct {
    const char* seeds;
    const char* report;
  } cases[] = {
      {"fine\nhang\n", "a timeout on this input:\n\"hang\""},
      {"quit\nfine\n", "exit code 0 on this input:\n\"quit\""},
      {"fail at exit\n", "exit code 3 after its last input"},
      {"", "there are no seeds"},
  };
  for (const auto& [seeds, report] : cases) {
    const Outcome outcome = Drive(absl::StrCat("--runs=0 --timeout=1", Seeds(seeds)));
    EXPECT_FALSE(outcome.passed) << seeds;
    EXPECT_THAT(outcome.output, HasSubstr(report));
  }
}

}  // namespace
}  // namespace sluice::fuzz
