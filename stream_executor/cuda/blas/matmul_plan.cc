#include "stream_executor/cuda/blas/matmul_plan.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/memory/memory.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "cublasLt.h"
#include "stream_executor/blas_backend.h"
#include "stream_executor/blas_options.h"
#include "stream_executor/cuda/blas/bound_handle.h"
#include "stream_executor/cuda/blas/cublas_enums.h"
#include "stream_executor/cuda/blas/cublas_library.h"
#include "stream_executor/cuda/blas/routing/geometry.h"
#include "stream_executor/cuda/cleanup.h"
#include "stream_executor/data_type.h"
#include "stream_executor/library/blas/elements.h"
#include "stream_executor/status_macros.h"

namespace sluice::cuda {
namespace {

// The manual allows the cast: a cuBLAS handle contains one of cuBLASLt's.
cublasLtHandle_t LtHandleOf(const BoundHandle::Session& session) {
  return reinterpret_cast<cublasLtHandle_t>(session.handle);
}

// Zero for null.
int64_t AlignmentOfOptional(const void* address) {
  return address == nullptr ? 0 : AlignmentOf(reinterpret_cast<uintptr_t>(address));
}

cublasLtEpilogue_t LtEpilogueOf(const GemmCall& call) {
  const bool bias = call.bias != nullptr;
  switch (call.activation) {
    case Activation::kRelu:
      return bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
    case Activation::kGelu:
      return bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
    case Activation::kNone:
      break;
  }
  return bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
}

// Each attribute has a width of its own, so callers name the type.
template <typename T, typename Setter, typename Descriptor, typename Attribute>
absl::Status Set(const CublasLibrary& library, const Setter& setter, Descriptor descriptor,
                 Attribute attribute, std::decay_t<T> value) {
  return library.Call(setter, descriptor, attribute, static_cast<const void*>(&value), sizeof(T));
}

template <typename Function, typename Descriptor>
void Destroy(const CublasLibrary& library, const Function& destroy, Descriptor descriptor) {
  LogCleanupError(library.Call(destroy, descriptor));
}

}  // namespace

MatmulPlan::Key MatmulPlan::KeyOf(const GemmCall& call) {
  uint64_t flags = 0;
  auto add = [&](auto value, int bits) { flags = flags << bits | static_cast<uint64_t>(value); };
  for (const RawMatrix* matrix : {&call.a, &call.b, &call.c}) {
    add(matrix->type, 5);
    add(matrix->transpose, 2);
    add(AddressAlignment(*matrix), 5);
  }
  add(AlignmentOfOptional(call.bias), 5);
  add(call.a_scale != nullptr, 1);
  add(call.b_scale != nullptr, 1);
  add(call.precision, 4);
  add(call.activation, 4);
  return {call.m,
          call.n,
          call.k,
          call.batch_count,
          call.a.leading_dimension,
          call.b.leading_dimension,
          call.c.leading_dimension,
          call.a.batch_stride,
          call.b.batch_stride,
          call.c.batch_stride,
          static_cast<int64_t>(flags)};
}

absl::StatusOr<std::unique_ptr<MatmulPlan>> MatmulPlan::Create(const CublasLibrary& library,
                                                               const BoundHandle::Session& session,
                                                               const GemmCall& call) {
  // cuBLASLt's interface has 64 bits for most of these, but its kernels do not.
  if (std::max({call.m, call.n, call.k, call.batch_count, call.a.leading_dimension,
                call.b.leading_dimension, call.c.leading_dimension}) > INT32_MAX) {
    return nullptr;
  }
  auto plan = absl::WrapUnique(new MatmulPlan(library));
  SLUICE_RETURN_IF_ERROR(plan->DescribeOperation(call));
  SLUICE_RETURN_IF_ERROR(plan->DescribeMatrix(call.a, call.m, call.k, call.batch_count, plan->a_));
  SLUICE_RETURN_IF_ERROR(plan->DescribeMatrix(call.b, call.k, call.n, call.batch_count, plan->b_));
  SLUICE_RETURN_IF_ERROR(plan->DescribeMatrix(call.c, call.m, call.n, call.batch_count, plan->c_));
  SLUICE_ASSIGN_OR_RETURN(const bool found, plan->ChooseAlgorithm(session, call));
  if (!found) return nullptr;
  return plan;
}

MatmulPlan::~MatmulPlan() {
  if (operation_ != nullptr) Destroy(library_, library_.destroy_operation, operation_);
  for (cublasLtMatrixLayout_t layout : {a_, b_, c_}) {
    if (layout != nullptr) Destroy(library_, library_.destroy_layout, layout);
  }
}

absl::Status MatmulPlan::DescribeOperation(const GemmCall& call) {
  SLUICE_RETURN_IF_ERROR(library_.Call(library_.create_operation, &operation_,
                                       ComputeTypeOf(call, library_.is_pedantic),
                                       ToCublas(ScaleTypeFor(call.c.type))));
  const auto& setter = library_.set_operation;
  SLUICE_RETURN_IF_ERROR(Set<int32_t>(library_, setter, operation_, CUBLASLT_MATMUL_DESC_TRANSA,
                                      ToCublas(call.a.transpose)));
  SLUICE_RETURN_IF_ERROR(Set<int32_t>(library_, setter, operation_, CUBLASLT_MATMUL_DESC_TRANSB,
                                      ToCublas(call.b.transpose)));
  SLUICE_RETURN_IF_ERROR(Set<uint32_t>(library_, setter, operation_, CUBLASLT_MATMUL_DESC_EPILOGUE,
                                       LtEpilogueOf(call)));
  if (call.precision == Precision::kNarrowSums && IsFloat8(call.a.type)) {
    SLUICE_RETURN_IF_ERROR(
        Set<int8_t>(library_, setter, operation_, CUBLASLT_MATMUL_DESC_FAST_ACCUM, 1));
  }
  // The heuristic reads the alignment of the bias and the scales.
  return SetAddresses(call);
}

absl::Status MatmulPlan::SetAddresses(const GemmCall& call) {
  const std::pair<cublasLtMatmulDescAttributes_t, const void*> addresses[] = {
      {CUBLASLT_MATMUL_DESC_BIAS_POINTER, call.bias},
      {CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, call.a_scale},
      {CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, call.b_scale}};
  for (const auto& [attribute, address] : addresses) {
    if (address == nullptr) continue;
    SLUICE_RETURN_IF_ERROR(
        Set<const void*>(library_, library_.set_operation, operation_, attribute, address));
  }
  return absl::OkStatus();
}

absl::Status MatmulPlan::DescribeMatrix(const RawMatrix& matrix, int64_t rows, int64_t columns,
                                        int64_t batch_count, cublasLtMatrixLayout_t& layout) const {
  if (IsTransposed(matrix)) std::swap(rows, columns);
  SLUICE_RETURN_IF_ERROR(library_.Call(library_.create_layout, &layout, ToCublas(matrix.type), rows,
                                       columns, matrix.leading_dimension));
  if (batch_count == 1) return absl::OkStatus();
  SLUICE_RETURN_IF_ERROR(Set<int32_t>(library_, library_.set_layout, layout,
                                      CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                                      static_cast<int32_t>(batch_count)));
  return Set<int64_t>(library_, library_.set_layout, layout,
                      CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrix.batch_stride);
}

absl::StatusOr<bool> MatmulPlan::ChooseAlgorithm(const BoundHandle::Session& session,
                                                 const GemmCall& call) {
  cublasLtMatmulPreference_t preference = nullptr;
  SLUICE_RETURN_IF_ERROR(library_.Call(library_.create_preference, &preference));
  const absl::Cleanup destroy = [&] { Destroy(library_, library_.destroy_preference, preference); };
  const auto& setter = library_.set_preference;
  SLUICE_RETURN_IF_ERROR(Set<uint64_t>(library_, setter, preference,
                                       CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                       session.most_workspace_bytes));
  // Some schemes keep partial sums in the output's type.
  const bool takes_any =
      ScaleTypeFor(call.c.type) == call.c.type || call.precision == Precision::kNarrowSums;
  const std::pair<cublasLtMatmulPreferenceAttributes_t, int64_t> settings[] = {
      {CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
       takes_any ? CUBLASLT_REDUCTION_SCHEME_MASK : CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE},
      {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, AddressAlignment(call.a)},
      {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, AddressAlignment(call.b)},
      {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, AddressAlignment(call.c)},
      {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, AddressAlignment(call.c)}};
  for (const auto& [attribute, value] : settings) {
    SLUICE_RETURN_IF_ERROR(Set<uint32_t>(library_, setter, preference, attribute, value));
  }

  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  const absl::Status status = library_.Call(library_.get_heuristic, LtHandleOf(session), operation_,
                                            a_, b_, c_, c_, preference, 1, &best, &found);
  if (absl::IsUnimplemented(status)) return false;
  SLUICE_RETURN_IF_ERROR(status);
  algorithm_ = best.algo;
  workspace_bytes_ = best.workspaceSize;
  return found > 0 && best.state == CUBLAS_STATUS_SUCCESS;
}

absl::Status MatmulPlan::Run(const BoundHandle::Session& session, const GemmCall& call,
                             cudaStream_t stream) {
  if (call.bias != nullptr || IsFloat8(call.a.type)) SLUICE_RETURN_IF_ERROR(SetAddresses(call));
  const internal::TypedScalar alpha(ScaleTypeFor(call.c.type), call.scaling.alpha);
  const internal::TypedScalar beta(ScaleTypeFor(call.c.type), call.scaling.beta);
  return library_.Call(library_.matmul, LtHandleOf(session), operation_, alpha.data(), call.a.data,
                       a_, call.b.data, b_, beta.data(), call.c.data, c_, call.c.data, c_,
                       &algorithm_, session.workspace.data(), session.workspace.size(), stream);
}

absl::StatusOr<MatmulPlan*> PlanCache::Find(const CublasLibrary& library,
                                            const BoundHandle::Session& session,
                                            const GemmCall& call) {
  const MatmulPlan::Key key = MatmulPlan::KeyOf(call);
  if (!entries_.empty() && entries_.front().first == key) return entries_.front().second.get();
  if (const auto known = by_key_.find(key); known != by_key_.end()) {
    entries_.splice(entries_.begin(), entries_, known->second);
    return known->second->second.get();
  }
  SLUICE_ASSIGN_OR_RETURN(auto plan, MatmulPlan::Create(library, session, call));
  if (entries_.size() == kCapacity) {
    by_key_.erase(entries_.back().first);
    entries_.pop_back();
  }
  entries_.emplace_front(key, std::move(plan));
  by_key_.emplace(key, entries_.begin());
  return entries_.front().second.get();
}

}  // namespace sluice::cuda
