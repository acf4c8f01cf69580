#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "stream_executor/blas_options.h"
#include "stream_executor/data_type.h"

namespace sluice::cuda {

// A product of packed, column-major matrices.
struct Problem {
  // "bf16 TN 4096x8x4096".
  std::string Name() const;

  int64_t m = 1;
  int64_t n = 1;
  int64_t k = 1;
  bool transpose_a = true;
  bool transpose_b = false;
  DataType input = DataType::kBF16;
  DataType output = DataType::kBF16;
  Precision precision = Precision::kFull;
  int64_t batch = 1;
  double beta = 0;
};

// No operand of the problems below is larger.
inline constexpr int64_t kLargestOperandBytes = int64_t{1} << 30;

// The shapes that the targets are stated for.
std::vector<Problem> AlignedProblems();
std::vector<Problem> MisalignedProblems();
// The forward and both backward products of real layers with an awkward size. The second list is
// kept out of calibration.
std::vector<Problem> LayerProblems();
std::vector<Problem> HeldOutLayerProblems();
// Other shapes, transposes and types.
std::vector<Problem> OtherProblems();

// Of any shape and type.
Problem RandomProblem(std::mt19937& random);
// One of the products of a made-up bf16 layer with an awkward size.
Problem RandomLayerProblem(std::mt19937& random);

}  // namespace sluice::cuda
