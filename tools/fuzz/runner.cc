#include "tools/fuzz/runner.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <string>
#include <vector>

#include "absl/log/absl_check.h"
#include "absl/strings/str_cat.h"
#include "tools/fuzz/mutator.h"

namespace sluice::fuzz {
namespace {

// What the child leaves in shared memory. The latest input's bytes follow it.
struct Progress {
  size_t input_bytes;
  bool finished;

  char* input() { return reinterpret_cast<char*>(this + 1); }
};

void RunAll(Target target, const Corpus& corpus, const RunOptions& options, Progress& progress) {
  auto run = [&](const std::string& input) {
    progress.input_bytes = input.copy(progress.input(), input.size());
    alarm(options.timeout_seconds);
    RunOne(target, input);
  };
  for (const std::string& seed : corpus.seeds) run(seed);
  Mutator mutator(corpus, options.random_seed);
  for (uint64_t i = 0; i < options.runs; ++i) run(mutator.Next());
  alarm(0);
  progress.finished = true;
}

std::string DescribeEnd(int status) {
  if (WIFEXITED(status)) return absl::StrCat("exit code ", WEXITSTATUS(status));
  if (WTERMSIG(status) == SIGALRM) return "a timeout";
  return absl::StrCat("signal ", WTERMSIG(status), " (", strsignal(WTERMSIG(status)), ")");
}

}  // namespace

void RunOne(Target target, const std::string& input) {
  // A string's terminator and spare capacity would hide a read past the end from ASan.
  const std::vector<uint8_t> bytes(input.begin(), input.end());
  target(bytes.data(), bytes.size());
}

std::optional<Failure> Run(Target target, const Corpus& corpus, const RunOptions& options) {
  size_t largest_input = kLargestMutantBytes;
  for (const std::string& seed : corpus.seeds) largest_input = std::max(largest_input, seed.size());
  const size_t shared_bytes = sizeof(Progress) + largest_input;
  void* const shared =
      mmap(nullptr, shared_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  ABSL_PCHECK(shared != MAP_FAILED);
  Progress& progress = *static_cast<Progress*>(shared);

  const pid_t child = fork();
  ABSL_PCHECK(child >= 0);
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);  // A long run ends when its parent is killed.
    RunAll(target, corpus, options, progress);
    std::exit(EXIT_SUCCESS);  // Not _exit, which would skip the check for leaks.
  }
  int status = 0;
  ABSL_PCHECK(waitpid(child, &status, 0) == child);

  std::optional<Failure> failure;
  if (!progress.finished) {
    failure = {DescribeEnd(status), std::string(progress.input(), progress.input_bytes)};
  } else if (status != 0) {
    failure = {DescribeEnd(status), std::nullopt};
  }
  munmap(shared, shared_bytes);
  return failure;
}

}  // namespace sluice::fuzz
