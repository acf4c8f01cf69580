// A kernel on CUDA: what the driver knows of it, and how it is launched.

#pragma once

#include <cstdint>
#include <memory>

#include "absl/base/attributes.h"
#include "absl/base/optimization.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "cuda.h"
#include "stream_executor/backend.h"
#include "stream_executor/cuda/activation.h"
#include "stream_executor/cuda/context.h"
#include "stream_executor/kernel_properties.h"
#include "stream_executor/launch_config.h"

namespace sluice::cuda {

class CudaKernel final : public KernelBackend {
 public:
  // Also opts the function in to all the shared memory and the largest clusters of the device.
  static absl::StatusOr<std::unique_ptr<KernelBackend>> Create(const Context& context,
                                                               CUfunction function);

  // The function is its module's.
  bool must_outlive_launches() const override { return false; }
  void* native_handle() override { return function_; }
  KernelAttributes attributes() const override { return attributes_; }
  absl::StatusOr<Occupancy> GetOccupancy(const LaunchConfig& config) override;
  absl::StatusOr<uint32_t> MaxBlocksPerCluster(const LaunchConfig& config) override;

  // The driver's launch evicts this code from the cache each time, so the common case is kept
  // short.
  absl::Status Launch(CUstream stream, const LaunchConfig& config, void** arguments) const {
    if (ABSL_PREDICT_FALSE(config.has_options() || !NeedsNoScope(context_))) {
      return LaunchInScope(stream, config, arguments);
    }
    const CUresult result = context_.driver().LaunchKernel.call(
        function_, config.grid.x, config.grid.y, config.grid.z, config.block.x, config.block.y,
        config.block.z, config.shared_bytes, stream, arguments, nullptr);
    return ABSL_PREDICT_TRUE(result == CUDA_SUCCESS) ? absl::OkStatus() : Refusal(config, result);
  }

 private:
  CudaKernel(const Context& context, CUfunction function)
      : context_(context), function_(function) {}

  absl::Status Initialize();
  absl::StatusOr<uint32_t> GetAttribute(CUfunction_attribute attribute) const;
  absl::Status LaunchInScope(CUstream stream, const LaunchConfig& config, void** arguments) const;
  ABSL_ATTRIBUTE_COLD absl::Status Refusal(const LaunchConfig& config, CUresult result) const;

  const Context& context_;
  CUfunc_st* const function_;
  // Whether a dependent launch of it may overlap its predecessor.
  bool can_start_early_ = false;
  KernelAttributes attributes_;
};

}  // namespace sluice::cuda
