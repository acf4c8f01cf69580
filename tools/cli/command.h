// What every command of the sluice program has in common.

#pragma once

#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "tools/cli/arguments.h"
#include "tools/cli/progress.h"

namespace sluice::cli {

inline constexpr int kExitSuccess = 0;
inline constexpr int kExitFailure = 1;
// The arguments, or a file that they name, cannot be used.
inline constexpr int kExitBadInput = 2;

// One run of a command.
struct Invocation {
  bool wants_json() const { return arguments.flags.contains("--json"); }
  // A path that the user gave, as this process can open it.
  std::string Resolve(const std::string& path) const {
    if (working_directory.empty() || absl::StartsWith(path, "/")) return path;
    return absl::StrCat(working_directory, "/", path);
  }

  const Arguments& arguments;
  const std::string& working_directory;
  Progress& progress;
};

// A command prints nothing itself, so progress is gone before its output begins.
struct Outcome {
  static Outcome Failure(absl::Status error) { return {kExitFailure, "", std::move(error)}; }
  static Outcome BadFile(absl::Status error) { return {kExitBadInput, "", std::move(error)}; }
  static Outcome BadUsage(absl::Status error) {
    return {kExitBadInput, "", std::move(error), /*suggests_help=*/true};
  }

  int exit_code = kExitSuccess;
  std::string out;
  absl::Status error;
  bool suggests_help = false;
};

struct Command {
  absl::string_view name;
  absl::string_view summary;
  std::string help;
  // Besides --help and --json, which every command takes.
  std::vector<Flag> flags;
  Outcome (*run)(const Invocation& invocation);
};

}  // namespace sluice::cli
