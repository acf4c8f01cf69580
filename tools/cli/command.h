// What every command of the sluice program has in common.
//
// A command is a struct of what was asked for, and a function that does it and returns an Outcome.
// command_line.cc fills the struct from flags, and json_output.h formats what --json prints.

#pragma once

#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "common_runtime/trace/trace.h"
#include "stream_executor/base/messages.h"
#include "tools/cli/progress.h"

namespace sluice::cli {

inline constexpr int kExitSuccess = 0;
inline constexpr int kExitFailure = 1;
// The arguments, or a file that they name, cannot be used.
inline constexpr int kExitBadInput = 2;

// What one run of a command has besides its arguments.
struct Invocation {
  // Returns a path that the user gave, in a form that this process can open.
  std::string Resolve(const std::string& path) const {
    if (working_directory.empty() || absl::StartsWith(path, "/")) return path;
    return absl::StrCat(working_directory, "/", path);
  }

  const std::string& working_directory;
  Progress& progress;
};

// What a command has to say. It prints nothing itself, so that the line that shows progress is gone
// before its output begins.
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

// Adds a line with a label, and a value that lines up with those of the other labels.
template <typename... Pieces>
void AddRow(std::string& table, absl::string_view label, const Pieces&... value) {
  absl::StrAppendFormat(&table, "%-14s %s\n", label, absl::StrCat(value...));
}

// Tells of the requests that a log records as failed, if there are any.
inline void AddFailedRequestsRow(std::string& table, absl::Span<const FailedRequest> failed) {
  if (failed.empty()) return;
  const auto [bytes, earlier_events] = failed.back();
  AddRow(table, "failed in log", failed.size(),
         failed.size() == 1 ? " request: " : " requests. The last: ",
         bytes != 0 ? internal::FormatBytes(bytes) : "an unknown size", ", after event ",
         earlier_events, " (not replayed)");
}

}  // namespace sluice::cli
