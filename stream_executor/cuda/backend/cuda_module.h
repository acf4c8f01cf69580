// Loaded code on CUDA: modules, and the way to their kernels and variables.

#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "stream_executor/backend.h"
#include "stream_executor/cuda/context.h"

namespace sluice::cuda {

absl::StatusOr<std::unique_ptr<ModuleBackend>> NewModule(const Context& context,
                                                         absl::string_view image);

}  // namespace sluice::cuda
