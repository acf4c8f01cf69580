#pragma once

#include <utility>

#include "absl/base/optimization.h"
#include "absl/status/status.h"

// Returns the absl::Status that the expression gives, unless it is OK.
#define SLUICE_RETURN_IF_ERROR(...) \
  SLUICE_INTERNAL_RETURN_IF_ERROR(SLUICE_INTERNAL_JOIN(sluice_status_, __COUNTER__), __VA_ARGS__)

// Moves the value of an absl::StatusOr into `target`, or returns its error. `target` may be a
// declaration, so this expands to several statements, and needs braces under an `if` or a loop.
// Without them, the compiler's error quotes the long name below.
//
//   SLUICE_ASSIGN_OR_RETURN(auto stream, executor.CreateStream());
#define SLUICE_ASSIGN_OR_RETURN(target, ...)                                                 \
  SLUICE_INTERNAL_ASSIGN_OR_RETURN(                                                          \
      SLUICE_INTERNAL_JOIN(put_braces_around_SLUICE_ASSIGN_OR_RETURN_, __COUNTER__), target, \
      __VA_ARGS__)

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and declarations.
#define SLUICE_INTERNAL_RETURN_IF_ERROR(status, ...)     \
  do {                                                   \
    ::absl::Status status = (__VA_ARGS__);               \
    if (ABSL_PREDICT_FALSE(!status.ok())) return status; \
  } while (false)

#define SLUICE_INTERNAL_ASSIGN_OR_RETURN(result, target, ...)                \
  auto result = (__VA_ARGS__);                                               \
  if (ABSL_PREDICT_FALSE(!result.ok())) return ::std::move(result).status(); \
  target = *::std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define SLUICE_INTERNAL_JOIN(a, b) SLUICE_INTERNAL_PASTE(a, b)
#define SLUICE_INTERNAL_PASTE(a, b) a##b
