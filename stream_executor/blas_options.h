// The options of Blas and of its routines.

#pragma once

#include <complex>
#include <cstdint>
#include <memory>
#include <optional>

#include "stream_executor/allocator.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/matrix.h"

namespace sluice {

struct BlasOptions {
  // Device memory for each stream's workspace, and for scratch while a call runs. If null, both
  // come from the driver and are kept until the Blas is destroyed, the scratch in blocks that grow
  // by powers of two: one for each thread that uses a stream at once.
  std::shared_ptr<Allocator> allocator;
  // The most scratch that a GEMM takes to run faster on aligned copies of its operands. With zero,
  // it copies only what it cannot otherwise multiply, and no result's last bits depend on whether
  // scratch was to be had.
  uint64_t scratch_limit_bytes = uint64_t{256} << 20;
};

// A real number converts to it. With real operands, its imaginary part must be zero.
using Scalar = std::complex<double>;

// With a beta of zero, here and below, the output's old contents are ignored, even NaNs.
struct GemvOptions {
  Scalar alpha = 1;
  Scalar beta = 0;
};

struct SyrkOptions {
  Scalar alpha = 1;
  Scalar beta = 0;
};

// A mode that does not apply to a call's types, or that the device lacks, means kFull.
enum class Precision : uint8_t {
  // Inputs are not rounded, and sums are in float32 or wider. (An 8-bit float product's are as
  // wide as the device's tensor cores keep them.)
  kFull,
  // f32 and c64 inputs may be rounded to 10 mantissa bits, for tensor cores.
  kTensorFloat32,
  // Partial sums may be kept in a 16-bit output's own type, as cuBLAS does by default, and those of
  // 8-bit floats in fewer bits throughout. An f16 partial sum can overflow.
  kNarrowSums,
};

enum class Activation : uint8_t {
  kNone,
  // Of a NaN, a plugin may give zero.
  kRelu,
  // The tanh approximation.
  kGelu,
};

// c = activation(alpha * a_scale * b_scale * a * b + beta * c + bias)
//
// The sum may also be rounded to c's type before the bias is added.
struct GemmOptions {
  // For i8 inputs, each is 0 or 1.
  Scalar alpha = 1;
  Scalar beta = 0;
  Precision precision = Precision::kFull;
  // Contiguous elements: one row, which is added to every row of c, or one column. They have c's
  // type, or if that is f32, f16 or bf16.
  std::optional<ConstMatrix> bias;
  Activation activation = Activation::kNone;
  // For 8-bit float inputs: one float each, read when the product runs.
  std::optional<DeviceMemory<const float>> a_scale;
  std::optional<DeviceMemory<const float>> b_scale;
};

// A half of a square matrix, with its diagonal, as the view shows it.
enum class Triangle : uint8_t { kLower, kUpper };

enum class Side : uint8_t { kLeft, kRight };

struct TrsmOptions {
  // Solves a * x = alpha * b, or on the right x * a = alpha * b.
  Side side = Side::kLeft;
  // Whether a's diagonal is taken to be ones, and not read.
  bool unit_diagonal = false;
  Scalar alpha = 1;
};

}  // namespace sluice
