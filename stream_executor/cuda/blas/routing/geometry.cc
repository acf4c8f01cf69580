#include "stream_executor/cuda/blas/routing/geometry.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "stream_executor/blas_backend.h"
#include "stream_executor/cuda/blas/routing/repack.h"
#include "stream_executor/data_type.h"
#include "stream_executor/status_macros.h"

namespace sluice::cuda {
namespace {

void Advance(RawMatrix& matrix, int64_t index, int64_t row, int64_t column, int64_t count) {
  if (IsTransposed(matrix)) std::swap(row, column);
  matrix.data = matrix.At(index) + (column * matrix.leading_dimension + row) * SizeOf(matrix.type);
  matrix.addresses = {};
  if (count == 1) matrix.batch_stride = 0;
}

uint64_t BytesOf(const RawMatrix& matrix, int64_t elements) {
  return static_cast<uint64_t>(elements) * SizeOf(matrix.type);
}

}  // namespace

Lines LinesOf(const RawMatrix& matrix, int64_t rows, int64_t columns) {
  if (IsTransposed(matrix)) std::swap(rows, columns);
  const int64_t size = SizeOf(matrix.type);
  return {reinterpret_cast<uintptr_t>(matrix.data), rows * size, columns,
          columns > 1 ? matrix.leading_dimension * size : 0, matrix.batch_stride * size};
}

int64_t PaddedStride(int64_t line_bytes) {
  // Long lines that start on a cache line are about 5% faster again.
  constexpr int64_t kCacheLineBytes = 128;
  constexpr int64_t kLongLineBytes = 1024;
  return RoundUp(line_bytes, line_bytes >= kLongLineBytes ? kCacheLineBytes : kFastAlignment);
}

int64_t LineAlignment(const RawMatrix& matrix, int64_t rows, int64_t columns) {
  const int64_t line_length = IsTransposed(matrix) ? columns : rows;
  return AlignmentOf(AddressAlignment(matrix) |
                     BytesOf(matrix, matrix.leading_dimension | line_length));
}

int64_t OutputAlignment(const GemmCall& call) {
  const uint64_t size = SizeOf(call.a.type) == 2 ? 2 : SizeOf(call.c.type);
  return AlignmentOf(AddressAlignment(call.c) | (call.c.leading_dimension | call.m) * size);
}

int64_t Alignment(const GemmCall& call) {
  return std::min({LineAlignment(call.a, call.m, call.k), LineAlignment(call.b, call.k, call.n),
                   OutputAlignment(call)});
}

[[gnu::flatten]] bool IsFast(const GemmCall& call) {
  return Alignment(call) == kFastAlignment && (call.bias == nullptr || call.bias_is_column) &&
         IsAligned(call.bias) && IsAligned(call.a_scale) && IsAligned(call.b_scale) &&
         (SizeOf(call.a.type) > 1 || IsContiguousAlongK(call));
}

GemmCall Part(const GemmCall& call, OutputBox start, OutputBox extent) {
  GemmCall part = call;
  part.batch_count = std::min(extent.matrices, call.batch_count - start.matrices);
  part.m = std::min(extent.rows, call.m - start.rows);
  part.n = std::min(extent.columns, call.n - start.columns);
  // Inputs with no elements may have no memory.
  if (call.k > 0) {
    Advance(part.a, start.matrices, start.rows, 0, part.batch_count);
    Advance(part.b, start.matrices, 0, start.columns, part.batch_count);
  } else {
    part.a.addresses = part.b.addresses = {};
  }
  Advance(part.c, start.matrices, start.rows, start.columns, part.batch_count);
  if (call.bias != nullptr) {
    part.bias += (call.bias_is_column ? start.rows : start.columns) * SizeOf(call.bias_type);
  }
  return part;
}

absl::Status ForEachPiece(const GemmCall& call, OutputBox piece,
                          absl::FunctionRef<absl::Status(const GemmCall&)> visit) {
  for (int64_t matrix = 0; matrix < call.batch_count; matrix += piece.matrices) {
    for (int64_t column = 0; column < call.n; column += piece.columns) {
      for (int64_t row = 0; row < call.m; row += piece.rows) {
        SLUICE_RETURN_IF_ERROR(visit(Part(call, {matrix, row, column}, piece)));
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace sluice::cuda
