// Blas's front end. Each routine checks its views and lowers them to one column-major call, which
// library::Run then gives to the platform's plugin.

#include "stream_executor/blas.h"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <variant>

#include "absl/memory/memory.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/blas_backend.h"
#include "stream_executor/blas_options.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/executor.h"
#include "stream_executor/library/blas/lowering.h"
#include "stream_executor/library/blas/operands.h"
#include "stream_executor/library/call.h"
#include "stream_executor/library/first_party.h"
#include "stream_executor/matrix.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/observer.h"
#include "stream_executor/platform.h"
#include "stream_executor/source_location.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"

namespace sluice {
namespace {

using internal::Operands;

struct Dispatch {
  absl::Status operator()(internal::NoWork /*call*/) const { return absl::OkStatus(); }
  absl::Status operator()(const internal::ZeroResult& call) const {
    constexpr std::byte kZero{0};
    return stream.backend().Fill(call.address, call.kind, {&kZero, 1}, call.bytes);
  }
  absl::Status operator()(const VectorCall& call) const { return backend.OnVectors(stream, call); }
  absl::Status operator()(const GemvCall& call) const { return backend.Gemv(stream, call); }
  absl::Status operator()(const GerCall& call) const { return backend.Ger(stream, call); }
  absl::Status operator()(const GemmCall& call) const {
    if (call.bias_type != call.c.type && !backend.takes_narrow_bias()) {
      return absl::UnimplementedError("the BLAS plugin needs a bias of c's type");
    }
    return backend.Gemm(stream, call);
  }
  absl::Status operator()(const SyrkCall& call) const { return backend.Syrk(stream, call); }
  absl::Status operator()(const TrsmCall& call) const { return backend.Trsm(stream, call); }

