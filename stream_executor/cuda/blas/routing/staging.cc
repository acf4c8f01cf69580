#include "stream_executor/cuda/blas/routing/staging.h"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "stream_executor/blas_backend.h"
#include "stream_executor/cuda/blas/routing/geometry.h"
#include "stream_executor/cuda/blas/routing/repack.h"
#include "stream_executor/data_type.h"
#include "stream_executor/memory_kind.h"

namespace sluice::cuda {
namespace {

struct Shape {
  int64_t rows;
  int64_t columns;
};

Transpose Opposite(Transpose transpose) {
  return transpose == Transpose::kNone ? Transpose::kTranspose : Transpose::kNone;
}

// c comes out as the transpose of its storage.
GemmCall Flipped(GemmCall call) {
  std::swap(call.m, call.n);
  std::swap(call.a, call.b);
  std::swap(call.a_scale, call.b_scale);
  for (RawMatrix* matrix : {&call.a, &call.b, &call.c})
    matrix->transpose = Opposite(matrix->transpose);
  call.bias_is_column = !call.bias_is_column;
  return call;
}

class ScratchLayout {
 public:
  ScratchLayout(uintptr_t start, int64_t batch_count) : start_(start), batch_count_(batch_count) {}

  uint64_t bytes() const { return bytes_; }

  // Moves `matrix` to scratch unless it will do as it is, and returns the copy that fills that.
  std::optional<Repack> Place(RawMatrix& matrix, Shape shape, Shape padded, Transpose transpose) {
    if (transpose == matrix.transpose && shape.rows == padded.rows &&
        shape.columns == padded.columns &&
        LineAlignment(matrix, shape.rows, shape.columns) == kFastAlignment) {
      return std::nullopt;
    }
    return Move(matrix, shape, padded, transpose);
  }

  Repack Move(RawMatrix& matrix, Shape shape, Shape padded, Transpose transpose) {
    const bool transposes = transpose != matrix.transpose;
    const int64_t size = SizeOf(matrix.type);
    Repack repack{.from = LinesOf(matrix, shape.rows, shape.columns),
                  .batch_count = matrix.batch_stride == 0 ? 1 : batch_count_,
                  .transposed_bytes = transposes ? size : 0};
    matrix = {reinterpret_cast<std::byte*>(start_ + bytes_), matrix.type, transpose};
    const Lines packed = LinesOf(matrix, padded.rows, padded.columns);
    const int64_t stride = PaddedStride(packed.line_bytes);
    matrix.leading_dimension = stride / size;
    if (repack.batch_count > 1) matrix.batch_stride = matrix.leading_dimension * packed.count;
    repack.to = LinesOf(matrix, padded.rows, padded.columns);
    bytes_ += RoundUp(stride * packed.count * repack.batch_count, kDefaultAlignment);
    return repack;
  }

 private:
  const uintptr_t start_;
  const int64_t batch_count_;
  uint64_t bytes_ = 0;
};

}  // namespace

Staging Stage(const GemmCall& call, bool flipped, uintptr_t scratch) {
  Staging staging{.product = flipped ? Flipped(call) : call};
  GemmCall& product = staging.product;
  const int64_t m = product.m;
  const int64_t n = product.n;
  const int64_t k = product.k;
  const bool is_8_bit = SizeOf(product.a.type) == 1;
  const Transpose a_layout = is_8_bit ? Transpose::kTranspose : product.a.transpose;
  const Transpose b_layout = is_8_bit ? Transpose::kNone : product.b.transpose;

  // A dimension is padded if any operand is contiguous along it.
  const int64_t input_unit = kFastAlignment / SizeOf(product.a.type);
  const int64_t output_unit = OutputUnit(product);
  product.m = RoundUp(m, a_layout == Transpose::kNone ? input_unit : output_unit);
  if (b_layout != Transpose::kNone) product.n = RoundUp(n, input_unit);
  if (a_layout != Transpose::kNone || b_layout == Transpose::kNone)
    product.k = RoundUp(k, input_unit);

  ScratchLayout layout(scratch, product.batch_count);
  auto copy_in = [&](const std::optional<Repack>& repack) {
    if (repack.has_value()) staging.before.push_back(*repack);
  };
  copy_in(layout.Place(product.a, {m, k}, {product.m, product.k}, a_layout));
  copy_in(layout.Place(product.b, {k, n}, {product.k, product.n}, b_layout));
  if (product.bias != nullptr) {
    RawMatrix bias{product.bias, product.c.type, Transpose::kNone, m};
    copy_in(layout.Place(bias, {m, 1}, {product.m, 1}, Transpose::kNone));
    product.bias = bias.data;
  }
  for (const float** scale : {&product.a_scale, &product.b_scale}) {
    if (IsAligned(*scale)) continue;
    RawMatrix element{reinterpret_cast<std::byte*>(const_cast<float*>(*scale)), DataType::kF32};
    copy_in(layout.Place(element, {1, 1}, {1, 1}, Transpose::kNone));
    *scale = reinterpret_cast<const float*>(element.data);
  }
  if (flipped || m != product.m || n != product.n || OutputAlignment(product) < kFastAlignment) {
    staging.after = layout.Move(product.c, {m, n}, {product.m, product.n}, Transpose::kNone);
    if (product.scaling.beta != 0.0) copy_in(staging.after);
    std::swap(staging.after->from, staging.after->to);
  }
  staging.scratch_bytes = layout.bytes();
  return staging;
}

}  // namespace sluice::cuda
