#include "stream_executor/cuda/blas/bound_handle.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <utility>

#include "absl/base/optimization.h"
#include "absl/functional/function_ref.h"
#include "absl/numeric/bits.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "cublas_v2.h"
#include "stream_executor/allocator.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/buffer.h"
#include "stream_executor/cuda/activation.h"
#include "stream_executor/cuda/blas/cublas_library.h"
#include "stream_executor/cuda/context.h"
#include "stream_executor/cuda/driver.h"
#include "stream_executor/cuda/library/toolkit.h"
#include "stream_executor/executor.h"
#include "stream_executor/library/call.h"
#include "stream_executor/library/first_party.h"
#include "stream_executor/library/handle.h"
#include "stream_executor/library/make_room.h"
#include "stream_executor/library/scratch.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"

namespace sluice::cuda {
namespace {

// cuBLAS does not say what a handle takes. This is the figure on an H100, and it only decides
// whether destroying spares could make room for a request.
constexpr library::SpareKind kSpareHandle{.bytes = uint64_t{64} << 20};

absl::StatusOr<std::shared_ptr<void>> CreateHandle(
    const std::shared_ptr<const CublasLibrary>& cublas, Executor& executor) {
  cublasHandle_t created = nullptr;
  SLUICE_RETURN_IF_ERROR(
      RunRelaxed(executor, [&] { return cublas->Call(cublas->create, &created); }));
  return std::shared_ptr<void>(created, [cublas, &executor](cublasHandle_t handle) {
    internal::LogIfError("Destroying a cuBLAS handle", RunRelaxed(executor, [&] {
                           return cublas->Call(cublas->destroy, handle);
                         }));
  });
}

// Undoes the settings that only a user's callback can have changed. Zero is the default of each.
absl::Status RestoreDefaults(const CublasLibrary& cublas, cublasHandle_t handle) {
  for (const char* name :
       {"cublasSetAtomicsMode", "cublasSetSmCountTarget", "cublasSetEmulationStrategy"}) {
    // A cuBLAS that lacks the function lacks the setting too.
    if (auto* set = cublas.symbols.Find<cublasStatus_t(cublasHandle_t, int)>(name)) {
      SLUICE_RETURN_IF_ERROR(cublas.ToStatus(set(handle, 0), name));
    }
  }
  return absl::OkStatus();
}

// Returns a handle whose stream, workspace, math mode and pointer mode are yet to be set.
// Destroying a handle waits for the whole device. So when the last reference goes, which must be
// after the handle's work has finished, it becomes a spare that a later call here may take.
absl::StatusOr<std::shared_ptr<cublasContext>> AcquireHandle(
    const std::shared_ptr<const CublasLibrary>& cublas, Executor& executor) {
  bool is_new = false;
  auto create = [&] {
    is_new = true;
    return CreateHandle(cublas, executor);
  };
  SLUICE_ASSIGN_OR_RETURN(const auto object, library::ReuseOrMake(executor, kSpareHandle, create));
  auto handle = std::static_pointer_cast<cublasContext>(object);
  if (!is_new) SLUICE_RETURN_IF_ERROR(RestoreDefaults(*cublas, handle.get()));
  return handle;
}

}  // namespace

uint64_t WorkspaceBytes(const Executor& executor, Allocator* allocator) {
  constexpr uint64_t kLeastBytes = 16 << 10;  // With less, cuBLAS may fail.
  constexpr uint64_t kShareOfLimit = 8;
  const uint64_t advised = uint64_t{executor.description().compute_capability.major >= 9 ? 32U : 4U}
                           << 20;
  const uint64_t limit = allocator != nullptr ? allocator->stats().limit_bytes : 0;
  return limit == 0 ? advised
                    : std::clamp(absl::bit_floor(limit / kShareOfLimit), kLeastBytes, advised);
}

absl::Status SayPartlyWritten(const absl::Status& status) {
  constexpr char kWarning[] = "the output may be partly written";
  return absl::StrContains(status.message(), kWarning) ? status
                                                       : internal::WithContext(kWarning, status);
}

BoundHandle::BoundHandle(Setup setup, Stream& stream)
    : cublas_(std::move(setup.cublas)),
      allocator_(std::move(setup.allocator)),
      scratch_(setup.scratch),
      executor_(stream.executor()),
      first_point_(stream.Now()),
      workspace_bytes_(setup.workspace_bytes) {}

BoundHandle::~BoundHandle() {
  if (handle_ != nullptr) library::KeepForWorkSoFar(executor_, first_point_, std::move(handle_));
}

absl::Status BoundHandle::Run(cublasMath_t math_mode,
                              absl::FunctionRef<cublasStatus_t(cublasHandle_t)> callback) {
  Stream& stream = *callback_stream_;
  auto body = [&](const Session& session) {
    return cublas_->ToStatus(callback(session.handle), "the cuBLAS callback");
  };
  return library::Run(
      {executor_, stream, "CublasHandle::Run"}, /*operands=*/{},
      /*check=*/[] { return absl::OkStatus(); },
      [&] {
        return Call(stream, {.is_repeatable = false, .math_mode = math_mode, .is_foreign = true},
                    body);
      });
}

absl::Status BoundHandle::Call(Stream& stream, const Needs& needs, Body body) {
  bool body_ran = false;
  auto may_repeat = [&] { return needs.is_repeatable || !body_ran; };
  const absl::Status status = library::TryMakingRoom(
      executor_, [&] { return Attempt(stream, needs, body, body_ran); }, /*wanted_bytes=*/0,
      may_repeat);
  if (ABSL_PREDICT_TRUE(status.ok())) return absl::OkStatus();
  return absl::IsResourceExhausted(status) && !may_repeat() ? SayPartlyWritten(status) : status;
}

absl::Status BoundHandle::Attempt(Stream& stream, const Needs& needs, Body body, bool& body_ran) {
  if (ABSL_PREDICT_FALSE(stream.is_capturing()))
    return AttemptInCapture(stream, needs, body, body_ran);
  if (!has_workspace_) SLUICE_RETURN_IF_ERROR(TakeWorkspace(stream));
  internal::MutexLock lock(mutex_);
  // The allocator's pool may sleep.
  if (allocator_ != nullptr)
    SLUICE_RETURN_IF_ERROR(library::ClaimKept(stream, workspace_, "the cuBLAS workspace"));
  return RunLocked(stream, needs, {workspace_.data(), workspace_.size()}, body, body_ran);
}

absl::Status BoundHandle::AttemptInCapture(Stream& stream, const Needs& needs, Body body,
                                           bool& body_ran) {
  // With no workspace at all, cuBLAS would put allocations of its own in the graph.
  const uint64_t bytes =
      std::clamp(needs.captured_workspace_bytes, kDefaultAlignment, workspace_bytes_);
  const absl::StatusOr<library::WorkArea> workspace = scratch_.TryTake(bytes, stream);
  SLUICE_RETURN_IF_ERROR(internal::WithContext("the graph's cuBLAS workspace", workspace.status()));
  internal::MutexLock lock(mutex_);
  bound_stream_.reset();
  const absl::Status status = RunLocked(stream, needs, {workspace->data(), bytes}, body, body_ran);
  bound_stream_.reset();
  return status.ok() ? library::KeepIfCapturing(stream, handle_) : status;
}

absl::Status BoundHandle::RunLocked(Stream& stream, const Needs& needs,
                                    absl::Span<std::byte> workspace, Body body, bool& body_ran) {
  const Context& context = *ContextOwner::ContextOf(executor_);
  const ScopedActivation scope(context);
  SLUICE_RETURN_IF_ERROR(scope.status());
  if (bound_stream_ != stream.id()) SLUICE_RETURN_IF_ERROR(BindStream(stream, workspace));
  SLUICE_RETURN_IF_ERROR(SetModes(needs));

  body_ran = true;
  absl::Status status = body({handle_.get(), workspace, workspace_bytes_});
  if (needs.is_foreign) {
    bound_stream_.reset();
    math_mode_.reset();
    pointer_mode_.reset();
    status.Update(context.driver().Call(&Driver::CtxSetCurrent, context.handle()));
  }
  return status;
}

absl::Status BoundHandle::TakeWorkspace(Stream& stream) {
  absl::StatusOr<Buffer<std::byte>> workspace =
      allocator_ != nullptr
          ? allocator_->Allocate<std::byte>(workspace_bytes_, stream, {.tag = "cuBLAS workspace"})
          : executor_.Allocate<std::byte>(workspace_bytes_);
  // Another thread may have taken a workspace meanwhile, and with it the last of the memory.
  if (has_workspace_) return absl::OkStatus();
  SLUICE_RETURN_IF_ERROR(internal::WithContext("the cuBLAS workspace", workspace.status()));
  // This covers the streams that take the handle over, too.
  SLUICE_RETURN_IF_ERROR(stream.RecordUse(*workspace));
  internal::MutexLock lock(mutex_);
  if (!has_workspace_) workspace_ = *std::move(workspace);
  has_workspace_ = true;
  return absl::OkStatus();
}

absl::Status BoundHandle::BindStream(Stream& stream, absl::Span<std::byte> workspace) {
  const CublasLibrary& cublas = *cublas_;
  if (handle_ == nullptr) {
    SLUICE_ASSIGN_OR_RETURN(handle_, AcquireHandle(cublas_, executor_));
  }
  SLUICE_RETURN_IF_ERROR(cublas.Call(cublas.set_stream, handle_.get(),
                                     static_cast<cudaStream_t>(stream.native_handle())));
  // The workspace comes second, because setting the stream drops it.
  SLUICE_RETURN_IF_ERROR(
      cublas.Call(cublas.set_workspace, handle_.get(), workspace.data(), workspace.size()));
  bound_stream_ = stream.id();
  return absl::OkStatus();
}

absl::Status BoundHandle::SetModes(const Needs& needs) {
  auto set = [&, handle = handle_.get()](auto& known, auto wanted,
                                         const auto& setter) -> absl::Status {
    if (known == wanted) return absl::OkStatus();
    known.reset();
    SLUICE_RETURN_IF_ERROR(cublas_->Call(setter, handle, wanted));
    known = wanted;
    return absl::OkStatus();
  };
  SLUICE_RETURN_IF_ERROR(set(pointer_mode_, needs.pointer_mode, cublas_->set_pointer_mode));
  return set(math_mode_, needs.math_mode, cublas_->set_math_mode);
}

}  // namespace sluice::cuda
