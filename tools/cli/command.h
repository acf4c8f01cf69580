// What every command of the sluice program has in common.

#pragma once

#include <ostream>
#include <string>

namespace sluice::cli {

inline constexpr int kExitSuccess = 0;
inline constexpr int kExitFailure = 1;
// The arguments, or a file that they name, cannot be used.
inline constexpr int kExitBadInput = 2;

// A command's surroundings, which a test replaces.
struct Environment {
  std::ostream& out;
  std::ostream& err;
  // What relative paths are relative to. Empty for the process's own directory.
  std::string working_directory;
};

}  // namespace sluice::cli
