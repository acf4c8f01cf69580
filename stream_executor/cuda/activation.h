// Makes a Sluice device's CUDA context current, for code that calls the driver, the CUDA runtime or
// another CUDA library itself. This header does not include cuda.h.

#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "stream_executor/cuda/cuda_executor.h"
#include "stream_executor/executor.h"
#include "stream_executor/source_location.h"

namespace sluice::cuda {

// How far a thread's outermost scope trusts its own record of which context is current.
enum class ActivationPolicy : uint8_t {
  // Asks the driver on entry, and restores what it found (none included) on exit. The default:
  // right when other libraries use CUDA on the thread.
  kShared,
  // Trusts the record, and leaves the context current. Only for a thread on which nothing but
  // Sluice changes the context.
  kExclusive,
  // As kShared, and checks with the driver at every depth to find who changed the context. A
  // change found on entry is that scope's status; one found on exit is logged and undone.
  kVerify,
};

// Sets the calling thread's policy. FailedPrecondition inside a scope.
absl::Status SetThreadActivationPolicy(ActivationPolicy policy);
ActivationPolicy GetThreadActivationPolicy();

// Makes an executor's context current on this thread, for calls to the driver, the CUDA runtime or
// another CUDA library. Sluice's own calls need no scope, but inside one they skip activation.
//
//   sluice::cuda::ScopedActivation scope(executor);
//   SLUICE_RETURN_IF_ERROR(scope.status());
//
// Scopes nest: one on the same context makes no driver call, and one on another context is undone
// on exit. Keep it on the stack, and leave the current context as it is while it lives.
class ScopedActivation {
 public:
  explicit ScopedActivation(const CudaExecutor& executor,
                            SourceLocation location = SourceLocation::Current());
  // The status is InvalidArgument if `executor` is not CUDA's.
  explicit ScopedActivation(const Executor& executor,
                            SourceLocation location = SourceLocation::Current());
  // For the back end, before it hands the driver or a library a handle. At every depth and under
  // every policy it also makes Context::CheckNotReset, which is one driver call.
  explicit ScopedActivation(const Context& context,
                            SourceLocation location = SourceLocation::Current());

  ScopedActivation(const ScopedActivation&) = delete;
  ScopedActivation& operator=(const ScopedActivation&) = delete;
  ~ScopedActivation();

  // If this is not OK, the scope has changed nothing.
  const absl::Status& status() const { return status_; }

 private:
  void Enter(const Context& context, bool checks_for_reset);
  bool EnterWithChecks(const Context& context);
  void VerifyAtExit();
  void RestoreAgain() const;
  absl::Status CheckStillCurrent() const;

  absl::Status status_;
  const SourceLocation location_;
  // Null unless the scope was entered.
  const Context* context_ = nullptr;
  const ScopedActivation* outer_ = nullptr;
  // What the thread's record says after exit, and the context to set then, if `restore_`.
  uint64_t exit_id_ = 0;
  CUctx_st* exit_context_ = nullptr;
  bool restore_ = false;
  bool verify_ = false;
};

// For the back end's launches, on a thread that may call the driver: whether a scope on `context`
// would succeed, and change nothing. Asking is quicker than opening one.
bool NeedsNoScope(const Context& context);

}  // namespace sluice::cuda
