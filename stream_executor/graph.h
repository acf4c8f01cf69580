#pragma once

#include <cstdint>
#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stream_executor/executor.h"
#include "stream_executor/source_location.h"
#include "stream_executor/stream.h"

namespace sluice {

// Memory for several graphs that never run at once, such as one for each batch size. They then hold
// about what the largest needs, and their outputs. Sluice orders their launches, on any streams.
//
// A Buffer that is allocated in one of the captures, and kept, is an output. Its contents last from
// its graph's launch until the next launch of any graph of the pool.
//
// Thread-safe. The graphs keep it, and its memory goes back when they and this handle are gone.
class GraphPool {
 public:
  static std::shared_ptr<GraphPool> Create(Executor& executor);

  GraphPool(const GraphPool&) = delete;
  GraphPool& operator=(const GraphPool&) = delete;
  ~GraphPool();

  Executor& executor() const { return executor_; }
  // The memory that it has taken from allocators.
  uint64_t allocated_bytes() const;

 private:
  friend class Graph;
  struct State;

  explicit GraphPool(Executor& executor);

  Executor& executor_;
  std::unique_ptr<State> state_;
};

struct CaptureOptions {
  // If it is null, the graph has memory of its own. One capture at a time can use a pool.
  std::shared_ptr<GraphPool> pool;
};

// Work that is captured once and launched many times, for about the host time of one kernel.
//
//   SLUICE_ASSIGN_OR_RETURN(auto graph, Graph::Capture(stream, [&] { return Forward(stream); }));
//   SLUICE_RETURN_IF_ERROR(graph->Launch(stream));
//
// A graph owns what it captured. The memory of each Buffer that its work uses, its kernels, BLAS
// workspaces and host tasks last as long as it does, even if the caller frees them. Adopted memory
// is the caller's to keep.
//
// Thread-safe. It may be destroyed with launches pending, and in a host callback.
class Graph {
 public:
  // Calls `body`, and captures in place of running the work that it gives `stream`: copies between
  // views, fills, launches, BLAS calls, host tasks, timers, and other libraries' work on the native
  // handle. A stream of the same device that waits for a capturing one is forked into the capture,
  // and `stream` must wait for its work before `body` returns.
  //
  // Meanwhile those streams refuse other threads, and all that cannot be replayed: waiting or
  // asking on the host, copies with ordinary memory, callbacks, collectives, other graphs, and
  // waits for work outside the capture. If `body` fails, this returns its status. The streams are
  // usable again whatever happens.
  //
  // No other thread may be in a call on a stream as it enters the capture, and no other Stream may
  // wrap its native handle. That handle must last until this returns.
  //
  // Allocations are made once, now. Device memory that is freed may serve a later allocation in the
  // same capture, so a Buffer that is allocated in `body` holds nothing when a launch starts.
  static absl::StatusOr<std::unique_ptr<Graph>> Capture(Stream& stream,
                                                        absl::FunctionRef<absl::Status()> body,
                                                        CaptureOptions options = {});

  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  Executor& executor() const { return executor_; }

  // Runs the work on any stream of the same device, after this graph's earlier launches and the
  // work that its streams had before the capture.
  absl::Status Launch(Stream& stream, SourceLocation location = SourceLocation::Current());

  // Replaces the work of later launches; on failure they keep the old. Returns whether the device
  // could update the graph in place, which is quicker, and needs the same operations in the same
  // order.
  absl::StatusOr<bool> Recapture(Stream& stream, absl::FunctionRef<absl::Status()> body);

  // The memory of the Buffers and workspaces that the capture took from allocators. It leaves out
  // what a shared pool had already.
  uint64_t allocated_bytes() const;
  // A CUgraphExec on CUDA, until the next Recapture. Sluice does not track launches made with it,
  // and their host tasks run even after a collective has failed.
  void* native_handle() const;

 private:
  struct State;

  Graph(Executor& executor, std::shared_ptr<GraphPool> pool);

  Executor& executor_;
  std::unique_ptr<State> state_;
};

}  // namespace sluice
