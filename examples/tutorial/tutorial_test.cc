// Checks that the tutorial's program prints what docs/tutorial.md shows.

#include <fstream>
#include <regex>
#include <string>

#include "examples/run_command.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace examples {
namespace {

// The lines of all the page's code blocks that are marked with this language.
std::string BlocksOf(const std::string& language) {
  std::ifstream page("docs/tutorial.md");
  std::string blocks;
  bool is_inside = false;
  for (std::string line; std::getline(page, line);) {
    if (line.rfind("```", 0) == 0) {
      is_inside = line == "```" + language;
    } else if (is_inside) {
      blocks += line + "\n";
    }
  }
  return blocks;
}

std::string Replace(const std::string& text, const char* pattern, const char* replacement) {
  return std::regex_replace(text, std::regex(pattern), replacement);
}

Outcome RunChecked(const std::string& command) {
  return RunCommand("SLUICE_OPTIONS='platform: \"Host\" debug { race_checker: true }' " + command);
}

TEST(Tutorial, PrintsWhatThePageShowsAndHasNoFindings) {
  const Outcome run = RunChecked("examples/tutorial/tutorial");
  EXPECT_EQ(run.exit_code, 0);
  EXPECT_EQ(Replace(run.output, " \n", "\n"), BlocksOf("text"));
}

TEST(Tutorial, WithoutItsWaitHasTheRaceThatThePageShows) {
  // The page's line numbers change whenever its prose does.
  const std::string shown = Replace(BlocksOf("log"), "md:[0-9]+", "md");
  ASSERT_NE(shown, "");
  const Outcome run = RunChecked("SKIPPED_WAIT=1 examples/tutorial/tutorial_without_wait");
  EXPECT_THAT(Replace(run.output, "md:[0-9]+", "md"), testing::HasSubstr(shown));
}

}  // namespace
}  // namespace examples
