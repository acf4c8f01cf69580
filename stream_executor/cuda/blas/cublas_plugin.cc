#include "stream_executor/cuda/blas/cublas_plugin.h"

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/blas.h"
#include "stream_executor/blas_backend.h"
#include "stream_executor/blas_options.h"
#include "stream_executor/cuda/blas/bound_handle.h"
#include "stream_executor/cuda/blas/classic_routines.h"
#include "stream_executor/cuda/blas/cublas.h"
#include "stream_executor/cuda/blas/cublas_handle.h"
#include "stream_executor/cuda/blas/cublas_library.h"
#include "stream_executor/cuda/blas/gemm_runner.h"
#include "stream_executor/cuda/blas/stream_kit.h"
#include "stream_executor/cuda/context.h"
#include "stream_executor/cuda/cuda_executor.h"
#include "stream_executor/data_type.h"
#include "stream_executor/executor.h"
#include "stream_executor/library/shared_library.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/platform.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"

namespace sluice::cuda {
namespace {

// The routes' estimated times are for Hopper. On other cards, only a large gain is believed.
double LeastGainOn(const Executor& executor) {
  return executor.description().compute_capability.major == 9 ? 1.2 : 2.5;
}

}  // namespace

absl::Status CublasPlugin::Register(Platform& platform,
                                    std::function<absl::StatusOr<library::SharedLibrary>()> open) {
  if (platform.name() != "CUDA") {
    return absl::InvalidArgumentError(
        absl::StrCat("cuBLAS is for the CUDA platform, not ", platform.name()));
  }
  return platform.plugins().Register<BlasBackend>(
      "cuBLAS",
      [open = std::move(open)](Executor& executor, const BlasOptions& options)
          -> absl::StatusOr<std::unique_ptr<BlasBackend>> {
        SLUICE_RETURN_IF_ERROR(CudaExecutor::From(executor).status());
        SLUICE_RETURN_IF_ERROR(ContextOwner::ContextOf(executor)->driver().CheckSupportsToolkit());
        SLUICE_ASSIGN_OR_RETURN(auto symbols, open());
        SLUICE_ASSIGN_OR_RETURN(auto cublas, CublasLibrary::Load(std::move(symbols)));
        return std::make_unique<CublasPlugin>(executor, std::move(cublas), options);
      });
}

CublasPlugin::CublasPlugin(Executor& executor, CublasLibrary cublas, const BlasOptions& options)
    : cublas_(std::make_shared<CublasLibrary>(std::move(cublas))),
      kernels_(executor),
      policy_{.scratch_limit_bytes = options.scratch_limit_bytes,
              .least_gain = LeastGainOn(executor),
              .clusters = RealigningClustersOf(executor)},
      scratch_(executor, options.allocator, "BLAS scratch"),
      states_(executor,
              [setup = BoundHandle::Setup{cublas_, options.allocator, scratch_,
                                          WorkspaceBytes(executor, options.allocator.get())}](
                  Stream& stream) { return std::make_unique<StreamState>(setup, stream); }) {}

absl::StatusOr<StreamKit> CublasPlugin::KitFor(Stream& stream) {
  SLUICE_ASSIGN_OR_RETURN(StreamState* const state, states_.For(stream));
  return StreamKit{stream, *state, *cublas_, kernels_, scratch_};
}

absl::StatusOr<CublasHandle*> CublasPlugin::HandleFor(Stream& stream) {
  SLUICE_ASSIGN_OR_RETURN(StreamState* const state, states_.For(stream));
  state->handle.set_callback_stream(stream);
  return &state->handle;
}

template <typename Call>
absl::Status CublasPlugin::RunClassicOn(Stream& stream, const Call& call) {
  SLUICE_ASSIGN_OR_RETURN(const StreamKit kit, KitFor(stream));
  return RunClassic(kit, call);
}

absl::Status CublasPlugin::WarmUp(Stream& stream) {
  constexpr int64_t kSize = 64;
  constexpr uint64_t kMatrixBytes = kSize * kSize * sizeof(float);
  constexpr std::byte kZero{0};
  SLUICE_ASSIGN_OR_RETURN(const StreamKit kit, KitFor(stream));
  SLUICE_RETURN_IF_ERROR(kit.LoadKernels());
  SLUICE_ASSIGN_OR_RETURN(const auto zeros, kit.TakeScratch(2 * kMatrixBytes));
  SLUICE_RETURN_IF_ERROR(
      stream.backend().Fill(zeros.data(), zeros.kind(), {&kZero, 1}, kMatrixBytes));
  for (const DataType type : {DataType::kF32, DataType::kF16, DataType::kBF16}) {
    const RawMatrix input{zeros.data(), type, Transpose::kNone, kSize};
    const RawMatrix output{zeros.data() + kMatrixBytes, type, Transpose::kNone, kSize};
    absl::Status status = RunGemm(kit, policy_, {kSize, kSize, kSize, 1, input, input, output});
    // An old card has no bf16.
    if (!status.ok() && !absl::IsUnimplemented(status)) return status;
  }
  return absl::OkStatus();
}

absl::Status CublasPlugin::Gemm(Stream& stream, const GemmCall& call) {
  SLUICE_ASSIGN_OR_RETURN(const StreamKit kit, KitFor(stream));
  return RunGemm(kit, policy_, call);
}

absl::Status CublasPlugin::OnVectors(Stream& stream, const VectorCall& call) {
  return RunClassicOn(stream, call);
}

absl::Status CublasPlugin::Gemv(Stream& stream, const GemvCall& call) {
  return RunClassicOn(stream, call);
}

absl::Status CublasPlugin::Ger(Stream& stream, const GerCall& call) {
  return RunClassicOn(stream, call);
}

absl::Status CublasPlugin::Syrk(Stream& stream, const SyrkCall& call) {
  return RunClassicOn(stream, call);
}

absl::Status CublasPlugin::Trsm(Stream& stream, const TrsmCall& call) {
  return RunClassicOn(stream, call);
}

absl::Status RegisterCublas(Platform& platform) {
  return CublasPlugin::Register(platform, OpenInstalledCublas);
}

absl::StatusOr<CublasHandle*> GetCublasHandle(Blas& blas, Stream& stream) {
  SLUICE_RETURN_IF_ERROR(internal::RefuseAfterFork("GetCublasHandle"));
  CublasPlugin* plugin = CublasPlugin::From(blas.backend());
  if (plugin == nullptr) {
    return absl::InvalidArgumentError(absl::StrCat(
        "this Blas, of the ", blas.executor().platform().name(), " platform, is not cuBLAS"));
  }
  if (&stream.executor() != &blas.executor()) {
    return absl::InvalidArgumentError("the stream and the Blas belong to different devices");
  }
  return plugin->HandleFor(stream);
}

}  // namespace sluice::cuda
