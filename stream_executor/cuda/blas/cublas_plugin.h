// The BLAS plugin of the CUDA platform. GEMMs go to gemm_runner.h, and the other routines to
// classic_routines.h.

#pragma once

#include <functional>
#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stream_executor/blas_backend.h"
#include "stream_executor/blas_options.h"
#include "stream_executor/cuda/blas/cublas_handle.h"
#include "stream_executor/cuda/blas/cublas_library.h"
#include "stream_executor/cuda/blas/helper_kernels.h"
#include "stream_executor/cuda/blas/routing/route.h"
#include "stream_executor/cuda/blas/stream_kit.h"
#include "stream_executor/executor.h"
#include "stream_executor/library/per_stream.h"
#include "stream_executor/library/scratch.h"
#include "stream_executor/library/shared_library.h"
#include "stream_executor/platform.h"
#include "stream_executor/stream.h"

namespace sluice::cuda {

class CublasPlugin final : public BlasBackend {
 public:
  // Registers the plugin over the library that `open` gives: the installed one, or the fake.
  static absl::Status Register(Platform& platform,
                               std::function<absl::StatusOr<library::SharedLibrary>()> open);

  // Null if `backend` is another plugin.
  static CublasPlugin* From(BlasBackend& backend) {
    return backend.type_tag() == &kTag ? static_cast<CublasPlugin*>(&backend) : nullptr;
  }

  CublasPlugin(Executor& executor, CublasLibrary cublas, const BlasOptions& options);

  absl::Status WarmUp(Stream& stream) override;
  absl::Status Gemm(Stream& stream, const GemmCall& call) override;
  absl::Status OnVectors(Stream& stream, const VectorCall& call) override;
  absl::Status Gemv(Stream& stream, const GemvCall& call) override;
  absl::Status Ger(Stream& stream, const GerCall& call) override;
  absl::Status Syrk(Stream& stream, const SyrkCall& call) override;
  absl::Status Trsm(Stream& stream, const TrsmCall& call) override;
  bool takes_narrow_bias() const override { return true; }
  const void* type_tag() const override { return &kTag; }

  absl::StatusOr<CublasHandle*> HandleFor(Stream& stream);

  // For tests and calibration, while no call is in progress.
  RoutingPolicy& policy() { return policy_; }

 private:
  static constexpr char kTag = 0;

  absl::StatusOr<StreamKit> KitFor(Stream& stream);
  template <typename Call>
  absl::Status RunClassicOn(Stream& stream, const Call& call);

  const std::shared_ptr<const CublasLibrary> cublas_;
  HelperKernels kernels_;
  RoutingPolicy policy_;
  library::ScratchSource scratch_;
  library::PerStream<StreamState> states_;
};

}  // namespace sluice::cuda
