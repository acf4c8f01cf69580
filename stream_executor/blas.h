// Linear algebra on a stream, for any platform that has a BLAS plugin. docs/blas.md is the guide.
//
//   SLUICE_ASSIGN_OR_RETURN(auto blas, Blas::Create(executor, {.allocator = allocator}));
//   return blas->Gemm(stream, RowMajor(a, m, k), RowMajor(b, k, n), RowMajor(c, m, n));

#pragma once

#include <cstdint>
#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "stream_executor/blas_options.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/executor.h"
#include "stream_executor/matrix.h"
#include "stream_executor/source_location.h"
#include "stream_executor/stream.h"

namespace sluice {

class BlasBackend;

// Linear algebra on one device, through its platform's plugin. Thread-safe. It may be destroyed
// with work pending, and in a host callback.
//
// Calls are enqueued on the stream, in any mix of layouts. Operands share one type, which is f32,
// f64, c64 or c128, unless a routine says otherwise. No output may share an element with another
// operand. An empty sum is zero whatever alpha is, so beta still scales the output. A call that is
// refused names the operand and enqueues nothing.
class Blas {
 public:
  // NotFound, naming the Bazel target to add, if the platform has no BLAS plugin.
  static absl::StatusOr<std::unique_ptr<Blas>> Create(Executor& executor,
                                                      const BlasOptions& options = {});

  Blas(const Blas&) = delete;
  Blas& operator=(const Blas&) = delete;
  ~Blas();

  Executor& executor() const { return executor_; }
  // For plugins.
  BlasBackend& backend() const { return *backend_; }

  // Does now what the first call on `stream` otherwise would: takes its handle and workspace, and
  // starts the library. A kernel may still be loaded at its first use. It may wait for the device.
  absl::Status WarmUp(Stream& stream);

  // y += alpha * x
  absl::Status Axpy(Stream& stream, Scalar alpha, const ConstVector& x, const Vector& y,
                    SourceLocation location = SourceLocation::Current());
  // x *= alpha. An alpha of zero gives zeros, even from NaNs.
  absl::Status Scal(Stream& stream, Scalar alpha, const Vector& x,
                    SourceLocation location = SourceLocation::Current());
  // y = x
  absl::Status Copy(Stream& stream, const ConstVector& x, const Vector& y,
                    SourceLocation location = SourceLocation::Current());

  // Each reduction writes the first element of `result`, without waiting: zero if x is empty.

  // The sum of x[i] * y[i]. Either may be Conjugated.
  absl::Status Dot(Stream& stream, const ConstVector& x, const ConstVector& y, const Vector& result,
                   SourceLocation location = SourceLocation::Current());
  // The Euclidean norm, and the sum of |real part| + |imaginary part|, in RealTypeOf(x.type).
  absl::Status Nrm2(Stream& stream, const ConstVector& x, const Vector& result,
                    SourceLocation location = SourceLocation::Current());
  absl::Status Asum(Stream& stream, const ConstVector& x, const Vector& result,
                    SourceLocation location = SourceLocation::Current());
  // The position of the first of the largest terms of Asum, counted from 1 as in BLAS.
  absl::Status Iamax(Stream& stream, const ConstVector& x, const DeviceMemory<int64_t>& result,
                     SourceLocation location = SourceLocation::Current());

  // y = alpha * a * x + beta * y. Also, a and x may be f16 or bf16, with y of that type or f32.
  absl::Status Gemv(Stream& stream, const ConstMatrix& a, const ConstVector& x, const Vector& y,
                    const GemvOptions& options = {},
                    SourceLocation location = SourceLocation::Current());
  // a += alpha * x * transpose(y). Only y may be Conjugated.
  absl::Status Ger(Stream& stream, Scalar alpha, const ConstVector& x, const ConstVector& y,
                   const Matrix& a, SourceLocation location = SourceLocation::Current());

  // Gemm, Syrk and Trsm take Batched views too. An Adjoint input is that of a matrix in the
  // output's layout.

  // c = a * b, and see GemmOptions. Besides the usual types:
  //
  //   a and b                             c
  //   f16                                 f16 or f32
  //   bf16                                bf16 or f32
  //   i8                                  i32
  //   8-bit floats, but not both f8e5m2   f16, bf16 or f32
  //
  // Complex types take no bias or activation, and i8 no GELU.
  absl::Status Gemm(Stream& stream, const ConstMatrix& a, const ConstMatrix& b, const Matrix& c,
                    const GemmOptions& options = {},
                    SourceLocation location = SourceLocation::Current());
  // c = alpha * a * transpose(a) + beta * c, in one triangle of c. The other is left alone.
  absl::Status Syrk(Stream& stream, const ConstMatrix& a, const Matrix& c, Triangle triangle,
                    const SyrkOptions& options = {},
                    SourceLocation location = SourceLocation::Current());
  // Replaces b with the x for which a * x = b, and see TrsmOptions. It reads one triangle of a.
  absl::Status Trsm(Stream& stream, const ConstMatrix& a, Triangle triangle, const Matrix& b,
                    const TrsmOptions& options = {},
                    SourceLocation location = SourceLocation::Current());

  // These are for batches of matrices that lie anywhere. The views in a list differ only in their
  // memory, and are not Batched. An input list of one serves every output.
  absl::Status GemmBatched(Stream& stream, absl::Span<const ConstMatrix> a,
                           absl::Span<const ConstMatrix> b, absl::Span<const Matrix> c,
                           const GemmOptions& options = {},
                           SourceLocation location = SourceLocation::Current());
  absl::Status SyrkBatched(Stream& stream, absl::Span<const ConstMatrix> a,
                           absl::Span<const Matrix> c, Triangle triangle,
                           const SyrkOptions& options = {},
                           SourceLocation location = SourceLocation::Current());
  absl::Status TrsmBatched(Stream& stream, absl::Span<const ConstMatrix> a, Triangle triangle,
                           absl::Span<const Matrix> b, const TrsmOptions& options = {},
                           SourceLocation location = SourceLocation::Current());

 private:
  Blas(Executor& executor, std::unique_ptr<BlasBackend> backend);

  // `lower` checks a routine's arguments, adds them to its Operands, and returns the back end's
  // call.
  template <typename Lower>
  absl::Status Run(const char* routine, Stream& stream, SourceLocation location, Lower lower);

  Executor& executor_;
  std::unique_ptr<BlasBackend> backend_;
};

}  // namespace sluice
