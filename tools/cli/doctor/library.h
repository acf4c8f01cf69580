#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "stream_executor/cuda/installation.h"

namespace sluice::cli {

inline constexpr absl::string_view kForBlas = "BLAS";
inline constexpr absl::string_view kForCollectives = "collectives";

// One that Sluice loads at run time.
struct Library {
  absl::string_view name;
  // The platform that it serves, and what for.
  absl::string_view platform;
  absl::string_view purpose;
  // Why Sluice cannot use it, and what to do in that case.
  absl::Status status;
  std::string remedy;
  // Empty where unknown.
  std::string version;
  std::string path;
};

// With links followed.
inline std::string PathOfLibraryWith(const void* symbol) {
  return cuda::Installation::Find(symbol, /*cuda_version=*/0).library_path;
}

}  // namespace sluice::cli
