// Drives a libFuzzer target with no libFuzzer. Arguments that are not flags are seed files.

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <iterator>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/log/absl_check.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tools/fuzz/mutator.h"
#include "tools/fuzz/runner.h"

ABSL_FLAG(uint64_t, runs, 1000, "How many mutations to try, after the seeds themselves");
ABSL_FLAG(uint64_t, seed, 1, "Chooses the mutations");
ABSL_FLAG(std::string, replay, "", "Runs only this file, and in this process, for a debugger");
ABSL_FLAG(uint32_t, timeout, 20, "Seconds after which an input counts as a hang, or 0 for never");
ABSL_FLAG(std::string, seed_list, "", "A file of inputs to start from, one a line, with C escapes");
ABSL_FLAG(std::string, word_list, "", "A file of words for mutations to insert, in the same form");

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

namespace sluice::fuzz {
namespace {

std::string ReadFile(const std::string& path) {
  std::ifstream file(path);
  ABSL_QCHECK(file) << "cannot open " << path;
  return {std::istreambuf_iterator<char>(file), {}};
}

std::vector<std::string> ReadList(const std::string& path) {
  std::vector<std::string> entries;
  std::istringstream lines(path.empty() ? "" : ReadFile(path));
  for (std::string line, error; std::getline(lines, line);) {
    ABSL_QCHECK(absl::CUnescape(line, &entries.emplace_back(), &error)) << path << ": " << error;
  }
  return entries;
}

// `path` in the folder where `bazel run` was typed, or else in that of a test's outputs.
std::string UsersPath(const std::string& path) {
  if (absl::StartsWith(path, "/")) return path;
  for (const char* variable : {"BUILD_WORKING_DIRECTORY", "TEST_UNDECLARED_OUTPUTS_DIR"}) {
    if (const char* folder = std::getenv(variable)) return absl::StrCat(folder, "/", path);
  }
  return path;
}

void Report(const Failure& failure) {
  std::cerr << "The target ended with " << failure.cause;
  if (!failure.input.has_value()) {
    std::cerr << " after its last input.\n";
    return;
  }
  std::cerr << " on this input:\n\"" << absl::CEscape(*failure.input) << "\"\n";
  const std::string path = UsersPath("failing_input");
  ABSL_QCHECK(std::ofstream(path) << *failure.input << std::flush) << "cannot write " << path;
  std::cerr << "It is saved as failing_input, here or in the test's outputs.zip. "
               "To run it alone, pass --replay=failing_input to `bazel run`.\n";
}

int Main(const std::vector<char*>& arguments) {
  if (const std::string path = absl::GetFlag(FLAGS_replay); !path.empty()) {
    RunOne(LLVMFuzzerTestOneInput, ReadFile(UsersPath(path)));
    std::cout << path << " passed.\n";
    return EXIT_SUCCESS;
  }
  Corpus corpus{.seeds = ReadList(absl::GetFlag(FLAGS_seed_list)),
                .words = ReadList(absl::GetFlag(FLAGS_word_list))};
  for (size_t i = 1; i < arguments.size(); ++i) corpus.seeds.push_back(ReadFile(arguments[i]));
  ABSL_QCHECK(!corpus.seeds.empty()) << "there are no seeds. Start this with `bazel run`.";

  const RunOptions options{.runs = absl::GetFlag(FLAGS_runs),
                           .random_seed = absl::GetFlag(FLAGS_seed),
                           .timeout_seconds = absl::GetFlag(FLAGS_timeout)};
  if (const std::optional<Failure> failure = Run(LLVMFuzzerTestOneInput, corpus, options)) {
    Report(*failure);
    return EXIT_FAILURE;
  }
  std::cout << corpus.seeds.size() << " seeds and " << options.runs << " mutations passed.\n";
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace sluice::fuzz

int main(int argc, char** argv) { return sluice::fuzz::Main(absl::ParseCommandLine(argc, argv)); }
