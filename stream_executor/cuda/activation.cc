#include "stream_executor/cuda/activation.h"

#include <cstdint>

#include "absl/base/attributes.h"
#include "absl/base/optimization.h"
#include "absl/status/status.h"
#include "absl/strings/str_format.h"
#include "cuda.h"
#include "stream_executor/base/caller.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/cuda/context.h"
#include "stream_executor/cuda/cuda_executor.h"
#include "stream_executor/cuda/driver.h"
#include "stream_executor/executor.h"
#include "stream_executor/library/shared_library.h"
#include "stream_executor/source_location.h"
#include "stream_executor/status_macros.h"

namespace sluice::cuda {
namespace {

struct ThreadRecord {
  // The id of the context known to be current, or zero. Outside all scopes, only the exclusive
  // policy keeps one.
  uint64_t context_id = 0;
  // The scopes link outwards from here, so null means depth zero.
  const ScopedActivation* innermost = nullptr;
  ActivationPolicy policy = ActivationPolicy::kShared;
};

// Constant-initialised and trivially destructible: no guard, and usable during thread exit.
ABSL_CONST_INIT thread_local ThreadRecord this_thread;

ABSL_ATTRIBUTE_COLD ABSL_ATTRIBUTE_NOINLINE void SetError(const Context& context, CUresult result,
                                                          const char* function,
                                                          absl::Status& status) {
  status = context.driver().ToStatus(result, function);
}

// Calls `function`, and sets `status` only if it fails.
template <typename Signature, typename Argument>
ABSL_ATTRIBUTE_ALWAYS_INLINE inline bool Succeeded(const Context& context,
                                                   const library::Function<Signature>& function,
                                                   Argument argument, absl::Status& status) {
  const CUresult result = function.call(argument);
  if (ABSL_PREDICT_TRUE(result == CUDA_SUCCESS)) return true;
  SetError(context, result, function.name, status);
  return false;
}

}  // namespace

absl::Status SetThreadActivationPolicy(ActivationPolicy policy) {
  if (this_thread.innermost != nullptr) {
    return absl::FailedPreconditionError(
        "the activation policy cannot change inside a ScopedActivation");
  }
  this_thread = {0, nullptr, policy};
  return absl::OkStatus();
}

ActivationPolicy GetThreadActivationPolicy() { return this_thread.policy; }

bool NeedsNoScope(const Context& context) {
  const ThreadRecord& thread = this_thread;
  if (ABSL_PREDICT_FALSE(thread.policy == ActivationPolicy::kVerify || context.is_verified()))
    return false;
  if (ABSL_PREDICT_TRUE(thread.context_id != context.id())) {
    CUcontext current = nullptr;
    if (ABSL_PREDICT_FALSE(thread.policy != ActivationPolicy::kShared ||
                           thread.innermost != nullptr ||
                           context.driver().CtxGetCurrent.call(&current) != CUDA_SUCCESS ||
                           current != context.handle())) {
      return false;
    }
  }
  // The scope finds any error again, and reports it.
  return context.IsIntact();
}

// The common cases, with the context current already, stay inline and touch no status.
ABSL_ATTRIBUTE_ALWAYS_INLINE inline void ScopedActivation::Enter(const Context& context,
                                                                 bool checks_for_reset) {
  ThreadRecord& thread = this_thread;
  const uint64_t id = context.id();
  outer_ = thread.innermost;
  exit_id_ = thread.context_id;
  if (!internal::MayCallDriver() ||
      ABSL_PREDICT_FALSE(thread.policy == ActivationPolicy::kVerify || context.is_verified())) {
    if (!EnterWithChecks(context)) return;
  } else if (checks_for_reset && !context.IsIntact(status_)) {
    return;
  } else if (exit_id_ != id) {
    if (outer_ != nullptr) {
      exit_context_ = outer_->context_->handle();
    } else if (thread.policy == ActivationPolicy::kExclusive) {
      exit_id_ = id;
    } else if (!Succeeded(context, context.driver().CtxGetCurrent, &exit_context_, status_)) {
      return;
    }
    // Inside a scope, a record of zero means that a restore has failed: anything may be current.
    if (exit_context_ != context.handle() || (outer_ != nullptr && exit_id_ == 0)) {
      if (!Succeeded(context, context.driver().CtxSetCurrent, context.handle(), status_)) return;
      restore_ = exit_id_ != id;
    }
  }
  context_ = &context;
  thread.context_id = id;
  thread.innermost = this;
}

ABSL_ATTRIBUTE_COLD bool ScopedActivation::EnterWithChecks(const Context& context) {
  verify_ = true;
  status_ = internal::CheckCaller("ScopedActivation");
  if (status_.ok()) status_ = context.CheckNotReset();
  if (status_.ok() && outer_ != nullptr) status_ = outer_->CheckStillCurrent();
  const Driver& driver = context.driver();
  if (!status_.ok() || !Succeeded(context, driver.CtxGetCurrent, &exit_context_, status_)) {
    return false;
  }
  restore_ = exit_context_ != context.handle();
  return !restore_ || Succeeded(context, driver.CtxSetCurrent, context.handle(), status_);
}

ScopedActivation::ScopedActivation(const CudaExecutor& executor, SourceLocation location)
    : location_(location) {
  Enter(*executor.context_, /*checks_for_reset=*/false);
}

ScopedActivation::ScopedActivation(const Executor& executor, SourceLocation location)
    : location_(location) {
  if (const Context* context = ContextOwner::ContextOf(executor)) {
    Enter(*context, /*checks_for_reset=*/false);
  } else {
    status_ = NotCudaError(executor);
  }
}

ScopedActivation::ScopedActivation(const Context& context, SourceLocation location)
    : location_(location) {
  Enter(context, /*checks_for_reset=*/true);
}

ScopedActivation::~ScopedActivation() {
  if (ABSL_PREDICT_FALSE(context_ == nullptr)) return;
  ThreadRecord& thread = this_thread;
  thread.context_id = exit_id_;
  thread.innermost = outer_;
  if (internal::InForkedChild()) return;
  if (ABSL_PREDICT_FALSE(verify_)) VerifyAtExit();
  if (restore_ &&
      ABSL_PREDICT_FALSE(context_->driver().CtxSetCurrent.call(exit_context_) != CUDA_SUCCESS)) {
    RestoreAgain();
  }
}

ABSL_ATTRIBUTE_COLD void ScopedActivation::RestoreAgain() const {
  const absl::Status status = context_->driver().Call(&Driver::CtxSetCurrent, exit_context_);
  if (status.ok()) return;
  internal::LogIfError("Leaving a scope", status);
  this_thread.context_id = 0;
}

ABSL_ATTRIBUTE_COLD void ScopedActivation::VerifyAtExit() {
  const absl::Status unchanged = CheckStillCurrent();
  internal::LogIfError("Leaving a scope", unchanged);
  restore_ |= !unchanged.ok();
}

absl::Status ScopedActivation::CheckStillCurrent() const {
  CUcontext current = nullptr;
  SLUICE_RETURN_IF_ERROR(context_->driver().Call(&Driver::CtxGetCurrent, &current));
  if (current == context_->handle()) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrFormat(
      "the current CUDA context changed from %p to %p inside the scope opened at %v",
      context_->handle(), current, location_));
}

}  // namespace sluice::cuda
