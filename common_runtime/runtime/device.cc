#include "common_runtime/runtime/device.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <utility>

#include "absl/memory/memory.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "common_runtime/allocator/memory_pool.h"
#include "common_runtime/device/device_id.h"
#include "common_runtime/device/device_id_utils.h"
#include "common_runtime/device/device_name.h"
#include "common_runtime/runtime/context_buffers.h"
#include "common_runtime/runtime/device_allocator.h"
#include "common_runtime/runtime/device_setup.h"
#include "common_runtime/runtime/launch_context.h"
#include "common_runtime/runtime/lazy.h"
#include "common_runtime/runtime/thread_buffers.h"
#include "stream_executor/allocator.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/blas.h"
#include "stream_executor/checker/race_checker.h"
#include "stream_executor/device_description.h"
#include "stream_executor/executor.h"
#include "stream_executor/library/memory/dropped_memory.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"
#include "stream_executor/stream_options.h"

namespace sluice {
namespace {

// The card, once the device has used it.
struct Card {
  Executor* executor = nullptr;
  std::shared_ptr<void> context_verification;
};

}  // namespace

struct Device::Parts {
  const internal::DeviceSetup setup;
  const std::string name;
  // Each may use those above it while it is destroyed.
  internal::Lazy<Card> card;
  internal::Lazy<internal::DeviceAllocator> allocator;
  internal::Lazy<std::unique_ptr<Blas>> blas;
  internal::Lazy<LaunchContext> default_context;
  internal::ThreadBuffers thread_buffers;
};

Device::Device(internal::DeviceSetup setup) {
  std::string name =
      internal::FormatDeviceName({std::string(setup.platform.device_type()), setup.id});
  parts_ = absl::WrapUnique(new Parts{std::move(setup), std::move(name)});
}

Device::~Device() {
  if (internal::LeakIfForked(parts_)) return;
  const Card* card = parts_->card.TryGet();
  if (card == nullptr) return;
  const internal::DroppedMemory dropped(*card->executor);
  parts_.reset();
  // Finishes the frees that threads left when they ended, since no later call may come.
  dropped.Poll();
}

LogicalDeviceId Device::id() const { return parts_->setup.id; }
PlatformDeviceId Device::platform_id() const { return parts_->setup.plan.card; }
const std::string& Device::name() const { return parts_->name; }
const DeviceDescription& Device::description() const { return parts_->setup.plan.description; }
int Device::priority() const { return parts_->setup.plan.priority; }
const OptionsProto& Device::options() const { return parts_->setup.options; }
ContextBuffers& Device::ThisThreadsBuffers() { return parts_->thread_buffers.ForThisThread(); }

absl::StatusOr<Executor*> Device::GetExecutor() {
  auto make = [&]() -> absl::StatusOr<Card> {
    SLUICE_ASSIGN_OR_RETURN(Executor * executor,
                            ExecutorFor(parts_->setup.platform, platform_id()));
    if (RaceChecker* checker = parts_->setup.race_checker) checker->Watch(*executor);
    return Card{executor,
                options().debug().verify_context() ? executor->backend().VerifyContext() : nullptr};
  };
  SLUICE_ASSIGN_OR_RETURN(const Card* card, parts_->card.Get("GetExecutor", make));
  return card->executor;
}

absl::StatusOr<std::unique_ptr<Stream>> Device::CreateStream(StreamOptions options) {
  SLUICE_ASSIGN_OR_RETURN(Executor * executor, GetExecutor());
  options.priority = static_cast<int>(std::clamp<int64_t>(int64_t{options.priority} + priority(),
                                                          std::numeric_limits<int>::min(),
                                                          std::numeric_limits<int>::max()));
  return executor->CreateStream(options);
}

absl::StatusOr<Module> Device::LoadModule(absl::string_view image) {
  SLUICE_ASSIGN_OR_RETURN(Executor * executor, GetExecutor());
  return executor->LoadModule(image);
}

absl::StatusOr<std::shared_ptr<Allocator>> Device::GetAllocator() {
  auto make = [&]() -> absl::StatusOr<internal::DeviceAllocator> {
    SLUICE_ASSIGN_OR_RETURN(Executor * executor, GetExecutor());
    auto stack = internal::CreateDeviceAllocator(*executor, parts_->setup);
    if (!stack.ok()) {
      return internal::WithContext(
          absl::StrCat("the ", OptionsProto::Allocator_Name(options().allocator()),
                       " allocator of ", name()),
          stack.status());
    }
    allocator_.store(stack->outermost.get(), std::memory_order_release);
    return stack;
  };
  SLUICE_ASSIGN_OR_RETURN(const auto* stack, parts_->allocator.Get("GetAllocator", make));
  return stack->outermost;
}

absl::StatusOr<std::shared_ptr<MemoryPool>> Device::CreatePool(absl::string_view name,
                                                               const SiblingOptions& options) {
  SLUICE_RETURN_IF_ERROR(GetAllocator().status());
  if (const std::shared_ptr<MemoryPool>& pool = parts_->allocator.TryGet()->pool) {
    return pool->CreateSibling(name, options);
  }
  return absl::FailedPreconditionError(
      "CreatePool needs `allocator: PAGED`, with no unified memory");
}

absl::StatusOr<std::shared_ptr<Allocator>> Device::GetPinnedAllocator() {
  SLUICE_ASSIGN_OR_RETURN(Executor * executor, GetExecutor());
  return parts_->setup.pinned_pools->For(*executor);
}

absl::StatusOr<Blas*> Device::GetBlas() {
  auto make = [&]() -> absl::StatusOr<std::unique_ptr<Blas>> {
    SLUICE_ASSIGN_OR_RETURN(const auto allocator, GetAllocator());
    return Blas::Create(
        allocator->executor(),
        {.allocator = allocator, .scratch_limit_bytes = options().blas().scratch_limit_bytes()});
  };
  SLUICE_ASSIGN_OR_RETURN(const auto* blas, parts_->blas.Get("GetBlas", make));
  return blas->get();
}

absl::StatusOr<const LaunchContext*> Device::GetDefaultContext() {
  return parts_->default_context.Get("GetDefaultContext", [&]() -> absl::StatusOr<LaunchContext> {
    SLUICE_ASSIGN_OR_RETURN(auto stream,
                            CreateStream({.name = absl::StrCat("default of ", name())}));
    return LaunchContext::Owning(*this, std::move(stream), {});
  });
}

absl::Status Device::CheckGuards() {
  if (!options().debug().guard()) {
    return absl::FailedPreconditionError("CheckGuards needs the option `debug { guard: true }`");
  }
  const internal::DeviceAllocator* stack = parts_->allocator.TryGet();
  return stack != nullptr ? stack->guard->Check() : absl::OkStatus();
}

}  // namespace sluice
