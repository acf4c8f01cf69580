// The shape and alignment of a GemmCall whose matrices are evenly spaced.

#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "stream_executor/blas_backend.h"
#include "stream_executor/cuda/blas/routing/repack.h"
#include "stream_executor/data_type.h"

namespace sluice::cuda {

// Tensor-core kernels move this many bytes at a time.
inline constexpr int64_t kFastAlignment = 16;

constexpr int64_t RoundUp(int64_t value, int64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

// How many parts of `each` it takes to cover `count`. The result fits.
constexpr int Cover(int64_t count, int64_t each) {
  return static_cast<int>((count + each - 1) / each);
}

// The largest power of two, up to kFastAlignment, that divides `bytes`.
constexpr int64_t AlignmentOf(uint64_t bytes) {
  bytes |= kFastAlignment;
  return static_cast<int64_t>(bytes & (~bytes + 1));
}

// True of null.
inline bool IsAligned(const void* address) {
  return reinterpret_cast<uintptr_t>(address) % kFastAlignment == 0;
}

inline bool IsTransposed(const RawMatrix& matrix) { return matrix.transpose != Transpose::kNone; }

// The matrix's storage, where it is read with these dimensions.
Lines LinesOf(const RawMatrix& matrix, int64_t rows, int64_t columns);
// The bytes from one line to the next, in an aligned copy.
int64_t PaddedStride(int64_t line_bytes);

// Of each matrix's address.
inline int64_t AddressAlignment(const RawMatrix& matrix) {
  return AlignmentOf(reinterpret_cast<uintptr_t>(matrix.data) |
                     static_cast<uint64_t>(matrix.batch_stride) * SizeOf(matrix.type));
}

// Of the start and the end of each stored line, where the matrix is read with these dimensions.
int64_t LineAlignment(const RawMatrix& matrix, int64_t rows, int64_t columns);
// Of how many elements c's lines are a multiple, for the fast kernels. Those for 16-bit inputs
// write eight at a time, whatever c's type.
inline int64_t OutputUnit(const GemmCall& call) {
  return kFastAlignment / (SizeOf(call.a.type) == 2 ? 2 : SizeOf(call.c.type));
}
// c's line alignment, as if OutputUnit elements had kFastAlignment bytes.
int64_t OutputAlignment(const GemmCall& call);
// The least of its operands'.
int64_t Alignment(const GemmCall& call);

// Whether both inputs are contiguous along k, which is the layout that 8-bit kernels read.
inline bool IsContiguousAlongK(const GemmCall& call) {
  return IsTransposed(call.a) && !IsTransposed(call.b);
}

// Whether cuBLAS can take it as it is, to its fast kernels.
bool IsFast(const GemmCall& call);

// A position or an extent in a batch of outputs.
struct OutputBox {
  int64_t matrices = 0;
  int64_t rows = 0;
  int64_t columns = 0;
};

inline OutputBox ExtentOf(const GemmCall& call) { return {call.batch_count, call.m, call.n}; }

// The call that computes a part of the output. `extent` is cut to fit. For a part of one matrix,
// the batch need not be evenly spaced.
GemmCall Part(const GemmCall& call, OutputBox start, OutputBox extent);

// Visits the parts that tile the output, and stops at the first error.
absl::Status ForEachPiece(const GemmCall& call, OutputBox piece,
                          absl::FunctionRef<absl::Status(const GemmCall&)> visit);

}  // namespace sluice::cuda
