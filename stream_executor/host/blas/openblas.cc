// The Host platform's BLAS plugin. Each routine is work for the stream's thread, which calls
// OpenBLAS.

#include "stream_executor/host/blas/openblas.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "stream_executor/blas_backend.h"
#include "stream_executor/blas_options.h"
#include "stream_executor/data_type.h"
#include "stream_executor/executor.h"
#include "stream_executor/host/blas/gemm_task.h"
#include "stream_executor/host/blas/openblas_library.h"
#include "stream_executor/host/host_platform.h"
#include "stream_executor/library/blas/elements.h"
#include "stream_executor/library/call.h"
#include "stream_executor/platform.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"

namespace sluice::host {
namespace {

using internal::TypedScalar;
using Int = FortranInt;
using Routines = OpenBlasLibrary::Routines;

// A batch's addresses, kept for a task that runs after its call has returned.
class KeptBatch {
 public:
  explicit KeptBatch(const RawMatrix& matrix)
      : matrix_(matrix), addresses_(matrix.addresses.begin(), matrix.addresses.end()) {
    matrix_.addresses = {};
  }

  std::byte* At(int64_t index) const {
    return addresses_.empty() ? matrix_.At(index) : addresses_[index];
  }

 private:
  RawMatrix matrix_;
  std::vector<std::byte*> addresses_;
};

// Calls a CBLAS function that returns a real number of `type`, and stores that.
template <typename... Arguments>
void StoreReal(DataType type, void* result, void* function, Arguments... arguments) {
  if (type == DataType::kF32) {
    *static_cast<float*>(result) =
        reinterpret_cast<float (*)(Arguments...)>(function)(arguments...);
  } else {
    *static_cast<double*>(result) =
        reinterpret_cast<double (*)(Arguments...)>(function)(arguments...);
  }
}

void RunOnVectors(const Routines& blas, const VectorCall& call) {
  const auto n = static_cast<int>(call.size);
  const auto incx = static_cast<int>(call.x.stride);
  const auto incy = static_cast<int>(call.y.stride);
  void* const x = call.x.data;
  void* const y = call.y.data;
  const TypedScalar alpha(call.type, call.alpha);
  switch (call.routine) {
    case VectorRoutine::kAxpy:
      return blas.axpy(&n, alpha.data(), x, &incx, y, &incy);
    case VectorRoutine::kScal:
      return blas.scal(&n, alpha.data(), x, &incx);
    case VectorRoutine::kCopy:
      return blas.copy(&n, x, &incx, y, &incy);
    case VectorRoutine::kDot:
    case VectorRoutine::kDotConjugatingX: {
      void* const dot = call.routine == VectorRoutine::kDot ? blas.dot : blas.dot_conjugating_x;
      if (!IsComplex(call.type)) return StoreReal(call.type, call.result, dot, n, x, incx, y, incy);
      return reinterpret_cast<void (*)(int, void*, int, void*, int, void*)>(dot)(n, x, incx, y,
                                                                                 incy, call.result);
    }
    case VectorRoutine::kNrm2:
      return StoreReal(RealTypeOf(call.type), call.result, blas.nrm2, n, x, incx);
    case VectorRoutine::kAsum:
      return StoreReal(RealTypeOf(call.type), call.result, blas.asum, n, x, incx);
    case VectorRoutine::kIamax:
      *static_cast<int64_t*>(call.result) = blas.iamax(&n, x, &incx);
  }
}

class OpenBlas final : public BlasBackend {
 public:
  explicit OpenBlas(std::shared_ptr<const OpenBlasLibrary> openblas)
      : openblas_(std::move(openblas)) {}

  absl::Status OnVectors(Stream& stream, const VectorCall& call) override {
    return Enqueue(
        stream, {call.size, call.x.stride, call.y.stride},
        [call](const OpenBlasLibrary& openblas) { RunOnVectors(openblas.For(call.type), call); });
  }

  absl::Status Gemv(Stream& stream, const GemvCall& call) override {
    const int64_t lda = call.a.leading_dimension;
    return Enqueue(stream, {call.rows, call.columns, lda, call.x.stride, call.y.stride},
                   [=](const OpenBlasLibrary& openblas) {
                     const DataType type = call.a.type;
                     openblas.For(type).gemv(FlagOf(call.a.transpose), Int(call.rows),
                                             Int(call.columns),
                                             TypedScalar(type, call.scaling.alpha).data(),
                                             call.a.data, Int(lda), call.x.data, Int(call.x.stride),
                                             TypedScalar(type, call.scaling.beta).data(),
                                             call.y.data, Int(call.y.stride));
                   });
  }

