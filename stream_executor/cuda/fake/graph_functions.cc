// Executable graphs. A launch runs the nodes one by one, in the order that they were captured.

#include <vector>

#include "cuda.h"
#include "stream_executor/cuda/fake/call.h"
#include "stream_executor/cuda/fake/functions.h"
#include "stream_executor/cuda/fake/state.h"

namespace sluice::cuda::fake {
namespace {

template <typename Body>
CUresult WithNodes(Call& call, CUgraph handle, Body body) {
  return call.WithAny(call.state().graphs, handle, [&](Graph& graph) {
    if (graph.nodes != nullptr) return body(graph.nodes);
    return call.Misuse(CUDA_ERROR_ILLEGAL_STATE, "the graph is still being captured");
  });
}

// NOLINTNEXTLINE(google-runtime-int): the driver's type.
CUresult GraphInstantiateWithFlags(CUgraphExec* handle, CUgraph graph, unsigned long long flags) {
  return Call::Run("cuGraphInstantiateWithFlags", Needs::kContext, [&](Call& call) {
    if (flags != 0) return CUDA_ERROR_NOT_SUPPORTED;
    return WithNodes(call, graph, [&](const Nodes& nodes) {
      *handle = call.state().graph_execs.Insert({call.context(), nodes});
      return CUDA_SUCCESS;
    });
  });
}

// The real one also compares the nodes' kinds and edges.
CUresult GraphExecUpdate(CUgraphExec handle, CUgraph graph, CUgraphExecUpdateResultInfo* info) {
  return Call::Run("cuGraphExecUpdate", Needs::kContext, [&](Call& call) {
    return call.With(call.state().graph_execs, handle, [&](GraphExec& exec) {
      return WithNodes(call, graph, [&](const Nodes& nodes) {
        *info = {};
        if (nodes->nodes.size() != exec.nodes->nodes.size()) {
          info->result = CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED;
          return CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE;
        }
        exec.nodes = nodes;
        return CUDA_SUCCESS;
      });
    });
  });
}

CUresult GraphLaunch(CUgraphExec handle, CUstream stream_handle) {
  return Call::Run("cuGraphLaunch", Needs::kContext, [&](Call& call) {
    return call.With(call.state().graph_execs, handle, [&](GraphExec& exec) {
      return call.WithUncapturedStream(stream_handle, [&](Stream& stream) {
        stream.queue->EnqueueWait(exec.last_launch);
        stream.queue->Enqueue([work = exec.nodes, context = stream.context] {
          for (auto& node : work->nodes) {
            if (context->failure == CUDA_SUCCESS) node();
          }
        });
        exec.last_launch = stream.queue->Tail();
        for (const Timestamp& timestamp : exec.nodes->timestamps) {
          Event* const event = call.state().events.Find(timestamp.event);
          if (event == nullptr)
            return call.Misuse(CUDA_ERROR_INVALID_HANDLE, "its event is not live");
          event->record = {exec.last_launch, timestamp.time};
        }
        if (exec.nodes->blocks) call.Await(exec.last_launch);
        return CUDA_SUCCESS;
      });
    });
  });
}

CUresult GraphExecDestroy(CUgraphExec handle) {
  return Call::Run("cuGraphExecDestroy", Needs::kAnyContext, [&](Call& call) {
    return call.With(call.state().graph_execs, handle, [&](GraphExec&) {
      call.state().graph_execs.Erase(handle);
      return CUDA_SUCCESS;
    });
  });
}

}  // namespace

std::vector<Export> GraphFunctions() {
  return {
      SLUICE_FAKE_EXPORT(GraphExecDestroy, 10000),
      SLUICE_FAKE_EXPORT(GraphExecUpdate, 12000),
      SLUICE_FAKE_EXPORT(GraphInstantiateWithFlags, 11040),
      SLUICE_FAKE_EXPORT(GraphLaunch, 10000),
  };
}

}  // namespace sluice::cuda::fake
