#include "tools/cli/cli.h"

#include <cstdio>
#include <cstdlib>
#include <new>
#include <ostream>
#include <string>

#include "absl/strings/str_format.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "stream_executor/base/quote.h"
#include "stream_executor/version.h"
#include "tools/cli/command.h"
#include "tools/cli/command_line.h"
#include "tools/cli/progress.h"

namespace sluice::cli {
namespace {

void PrintUsage(std::ostream& out) {
  out << "Usage: sluice COMMAND [ARGUMENT...]\n\n";
  for (const Command& command : Commands()) {
    out << absl::StreamFormat("  %-8s %s\n", command.name, command.summary);
  }
  out << "\nEach takes --json. 'sluice COMMAND --help' describes a command, and\n'sluice "
         "--version' prints the version.\n";
}

Outcome Invoke(const Command& command, absl::Span<const std::string> arguments,
               const Environment& environment) {
  Progress progress(environment.err, environment.err_is_terminal, environment.clock);
  return command.run(arguments, {environment.working_directory, progress});
}

int Print(absl::string_view name, const Outcome& outcome, const Environment& environment) {
  environment.out << outcome.out;
  if (!outcome.error.ok()) {
    environment.err << "sluice " << name << ": " << outcome.error.message() << "\n";
  }
  if (outcome.suggests_help) environment.err << "Try 'sluice " << name << " --help'.\n";
  return outcome.exit_code;
}

int Dispatch(absl::Span<const std::string> arguments, const Environment& environment) {
  if (arguments.empty()) {
    PrintUsage(environment.err);
    return kExitBadInput;
  }
  const std::string& name = arguments.front();
  if (name == "--help" || name == "-h" || name == "help") {
    PrintUsage(environment.out);
    return kExitSuccess;
  }
  if (name == "--version") {
    environment.out << "sluice " << kVersion << "\n";
    return kExitSuccess;
  }
  for (const Command& command : Commands()) {
    if (name != command.name) continue;
    return Print(name, Invoke(command, arguments.subspan(1), environment), environment);
  }
  environment.err << "sluice: unknown command " << internal::Quote(name) << "\n";
  PrintUsage(environment.err);
  return kExitBadInput;
}

}  // namespace

void ExitWhenHostMemoryRunsOut() {
  std::set_new_handler([] {
    // Nothing here may allocate, and other threads are still running.
    std::fputs(
        "sluice: this machine has no more memory for the command. Use a shorter trace, or "
        "raise the process's limits (ulimit -v, vm.max_map_count)\n",
        stderr);
    std::_Exit(kExitFailure);
  });
}

int Run(absl::Span<const std::string> arguments, const Environment& environment) {
  const int exit_code = Dispatch(arguments, environment);
  if (environment.out.flush()) return exit_code;
  environment.err << "sluice: cannot write to standard output\n";
  return kExitFailure;
}

}  // namespace sluice::cli
