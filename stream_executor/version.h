// Sluice's version, which the Bazel module, the wheel and the `sluice` command share.
//
//   #if SLUICE_VERSION_MINOR >= 2
#pragma once

// NOLINTBEGIN(modernize-macro-to-enum): these are for #if.
#define SLUICE_VERSION_MAJOR 0
#define SLUICE_VERSION_MINOR 2
#define SLUICE_VERSION_PATCH 0
// NOLINTEND(modernize-macro-to-enum)

namespace sluice {

inline constexpr char kVersion[] = "0.2.0";

}  // namespace sluice
