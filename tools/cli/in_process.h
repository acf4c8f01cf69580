// Runs the sluice program in process, as a user would.

#pragma once

#include <sstream>
#include <string>
#include <vector>

#include "stream_executor/testing/scratch_file.h"
#include "tools/cli/cli.h"

namespace sluice::cli {

struct Printed {
  int exit_code;
  std::string out;
  std::string err;
};

inline Printed Sluice(const std::vector<std::string>& arguments,
                      const std::string& directory = "") {
  std::ostringstream out;
  std::ostringstream err;
  const int exit_code = Run(arguments, {out, err, directory});
  return {exit_code, out.str(), err.str()};
}

// Its peak is 3 MiB.
inline std::string SmallTrace(const std::string& name = "small.csv") {
  return test::WriteScratchFile(
      name, "op,id,bytes,stream\nalloc,1,1048576,0\nalloc,2,2097152,0\nfree,1,1048576,1\n");
}

}  // namespace sluice::cli
