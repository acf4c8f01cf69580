// What the plugin's own kernels do to a sum before they store it.

#pragma once

#include "stream_executor/data_type.h"

namespace sluice {
struct GemmCall;
}  // namespace sluice

namespace sluice::cuda {

// c = activation(sum + keep * c + bias), in a type that a GEMM can output.
struct Epilogue {
  DataType type = DataType::kF32;
  // With zero, c is not read.
  double keep = 0;
  // Null, or an element for each row of c if it is a column, and else for each column.
  const void* bias = nullptr;
  DataType bias_type = DataType::kF32;
  bool bias_is_column = true;
  bool relu = false;
  bool gelu = false;
};

Epilogue EpilogueOf(const GemmCall& call, double keep);

}  // namespace sluice::cuda
