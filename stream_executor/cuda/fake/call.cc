#include "stream_executor/cuda/fake/call.h"

#include <chrono>
#include <cstdint>
#include <memory>
#include <thread>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "cuda.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/base/unique_id.h"
#include "stream_executor/base/work_queue.h"
#include "stream_executor/cuda/fake/state.h"
#include "stream_executor/cuda/fatal_errors.h"

namespace sluice::cuda::fake {
namespace {

// The driver that `this_thread` is about.
thread_local uint64_t this_instance = 0;
thread_local Thread this_thread;
thread_local bool in_callback = false;

// What a capture forbids, whatever stream it is about, unless the thread's mode is relaxed.
constexpr absl::string_view kUnsafeDuringCapture[] = {
    "cuEventQuery",        "cuEventSynchronize",
    "cuGraphExecDestroy",  "cuGraphInstantiateWithFlags",
    "cuMemAlloc",          "cuMemAllocFromPoolAsync",
    "cuMemAllocManaged",   "cuMemFree",
    "cuMemFreeAsync",      "cuMemFreeHost",
    "cuMemHostAlloc",      "cuMemHostRegister",
    "cuMemHostUnregister", "cuMemPoolCreate",
    "cuMemPoolDestroy",    "cuMemPoolGetAttribute",
    "cuMemPoolSetAccess",  "cuMemPoolSetAttribute",
    "cuMemPoolTrimTo",     "cuModuleUnload",
    "cuStreamQuery",       "cuStreamSynchronize",
};

}  // namespace

CUresult Call::Run(absl::string_view function, Needs needs,
                   absl::FunctionRef<CUresult(Call&)> body) {
  State* state = ActiveState();
  if (state == nullptr) return CUDA_ERROR_DEINITIALIZED;
  Call call(*state, function);
  CUresult result = CUDA_SUCCESS;
  {
    internal::MutexLock lock(state->mutex);
    result = call.Admit(needs);
    if (result == CUDA_SUCCESS) result = call.CheckCaptureMode();
    if (result == CUDA_SUCCESS) result = body(call);
  }
  call.Wait(needs);
  for (auto& callback : call.deferred_) RunCallback([&] { callback(); });
  if (needs < Needs::kContext || call.context() == nullptr) return result;
  const CUresult failure = call.context()->failure;
  if (failure == CUDA_SUCCESS) return result;
  // On a GPU, nothing is running any more by the time that the error shows.
  while (call.context()->running > 0) std::this_thread::yield();
  const bool reports =
      needs == Needs::kContextToCleanUp || (needs == Needs::kContext && !call.fences_.empty());
  return reports ? failure : result;
}

// A failure wakes those that wait in the context, even behind a callback that is still running.
void Call::Wait(Needs needs) const {
  for (const host::WorkQueue::Fence& fence : fences_) {
    while (!fence.WaitFor(std::chrono::milliseconds(5))) {
      if (needs >= Needs::kContext && context()->failure != CUDA_SUCCESS) return;
    }
  }
}

void Call::RunCallback(absl::FunctionRef<void()> callback) {
  in_callback = true;
  callback();
  in_callback = false;
}

CUresult Call::Admit(Needs needs) const {
  ++state_.call_counts[function_];
  if (in_callback) return Misuse(CUDA_ERROR_NOT_PERMITTED, "called from a host callback");

  CUresult planned = CUDA_SUCCESS;
  for (PlannedFailure& failure : state_.planned_failures) {
    const bool matches = failure.function.empty() || failure.function == function_;
    if (matches && --failure.calls_left == 0) planned = failure.code;
  }
  if (planned != CUDA_SUCCESS && FatalErrorName(planned) != nullptr) {
    for (Context& device : state_.contexts) {
      if (context() == nullptr || context() == &device) device.Fail(planned);
    }
    planned = CUDA_SUCCESS;
  }
  if (planned != CUDA_SUCCESS || needs == Needs::kNothing) return planned;

  if (!state_.initialized) return Misuse(CUDA_ERROR_NOT_INITIALIZED, "called before cuInit");
  if (needs == Needs::kInit) return CUDA_SUCCESS;
  if (context() == nullptr) return Misuse(CUDA_ERROR_INVALID_CONTEXT, "no context is current");
  if (context()->references == 0) {
    return Misuse(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the current context has been released");
  }
  return needs == Needs::kContext ? context()->failure.load() : CUDA_SUCCESS;
}

CUresult Call::CheckCaptureMode() const {
  if (state_.captures.empty() || thread().capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED ||
      !absl::c_linear_search(kUnsafeDuringCapture, function_)) {
    return CUDA_SUCCESS;
  }
  bool forbidden = false;
  for (Capture& capture : state_.captures) {
    if (capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL ||
        (capture.mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL && capture.thread == thread().id)) {
      capture.invalidated = true;
      forbidden = true;
    }
  }
  if (!forbidden) return CUDA_SUCCESS;
  return Misuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                "a capture is open, and the thread's mode is not relaxed");
}

Thread& Call::thread() const {
  if (this_instance != state_.instance) {
    this_instance = state_.instance;
    this_thread = {internal::NextId<Thread>()};
  }
  return this_thread;
}

CUresult Call::Misuse(CUresult code, absl::string_view what) const {
  state_.misuses.push_back(absl::StrCat(function_, ": ", what));
  return code;
}

CUresult Call::WithStream(CUstream handle, absl::FunctionRef<CUresult(Stream&)> body) const {
  const bool legacy = handle == nullptr || handle == CU_STREAM_LEGACY;
  if (!legacy && handle != CU_STREAM_PER_THREAD) return With(state_.streams, handle, body);
  Stream& stream = legacy ? context()->legacy_stream : context()->streams_by_thread[thread().id];
  if (stream.queue == nullptr) {
    auto queue = host::WorkQueue::Start(legacy ? "fake legacy" : "fake per-thread");
    if (!queue.ok()) return CUDA_ERROR_OUT_OF_MEMORY;
    stream = {context(), *std::move(queue)};
  }
  return body(stream);
}

CUresult Call::WithUncapturedStream(CUstream handle,
                                    absl::FunctionRef<CUresult(Stream&)> body) const {
  return WithStream(handle, [&](Stream& stream) {
    if (stream.capture == nullptr) return body(stream);
    stream.capture->invalidated = true;
    return Misuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the stream is capturing");
  });
}

void Call::Await(host::WorkQueue::Fence fence) { fences_.push_back(std::move(fence)); }

void Call::AwaitContext(const Context& context) {
  for (host::WorkQueue::Fence& fence : state_.PendingWork(context)) Await(std::move(fence));
}

void Call::Keep(std::shared_ptr<void> memory) { kept_.push_back(std::move(memory)); }

void Call::Defer(absl::AnyInvocable<void()> callback) { deferred_.push_back(std::move(callback)); }

}  // namespace sluice::cuda::fake
