// A kernel on CUDA: what the driver knows of it, and how it is launched.

#pragma once

#include <cstdint>
#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "cuda.h"
#include "stream_executor/backend.h"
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

  absl::Status Launch(CUstream stream, const LaunchConfig& config, void** arguments) const;

 private:
  CudaKernel(const Context& context, CUfunction function)
      : context_(context), function_(function) {}

  absl::Status Initialize();
  absl::StatusOr<uint32_t> GetAttribute(CUfunction_attribute attribute) const;
  absl::Status LaunchInScope(CUstream stream, const LaunchConfig& config, void** arguments) const;

  const Context& context_;
  CUfunc_st* const function_;
  // Whether a dependent launch of it may overlap its predecessor.
  bool can_start_early_ = false;
  KernelAttributes attributes_;
};

}  // namespace sluice::cuda
