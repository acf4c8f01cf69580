#pragma once

#include <cstddef>

#include "absl/status/statusor.h"
#include "stream_executor/blas_backend.h"
#include "stream_executor/cuda/blas/realigning/arguments.h"
#include "stream_executor/cuda/blas/routing/realigning.h"
#include "stream_executor/cuda/context.h"

namespace sluice::cuda::realigning {

// The kernels' argument for `call`, which `plan` was made from with that scratch.
absl::StatusOr<Product> DescribeProduct(const Context& context, const GemmCall& call,
                                        const Realigning& plan, std::byte* scratch);

}  // namespace sluice::cuda::realigning
