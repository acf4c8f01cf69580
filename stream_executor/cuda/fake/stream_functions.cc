// Streams and events.

#include <algorithm>
#include <chrono>
#include <memory>
#include <ratio>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"
#include "cuda.h"
#include "stream_executor/base/deadline.h"
#include "stream_executor/base/work_queue.h"
#include "stream_executor/cuda/fake/call.h"
#include "stream_executor/cuda/fake/functions.h"
#include "stream_executor/cuda/fake/state.h"
#include "stream_executor/host/event_record.h"
#include "stream_executor/memory_kind.h"

namespace sluice::cuda::fake {
namespace {

// Refuses a capturing stream.
CUresult OnStream(absl::string_view function, CUstream handle,
                  absl::FunctionRef<CUresult(Call&, Stream&)> body) {
  return Call::Run(function, Needs::kContext, [&](Call& call) {
    return call.WithUncapturedStream(handle, [&](Stream& stream) { return body(call, stream); });
  });
}

CUresult OnEvent(absl::string_view function, CUevent handle,
                 absl::FunctionRef<CUresult(Call&, Event&)> body) {
  return Call::Run(function, Needs::kContext, [&](Call& call) {
    return call.With(call.state().events, handle, [&](Event& event) { return body(call, event); });
  });
}

// Null unless the event's latest record is in a capture that is still open.
Capture* CaptureOf(Call& call, const Event& event) {
  for (Capture& capture : call.state().captures) {
    if (capture.id == event.capture_id) return &capture;
  }
  return nullptr;
}

CUresult RefuseCapturedEvent(Call& call, const Event& event) {
  if (Capture* capture = CaptureOf(call, event)) capture->invalidated = true;
  return call.Misuse(CUDA_ERROR_CAPTURED_EVENT, "the event was last recorded in a capture");
}

// Forks `stream` into the event's capture, unless it is there already.
CUresult WaitInCapture(Call& call, Stream& stream, const Event& event) {
  Capture* const capture = CaptureOf(call, event);
  if (capture == nullptr || (stream.capture != nullptr && stream.capture != capture)) {
    if (stream.capture != nullptr) stream.capture->invalidated = true;
    return call.Misuse(CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
                       "the wait crosses the edge of a capture");
  }
  if (capture->invalidated) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  stream.capture = capture;
  CaptureClock& clock = capture->clocks[stream.id];
  for (const auto& [other, nodes] : event.clock) clock[other] = std::max(clock[other], nodes);
  return CUDA_SUCCESS;
}

CUresult StreamCreateWithPriority(CUstream* handle, unsigned flags, int priority) {
  return Call::Run("cuStreamCreateWithPriority", Needs::kContext, [&](Call& call) {
    // The fake does not model the legacy stream's implicit waits for blocking streams.
    if (flags != CU_STREAM_NON_BLOCKING) return CUDA_ERROR_NOT_SUPPORTED;
    auto queue = host::WorkQueue::Start("fake stream");
    if (!queue.ok()) return CUDA_ERROR_OUT_OF_MEMORY;
    *handle = call.state().streams.Insert(
        {call.context(), *std::move(queue), std::clamp(priority, kMostUrgentPriority, 0)});
    return CUDA_SUCCESS;
  });
}

CUresult StreamDestroy(CUstream handle) {
  return Call::Run("cuStreamDestroy", Needs::kContextToCleanUp, [&](Call& call) {
    return call.With(call.state().streams, handle, [&](Stream& stream) {
      if (stream.capture != nullptr) {
        return call.Misuse(CUDA_ERROR_ILLEGAL_STATE, "the stream is capturing");
      }
      auto& running = stream.context->destroyed_streams;
      running.erase(std::remove_if(running.begin(), running.end(),
                                   [](const auto& fence) { return fence.IsComplete(); }),
                    running.end());
      running.push_back(stream.queue->Tail());
      call.state().streams.Erase(handle);
      return CUDA_SUCCESS;
    });
  });
}

CUresult StreamGetCtx(CUstream handle, CUcontext* context) {
  return Call::Run("cuStreamGetCtx", Needs::kContext, [&](Call& call) {
    auto answer = [&](Stream& stream) {
      *context = stream.context->handle();
      return CUDA_SUCCESS;
    };
    Stream* stream = call.state().streams.Find(handle);  // Any context's may be asked about.
    return stream != nullptr ? answer(*stream) : call.WithStream(handle, answer);
  });
}

// NOLINTNEXTLINE(google-runtime-int): the driver's type.
CUresult StreamGetId(CUstream handle, unsigned long long* id) {
  return OnStream("cuStreamGetId", handle, [&](Call&, Stream& stream) {
    *id = stream.id;
    return CUDA_SUCCESS;
  });
}

CUresult StreamGetPriority(CUstream handle, int* priority) {
  return OnStream("cuStreamGetPriority", handle, [&](Call&, Stream& stream) {
    *priority = stream.priority;
    return CUDA_SUCCESS;
  });
}

CUresult StreamQuery(CUstream handle) {
  return OnStream("cuStreamQuery", handle, [&](Call&, Stream& stream) {
    return stream.queue->Tail().IsComplete() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
  });
}

CUresult StreamSynchronize(CUstream handle) {
  return OnStream("cuStreamSynchronize", handle, [&](Call& call, Stream& stream) {
    call.Await(stream.queue->Tail());
    return CUDA_SUCCESS;
  });
}

CUresult StreamWaitEvent(CUstream handle, CUevent event_handle, unsigned flags) {
  return Call::Run("cuStreamWaitEvent", Needs::kContext, [&](Call& call) {
    if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
    return call.WithStream(handle, [&](Stream& stream) {
      return call.WithAny(call.state().events, event_handle, [&](Event& event) {
        if (event.capture_id != 0 || stream.capture != nullptr)
          return WaitInCapture(call, stream, event);
        stream.queue->EnqueueWait(event.record.fence);
        return CUDA_SUCCESS;
      });
    });
  });
}

CUresult StreamWaitValue32(CUstream handle, CUdeviceptr address, cuuint32_t least, unsigned flags) {
  return OnStream("cuStreamWaitValue32", handle, [&](Call& call, Stream& stream) {
    if (flags != CU_STREAM_WAIT_VALUE_GEQ) return CUDA_ERROR_NOT_SUPPORTED;
    if (call.state().KindAt(address) != MemoryKind::kPinned) {
      return call.Misuse(CUDA_ERROR_INVALID_VALUE, "the word is not in pinned memory");
    }
    stream.RunOnHost([=] {
      internal::AwaitCount(*reinterpret_cast<const std::atomic<uint32_t>*>(address), least);
    });
    return CUDA_SUCCESS;
  });
}

CUresult LaunchHostFunc(CUstream handle, CUhostFn function, void* data) {
  return Call::Run("cuLaunchHostFunc", Needs::kContext, [&](Call& call) {
    return call.WithStream(handle, [&](Stream& stream) {
      stream.RunOnHost([=] { Call::RunCallback([&] { function(data); }); });
      return CUDA_SUCCESS;
    });
  });
}

CUresult StreamAddCallback(CUstream handle, CUstreamCallback callback, void* data, unsigned flags) {
  return OnStream("cuStreamAddCallback", handle, [&](Call&, Stream& stream) {
    if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
    stream.queue->Enqueue([=, context = stream.context] {
      Call::RunCallback([&] { callback(handle, context->failure, data); });
    });
    return CUDA_SUCCESS;
  });
}

CUresult EventCreate(CUevent* handle, unsigned flags) {
  return Call::Run("cuEventCreate", Needs::kContext, [&](Call& call) {
    *handle = call.state().events.Insert({call.context(), (flags & CU_EVENT_DISABLE_TIMING) == 0});
    return CUDA_SUCCESS;
  });
}

CUresult EventDestroy(CUevent handle) {
  return Call::Run("cuEventDestroy", Needs::kContextToCleanUp, [&](Call& call) {
    return call.With(call.state().events, handle, [&](Event&) {
      call.state().events.Erase(handle);
      return CUDA_SUCCESS;
    });
  });
}

CUresult EventRecord(CUevent handle, CUstream stream_handle) {
  return OnEvent("cuEventRecord", handle, [&](Call& call, Event& event) {
    return call.WithStream(stream_handle, [&](Stream& stream) {
      event.capture_id = stream.capture != nullptr ? stream.capture->id : 0;
      if (stream.capture != nullptr) {
        event.clock = stream.capture->clocks[stream.id];
        return CUDA_SUCCESS;
      }
      event.record = host::EventRecord::Make(*stream.queue, event.timing);
      return CUDA_SUCCESS;
    });
  });
}

// The fake has it only for a record that a graph makes at each launch.
CUresult EventRecordWithFlags(CUevent handle, CUstream stream_handle, unsigned flags) {
  return OnEvent("cuEventRecordWithFlags", handle, [&](Call& call, Event&) {
    return call.WithStream(stream_handle, [&](Stream& stream) {
      if (flags != CU_EVENT_RECORD_EXTERNAL) return CUDA_ERROR_NOT_SUPPORTED;
      if (stream.capture == nullptr) return CUDA_ERROR_ILLEGAL_STATE;
      using Clock = host::EventRecord::Clock;
      auto time = std::make_shared<Clock::time_point>();
      stream.capture->timestamps.push_back({handle, time});
      stream.Run([time] { *time = Clock::now(); });
      return CUDA_SUCCESS;
    });
  });
}

CUresult EventQuery(CUevent handle) {
  return OnEvent("cuEventQuery", handle, [&](Call& call, Event& event) {
    if (event.capture_id != 0) return RefuseCapturedEvent(call, event);
    return event.record.fence.IsComplete() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
  });
}

CUresult EventSynchronize(CUevent handle) {
  return OnEvent("cuEventSynchronize", handle, [&](Call& call, Event& event) {
    if (event.capture_id != 0) return RefuseCapturedEvent(call, event);
    call.Await(event.record.fence);
    return CUDA_SUCCESS;
  });
}

CUresult EventElapsedTime(float* milliseconds, CUevent start_handle, CUevent stop_handle) {
  return OnEvent("cuEventElapsedTime", start_handle, [&](Call& call, Event& start) {
    return call.With(call.state().events, stop_handle, [&](Event& stop) {
      if (start.record.time == nullptr || stop.record.time == nullptr) {
        return call.Misuse(CUDA_ERROR_INVALID_HANDLE, "an event has no timed record");
      }
      if (!start.record.fence.IsComplete() || !stop.record.fence.IsComplete()) {
        return CUDA_ERROR_NOT_READY;
      }
      *milliseconds =
          std::chrono::duration<float, std::milli>(*stop.record.time - *start.record.time).count();
      return CUDA_SUCCESS;
    });
  });
}

}  // namespace

std::vector<Export> StreamFunctions() {
  return {
      SLUICE_FAKE_EXPORT(EventCreate, 2000),
      SLUICE_FAKE_EXPORT(EventDestroy, 4000),
      SLUICE_FAKE_EXPORT(EventElapsedTime, 2000),
      SLUICE_FAKE_EXPORT(EventQuery, 2000),
      SLUICE_FAKE_EXPORT(EventRecord, 2000),
      SLUICE_FAKE_EXPORT(EventRecordWithFlags, 11010),
      SLUICE_FAKE_EXPORT(EventSynchronize, 2000),
      SLUICE_FAKE_EXPORT(LaunchHostFunc, 10000),
      SLUICE_FAKE_EXPORT(StreamAddCallback, 5000),
      SLUICE_FAKE_EXPORT(StreamCreateWithPriority, 5050),
      SLUICE_FAKE_EXPORT(StreamDestroy, 4000),
      SLUICE_FAKE_EXPORT(StreamGetCtx, 9020),
      SLUICE_FAKE_EXPORT(StreamGetId, 12000),
      SLUICE_FAKE_EXPORT(StreamGetPriority, 5050),
      SLUICE_FAKE_EXPORT(StreamQuery, 2000),
      SLUICE_FAKE_EXPORT(StreamSynchronize, 2000),
      SLUICE_FAKE_EXPORT(StreamWaitEvent, 3020),
      SLUICE_FAKE_EXPORT(StreamWaitValue32, 11070),
  };
}

}  // namespace sluice::cuda::fake
