#include "common_runtime/interop/tensors/routes.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/time/time.h"
#include "common_runtime/interop/capture.h"
#include "common_runtime/interop/tensors/engine.h"
#include "stream_executor/base/deadline.h"
#include "stream_executor/cuda/activation.h"

namespace sluice::tensors {
namespace {

constexpr absl::Duration kGrace = absl::Seconds(10);

}  // namespace

bool Routes::IsCapturing(NativeStream stream) const {
  const cuda::ScopedActivation scope(context_);
  return scope.status().ok() &&
         internal::CaptureOf(context_.driver(), stream).value_or(std::nullopt).has_value();
}

bool Routes::Has(PoolId pool) const {
  return absl::c_any_of(routes_, [&](const Route& route) { return route.pool == pool; });
}

void Routes::ExpectCapture(NativeStream stream) {
  for (Route& route : routes_) route.has_begun |= route.capture == stream;
}

void Routes::Begin(PoolId pool, Filter filter, std::optional<NativeStream> capture) {
  routes_.push_back({pool, std::move(filter), capture, internal::Deadline(kGrace)});
}

bool Routes::End(PoolId pool) {
  // The newest of this thread's, or else of any.
  for (const bool is_any : {false, true}) {
    auto matches = [&](const auto& route) {
      return route.pool == pool && (is_any || route.thread == std::this_thread::get_id());
    };
    const auto route = std::find_if(routes_.rbegin(), routes_.rend(), [&](const Route& each) {
      return each.filter != nullptr && matches(each);
    });
    if (route != routes_.rend()) {
      route->filter = nullptr;
      route->has_begun = true;
      if (!route->capture.has_value()) routes_.erase(std::next(route).base());
      return true;
    }
    if (const auto unended = absl::c_find_if(unended_, matches); unended != unended_.end()) {
      unended_.erase(unended);
      return true;
    }
  }
  return false;
}

void Routes::Refresh() {
  capturing_threads_.clear();
  for (auto route = routes_.begin(); route != routes_.end();) {
    const bool is_open = route->capture.has_value() && IsCapturing(*route->capture);
    route->has_begun |= is_open;
    // The thread that begins a route makes no other call until it has begun the capture.
    const bool is_over = route->capture.has_value() && !is_open &&
                         (route->has_begun || route->thread == std::this_thread::get_id());
    const bool is_beginning =
        route->capture.has_value() && !is_over && !route->grace_to_begin.HasPassed();
    if (is_open || is_beginning) capturing_threads_.push_back(route->thread);
    if (is_over && route->filter != nullptr) {
      unended_.push_back({route->pool, route->thread, internal::Deadline(kGrace)});
    }
    route = is_over ? routes_.erase(route) : std::next(route);
  }
}

std::optional<PoolId> Routes::Find(NativeStream stream) const {
  for (auto route = routes_.rbegin(); route != routes_.rend(); ++route) {
    const bool applies =
        route->filter != nullptr && (route->has_begun || !route->capture.has_value());
    if (applies && route->filter(stream)) return route->pool;
  }
  return std::nullopt;
}

std::vector<PoolId> Routes::TakeFailed() {
  std::vector<PoolId> failed;
  auto take = [&](const Unended& route) {
    if (route.thread != std::this_thread::get_id() && !route.grace.HasPassed()) return false;
    failed.push_back(route.pool);
    return true;
  };
  unended_.erase(std::remove_if(unended_.begin(), unended_.end(), take), unended_.end());
  return failed;
}

}  // namespace sluice::tensors