  absl::Status Ger(Stream& stream, const GerCall& call) override {
    const int64_t lda = call.a.leading_dimension;
    return Enqueue(stream, {call.rows, call.columns, lda, call.x.stride, call.y.stride},
                   [=](const OpenBlasLibrary& openblas) {
                     const Routines& blas = openblas.For(call.a.type);
                     (call.conjugates_y ? blas.ger_conjugating_y : blas.ger)(
                         Int(call.rows), Int(call.columns),
                         TypedScalar(call.a.type, call.alpha).data(), call.x.data,
                         Int(call.x.stride), call.y.data, Int(call.y.stride), call.a.data,
                         Int(lda));
                   });
  }

  absl::Status Gemm(Stream& stream, const GemmCall& call) override {
    SLUICE_ASSIGN_OR_RETURN(GemmTask prepared, GemmTask::Create(call));
    return Enqueue(
        stream,
        {call.m, call.n, call.k, call.a.leading_dimension, call.b.leading_dimension,
         call.c.leading_dimension},
        [task = std::move(prepared), count = call.batch_count, a = KeptBatch(call.a),
         b = KeptBatch(call.b), c = KeptBatch(call.c)](const OpenBlasLibrary& openblas) mutable {
          for (int64_t i = 0; i < count; ++i) task.Run(openblas, a.At(i), b.At(i), c.At(i));
        });
  }

  bool takes_narrow_bias() const override { return true; }

  absl::Status Syrk(Stream& stream, const SyrkCall& call) override {
    return Enqueue(
        stream, {call.n, call.k, call.a.leading_dimension, call.c.leading_dimension},
        [call, a = KeptBatch(call.a), c = KeptBatch(call.c)](const OpenBlasLibrary& openblas) {
          const TypedScalar alpha(call.c.type, call.scaling.alpha);
          const TypedScalar beta(call.c.type, call.scaling.beta);
          for (int64_t i = 0; i < call.batch_count; ++i) {
            openblas.For(call.c.type)
                .syrk(FlagOf(call.triangle), FlagOf(call.a.transpose), Int(call.n), Int(call.k),
                      alpha.data(), a.At(i), Int(call.a.leading_dimension), beta.data(), c.At(i),
                      Int(call.c.leading_dimension));
          }
        });
  }

  absl::Status Trsm(Stream& stream, const TrsmCall& call) override {
    return Enqueue(
        stream, {call.m, call.n, call.a.leading_dimension, call.b.leading_dimension},
        [call, a = KeptBatch(call.a), b = KeptBatch(call.b)](const OpenBlasLibrary& openblas) {
          const TypedScalar alpha(call.b.type, call.options.alpha);
          for (int64_t i = 0; i < call.batch_count; ++i) {
            openblas.For(call.b.type)
                .trsm(call.options.side == Side::kLeft ? "L" : "R", FlagOf(call.triangle),
                      FlagOf(call.a.transpose), call.options.unit_diagonal ? "U" : "N", Int(call.m),
                      Int(call.n), alpha.data(), a.At(i), Int(call.a.leading_dimension), b.At(i),
                      Int(call.b.leading_dimension));
          }
        });
  }

 private:
  // `sizes` are the dimensions and strides that `task` passes to OpenBLAS.
  template <typename Task>
  absl::Status Enqueue(Stream& stream, std::initializer_list<int64_t> sizes, Task task) const {
    if (const int64_t largest = std::max(sizes); largest > std::numeric_limits<int>::max()) {
      return absl::InvalidArgumentError(
          absl::StrCat("OpenBLAS takes dimensions and strides below 2^31, not ", largest));
    }
    return library::EnqueueHostWork(stream,
                                    [openblas = openblas_, task = std::move(task)]() mutable {
                                      OpenBlasLibrary::UnlessExiting([&] { task(*openblas); });
                                    });
  }

  const std::shared_ptr<const OpenBlasLibrary> openblas_;
};

absl::StatusOr<std::unique_ptr<BlasBackend>> CreateOpenBlas(Executor& /*executor*/,
                                                            const BlasOptions& /*options*/) {
  SLUICE_ASSIGN_OR_RETURN(auto openblas, OpenBlasLibrary::Load());
  return std::make_unique<OpenBlas>(std::move(openblas));
}

}  // namespace

absl::Status RegisterOpenBlas(Platform& platform) {
  if (platform.name() != kPlatformName) {
    return absl::InvalidArgumentError(
        absl::StrCat("OpenBLAS is for the Host platform, not ", platform.name()));
  }
  return platform.plugins().Register<BlasBackend>("OpenBLAS", CreateOpenBlas);
}

}  // namespace sluice::host