  BlasBackend& backend;
  Stream& stream;
};

bool HasTriangle(const internal::BlasCall& call) {
  return std::holds_alternative<SyrkCall>(call) || std::holds_alternative<TrsmCall>(call);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Blas>> Blas::Create(Executor& executor, const BlasOptions& options) {
  SLUICE_RETURN_IF_ERROR(library::CheckUsable(executor, "Blas::Create"));
  if (options.allocator != nullptr && (&options.allocator->executor() != &executor ||
                                       options.allocator->kind() == MemoryKind::kPinned)) {
    return absl::InvalidArgumentError(
        "the workspace allocator must give this executor's device or unified memory");
  }
  SLUICE_ASSIGN_OR_RETURN(auto backend,
                          executor.platform().plugins().Create<BlasBackend>(executor, options));
  return absl::WrapUnique(new Blas(executor, std::move(backend)));
}

Blas::Blas(Executor& executor, std::unique_ptr<BlasBackend> backend)
    : executor_(executor), backend_(std::move(backend)) {}

Blas::~Blas() { internal::LeakIfForked(backend_); }

absl::Status Blas::WarmUp(Stream& stream) {
  return library::Run(
      {.executor = executor_, .stream = stream, .name = "WarmUp", .is_capturable = false},
      /*operands=*/{}, /*check=*/[] { return absl::OkStatus(); },
      [&] { return backend_->WarmUp(stream); });
}

template <typename Lower>
absl::Status Blas::Run(const char* routine, Stream& stream, SourceLocation location, Lower lower) {
  Operands operands;
  const internal::Lowered call = lower(operands);
  auto accesses = [&] { return operands.Accesses(/*is_exact=*/!HasTriangle(*call)); };
  auto enqueue = [&]() -> absl::Status {
    // This is not part of the check, so that a stale view is called stale even if it now overlaps.
    SLUICE_RETURN_IF_ERROR(operands.CheckOverlap());
    return std::visit(Dispatch{*backend_, stream}, *call);
  };
  return library::Run(
      {.executor = executor_,
       .stream = stream,
       .name = routine,
       .location = location,
       .has_work = call.ok() && !std::holds_alternative<internal::NoWork>(*call),
       .kind = OperationKind::kBlas,
       .accesses = accesses},
      operands.uses(), /*check=*/[&] { return call.status(); }, enqueue);
}

absl::Status Blas::Axpy(Stream& stream, Scalar alpha, const ConstVector& x, const Vector& y,
                        SourceLocation location) {
  return Run("Axpy", stream, location, [&](Operands& operands) {
    return LowerUpdate(operands, VectorRoutine::kAxpy, alpha, x, y);
  });
}

absl::Status Blas::Scal(Stream& stream, Scalar alpha, const Vector& x, SourceLocation location) {
  return Run("Scal", stream, location,
             [&](Operands& operands) { return LowerScal(operands, alpha, x); });
}

absl::Status Blas::Copy(Stream& stream, const ConstVector& x, const Vector& y,
                        SourceLocation location) {
  return Run("Copy", stream, location, [&](Operands& operands) {
    return LowerUpdate(operands, VectorRoutine::kCopy, 1, x, y);
  });
}

absl::Status Blas::Dot(Stream& stream, const ConstVector& x, const ConstVector& y,
                       const Vector& result, SourceLocation location) {
  return Run("Dot", stream, location,
             [&](Operands& operands) { return LowerDot(operands, x, y, result); });
}

absl::Status Blas::Nrm2(Stream& stream, const ConstVector& x, const Vector& result,
                        SourceLocation location) {
  return Run("Nrm2", stream, location, [&](Operands& operands) {
    return LowerNorm(operands, VectorRoutine::kNrm2, x, result);
  });
}

absl::Status Blas::Asum(Stream& stream, const ConstVector& x, const Vector& result,
                        SourceLocation location) {
  return Run("Asum", stream, location, [&](Operands& operands) {
    return LowerNorm(operands, VectorRoutine::kAsum, x, result);
  });
}

absl::Status Blas::Iamax(Stream& stream, const ConstVector& x, const DeviceMemory<int64_t>& result,
                         SourceLocation location) {
  return Run("Iamax", stream, location,
             [&](Operands& operands) { return LowerIamax(operands, x, result); });
}

absl::Status Blas::Gemv(Stream& stream, const ConstMatrix& a, const ConstVector& x, const Vector& y,
                        const GemvOptions& options, SourceLocation location) {
  return Run("Gemv", stream, location, [&](Operands& operands) {
    return LowerGemv(operands, a, x, y, {options.alpha, options.beta});
  });
}

absl::Status Blas::Ger(Stream& stream, Scalar alpha, const ConstVector& x, const ConstVector& y,
                       const Matrix& a, SourceLocation location) {
  return Run("Ger", stream, location,
             [&](Operands& operands) { return LowerGer(operands, alpha, x, y, a); });
}

absl::Status Blas::Gemm(Stream& stream, const ConstMatrix& a, const ConstMatrix& b, const Matrix& c,
                        const GemmOptions& options, SourceLocation location) {
  return Run("Gemm", stream, location, [&](Operands& operands) {
    return LowerGemm(operands, {&a, 1}, {&b, 1}, {&c, 1}, options);
  });
}

absl::Status Blas::Syrk(Stream& stream, const ConstMatrix& a, const Matrix& c, Triangle triangle,
                        const SyrkOptions& options, SourceLocation location) {
  return Run("Syrk", stream, location, [&](Operands& operands) {
    return LowerSyrk(operands, {&a, 1}, {&c, 1}, triangle, {options.alpha, options.beta});
  });
}

absl::Status Blas::Trsm(Stream& stream, const ConstMatrix& a, Triangle triangle, const Matrix& b,
                        const TrsmOptions& options, SourceLocation location) {
  return Run("Trsm", stream, location, [&](Operands& operands) {
    return LowerTrsm(operands, {&a, 1}, triangle, {&b, 1}, options);
  });
}

absl::Status Blas::GemmBatched(Stream& stream, absl::Span<const ConstMatrix> a,
                               absl::Span<const ConstMatrix> b, absl::Span<const Matrix> c,
                               const GemmOptions& options, SourceLocation location) {
  return Run("GemmBatched", stream, location,
             [&](Operands& operands) { return LowerGemm(operands, a, b, c, options); });
}

absl::Status Blas::SyrkBatched(Stream& stream, absl::Span<const ConstMatrix> a,
                               absl::Span<const Matrix> c, Triangle triangle,
                               const SyrkOptions& options, SourceLocation location) {
  return Run("SyrkBatched", stream, location, [&](Operands& operands) {
    return LowerSyrk(operands, a, c, triangle, {options.alpha, options.beta});
  });
}

absl::Status Blas::TrsmBatched(Stream& stream, absl::Span<const ConstMatrix> a, Triangle triangle,
                               absl::Span<const Matrix> b, const TrsmOptions& options,
                               SourceLocation location) {
  return Run("TrsmBatched", stream, location,
             [&](Operands& operands) { return LowerTrsm(operands, a, triangle, b, options); });
}

}  // namespace sluice
