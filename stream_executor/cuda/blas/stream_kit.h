#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "stream_executor/blas_backend.h"
#include "stream_executor/cuda/blas/bound_handle.h"
#include "stream_executor/cuda/blas/cublas_library.h"
#include "stream_executor/cuda/blas/helper_kernels.h"
#include "stream_executor/cuda/blas/plan_cache.h"
#include "stream_executor/cuda/blas/scratch_source.h"
#include "stream_executor/stream.h"

namespace sluice::cuda {

// What the plugin keeps for each stream.
struct StreamState {
  StreamState(const BoundHandle::Setup& setup, Stream& stream)
      : scratch(setup.allocator), handle(setup, scratch, stream) {}

  ScratchSource scratch;
  BoundHandle handle;
  PlanCache plans;
  // A refusal is slow, so for a number of calls, none that can do without asks for as much again.
  std::atomic<uint64_t> refused_bytes{0};
  std::atomic<int> paused_calls{0};
};

// All that a routine uses for one call on one stream.
struct StreamKit {
  // These two make room if they must.
  absl::Status LoadKernels() const;
  absl::StatusOr<Scratch> TakeScratch(uint64_t bytes) const;
  // Both, for a call that can do without: it makes no room.
  std::optional<Scratch> TryScratch(uint64_t bytes) const;

  // The `count` addresses of each batch in turn, in device memory.
  absl::StatusOr<Scratch> UploadAddresses(absl::Span<const RawMatrix* const> batches,
                                          int64_t count) const;

  Stream& stream;
  StreamState& state;
  const CublasLibrary& cublas;
  HelperKernels& kernels;
};

}  // namespace sluice::cuda
