// The sluice program. See docs/traces.md.

#include <cstdlib>
#include <iostream>
#include <string>
#include <vector>

#include "tools/cli/cli.h"

int main(int argc, char** argv) {
  // `bazel run` starts a program in its runfiles, and says here where the user was.
  const char* directory = std::getenv("BUILD_WORKING_DIRECTORY");
  return sluice::cli::Run(std::vector<std::string>(argv + 1, argv + argc),
                          {std::cout, std::cerr, directory != nullptr ? directory : ""});
}
