#include "stream_executor/cuda/backend/cuda_stream.h"

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "absl/functional/any_invocable.h"
#include "absl/memory/memory.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "cuda.h"
#include "stream_executor/backend.h"
#include "stream_executor/base/health.h"
#include "stream_executor/cuda/backend/cuda_graph.h"
#include "stream_executor/cuda/backend/cuda_kernel.h"
#include "stream_executor/cuda/backend/transfers.h"
#include "stream_executor/cuda/call.h"
#include "stream_executor/cuda/cleanup.h"
#include "stream_executor/cuda/context.h"
#include "stream_executor/cuda/driver.h"
#include "stream_executor/cuda/fatal_errors.h"
#include "stream_executor/launch_config.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/status_macros.h"

namespace sluice::cuda {
namespace {

class CudaEvent final : public EventBackend {
 public:
  CudaEvent(const Context& context, CUevent event) : context_(context), event_(event) {}
  ~CudaEvent() override { LogCleanupError(GiveBack(context_, &Driver::EventDestroy, event_)); }

  static CUevent HandleOf(EventBackend& event) { return static_cast<CudaEvent&>(event).event_; }
  static const Context& ContextOf(EventBackend& event) {
    return static_cast<CudaEvent&>(event).context_;
  }

  absl::StatusOr<bool> IsComplete() override {
    return Ask<RelaxedScope>(context_, CUDA_ERROR_NOT_READY, &Driver::EventQuery, event_);
  }

  absl::Status Synchronize() override {
    return Call<RelaxedScope>(context_, &Driver::EventSynchronize, event_);
  }

  absl::StatusOr<absl::Duration> TimeSince(EventBackend& start) override {
    float milliseconds = 0;
    SLUICE_RETURN_IF_ERROR(
        Call(context_, &Driver::EventElapsedTime, &milliseconds, HandleOf(start), event_));
    return absl::Milliseconds(milliseconds);
  }

 private:
  const Context& context_;
  CUevent_st* const event_;
};

struct PendingCallback {
  static void Run(CUstream /*stream*/, CUresult result, void* data) {
    const auto pending = absl::WrapUnique(static_cast<PendingCallback*>(data));
    std::move(pending->callback)(pending->StatusOf(result));
  }

  absl::Status StatusOf(CUresult result) const {
    // The driver may say this of a callback that only other callbacks precede, even after a fault.
    if (result == CUDA_SUCCESS) return internal::HealthOf(*driver.device).status();
    // Driver::ToStatus would ask the driver to name any other error.
    if (FatalErrorName(result) != nullptr) return driver.ToStatus(result, "a stream's callback");
    return absl::InternalError(
        absl::StrFormat("the stream has failed with CUDA error %d", static_cast<int>(result)));
  }

  internal::Health::HostWork work;
  const Driver& driver;
  absl::AnyInvocable<void(const absl::Status&) &&> callback;
};

class CudaStream final : public StreamBackend {
 public:
  static absl::StatusOr<std::unique_ptr<StreamBackend>> Wrap(const Context& context,
                                                             CUstream handle, bool owned,
                                                             const TransferKernels* kernels) {
    auto stream = absl::WrapUnique(new CudaStream(context, handle, owned, kernels));
    SLUICE_RETURN_IF_ERROR(Call(context, &Driver::StreamGetPriority, handle, &stream->priority_));
    return stream;
  }

  ~CudaStream() override {
    if (owned_) LogCleanupError(GiveBack(context_, &Driver::StreamDestroy, stream_));
  }

  void* native_handle() override { return stream_; }
  int priority() const override { return priority_; }

  absl::Status Copy(void* destination, const void* source, uint64_t bytes) override {
    return transfers().Copy({destination, source, bytes});
  }
  absl::Status CopyStrided(const StridedCopy& copy) override {
    return transfers().CopyStrided(copy);
  }
  absl::Status CopyBatch(absl::Span<const CopyPiece> pieces) override {
    return transfers().CopyBatch(pieces);
  }

  // cuMemcpyAsync cannot reach mapped pages or a pool's blocks that have not been shared.
  absl::Status CopyAcrossDevices(void* destination, ExecutorBackend& destination_owner,
                                 const void* source, ExecutorBackend& source_owner,
                                 uint64_t bytes) override {
    if (IsCapturing()) {
      return absl::FailedPreconditionError(
          "a graph cannot hold a copy between cards without Executor::EnablePeerAccess");
    }
    const Context& to = static_cast<ContextOwner&>(destination_owner).context();
    const Context& from = static_cast<ContextOwner&>(source_owner).context();
    SLUICE_RETURN_IF_ERROR(CheckPeer(to));
    SLUICE_RETURN_IF_ERROR(CheckPeer(from));
    return Call(context_, &Driver::MemcpyPeerAsync, reinterpret_cast<CUdeviceptr>(destination),
                to.handle(), reinterpret_cast<CUdeviceptr>(source), from.handle(), bytes, stream_);
  }

