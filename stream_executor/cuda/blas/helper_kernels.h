// The plugin's own kernels, which repack or multiply misaligned operands and do what cuBLAS has no
// kernel for.

#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "stream_executor/backend.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/blas_backend.h"
#include "stream_executor/cuda/blas/routing/realigning.h"
#include "stream_executor/cuda/blas/routing/repack.h"
#include "stream_executor/executor.h"
#include "stream_executor/launch_config.h"
#include "stream_executor/stream.h"

namespace sluice::cuda {

// How many of the realigning kernel's clusters the device runs at once. Zero unless it is a Hopper.
int RealigningClustersOf(const Executor& executor);

// Launches kernels.cu and realigning/kernels.cu on one device. Observers do not hear of it.
// Thread-safe.
class HelperKernels {
 public:
  explicit HelperKernels(Executor& executor) : executor_(executor) {}
  HelperKernels(const HelperKernels&) = delete;
  HelperKernels& operator=(const HelperKernels&) = delete;

  // The other methods require that this has succeeded. Until it has, it may wait for the device.
  absl::Status Load();

  // Runs up to kMostRepacks repacks, which are independent of each other.
  absl::Status Run(Stream& stream, absl::Span<const Repack> repacks) const;
  // Whether Realign may be called.
  bool can_realign() const { return loaded_->kernels[kRealigningProduct] != nullptr; }
  // Enqueues all of `plan`, which was made from `call` with that scratch.
  absl::Status Realign(Stream& stream, const GemmCall& call, const Realigning& plan,
                       std::byte* scratch) const;
  // Sets c to activation(keep * c + bias). Its matrices are evenly spaced, and not complex.
  absl::Status Finish(Stream& stream, const GemmCall& call, double keep) const;
  // Writes the `count` addresses of each batch in turn.
  absl::Status StoreAddresses(Stream& stream, absl::Span<const RawMatrix* const> batches,
                              int64_t count, uintptr_t* to) const;

 private:
  enum KernelIndex : uint8_t {
    kRepack,
    kTranspose1,
    kTranspose2,
    kTranspose4,
    kFinish,
    kStoreAddresses,
    // These are for Hopper only.
    kRealigningProduct,
    kAddPartialSums,
    kCount
  };

  // The kernels have no variables, so one plugin can take over another's.
  struct Loaded {
    std::unique_ptr<ModuleBackend> module;
    std::unique_ptr<ModuleBackend> realigning_module;
    std::array<std::unique_ptr<KernelBackend>, kCount> kernels;
  };

  absl::StatusOr<std::shared_ptr<void>> LoadAnew() const;
  absl::Status Launch(Stream& stream, KernelIndex kernel, const LaunchConfig& config,
                      void* argument) const;

  Executor& executor_;
  internal::Mutex load_mutex_;
  std::atomic<bool> is_loaded_{false};
  // Constant once loaded.
  std::shared_ptr<const Loaded> loaded_;
};

}  // namespace sluice::cuda
