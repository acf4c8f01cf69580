// A CUDA device's context as Sluice holds it, and the way from an Executor to that context. The
// back end and its plugins reach the driver through it (see call.h).

#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

#include "absl/base/attributes.h"
#include "absl/base/optimization.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "cuda.h"
#include "stream_executor/backend.h"
#include "stream_executor/cuda/driver.h"
#include "stream_executor/executor.h"

namespace sluice::cuda {

// A reference to a device's primary context, which the process shares with the CUDA runtime and
// other libraries. So it is never reset, and its flags are left alone. Thread-safe.
class Context {
 public:
  static absl::StatusOr<std::unique_ptr<Context>> Retain(const Driver& driver, CUdevice device);

  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  const Driver& driver() const { return driver_; }
  CUdevice device() const { return device_; }
  CUcontext handle() const { return handle_; }
  // Identifies this object. Unlike the handle, an id is never reused, and it is never zero.
  uint64_t id() const { return id_; }

  // Returns a token. While any token lives, every scope on this context behaves as under
  // ActivationPolicy::kVerify.
  std::shared_ptr<void> Verify();
  bool is_verified() const { return verifiers_.load(std::memory_order_relaxed) != 0; }

  // Fails the device if another library has reset the context, as cudaDeviceReset does. Its handles
  // then dangle, and the driver crashes on them. The back end's scopes make this check, and after a
  // reset every scope does.
  absl::Status CheckNotReset() const;
  // CheckNotReset in a form that is cheap enough for a launch. It sets `status` only if it returns
  // false.
  //
  // It names the context, though cuCtxGetId of a null one could replace cuCtxGetCurrent too. That
  // form is no quicker than the two calls together, and takes a microsecond when none is current.
  bool IsIntact(absl::Status& status) const {
    auto id = driver_id_;
    const CUresult result = driver_.CtxGetId.call(handle_, &id);
    if (ABSL_PREDICT_TRUE(result == CUDA_SUCCESS && id == driver_id_)) return true;
    Diagnose(result, status);
    return false;
  }
  // The same, for a caller that will ask again to learn what is wrong.
  bool IsIntact() const {
    auto id = driver_id_;
    return driver_.CtxGetId.call(handle_, &id) == CUDA_SUCCESS && id == driver_id_;
  }

 private:
  friend class ContextOwner;

  Context(const Driver& driver, CUdevice device, CUcontext handle);

  // Sets `status` after a cuCtxGetId that has failed, or has given another id.
  ABSL_ATTRIBUTE_COLD void Diagnose(CUresult result, absl::Status& status) const;

  // A launch reads these, and the first functions of the table.
  CUctx_st* const handle_;
  const uint64_t id_;
  unsigned long long driver_id_ = 0;  // NOLINT(google-runtime-int): the driver's type.
  mutable std::atomic<int> verifiers_{0};
  const CUdevice device_;
  Driver driver_;
};

// The part of CUDA's ExecutorBackend that leads from an Executor to its context.
class ContextOwner : public ExecutorBackend {
 public:
  // Returns null if `executor` is not CUDA's.
  static const Context* ContextOf(const Executor& executor) {
    const ExecutorBackend& backend = executor.backend();
    return backend.type_tag() == &kTag ? &static_cast<const ContextOwner&>(backend).context()
                                       : nullptr;
  }

  const Context& context() const { return *context_; }
  std::shared_ptr<void> VerifyContext() final { return context_->Verify(); }
  const void* type_tag() const final { return &kTag; }

 protected:
  explicit ContextOwner(std::unique_ptr<Context> context) : context_(std::move(context)) {
    context_->driver_.device = this;
  }

 private:
  static constexpr char kTag = 0;

  const std::unique_ptr<Context> context_;
};

absl::Status NotCudaError(const Executor& executor);

}  // namespace sluice::cuda
