#include "stream_executor/cuda/blas/benchmark/rig.h"

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <random>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/log/absl_check.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "cublas_v2.h"
#include "stream_executor/blas.h"
#include "stream_executor/blas_backend.h"
#include "stream_executor/cuda/blas/benchmark/problems.h"
#include "stream_executor/cuda/blas/cublas_enums.h"
#include "stream_executor/cuda/blas/cublas_library.h"
#include "stream_executor/cuda/blas/cublas_plugin.h"
#include "stream_executor/cuda/blas/routing/geometry.h"
#include "stream_executor/cuda/blas/routing/route.h"
#include "stream_executor/data_type.h"
#include "stream_executor/library/blas/elements.h"
#include "stream_executor/matrix.h"

namespace sluice::cuda {
namespace {

constexpr uint64_t kWorkspaceBytes = 32 << 20;
constexpr int kLeastCalls = 3;
constexpr int kMostCalls = 100;

// The 32-bit forms, which programs call. The first is overloaded in C++, so it has no one type.
using GemmEx = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                              const void*, const void*, cudaDataType, int, const void*,
                              cudaDataType, int, const void*, void*, cudaDataType, int,
                              cublasComputeType_t, cublasGemmAlgo_t);
using GemmStridedEx = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int,
                                     int, const void*, const void*, cudaDataType, int, int64_t,
                                     const void*, cudaDataType, int, int64_t, const void*, void*,
                                     cudaDataType, int, int64_t, int, cublasComputeType_t,
                                     cublasGemmAlgo_t);

template <typename T>
T Must(absl::StatusOr<T> result) {
  ABSL_CHECK_OK(result);
  return *std::move(result);
}

RoutingPolicy& PolicyOf(Blas& blas) { return CublasPlugin::From(blas.backend())->policy(); }

RawMatrix Packed(std::byte* data, DataType type, int64_t rows, int64_t columns, bool transposed,
                 int64_t batch) {
  return {data, type, transposed ? Transpose::kTranspose : Transpose::kNone,
          transposed ? columns : rows, batch > 1 ? rows * columns : 0};
}

Matrix ViewOf(const Buffer<std::byte>& buffer, const RawMatrix& raw, int64_t rows, int64_t columns,
              int64_t batch) {
  return {Must(buffer.Slice(raw.data - buffer.data(), kLargestOperandBytes)),
          raw.type,
          rows,
          columns,
          IsTransposed(raw) ? Layout::kRowMajor : Layout::kColumnMajor,
          raw.leading_dimension,
          batch,
          raw.batch_stride};
}

}  // namespace

Rig::Rig(Executor& executor)
    : executor_(executor),
      scope_(executor),
      stream_(Must(executor.CreateStream())),
      timer_(Must(executor.CreateTimer())),
      blas_(Must(Blas::Create(executor))),
      cublas_(Must(CublasLibrary::Load(Must(OpenInstalledCublas())))),
      workspace_(Must(executor.Allocate<std::byte>(kWorkspaceBytes))),
      output_(Must(executor.Allocate<std::byte>(kLargestOperandBytes))) {
  ABSL_CHECK_OK(scope_.status());
  ABSL_CHECK_OK(cublas_.Call(cublas_.create, &handle_));
  ABSL_CHECK_OK(cublas_.Call(cublas_.set_stream, handle_,
                             static_cast<cudaStream_t>(stream_->native_handle())));
  ABSL_CHECK_OK(cublas_.Call(cublas_.set_workspace, handle_, workspace_.data(), workspace_.size()));
}

Rig::~Rig() { ABSL_CHECK_OK(cublas_.Call(cublas_.destroy, handle_)); }

const Buffer<std::byte>& Rig::InputsOf(DataType type) {
  Buffer<std::byte>& buffer = inputs_[type];
  if (!buffer.empty()) return buffer;
  buffer = Must(executor_.Allocate<std::byte>(2 * kLargestOperandBytes));
  constexpr int64_t kDistinct = 1'000'003;
  std::vector<std::byte> values(kDistinct * SizeOf(type));
  std::mt19937 random(1);
  std::normal_distribution<double> normal(0, type == DataType::kI8 ? 30 : 1);
  for (int64_t i = 0; i < kDistinct; ++i)
    internal::StoreElement(type, values.data(), i, {normal(random), normal(random)});
  ABSL_CHECK_OK(stream_->CopyToDevice(values, buffer));
  for (uint64_t filled = values.size(); filled < buffer.size(); filled *= 2) {
    const uint64_t bytes = std::min(filled, buffer.size() - filled);
    ABSL_CHECK_OK(stream_->Copy(Must(buffer.Slice(0, bytes)), Must(buffer.Slice(filled, bytes))));
  }
  return buffer;
}

