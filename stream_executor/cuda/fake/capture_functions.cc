// Stream capture, captured graphs and user objects.

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "cuda.h"
#include "stream_executor/base/unique_id.h"
#include "stream_executor/cuda/fake/call.h"
#include "stream_executor/cuda/fake/functions.h"
#include "stream_executor/cuda/fake/state.h"

namespace sluice::cuda::fake {
namespace {

bool IsMode(CUstreamCaptureMode mode) {
  return mode == CU_STREAM_CAPTURE_MODE_GLOBAL || mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL ||
         mode == CU_STREAM_CAPTURE_MODE_RELAXED;
}

CUstreamCaptureStatus StatusOf(const Stream& stream) {
  if (stream.capture == nullptr) return CU_STREAM_CAPTURE_STATUS_NONE;
  return stream.capture->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                     : CU_STREAM_CAPTURE_STATUS_ACTIVE;
}

void DestroyIfUnused(Call& call, CUuserObject handle) {
  const UserObject& object = *call.state().user_objects.Find(handle);
  if (object.caller_references + object.graph_references > 0) return;
  call.Defer([destroy = object.destroy, data = object.data] { destroy(data); });
  call.state().user_objects.Erase(handle);
}

void DestroyGraph(Call& call, CUgraph handle) {
  State& state = call.state();
  for (const auto& [object, count] : state.graphs.Find(handle)->references) {
    state.user_objects.Find(object)->graph_references -= count;
    DestroyIfUnused(call, object);
  }
  state.graphs.Erase(handle);
}

CUresult ThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return Call::Run("cuThreadExchangeStreamCaptureMode", Needs::kInit, [&](Call& call) {
    if (!IsMode(*mode)) return CUDA_ERROR_INVALID_VALUE;
    std::swap(*mode, call.thread().capture_mode);
    return CUDA_SUCCESS;
  });
}

CUresult StreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
  return Call::Run("cuStreamBeginCapture", Needs::kContext, [&](Call& call) {
    return call.WithStream(handle, [&](Stream& stream) {
      if (!IsMode(mode)) return CUDA_ERROR_INVALID_VALUE;
      if (&stream == &stream.context->legacy_stream) {
        return call.Misuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "this is the legacy stream");
      }
      if (stream.capture != nullptr) {
        return call.Misuse(CUDA_ERROR_ILLEGAL_STATE, "the stream is capturing already");
      }
      State& state = call.state();
      stream.capture = &state.captures.emplace_back(Capture{
          internal::NextId<Capture>(), state.graphs.Insert({}), mode, call.thread().id, stream.id});
      stream.capture->clocks[stream.id] = {};
      return CUDA_SUCCESS;
    });
  });
}

// Takes the capture from all of its streams.
Capture Close(State& state, Stream& origin) {
  const Capture* const open = origin.capture;
  Capture capture = std::move(*origin.capture);
  origin.capture = nullptr;
  state.streams.ForEach([&](Stream& stream) {
    if (stream.capture == open) stream.capture = nullptr;
  });
  state.captures.remove_if([&](const Capture& other) { return &other == open; });
  return capture;
}

bool IsJoined(Capture& capture) {
  CaptureClock end = capture.clocks[capture.origin_stream];
  for (auto& [stream, clock] : capture.clocks) {
    if (end[stream] < clock[stream]) return false;
  }
  return true;
}

