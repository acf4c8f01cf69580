// What a BLAS plugin implements. Programs use Blas instead.
//
// That class checks arguments, tracks memory, tells observers, and turns every call into
// column-major BLAS. A back end may assume that:
//  - types are a combination that Blas documents, and scalars are real unless the types are not;
//  - operands are in bounds, and aligned to their element size;
//  - outputs are not empty, and overlap nothing;
//  - strides and leading dimensions are at least 1, though they may not fit in 32 bits;
//  - nothing but the destructor is called from a host callback;
//  - a type or option of a later release reaches it only once it opts in, by a new override.

#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "stream_executor/blas_options.h"
#include "stream_executor/data_type.h"
#include "stream_executor/stream.h"

namespace sluice {

// output = alpha * product + beta * output. With a beta of zero the output's old contents are
// ignored, even NaNs.
struct Scaling {
  Scalar alpha = 1;
  Scalar beta = 0;
};

struct RawVector {
  std::byte* data = nullptr;
  int64_t stride = 1;
};

enum class Transpose : uint8_t { kNone, kTranspose, kAdjoint };

// Column-major storage, and how a routine reads it. Strides count elements.
struct RawMatrix {
  // The address of matrix `index` of the batch.
  std::byte* At(int64_t index) const {
    return addresses.empty() ? data + index * batch_stride * SizeOf(type) : addresses[index];
  }

  // The first matrix.
  std::byte* data = nullptr;
  DataType type = DataType::kF32;
  Transpose transpose = Transpose::kNone;
  int64_t leading_dimension = 1;
  int64_t batch_stride = 0;
  // Every matrix's address, if they are not evenly spaced. Valid until the call returns.
  absl::Span<std::byte* const> addresses;
};

enum class VectorRoutine : uint8_t {
  kAxpy,
  kScal,
  kCopy,
  kDot,
  // Only for complex types.
  kDotConjugatingX,
  kNrm2,
  kAsum,
  kIamax,
};

struct VectorCall {
  VectorRoutine routine = VectorRoutine::kAxpy;
  DataType type = DataType::kF32;
  // At least 1.
  int64_t size = 1;
  RawVector x;
  RawVector y;
  Scalar alpha = 1;
  // A reduction's, in device memory.
  void* result = nullptr;
};

// `rows` and `columns` are those of a's storage. Neither they nor alpha are zero.
struct GemvCall {
  int64_t rows = 1;
  int64_t columns = 1;
  RawMatrix a;
  RawVector x;
  RawVector y;
  Scaling scaling;
};

struct GerCall {
  int64_t rows = 1;
  int64_t columns = 1;
  RawMatrix a;
  RawVector x;
  RawVector y;
  Scalar alpha = 1;
  bool conjugates_y = false;
};

// c is m x n. If either of alpha and k is zero, both are.
struct GemmCall {
  int64_t m = 1;
  int64_t n = 1;
  int64_t k = 0;
  int64_t batch_count = 1;
  RawMatrix a;
  RawMatrix b;
  RawMatrix c;
  Scaling scaling;
  // kFull unless the mode applies to the types.
  Precision precision = Precision::kFull;
  Activation activation = Activation::kNone;
  // Null, or m elements that are added to each column, or n that are added to each row.
  std::byte* bias = nullptr;
  bool bias_is_column = true;
  const float* a_scale = nullptr;
  const float* b_scale = nullptr;
  // c's type, unless the back end takes_narrow_bias.
  DataType bias_type = c.type;
};

// c is n x n, and a, as it is read, n x k. If either of alpha and k is zero, both are.
struct SyrkCall {
  int64_t n = 1;
  int64_t k = 0;
  int64_t batch_count = 1;
  RawMatrix a;
  RawMatrix c;
  Triangle triangle = Triangle::kLower;
  Scaling scaling;
};

// b is m x n. `triangle` is that of a's storage.
struct TrsmCall {
  int64_t m = 1;
  int64_t n = 1;
  int64_t batch_count = 1;
  RawMatrix a;
  RawMatrix b;
  Triangle triangle = Triangle::kLower;
  TrsmOptions options;
};

// Register one with PluginRegistry. Thread-safe. Work that it has enqueued outlives it.
class BlasBackend {
 public:
  using Options = BlasOptions;
  static constexpr absl::string_view kPluginKind = "BLAS";

  virtual ~BlasBackend() = default;

  virtual absl::Status WarmUp(Stream& /*stream*/) { return absl::OkStatus(); }

  // Each enqueues its routine on `stream`. The conformance suite needs all of them.
  virtual absl::Status Gemm(Stream& stream, const GemmCall& call) = 0;
  virtual absl::Status OnVectors(Stream& /*stream*/, const VectorCall& /*call*/) {
    return Lacking();
  }
  virtual absl::Status Gemv(Stream& /*stream*/, const GemvCall& /*call*/) { return Lacking(); }
  virtual absl::Status Ger(Stream& /*stream*/, const GerCall& /*call*/) { return Lacking(); }
  virtual absl::Status Syrk(Stream& /*stream*/, const SyrkCall& /*call*/) { return Lacking(); }
  virtual absl::Status Trsm(Stream& /*stream*/, const TrsmCall& /*call*/) { return Lacking(); }

  // Whether Gemm takes an f16 or bf16 bias with an f32 output. If not, Blas refuses such a call.
  virtual bool takes_narrow_bias() const { return false; }

  // An address that identifies the plugin, so that its own code can downcast without RTTI.
  virtual const void* type_tag() const { return nullptr; }

 private:
  static absl::Status Lacking() {
    return absl::UnimplementedError("the BLAS plugin lacks this routine");
  }
};

}  // namespace sluice