GemmCall Rig::CallFor(const Problem& p) {
  std::byte* const inputs = InputsOf(p.input).data();
  return {p.m,
          p.n,
          p.k,
          p.batch,
          Packed(inputs, p.input, p.m, p.k, p.transpose_a, p.batch),
          Packed(inputs + kLargestOperandBytes, p.input, p.k, p.n, p.transpose_b, p.batch),
          Packed(output_.data(), p.output, p.m, p.n, false, p.batch),
          {1, p.beta},
          p.precision};
}

Rig::Contender Rig::Cublas(const Problem& problem) {
  const GemmCall call = CallFor(problem);
  const internal::TypedScalar alpha(ScaleTypeFor(problem.output), 1);
  const internal::TypedScalar beta(ScaleTypeFor(problem.output), problem.beta);
  // All is converted beforehand, so that only cuBLAS is timed.
  auto multiply = [=, handle = handle_, plain = cublas_.symbols.Find<GemmEx>("cublasGemmEx"),
                   strided = cublas_.symbols.Find<GemmStridedEx>("cublasGemmStridedBatchedEx"),
                   a_op = ToCublas(call.a.transpose), b_op = ToCublas(call.b.transpose),
                   input = ToCublas(problem.input), output = ToCublas(problem.output),
                   compute = ComputeTypeOf(call, /*is_pedantic=*/false),
                   m = static_cast<int>(call.m), n = static_cast<int>(call.n),
                   k = static_cast<int>(call.k), batch = static_cast<int>(call.batch_count),
                   lda = static_cast<int>(call.a.leading_dimension),
                   ldb = static_cast<int>(call.b.leading_dimension)] {
    if (batch == 1) {
      return plain(handle, a_op, b_op, m, n, k, alpha.data(), call.a.data, input, lda, call.b.data,
                   input, ldb, beta.data(), call.c.data, output, m, compute, CUBLAS_GEMM_DEFAULT);
    }
    return strided(handle, a_op, b_op, m, n, k, alpha.data(), call.a.data, input, lda,
                   call.a.batch_stride, call.b.data, input, ldb, call.b.batch_stride, beta.data(),
                   call.c.data, output, m, call.c.batch_stride, batch, compute,
                   CUBLAS_GEMM_DEFAULT);
  };
  if (multiply() == CUBLAS_STATUS_NOT_SUPPORTED) return nullptr;
  return [multiply] { ABSL_CHECK_EQ(multiply(), CUBLAS_STATUS_SUCCESS); };
}

Rig::Contender Rig::Sluice(const Problem& p, std::optional<Strategy> forced) {
  const GemmCall call = CallFor(p);
  RoutingPolicy& policy = PolicyOf(*blas_);
  if (forced.has_value() && RouteOf(p, forced).strategy != *forced) return nullptr;
  return
      [this, &policy, forced, a = ConstMatrix(ViewOf(InputsOf(p.input), call.a, p.m, p.k, p.batch)),
       b = ConstMatrix(ViewOf(InputsOf(p.input), call.b, p.k, p.n, p.batch)),
       c = ViewOf(output_, call.c, p.m, p.n, p.batch),
       options = GemmOptions{1, p.beta, p.precision}] {
        policy.forced = forced;
        ABSL_CHECK_OK(blas_->Gemm(*stream_, a, b, c, options));
      };
}

Route Rig::RouteOf(const Problem& problem, std::optional<Strategy> forced) {
  RoutingPolicy policy = PolicyOf(*blas_);
  policy.forced = forced;
  return ChooseRoute(CallFor(problem), policy);
}

void Rig::TimeRun(const Contender& contender, int calls, Times& times) {
  // An untimed call first, so that the device does not start by waiting for the host.
  contender();
  ABSL_CHECK_OK(timer_->Start(*stream_));
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < calls; ++i) contender();
  const std::chrono::duration<double, std::micro> host = std::chrono::steady_clock::now() - start;
  ABSL_CHECK_OK(timer_->Stop(*stream_));
  times.device.push_back(absl::ToDoubleMicroseconds(Must(timer_->Elapsed())) / calls);
  times.host.push_back(host.count() / calls);
}

std::vector<Rig::Times> Rig::Race(absl::Span<const Contender> contenders, int rounds,
                                  double run_microseconds) {
  Times trial;
  for (const Contender& contender : contenders) TimeRun(contender, 1, trial);
  const int calls =
      std::clamp(static_cast<int>(run_microseconds / *absl::c_min_element(trial.device)),
                 kLeastCalls, kMostCalls);
  std::vector<Times> times(contenders.size());
  for (int round = 0; round < rounds; ++round) {
    for (size_t turn = 0; turn < contenders.size(); ++turn) {
      const size_t i = (round + turn) % contenders.size();
      TimeRun(contenders[i], calls, times[i]);
    }
  }
  return times;
}

}  // namespace sluice::cuda