CUresult StreamEndCapture(CUstream handle, CUgraph* graph) {
  return Call::Run("cuStreamEndCapture", Needs::kContextToCleanUp, [&](Call& call) {
    return call.WithStream(handle, [&](Stream& stream) {
      *graph = nullptr;
      if (stream.capture == nullptr) {
        return call.Misuse(CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing");
      }
      if (stream.capture->origin_stream != stream.id) {
        return call.Misuse(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "it began on another stream");
      }
      if (stream.capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
          stream.capture->thread != call.thread().id) {
        return call.Misuse(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "another thread began it");
      }
      Capture capture = Close(call.state(), stream);
      const bool is_ruined = capture.invalidated || stream.context->failure != CUDA_SUCCESS;
      if (is_ruined || !IsJoined(capture)) {
        DestroyGraph(call, capture.graph);
        return is_ruined ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
                         : call.Misuse(CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "a fork was not joined");
      }
      call.state().graphs.Find(capture.graph)->nodes = std::make_shared<CapturedWork>(
          CapturedWork{std::move(capture.nodes), capture.blocks, std::move(capture.timestamps)});
      *graph = capture.graph;
      return CUDA_SUCCESS;
    });
  });
}

CUresult StreamIsCapturing(CUstream handle, CUstreamCaptureStatus* status) {
  return Call::Run("cuStreamIsCapturing", Needs::kContext, [&](Call& call) {
    return call.WithStream(handle, [&](Stream& stream) {
      *status = StatusOf(stream);
      return CUDA_SUCCESS;
    });
  });
}

CUresult StreamGetCaptureInfo(CUstream handle, CUstreamCaptureStatus* status, cuuint64_t* id,
                              CUgraph* graph, const CUgraphNode** dependencies,
                              size_t* dependency_count) {
  return Call::Run("cuStreamGetCaptureInfo", Needs::kContext, [&](Call& call) {
    return call.WithStream(handle, [&](Stream& stream) {
      *status = StatusOf(stream);
      if (*status != CU_STREAM_CAPTURE_STATUS_ACTIVE) return CUDA_SUCCESS;
      if (id != nullptr) *id = stream.capture->id;
      if (graph != nullptr) *graph = stream.capture->graph;
      if (dependencies != nullptr) *dependencies = nullptr;
      if (dependency_count != nullptr) *dependency_count = 0;
      return CUDA_SUCCESS;
    });
  });
}

CUresult GraphDestroy(CUgraph handle) {
  return Call::Run("cuGraphDestroy", Needs::kInit, [&](Call& call) {
    return call.WithAny(call.state().graphs, handle, [&](Graph&) {
      for (const Capture& capture : call.state().captures) {
        if (capture.graph != handle) continue;
        return call.Misuse(CUDA_ERROR_ILLEGAL_STATE, "the graph is still being captured");
      }
      DestroyGraph(call, handle);
      return CUDA_SUCCESS;
    });
  });
}

CUresult UserObjectCreate(CUuserObject* handle, void* data, CUhostFn destroy, unsigned count,
                          unsigned flags) {
  return Call::Run("cuUserObjectCreate", Needs::kContext, [&](Call& call) {
    if (destroy == nullptr || count == 0 || flags != CU_USER_OBJECT_NO_DESTRUCTOR_SYNC) {
      return CUDA_ERROR_INVALID_VALUE;
    }
    *handle = call.state().user_objects.Insert({data, destroy, count});
    return CUDA_SUCCESS;
  });
}

CUresult GiveUpReferences(Call& call, UserObject& object, unsigned count) {
  if (count > object.caller_references) {
    return call.Misuse(CUDA_ERROR_INVALID_VALUE, "the caller does not hold that many references");
  }
  object.caller_references -= count;
  return CUDA_SUCCESS;
}

CUresult UserObjectRelease(CUuserObject handle, unsigned count) {
  return Call::Run("cuUserObjectRelease", Needs::kAnyContext, [&](Call& call) {
    return call.WithAny(call.state().user_objects, handle, [&](UserObject& object) {
      if (count == 0) return CUDA_ERROR_INVALID_VALUE;
      const CUresult result = GiveUpReferences(call, object, count);
      DestroyIfUnused(call, handle);
      return result;
    });
  });
}

CUresult GraphRetainUserObject(CUgraph graph_handle, CUuserObject handle, unsigned count,
                               unsigned flags) {
  return Call::Run("cuGraphRetainUserObject", Needs::kContext, [&](Call& call) {
    return call.WithAny(call.state().graphs, graph_handle, [&](Graph& graph) {
      return call.WithAny(call.state().user_objects, handle, [&](UserObject& object) {
        const bool move = flags == CU_GRAPH_USER_OBJECT_MOVE;
        if (count == 0 || (flags != 0 && !move)) return CUDA_ERROR_INVALID_VALUE;
        const CUresult result = GiveUpReferences(call, object, move ? count : 0);
        if (result != CUDA_SUCCESS) return result;
        object.graph_references += count;
        graph.references.emplace_back(handle, count);
        return CUDA_SUCCESS;
      });
    });
  });
}

}  // namespace

std::vector<Export> CaptureFunctions() {
  return {
      SLUICE_FAKE_EXPORT(GraphDestroy, 10000),
      SLUICE_FAKE_EXPORT(GraphRetainUserObject, 11030),
      SLUICE_FAKE_EXPORT(StreamBeginCapture, 10010),
      SLUICE_FAKE_EXPORT(StreamEndCapture, 10000),
      SLUICE_FAKE_EXPORT(StreamGetCaptureInfo, 11030),
      SLUICE_FAKE_EXPORT(StreamIsCapturing, 10000),
      SLUICE_FAKE_EXPORT(ThreadExchangeStreamCaptureMode, 10010),
      SLUICE_FAKE_EXPORT(UserObjectCreate, 11030),
      SLUICE_FAKE_EXPORT(UserObjectRelease, 11030),
  };
}

}  // namespace sluice::cuda::fake
