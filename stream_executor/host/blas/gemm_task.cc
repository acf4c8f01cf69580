#include "stream_executor/host/blas/gemm_task.h"

#include <cstddef>
#include <cstdint>
#include <new>
#include <type_traits>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "stream_executor/blas_backend.h"
#include "stream_executor/blas_options.h"
#include "stream_executor/data_type.h"
#include "stream_executor/host/blas/openblas_library.h"
#include "stream_executor/library/blas/elements.h"
#include "stream_executor/status_macros.h"

namespace sluice::host {
namespace {

using internal::LoadElement;
using internal::TypedScalar;

DataType WideTypeFor(DataType output) {
  if (output == DataType::kI32) return DataType::kF64;
  return SizeOf(output) == 2 ? DataType::kF32 : output;
}

}  // namespace

GemmTask::GemmTask(const GemmCall& call) : call_(call), wide_type_(WideTypeFor(call.c.type)) {}

absl::StatusOr<GemmTask> GemmTask::Create(const GemmCall& call) {
  GemmTask task(call);
  SLUICE_RETURN_IF_ERROR(task.Prepare(call.a, call.m, call.k, task.a_));
  SLUICE_RETURN_IF_ERROR(task.Prepare(call.b, call.k, call.n, task.b_));
  SLUICE_RETURN_IF_ERROR(task.Prepare(call.c, call.m, call.n, task.c_));
  return task;
}

absl::Status GemmTask::Prepare(const RawMatrix& matrix, int64_t rows, int64_t columns,
                               Storage& storage) const {
  if (matrix.transpose != Transpose::kNone) std::swap(rows, columns);
  storage = {matrix.type, rows, columns, matrix.leading_dimension};
  if (matrix.type == wide_type_ || rows * columns == 0) return absl::OkStatus();
  if (size_t bytes = 0; !__builtin_mul_overflow(rows * columns, SizeOf(wide_type_), &bytes)) {
    storage.copy.reset(new (std::nothrow) std::byte[bytes]);
  }
  if (storage.copy != nullptr) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("there is no memory for a copy of an operand in ", wide_type_));
}

void GemmTask::FillCopy(const Storage& storage, void* original) const {
  if (storage.copy == nullptr) return;
  auto fill = [&](auto* copy) {
    using Wide = std::remove_pointer_t<decltype(copy)>;
    internal::VisitElements(storage.type, original, [&](const auto* elements) {
      for (int64_t line = 0; line < storage.lines; ++line, elements += storage.original_stride) {
        for (int64_t i = 0; i < storage.line_length; ++i) {
          *copy++ = static_cast<Wide>(internal::Widen(elements[i]).real());
        }
      }
    });
  };
  void* const copy = storage.copy.get();
  wide_type_ == DataType::kF32 ? fill(static_cast<float*>(copy)) : fill(static_cast<double*>(copy));
}

void GemmTask::Run(const OpenBlasLibrary& library, std::byte* a, std::byte* b, std::byte* c) {
  Scalar alpha = call_.scaling.alpha;
  for (const float* scale : {call_.a_scale, call_.b_scale}) {
    if (scale != nullptr && call_.k != 0) alpha *= *scale;
  }
  FillCopy(a_, a);
  FillCopy(b_, b);
  if (call_.scaling.beta != 0.0) FillCopy(c_, c);
  library.For(wide_type_)
      .gemm(FlagOf(call_.a.transpose), FlagOf(call_.b.transpose), FortranInt(call_.m),
            FortranInt(call_.n), FortranInt(call_.k), TypedScalar(wide_type_, alpha).data(),
            a_.data(a), FortranInt(a_.stride()), b_.data(b), FortranInt(b_.stride()),
            TypedScalar(wide_type_, call_.scaling.beta).data(), c_.data(c),
            FortranInt(c_.stride()));
  if (c_.copy != nullptr || call_.bias != nullptr || call_.activation != Activation::kNone)
    Finish(c);
}

void GemmTask::Finish(void* c) const {
  for (int64_t column = 0; column < call_.n; ++column) {
    for (int64_t row = 0; row < call_.m; ++row) {
      Scalar value = LoadElement(wide_type_, c_.data(c), column * c_.stride() + row);
      if (call_.bias != nullptr) {
        value += LoadElement(call_.bias_type, call_.bias, call_.bias_is_column ? row : column);
      }
      if (c_.type == DataType::kI32) value = internal::Narrow<int32_t>(value);
      internal::StoreElement(c_.type, c, column * c_.original_stride + row,
                             internal::Activate(call_.activation, value.real()));
    }
  }
}

}  // namespace sluice::host
