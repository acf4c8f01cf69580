#include "stream_executor/cuda/blas/epilogue/epilogue.h"

#include "stream_executor/blas_backend.h"
#include "stream_executor/blas_options.h"

namespace sluice::cuda {

Epilogue EpilogueOf(const GemmCall& call, double keep) {
  return {.type = call.c.type,
          .keep = keep,
          .bias = call.bias,
          .bias_type = call.bias_type,
          .bias_is_column = call.bias_is_column,
          .relu = call.activation == Activation::kRelu,
          .gelu = call.activation == Activation::kGelu};
}

}  // namespace sluice::cuda