  absl::Status Fill(void* destination, MemoryKind /*kind*/, absl::Span<const std::byte> pattern,
                    uint64_t count) override {
    return transfers().Fill(destination, pattern, count, /*is_known=*/false);
  }
  absl::Status FillBuffer(void* destination, MemoryKind /*kind*/,
                          absl::Span<const std::byte> pattern, uint64_t count) override {
    return transfers().Fill(destination, pattern, count, /*is_known=*/true);
  }

  absl::Status Launch(KernelBackend& kernel, const LaunchConfig& config,
                      void** arguments) override {
    return static_cast<CudaKernel&>(kernel).Launch(stream_, config, arguments);
  }

  // cuLaunchHostFunc would not do: it never runs its function once the context has failed.
  absl::Status AddCallback(absl::AnyInvocable<void(const absl::Status&) &&> callback) override {
    const Driver& driver = context_.driver();
    auto* pending =
        new PendingCallback{internal::Health::HostWork(internal::HealthOf(*driver.device)), driver,
                            std::move(callback)};
    absl::Status status =
        Call(context_, &Driver::StreamAddCallback, stream_, PendingCallback::Run, pending, 0);
    if (!status.ok()) delete pending;
    return status;
  }

  absl::Status Record(EventBackend& event) override {
    return Call(context_, &Driver::EventRecord, CudaEvent::HandleOf(event), stream_);
  }

  absl::Status WaitFor(EventBackend& event) override {
    SLUICE_RETURN_IF_ERROR(CheckPeer(CudaEvent::ContextOf(event)));
    return Call(context_, &Driver::StreamWaitEvent, stream_, CudaEvent::HandleOf(event), 0);
  }

  absl::Status WaitForCount(const std::atomic<uint32_t>& count, uint32_t least) override {
    return Call(context_, &Driver::StreamWaitValue32, stream_,
                reinterpret_cast<CUdeviceptr>(&count), least, CU_STREAM_WAIT_VALUE_GEQ);
  }

  absl::StatusOr<bool> IsIdle() override {
    return Ask<RelaxedScope>(context_, CUDA_ERROR_NOT_READY, &Driver::StreamQuery, stream_);
  }

  absl::Status Synchronize() override {
    return Call<RelaxedScope>(context_, &Driver::StreamSynchronize, stream_);
  }

  absl::Status BeginCapture() override { return BeginStreamCapture(context_, stream_); }

  absl::StatusOr<std::unique_ptr<GraphBackend>> EndCapture(GraphBackend* to_update) override {
    return EndStreamCapture(context_, stream_, to_update);
  }

  absl::Status CaptureHostCall(void (*function)(void*), void* data) override {
    return Call(context_, &Driver::LaunchHostFunc, stream_, function, data);
  }

  absl::Status CaptureTimestamp(EventBackend& event) override {
    return Call(context_, &Driver::EventRecordWithFlags, CudaEvent::HandleOf(event), stream_,
                CU_EVENT_RECORD_EXTERNAL);
  }

 private:
  CudaStream(const Context& context, CUstream stream, bool owned, const TransferKernels* kernels)
      : context_(context), stream_(stream), kernels_(kernels), owned_(owned) {}

  Transfers transfers() const { return {context_, stream_, kernels_}; }

  // A call checks only its own context for a reset, so this goes before one that uses another's.
  absl::Status CheckPeer(const Context& peer) const {
    return &peer == &context_ ? absl::OkStatus() : peer.CheckNotReset();
  }

  bool IsCapturing() const {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    return Call(context_, &Driver::StreamIsCapturing, stream_, &status).ok() &&
           status != CU_STREAM_CAPTURE_STATUS_NONE;
  }

  const Context& context_;
  CUstream_st* const stream_;
  const TransferKernels* const kernels_;
  const bool owned_;
  int priority_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<StreamBackend>> NewStream(const Context& context, int priority,
                                                         const TransferKernels* kernels) {
  CUstream stream = nullptr;
  SLUICE_RETURN_IF_ERROR(
      Call(context, &Driver::StreamCreateWithPriority, &stream, CU_STREAM_NON_BLOCKING, priority));
  return CudaStream::Wrap(context, stream, /*owned=*/true, kernels);
}

absl::Status CheckStreamContext(const Context& context, CUstream stream) {
  CUcontext owner = nullptr;
  SLUICE_RETURN_IF_ERROR(Call(context, &Driver::StreamGetCtx, stream, &owner));
  if (owner != context.handle()) {
    return absl::InvalidArgumentError(
        "the stream belongs to another device, or to a context other than the primary one");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<StreamBackend>> BorrowStream(const Context& context, CUstream stream,
                                                            const TransferKernels* kernels) {
  SLUICE_RETURN_IF_ERROR(CheckStreamContext(context, stream));
  return CudaStream::Wrap(context, stream, /*owned=*/false, kernels);
}

absl::StatusOr<std::unique_ptr<EventBackend>> NewEvent(const Context& context, bool timing) {
  CUevent event = nullptr;
  SLUICE_RETURN_IF_ERROR(Call(context, &Driver::EventCreate, &event,
                              timing ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING));
  return std::make_unique<CudaEvent>(context, event);
}

CUevent EventHandle(EventBackend& event) { return CudaEvent::HandleOf(event); }

}  // namespace sluice::cuda
