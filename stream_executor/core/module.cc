#include "stream_executor/module.h"

#include <cstddef>
#include <memory>
#include <string>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "stream_executor/backend.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/buffer.h"
#include "stream_executor/core/device/device_link.h"
#include "stream_executor/core/executor_core.h"
#include "stream_executor/core/loaded_kernel.h"
#include "stream_executor/core/memory/slot_table.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/host_function.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream_point.h"

namespace sluice {
namespace {

// Launches keep no record of their streams. So if `object` must outlive them, it is destroyed only
// after all the work that the device has when the last reference goes.
template <typename T>
std::shared_ptr<T> Share(internal::ExecutorCore& executor, std::unique_ptr<T> object,
                         bool must_outlive_launches) {
  return std::shared_ptr<T>(object.release(), [&executor, must_outlive_launches](T* released) {
    if (internal::InForkedChild()) return;
    auto destroy = [owned = std::unique_ptr<T>(released)]() mutable { owned.reset(); };
    if (must_outlive_launches) {
      executor.reclaimer.Retire(executor.timelines.Now(), /*bytes=*/0, std::move(destroy));
    } else {
      executor.reclaimer.RunOutsideCallback(std::move(destroy));
    }
  });
}

}  // namespace

namespace internal {

// The inside of a Module, which its kernels share. Thread-safe.
class LoadedModule {
 public:
  LoadedModule(ExecutorCore& executor, std::shared_ptr<ModuleBackend> backend)
      : executor_(executor), backend_(std::move(backend)) {}

  ExecutorCore& executor() const { return executor_; }
  ModuleBackend& backend() const { return *backend_; }

  // The view of one of its variables.
  DeviceMemory<std::byte> Track(absl::Span<std::byte> variable) {
    const MutexLock lock(mutex_);
    Buffer<std::byte>& buffer = variables_[{variable.data(), variable.size()}];
    if (!buffer.empty()) return buffer;
    // The block keeps the code loaded for a graph, or for a stream of another device.
    auto release = [&executor = executor_, code = backend_, bytes = variable.size()](
                       void* address, const StreamPoints& last_uses) mutable {
      executor.reclaimer.RunAfter(last_uses, /*bytes=*/0,
                                  [&executor, code = std::move(code), address, bytes] {
                                    executor.device.observers().NotifyOfRelease(address, bytes);
                                  });
    };
    // It has contents already, so to observers it is memory that another library has allocated.
    buffer = executor_.slots.NewBuffer(
        {.description = {variable.data(), variable.size(), MemoryKind::kDevice},
         .release = std::move(release),
         .is_observed = false},
        nullptr);
    return buffer;
  }

 private:
  ExecutorCore& executor_;
  const std::shared_ptr<ModuleBackend> backend_;
  Mutex mutex_;
  // By address and size.
  absl::flat_hash_map<std::pair<void*, size_t>, Buffer<std::byte>> variables_
      ABSL_GUARDED_BY(mutex_);
};

}  // namespace internal

namespace {

absl::Status CheckModule(const char* name, const internal::LoadedModule* module) {
  if (module == nullptr) return absl::FailedPreconditionError("the module has been moved from");
  return module->executor().device.CheckUsable(name);
}

}  // namespace

Module::Module(internal::ExecutorCore& executor, std::unique_ptr<ModuleBackend> backend) {
  const bool must_outlive_launches = backend->must_outlive_launches();
  loaded_ = internal::ShareUnlessForked<internal::LoadedModule>(
      executor, Share(executor, std::move(backend), must_outlive_launches));
}

void* Module::native_handle() const {
  return loaded_ != nullptr ? loaded_->backend().native_handle() : nullptr;
}

absl::StatusOr<std::shared_ptr<const internal::LoadedKernel>> Module::Load(
    absl::string_view name, const HostFunction* host_function,
    absl::Span<const size_t> parameter_sizes) const {
  SLUICE_RETURN_IF_ERROR(CheckModule("Module::GetKernel", loaded_.get()));
  SLUICE_ASSIGN_OR_RETURN(
      auto kernel, loaded_->backend().GetKernel(std::string(name), parameter_sizes, host_function));
  const bool must_outlive_launches = kernel->must_outlive_launches();
  internal::ExecutorCore& executor = loaded_->executor();
  return Share(executor,
               std::make_unique<const internal::LoadedKernel>(executor, std::string(name), loaded_,
                                                              std::move(kernel)),
               must_outlive_launches);
}

absl::StatusOr<DeviceMemory<std::byte>> Module::FindGlobal(
    absl::string_view name, size_t element_bytes, absl::Span<std::byte> host_variable) const {
  SLUICE_RETURN_IF_ERROR(CheckModule("Module::GetGlobal", loaded_.get()));
  SLUICE_ASSIGN_OR_RETURN(const absl::Span<std::byte> variable,
                          loaded_->backend().GetGlobal(std::string(name), host_variable));
  if (!host_variable.empty() && variable.size() != host_variable.size()) {
    return absl::InvalidArgumentError(absl::StrFormat("variable '%s' has %d bytes, not %d", name,
                                                      variable.size(), host_variable.size()));
  }
  if (variable.size() % element_bytes != 0) {
    return absl::InvalidArgumentError(
        absl::StrFormat("variable '%s' has %d bytes, which are not whole elements of %d", name,
                        variable.size(), element_bytes));
  }
  return loaded_->Track(variable);
}

}  // namespace sluice
