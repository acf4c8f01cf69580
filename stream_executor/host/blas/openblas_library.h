#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "stream_executor/blas_backend.h"
#include "stream_executor/blas_options.h"
#include "stream_executor/data_type.h"

namespace sluice::host {

// OpenBLAS as tables of functions, so that building needs none of its headers.
class OpenBlasLibrary {
 public:
  using In = const void*;
  using Int = const int*;
  using Flag = const char*;

  // The Fortran interface, which takes everything by address and so is the same for each type.
  struct Routines {
    void (*axpy)(Int n, In alpha, In x, Int incx, void* y, Int incy);
    void (*scal)(Int n, In alpha, void* x, Int incx);
    void (*copy)(Int n, In x, Int incx, void* y, Int incy);
    int (*iamax)(Int n, In x, Int incx);
    void (*gemv)(Flag transpose, Int m, Int n, In alpha, In a, Int lda, In x, Int incx, In beta,
                 void* y, Int incy);
    void (*ger)(Int m, Int n, In alpha, In x, Int incx, In y, Int incy, void* a, Int lda);
    decltype(ger) ger_conjugating_y;
    void (*gemm)(Flag transpose_a, Flag transpose_b, Int m, Int n, Int k, In alpha, In a, Int lda,
                 In b, Int ldb, In beta, void* c, Int ldc);
    void (*syrk)(Flag triangle, Flag transpose, Int n, Int k, In alpha, In a, Int lda, In beta,
                 void* c, Int ldc);
    void (*trsm)(Flag side, Flag triangle, Flag transpose, Flag diagonal, Int m, Int n, In alpha,
                 In a, Int lda, void* b, Int ldb);
    // From CBLAS, because Fortran compilers differ in how they return these. Their signatures
    // depend on the type.
    void* dot;
    void* dot_conjugating_x;
    void* nrm2;
    void* asum;
  };

  static absl::StatusOr<std::shared_ptr<const OpenBlasLibrary>> Load();

  // Runs `calls` to the routines, unless the process is about to unload OpenBLAS. Its exit waits
  // for those that have begun.
  static void UnlessExiting(absl::FunctionRef<void()> calls);

  // `type` is f32, f64, c64 or c128.
  const Routines& For(DataType type) const {
    return routines_[(IsComplex(type) ? 2 : 0) + (RealTypeOf(type) == DataType::kF64 ? 1 : 0)];
  }

 private:
  std::array<Routines, 4> routines_{};
};

// A dimension or stride as an argument of a Fortran routine. It is known to fit.
class FortranInt {
 public:
  explicit FortranInt(int64_t value) : value_(static_cast<int>(value)) {}
  operator const int*() const { return &value_; }  // NOLINT(google-explicit-constructor)

 private:
  int value_;
};

inline const char* FlagOf(Transpose transpose) {
  if (transpose == Transpose::kNone) return "N";
  return transpose == Transpose::kTranspose ? "T" : "C";
}

inline const char* FlagOf(Triangle triangle) { return triangle == Triangle::kLower ? "L" : "U"; }

}  // namespace sluice::host
