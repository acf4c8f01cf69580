// The sluice program. See docs/command.md.

#include <unistd.h>

#include <cstdlib>
#include <iostream>
#include <string>
#include <vector>

#include "absl/log/initialize.h"
#include "absl/strings/string_view.h"
#include "tools/cli/cli.h"

int main(int argc, char** argv) {
  sluice::cli::ExitWhenHostMemoryRunsOut();
  // Keeps the Runtime's warnings off standard error. `doctor` lists them itself.
  absl::InitializeLog();
  // `bazel run` starts a program in its runfiles, and says here where the user was.
  const std::string directory(absl::NullSafeStringView(std::getenv("BUILD_WORKING_DIRECTORY")));
  const bool is_terminal =
      isatty(STDERR_FILENO) == 1 && absl::NullSafeStringView(std::getenv("TERM")) != "dumb";
  return sluice::cli::Run(std::vector<std::string>(argv + 1, argv + argc),
                          {std::cout, std::cerr, directory, is_terminal});
}
