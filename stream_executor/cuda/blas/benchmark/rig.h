#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "cublas_v2.h"
#include "stream_executor/blas.h"
#include "stream_executor/blas_backend.h"
#include "stream_executor/buffer.h"
#include "stream_executor/cuda/activation.h"
#include "stream_executor/cuda/blas/benchmark/problems.h"
#include "stream_executor/cuda/blas/cublas_library.h"
#include "stream_executor/cuda/blas/routing/route.h"
#include "stream_executor/data_type.h"
#include "stream_executor/executor.h"
#include "stream_executor/stream.h"
#include "stream_executor/timer.h"

namespace sluice::cuda {

// Runs problems on random data through Blas, with default options, and through cuBLAS on a handle
// of its own with the advised workspace. It aborts on any error.
class Rig {
 public:
  // Enqueues one product.
  using Contender = std::function<void()>;

  // Microseconds per call, in each round.
  struct Times {
    std::vector<double> device;
    std::vector<double> host;
  };

  explicit Rig(Executor& executor);
  Rig(const Rig&) = delete;
  Rig& operator=(const Rig&) = delete;
  ~Rig();

  // cublasGemmEx, or its strided form. Null if that refuses the problem.
  Contender Cublas(const Problem& problem);
  // Null if the strategy does not apply.
  Contender Sluice(const Problem& problem, std::optional<Strategy> forced = std::nullopt);
  // What Sluice does with the problem.
  Route RouteOf(const Problem& problem, std::optional<Strategy> forced = std::nullopt);

  // Each round times a run of calls of each contender, in an order that turns, so that drift in the
  // clocks hits all alike. A run takes about `run_microseconds`.
  std::vector<Times> Race(absl::Span<const Contender> contenders, int rounds,
                          double run_microseconds);

 private:
  void TimeRun(const Contender& contender, int calls, Times& times);
  // Both inputs of a type are in one buffer.
  const Buffer<std::byte>& InputsOf(DataType type);
  GemmCall CallFor(const Problem& problem);

  Executor& executor_;
  const ScopedActivation scope_;
  const std::unique_ptr<Stream> stream_;
  const std::unique_ptr<Timer> timer_;
  const std::unique_ptr<Blas> blas_;
  const CublasLibrary cublas_;
  const Buffer<std::byte> workspace_;
  const Buffer<std::byte> output_;
  std::map<DataType, Buffer<std::byte>> inputs_;
  cublasHandle_t handle_ = nullptr;
};

}  // namespace sluice::cuda
