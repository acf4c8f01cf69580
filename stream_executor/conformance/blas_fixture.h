#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <random>

#include "gtest/gtest.h"
#include "stream_executor/blas.h"
#include "stream_executor/blas_backend.h"
#include "stream_executor/blas_options.h"
#include "stream_executor/conformance/device_fixture.h"
#include "stream_executor/conformance/test_matrix.h"
#include "stream_executor/data_type.h"

namespace sluice::conformance {

inline constexpr DataType kStandardTypes[] = {DataType::kF32, DataType::kF64, DataType::kC64,
                                              DataType::kC128};

// Of a, b and c.
using GemmTypes = std::array<DataType, 3>;
inline constexpr GemmTypes kRealGemmTypes[] = {
    {DataType::kF32, DataType::kF32, DataType::kF32},
    {DataType::kF64, DataType::kF64, DataType::kF64},
    {DataType::kF16, DataType::kF16, DataType::kF16},
    {DataType::kF16, DataType::kF16, DataType::kF32},
    {DataType::kBF16, DataType::kBF16, DataType::kBF16},
    {DataType::kBF16, DataType::kBF16, DataType::kF32},
    {DataType::kI8, DataType::kI8, DataType::kI32},
    {DataType::kF8E4M3, DataType::kF8E4M3, DataType::kBF16},
    {DataType::kF8E4M3, DataType::kF8E5M2, DataType::kF16},
    {DataType::kF8E5M2, DataType::kF8E4M3, DataType::kF32}};

enum class Bias : uint8_t { kNone, kRow, kColumn };

// In the masks, a is 1, b is 2 and c is 4.
struct GemmCase {
  GemmTypes types{};
  int64_t m = 1;
  int64_t n = 1;
  int64_t k = 1;
  int row_major = 0;
  // Each is stored as its conjugate transpose.
  int adjoint = 0;
  // Each has one matrix for the whole batch.
  int shared = 0;
  std::array<int64_t, 3> padding{3, 3, 3};
  std::array<int64_t, 3> offset{};
  int64_t batch = 1;
  // Whether it goes through GemmBatched.
  bool listed = false;
  Scaling scaling;
  Precision precision = Precision::kFull;
  Bias bias = Bias::kNone;
  Activation activation = Activation::kNone;
  // If it is not c's.
  std::optional<DataType> bias_type;
};

// Skips if the platform has no BLAS plugin.
class BlasTest : public test::DeviceTest {
 protected:
  void SetUp() override;

  TestMatrix Random(const MatrixSpec& spec) { return {*stream_, spec, random_}; }
  TestMatrix RandomVector(DataType type, int64_t size, int64_t stride) {
    return Random({type, size, 1, /*row_major=*/true, stride - 1});
  }

  // Scalars that suit the type, neither of them trivial if it can be helped.
  static Scaling ScalingFor(DataType type);

  // Against float64, with scales for 8-bit floats, and with c poisoned if beta is zero.
  testing::AssertionResult GemmMatches(const GemmCase& gemm);

  std::unique_ptr<Blas> blas_;
  std::mt19937 random_{1};
};

}  // namespace sluice::conformance
