#pragma once

#include "absl/status/status.h"
#include "cuda.h"
#include "stream_executor/cuda/activation.h"
#include "stream_executor/cuda/context.h"
#include "stream_executor/cuda/driver.h"
#include "stream_executor/cuda/insist.h"

namespace sluice::cuda {

// A ScopedActivation that also puts the thread in the relaxed capture mode. In any other mode, a
// query, a wait, an allocation or a free is refused while another library captures a graph, and
// ruins that capture. Launches, copies and records do not need it.
class RelaxedScope {
 public:
  explicit RelaxedScope(const Context& context) : activation_(context), driver_(context.driver()) {
    // If this fails, the call that follows is still made, and reports what is wrong.
    if (status().ok() && driver_.ThreadExchangeStreamCaptureMode.call(&mode_) != CUDA_SUCCESS) {
      mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
    }
  }

  RelaxedScope(const RelaxedScope&) = delete;
  RelaxedScope& operator=(const RelaxedScope&) = delete;

  ~RelaxedScope() {
    if (mode_ == CU_STREAM_CAPTURE_MODE_RELAXED) return;
    LogCleanupError(
        Insist([&] { return driver_.Call(&Driver::ThreadExchangeStreamCaptureMode, &mode_); }));
  }

  const absl::Status& status() const { return activation_.status(); }

 private:
  const ScopedActivation activation_;
  const Driver& driver_;
  // The mode to restore.
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace sluice::cuda
