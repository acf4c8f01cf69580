#include "stream_executor/library/blas/lowering.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "absl/base/attributes.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/string_view.h"
#include "stream_executor/blas_backend.h"
#include "stream_executor/blas_options.h"
#include "stream_executor/data_type.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/library/blas/operands.h"
#include "stream_executor/matrix.h"
#include "stream_executor/observer.h"
#include "stream_executor/status_macros.h"

namespace sluice::internal {
namespace {

template <typename View>
struct NamedView {
  const char* name;
  const View& view;
};
template <typename View>
NamedView(const char*, const View&) -> NamedView<View>;

// "<cause>: a (2 x 3, f32), b (...)".
template <typename... Views>
ABSL_ATTRIBUTE_COLD ABSL_ATTRIBUTE_NOINLINE absl::Status Refusal(
    absl::string_view cause, const NamedView<Views>&... operands) {
  return absl::InvalidArgumentError(
      absl::StrCat(cause, ": ", absl::StrJoin({Describe(operands.name, operands.view)...}, ", ")));
}

constexpr bool IsStandardType(DataType type) {
  return RealTypeOf(type) == DataType::kF32 || RealTypeOf(type) == DataType::kF64;
}

// Checks that the operands share one of the four types of standard BLAS.
template <typename First, typename... Rest>
absl::Status CheckStandardTypes(const NamedView<First>& first, const NamedView<Rest>&... rest) {
  if (IsStandardType(first.view.type) && ((rest.view.type == first.view.type) && ...)) {
    return absl::OkStatus();
  }
  return Refusal("the operands need one type, of f32, f64, c64 and c128", first, rest...);
}

ABSL_ATTRIBUTE_COLD ABSL_ATTRIBUTE_NOINLINE absl::Status NotReal(const char* scalar,
                                                                 DataType type) {
  return absl::InvalidArgumentError(
      absl::StrCat(scalar, " is complex, but the operands are ", type));
}

absl::Status CheckScalars(DataType type, const Scaling& scaling) {
  if (IsComplex(type) || (scaling.alpha.imag() == 0 && scaling.beta.imag() == 0)) {
    return absl::OkStatus();
  }
  return NotReal(scaling.alpha.imag() != 0 ? "alpha" : "beta", type);
}

Access OutputAccess(Scalar beta) { return beta == 0.0 ? Access::kWrite : Access::kReadWrite; }

// Drops the const, because back ends take inputs and outputs in one type of struct.
std::byte* AddressOf(const DeviceMemory<const std::byte>& memory) {
  return const_cast<std::byte*>(memory.data());
}

// With `transposed`, each of the next three functions is about the matrix's transpose.

bool IsRowMajor(const ConstMatrix& matrix, bool transposed) {
  return (matrix.layout == Layout::kRowMajor) != transposed;
}

// Whether BLAS can take the matrix as an input. It conjugates only what it also transposes.
bool IsReadable(const ConstMatrix& matrix, bool transposed = false) {
  return !IsConjugated(matrix) || IsRowMajor(matrix, transposed);
}

// Requires IsReadable.
RawMatrix ToRaw(const ConstMatrix& matrix, bool transposed = false) {
  const Transpose turned = IsConjugated(matrix) ? Transpose::kAdjoint : Transpose::kTranspose;
  // The batch stride of a single or empty matrix has not been checked, so it is not passed on.
  const bool is_stepped = matrix.batch_count > 1 && matrix.rows > 0 && matrix.columns > 0;
  return {AddressOf(matrix.memory), matrix.type,
          IsRowMajor(matrix, transposed) ? turned : Transpose::kNone,
          std::max<int64_t>(matrix.leading_dimension, 1), is_stepped ? matrix.batch_stride : 0};
}

// For the routines that take vectors.

RawVector ToRaw(const ConstVector& vector) { return {AddressOf(vector.memory), vector.stride}; }

// The vector as the storage of a matrix with one row.
RawMatrix AsRow(const ConstVector& vector, Transpose transpose = Transpose::kNone) {
  return {AddressOf(vector.memory), vector.type, transpose, vector.stride};
}

// y = beta * y, as a GEMM with no terms.
GemmCall EmptyProduct(const ConstVector& y, Scalar beta) {
  const RawMatrix none{AddressOf(y.memory), y.type};
  return {1, y.size, 0, 1, none, none, AsRow(y), {0, beta}};
}

absl::Status AddPair(Operands& operands, const ConstVector& x, const ConstVector& y,
                     Access y_access) {
  SLUICE_RETURN_IF_ERROR(operands.Add("x", x, Access::kRead));
  SLUICE_RETURN_IF_ERROR(operands.Add("y", y, y_access));
  SLUICE_RETURN_IF_ERROR(CheckStandardTypes(NamedView{"x", x}, NamedView{"y", y}));
  if (x.size == y.size) return absl::OkStatus();
  return Refusal("x and y need the same size", NamedView{"x", x}, NamedView{"y", y});
}

absl::Status RefuseConjugatedX(const ConstVector& x) {
  if (!IsConjugated(x)) return absl::OkStatus();
  return Refusal("this routine cannot conjugate x", NamedView{"x", x});
}

Lowered Reduce(Operands& operands, VectorCall call, const DeviceMemory<const std::byte>& result,
               uint64_t result_bytes) {
  SLUICE_RETURN_IF_ERROR(operands.AddElement("result", result, result_bytes, Access::kWrite));
  call.result = AddressOf(result);
  if (call.size == 0) return ZeroResult{call.result, result.kind(), result_bytes};
  return call;
}

Lowered Reduce(Operands& operands, const VectorCall& call, const ConstVector& result,
               DataType result_type) {
  if (result.type != result_type) {
    return Refusal(absl::StrCat("result needs the type ", result_type),
                   NamedView{"result", result});
  }
  return Reduce(operands, call, result.size > 0 ? result.memory : DeviceMemory<const std::byte>(),
                SizeOf(result_type));
}

absl::Status AddMatrixAndVectors(Operands& operands, const ConstMatrix& a, Access a_access,
                                 const ConstVector& x, const ConstVector& y, Access y_access) {
  SLUICE_RETURN_IF_ERROR(operands.Add("a", a, a_access));
  SLUICE_RETURN_IF_ERROR(operands.Add("x", x, Access::kRead));
  SLUICE_RETURN_IF_ERROR(operands.Add("y", y, y_access));
  if (a.batch_count != 1) return Refusal("a cannot be Batched here", NamedView{"a", a});
  return RefuseConjugatedX(x);
}

bool Is16Bit(DataType type) { return SizeOf(type) == 2; }

absl::Status CheckGemvTypes(const ConstMatrix& a, const ConstVector& x, const ConstVector& y) {
  const bool is_widened = Is16Bit(a.type) && y.type == DataType::kF32;
  if ((IsStandardType(a.type) || Is16Bit(a.type)) && x.type == a.type &&
      (y.type == a.type || is_widened)) {
    return absl::OkStatus();
  }
  return Refusal(
      "a and x need one type, of f16, bf16, f32, f64, c64 and c128, and y needs that type or, "
      "after a 16-bit one, f32",
      NamedView{"a", a}, NamedView{"x", x}, NamedView{"y", y});
}

// The vector as a matrix with one column.
RawMatrix AsColumn(const ConstVector& vector) {
  if (vector.stride != 1) return AsRow(vector, Transpose::kTranspose);
  return {AddressOf(vector.memory), vector.type, Transpose::kNone, vector.size};
}

// For the routines that take only matrices. A row-major output is the column-major storage of its
// transpose, so for such an output each of them transposes its whole equation.

Triangle Other(Triangle triangle) {
  return triangle == Triangle::kLower ? Triangle::kUpper : Triangle::kLower;
}

bool IsEmpty(const ConstMatrix& matrix) {
  return matrix.rows == 0 || matrix.columns == 0 || matrix.batch_count == 0;
}

ABSL_ATTRIBUTE_NOINLINE absl::Status WrongCount(const char* name, uint64_t count,
                                                uint64_t output_count) {
  return absl::InvalidArgumentError(absl::StrCat(
      name, " has ", count, " matrices, but needs one, or the output's ", output_count));
}

absl::Status CheckCount(const char* name, uint64_t count, uint64_t output_count) {
  return count == 1 || count == output_count ? absl::OkStatus()
                                             : WrongCount(name, count, output_count);
}

// `transposed` says whether the whole equation is being transposed.
absl::Status CheckInput(const char* name, const ConstMatrix& input, const ConstMatrix& output,
                        bool transposed) {
  SLUICE_RETURN_IF_ERROR(CheckCount(name, input.batch_count, output.batch_count));
  if (IsReadable(input, transposed)) return absl::OkStatus();
  return Refusal("an Adjoint must be that of a matrix in the output's layout",
                 NamedView{name, input});
}

RawMatrix ToInput(const Batch& input, bool transposed) {
  RawMatrix raw = ToRaw(input.matrix, transposed);
  raw.addresses = input.addresses;
  return raw;
}

RawMatrix ToOutput(const Batch& output) {
  return ToInput(output, /*transposed=*/output.matrix.layout == Layout::kRowMajor);
}

// Null if the types can be multiplied.
const char* GemmTypeProblem(DataType a, DataType b, DataType c) {
  if (IsFloat8(a) && IsFloat8(b)) {
    if (a == DataType::kF8E5M2 && b == a) return "a and b cannot both be f8e5m2";
    return SizeOf(c) == 2 || c == DataType::kF32 ? nullptr : "c needs the type f16, bf16 or f32";
  }
  if (a != b) return "a and b need the same type";
  if (a == DataType::kI32) return "a and b cannot be i32";
  if (a == DataType::kI8) return c == DataType::kI32 ? nullptr : "c needs the type i32";
  if (c == a || (SizeOf(a) == 2 && c == DataType::kF32)) return nullptr;
  return SizeOf(a) == 2 ? "c needs the type of a and b, or f32" : "c needs the type of a and b";
}

const char* GemmProblem(const ConstMatrix& a, const ConstMatrix& b, const ConstMatrix& c,
                        const GemmOptions& options) {
  if (a.columns != b.rows) return "a needs as many columns as b has rows";
  if (c.rows != a.rows || c.columns != b.columns)
    return "c needs the rows of a and the columns of b";
  if (const char* problem = GemmTypeProblem(a.type, b.type, c.type)) return problem;
  if (options.activation > Activation::kGelu) return "the activation is unknown";
  if (IsComplex(c.type) && (options.bias.has_value() || options.activation != Activation::kNone)) {
    return "complex types take no bias or activation";
  }
  if (!IsFloat8(a.type) && (options.a_scale.has_value() || options.b_scale.has_value())) {
    return "a_scale and b_scale are for 8-bit floats";
  }
  if (a.type != DataType::kI8) return nullptr;
  if (options.activation == Activation::kGelu) return "integers take no GELU";
  auto is_bit = [](Scalar value) { return value == 0.0 || value == 1.0; };
  return is_bit(options.alpha) && is_bit(options.beta) ? nullptr
                                                       : "for integers, alpha and beta are 0 or 1";
}

// An empty sum is zero, but a library that multiplied it by an infinite alpha would get a NaN.
Scaling ScalingOfSum(int64_t terms, const Scaling& scaling) {
  return {terms == 0 ? 0 : scaling.alpha, scaling.beta};
}

Precision EffectivePrecision(Precision wanted, DataType input, DataType output) {
  const bool applies =
      (wanted == Precision::kTensorFloat32 && RealTypeOf(input) == DataType::kF32) ||
      (wanted == Precision::kNarrowSums && (IsFloat8(input) || SizeOf(output) == 2));
  return applies ? wanted : Precision::kFull;
}

absl::Status AddBias(Operands& operands, const ConstMatrix& bias, const ConstMatrix& c,
                     GemmCall& call) {
  SLUICE_RETURN_IF_ERROR(operands.Add("bias", bias, Access::kRead));
  const bool is_row = bias.rows == 1 && bias.columns == c.columns;
  const bool is_column = bias.columns == 1 && bias.rows == c.rows;
  const int64_t lines = bias.layout == Layout::kRowMajor ? bias.rows : bias.columns;
  if (bias.type != c.type && !(Is16Bit(bias.type) && c.type == DataType::kF32)) {
    return Refusal("bias needs c's type or, if that is f32, f16 or bf16", NamedView{"bias", bias},
                   NamedView{"c", c});
  }
  if (!(is_row || is_column) || bias.batch_count != 1 ||
      (lines > 1 && bias.leading_dimension != 1)) {
    return Refusal("bias needs to be one contiguous row or column of c's size",
                   NamedView{"bias", bias}, NamedView{"c", c});
  }
  call.bias = AddressOf(bias.memory);
  call.bias_type = bias.type;
  call.bias_is_column = c.layout == Layout::kColumnMajor ? is_column : is_row;
  return absl::OkStatus();
}

ABSL_ATTRIBUTE_NOINLINE absl::Status AddScale(Operands& operands, const char* name,
                                              const DeviceMemory<const float>& scale,
                                              const float*& address) {
  if (scale.size() != 1) {
    return absl::InvalidArgumentError(absl::StrCat(name, " needs one element, not ", scale.size()));
  }
  address = scale.data();
  return operands.AddElement(name, scale.AsBytes(), sizeof(float), Access::kRead);
}

}  // namespace

Lowered LowerUpdate(Operands& operands, VectorRoutine routine, Scalar alpha, const ConstVector& x,
                    const ConstVector& y) {
  const Access access = routine == VectorRoutine::kCopy ? Access::kWrite : Access::kReadWrite;
  SLUICE_RETURN_IF_ERROR(AddPair(operands, x, y, access));
  SLUICE_RETURN_IF_ERROR(RefuseConjugatedX(x));
  SLUICE_RETURN_IF_ERROR(CheckScalars(x.type, {alpha}));
  if (x.size == 0 || alpha == 0.0) return NoWork{};
  return VectorCall{routine, x.type, x.size, ToRaw(x), ToRaw(y), alpha};
}

Lowered LowerScal(Operands& operands, Scalar alpha, const ConstVector& x) {
  SLUICE_RETURN_IF_ERROR(operands.Add("x", x, OutputAccess(alpha)));
  SLUICE_RETURN_IF_ERROR(CheckStandardTypes(NamedView{"x", x}));
  SLUICE_RETURN_IF_ERROR(CheckScalars(x.type, {alpha}));
  if (x.size == 0) return NoWork{};
  if (alpha != 0.0) return VectorCall{VectorRoutine::kScal, x.type, x.size, ToRaw(x), {}, alpha};
  // Libraries disagree on what scal does with NaNs, but not on an empty product.
  if (x.stride == 1)
    return ZeroResult{AddressOf(x.memory), x.memory.kind(),
                      static_cast<uint64_t>(x.size * SizeOf(x.type))};
  return EmptyProduct(x, /*beta=*/0);
}

Lowered LowerDot(Operands& operands, const ConstVector& x, const ConstVector& y,
                 const ConstVector& result) {
  SLUICE_RETURN_IF_ERROR(AddPair(operands, x, y, Access::kRead));
  if (IsConjugated(x) && IsConjugated(y)) {
    return Refusal("only one of x and y can be conjugated", NamedView{"x", x}, NamedView{"y", y});
  }
  VectorCall call{VectorRoutine::kDot, x.type, x.size, ToRaw(x), ToRaw(y)};
  if (IsConjugated(x) || IsConjugated(y)) call.routine = VectorRoutine::kDotConjugatingX;
  if (IsConjugated(y)) std::swap(call.x, call.y);
  return Reduce(operands, call, result, x.type);
}

Lowered LowerNorm(Operands& operands, VectorRoutine routine, const ConstVector& x,
                  const ConstVector& result) {
  SLUICE_RETURN_IF_ERROR(operands.Add("x", x, Access::kRead));
  SLUICE_RETURN_IF_ERROR(CheckStandardTypes(NamedView{"x", x}));
  return Reduce(operands, {routine, x.type, x.size, ToRaw(x)}, result, RealTypeOf(x.type));
}

Lowered LowerIamax(Operands& operands, const ConstVector& x, const DeviceMemory<int64_t>& result) {
  SLUICE_RETURN_IF_ERROR(operands.Add("x", x, Access::kRead));
  SLUICE_RETURN_IF_ERROR(CheckStandardTypes(NamedView{"x", x}));
  return Reduce(operands, {VectorRoutine::kIamax, x.type, x.size, ToRaw(x)}, result.AsBytes(),
                sizeof(int64_t));
}

Lowered LowerGemv(Operands& operands, const ConstMatrix& a, const ConstVector& x,
                  const ConstVector& y, const Scaling& scaling) {
  SLUICE_RETURN_IF_ERROR(
      AddMatrixAndVectors(operands, a, Access::kRead, x, y, OutputAccess(scaling.beta)));
  SLUICE_RETURN_IF_ERROR(CheckGemvTypes(a, x, y));
  SLUICE_RETURN_IF_ERROR(CheckScalars(a.type, scaling));
  if (x.size != a.columns || y.size != a.rows) {
    return Refusal("x needs an element for each column of a, and y for each row", NamedView{"a", a},
                   NamedView{"x", x}, NamedView{"y", y});
  }
  if (y.size == 0) return NoWork{};
  // With an empty x, a library's gemv would return without scaling y.
  if (x.size == 0 || scaling.alpha == 0.0) return EmptyProduct(y, scaling.beta);
  // Libraries have 16-bit types only in their GEMM.
  if (Is16Bit(a.type) && y.stride == 1) {
    return GemmCall{y.size, 1, x.size, 1, ToRaw(a), AsColumn(x), AsColumn(y), scaling};
  }
  if (Is16Bit(a.type) || !IsReadable(a)) {
    // The transposed product, of a row and a matrix.
    return GemmCall{1, y.size, x.size, 1, AsRow(x), ToRaw(a.Transposed()), AsRow(y), scaling};
  }
  const ConstMatrix stored = a.layout == Layout::kColumnMajor ? a : a.Transposed();
  return GemvCall{stored.rows, stored.columns, ToRaw(a), ToRaw(x), ToRaw(y), scaling};
}

Lowered LowerGer(Operands& operands, Scalar alpha, const ConstVector& x, const ConstVector& y,
                 const ConstMatrix& a) {
  SLUICE_RETURN_IF_ERROR(AddMatrixAndVectors(operands, a, Access::kReadWrite, x, y, Access::kRead));
  SLUICE_RETURN_IF_ERROR(
      CheckStandardTypes(NamedView{"a", a}, NamedView{"x", x}, NamedView{"y", y}));
  SLUICE_RETURN_IF_ERROR(CheckScalars(a.type, {alpha}));
  if (x.size != a.rows || y.size != a.columns) {
    return Refusal("x needs an element for each row of a, and y for each column", NamedView{"a", a},
                   NamedView{"x", x}, NamedView{"y", y});
  }
  if (x.size == 0 || y.size == 0 || alpha == 0.0) return NoWork{};
  if (a.layout == Layout::kColumnMajor) {
    return GerCall{x.size, y.size, ToRaw(a), ToRaw(x), ToRaw(y), alpha, IsConjugated(y)};
  }
  const RawMatrix stored = ToRaw(a.Transposed());
  if (!IsConjugated(y)) return GerCall{y.size, x.size, stored, ToRaw(y), ToRaw(x), alpha};
  // Transposing puts y first, where ger cannot conjugate it.
  return GemmCall{y.size,   x.size, 1,         1, AsRow(y, Transpose::kAdjoint),
                  AsRow(x), stored, {alpha, 1}};
}

// This is flattened so that a successful call has no statuses to pass around.
[[gnu::flatten]] Lowered LowerGemm(Operands& operands, Inputs a_views, Inputs b_views,
                                   Outputs c_views, const GemmOptions& options) {
  SLUICE_RETURN_IF_ERROR(CheckCount("a", a_views.size(), c_views.size()));
  SLUICE_RETURN_IF_ERROR(CheckCount("b", b_views.size(), c_views.size()));
  if (c_views.empty()) return NoWork{};
  SLUICE_ASSIGN_OR_RETURN(const Batch& a, operands.AddBatch("a", a_views, Access::kRead));
  SLUICE_ASSIGN_OR_RETURN(const Batch& b, operands.AddBatch("b", b_views, Access::kRead));
  SLUICE_ASSIGN_OR_RETURN(const Batch& c,
                          operands.AddBatch("c", c_views, OutputAccess(options.beta)));
  if (const char* problem = GemmProblem(a.matrix, b.matrix, c.matrix, options)) {
    return Refusal(problem, NamedView{"a", a.matrix}, NamedView{"b", b.matrix},
                   NamedView{"c", c.matrix});
  }
  const bool transposed = c.matrix.layout == Layout::kRowMajor;
  SLUICE_RETURN_IF_ERROR(CheckScalars(c.matrix.type, {options.alpha, options.beta}));
  SLUICE_RETURN_IF_ERROR(CheckInput("a", a.matrix, c.matrix, transposed));
  SLUICE_RETURN_IF_ERROR(CheckInput("b", b.matrix, c.matrix, transposed));

  GemmCall call{.m = transposed ? c.matrix.columns : c.matrix.rows,
                .n = transposed ? c.matrix.rows : c.matrix.columns,
                .k = options.alpha == 0.0 ? 0 : a.matrix.columns,
                .batch_count = c.matrix.batch_count,
                .a = ToInput(transposed ? b : a, transposed),
                .b = ToInput(transposed ? a : b, transposed),
                .c = ToOutput(c),
                .scaling = ScalingOfSum(a.matrix.columns, {options.alpha, options.beta}),
                .precision = EffectivePrecision(options.precision, a.matrix.type, c.matrix.type),
                .activation = options.activation};
  if (options.bias.has_value()) {
    SLUICE_RETURN_IF_ERROR(AddBias(operands, *options.bias, c.matrix, call));
  }
  if (options.a_scale.has_value()) {
    SLUICE_RETURN_IF_ERROR(
        AddScale(operands, "a_scale", *options.a_scale, transposed ? call.b_scale : call.a_scale));
  }
  if (options.b_scale.has_value()) {
    SLUICE_RETURN_IF_ERROR(
        AddScale(operands, "b_scale", *options.b_scale, transposed ? call.a_scale : call.b_scale));
  }
  if (IsEmpty(c.matrix)) return NoWork{};
  return call;
}

Lowered LowerSyrk(Operands& operands, Inputs a_views, Outputs c_views, Triangle triangle,
                  const Scaling& scaling) {
  SLUICE_RETURN_IF_ERROR(CheckCount("a", a_views.size(), c_views.size()));
  if (c_views.empty()) return NoWork{};
  SLUICE_ASSIGN_OR_RETURN(const Batch a, operands.AddBatch("a", a_views, Access::kRead));
  SLUICE_ASSIGN_OR_RETURN(const Batch c,
                          operands.AddBatch("c", c_views, OutputAccess(scaling.beta)));
  const NamedView named_a{"a", a.matrix};
  const NamedView named_c{"c", c.matrix};
  SLUICE_RETURN_IF_ERROR(CheckStandardTypes(named_a, named_c));
  SLUICE_RETURN_IF_ERROR(CheckScalars(c.matrix.type, scaling));
  if (c.matrix.rows != a.matrix.rows || c.matrix.columns != a.matrix.rows) {
    return Refusal("c needs to be square, with the rows of a", named_a, named_c);
  }
  if (IsConjugated(a.matrix)) return Refusal("this routine cannot conjugate a", named_a);
  // The product is its own transpose.
  SLUICE_RETURN_IF_ERROR(CheckInput("a", a.matrix, c.matrix, /*transposed=*/false));
  if (IsEmpty(c.matrix)) return NoWork{};
  return SyrkCall{c.matrix.rows,
                  scaling.alpha == 0.0 ? 0 : a.matrix.columns,
                  c.matrix.batch_count,
                  ToInput(a, /*transposed=*/false),
                  ToOutput(c),
                  c.matrix.layout == Layout::kRowMajor ? Other(triangle) : triangle,
                  ScalingOfSum(a.matrix.columns, scaling)};
}

Lowered LowerTrsm(Operands& operands, Inputs a_views, Triangle triangle, Outputs b_views,
                  TrsmOptions options) {
  SLUICE_RETURN_IF_ERROR(CheckCount("a", a_views.size(), b_views.size()));
  if (b_views.empty()) return NoWork{};
  SLUICE_ASSIGN_OR_RETURN(const Batch a, operands.AddBatch("a", a_views, Access::kRead));
  SLUICE_ASSIGN_OR_RETURN(const Batch b, operands.AddBatch("b", b_views, Access::kReadWrite));
  const NamedView named_a{"a", a.matrix};
  const NamedView named_b{"b", b.matrix};
  SLUICE_RETURN_IF_ERROR(CheckStandardTypes(named_a, named_b));
  SLUICE_RETURN_IF_ERROR(CheckScalars(b.matrix.type, {options.alpha}));
  const bool on_left = options.side == Side::kLeft;
  const int64_t order = on_left ? b.matrix.rows : b.matrix.columns;
  if (a.matrix.rows != order || a.matrix.columns != order) {
    return Refusal(
        absl::StrCat("a needs to be square, with the ", on_left ? "rows" : "columns", " of b"),
        named_a, named_b);
  }
  const bool transposed = b.matrix.layout == Layout::kRowMajor;
  SLUICE_RETURN_IF_ERROR(CheckInput("a", a.matrix, b.matrix, transposed));
  if (IsEmpty(b.matrix)) return NoWork{};
  TrsmCall call{b.matrix.rows,
                b.matrix.columns,
                b.matrix.batch_count,
                ToInput(a, transposed),
                ToOutput(b),
                a.matrix.layout == Layout::kRowMajor ? Other(triangle) : triangle,
                options};
  if (transposed) {
    std::swap(call.m, call.n);
    call.options.side = on_left ? Side::kRight : Side::kLeft;
  }
  return call;
}

}  // namespace sluice::internal
