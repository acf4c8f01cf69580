// Which private pool, if any, gets a request, and whether a graph is being captured.
//
// A *route* sends the requests that its filter chooses to a pool. PyTorch begins one just before it
// captures a graph, and ends it just after. If the capture fails, some releases never end the
// route, and its filter then points into a destroyed graph. So a graph's route follows its stream:
// it applies only while that captures, and is *over* once it has stopped.
#pragma once

#include <optional>
#include <thread>
#include <vector>

#include "common_runtime/interop/tensors/engine.h"
#include "stream_executor/base/deadline.h"
#include "stream_executor/cuda/context.h"

namespace sluice::tensors {

// Not thread-safe.
class Routes {
 public:
  explicit Routes(const cuda::Context& context) : context_(context) {}

  bool empty() const { return routes_.empty(); }

  bool Has(PoolId pool) const;

  // Comes before a Refresh and then a graph's Begin, so that a failed route on the same stream is
  // not taken for the new capture's.
  void ExpectCapture(NativeStream stream);
  // As in Engine.
  void Begin(PoolId pool, Filter filter, std::optional<NativeStream> capture);
  // False if the pool has no route.
  bool End(PoolId pool);

  // Asks the driver about each graph's stream. The next three go by its answers.
  void Refresh();
  bool has_open_capture() const { return !capturing_threads_.empty(); }
  const std::vector<std::thread::id>& capturing_threads() const { return capturing_threads_; }
  std::optional<PoolId> Find(NativeStream stream) const;

  // A capture that has been ruined does not count, since its graph will never run.
  bool IsCapturing(NativeStream stream) const;

  // Removes the routes that are over and that nobody is going to end, and gives their pools.
  std::vector<PoolId> TakeFailed();

 private:
  struct Route {
    PoolId pool;
    // Null once the route has been ended in the middle of its capture, which still counts as open.
    Filter filter;
    std::optional<NativeStream> capture;
    // Until then, a capture that has not begun counts as open.
    internal::Deadline grace_to_begin;
    std::thread::id thread = std::this_thread::get_id();
    bool has_begun = false;
  };
  struct Unended {
    PoolId pool;
    std::thread::id thread;
    // Until then, that thread may be between the capture's end and the route's.
    internal::Deadline grace;
  };

  const cuda::Context& context_;
  // Oldest first.
  std::vector<Route> routes_;
  std::vector<Unended> unended_;
  std::vector<std::thread::id> capturing_threads_;
};

}  // namespace sluice::tensors
