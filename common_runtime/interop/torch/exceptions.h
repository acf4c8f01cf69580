// PyTorch does not check its allocator's result, so a failure has to be thrown. It has to be one of
// PyTorch's own types too: programs catch torch.OutOfMemoryError, and PyTorch catches it to try a
// convolution with less workspace. The types are found at run time, so that one library serves
// every release of PyTorch with no compiler.

#pragma once

#include <cstdint>
#include <string>
#include <typeinfo>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace sluice::torch {

// c10::SourceLocation.
struct Location {
  const char* function;
  const char* file;
  uint32_t line;
};

// c10::Error, whose first base is std::exception, and c10::OutOfMemoryError, which adds nothing.
struct ExceptionTypes {
  void (*construct)(void* error, Location location, std::string message) = nullptr;
  std::type_info* error = nullptr;
  std::type_info* out_of_memory = nullptr;
};

// `library` is the path of libc10_cuda.so.
absl::StatusOr<ExceptionTypes> FindExceptionTypes(const std::string& library);

// `status` is not OK.
[[noreturn]] void Throw(const ExceptionTypes& types, const absl::Status& status);

}  // namespace sluice::torch
