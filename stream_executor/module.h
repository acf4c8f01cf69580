// Device code, with its kernels and its variables.
//
//   SLUICE_ASSIGN_OR_RETURN(const Module module, executor.LoadModule(KernelsFatbin()));
//   SLUICE_ASSIGN_OR_RETURN(const auto blur, module.GetKernel<decltype(Blur)>("Blur"));
//   SLUICE_ASSIGN_OR_RETURN(const auto taps, module.GetGlobal<float>("taps"));

#pragma once

#include <cstddef>
#include <memory>
#include <type_traits>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "stream_executor/backend.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/host_function.h"
#include "stream_executor/kernel.h"
#include "stream_executor/launch_config.h"
#include "stream_executor/status_macros.h"

namespace sluice {
namespace internal {
struct ExecutorCore;
class LoadedModule;
}  // namespace internal

// Made by Executor::LoadModule. Cheap to copy and thread-safe. The code is unloaded once no Module
// or Kernel refers to it and the work that uses it has finished.
class Module {
 public:
  // Finds the kernel with this symbol name: declare it `extern "C"` to keep the name unmangled.
  // NotFound if there is none. InvalidArgument if it lacks one of the parameters or takes it in
  // another size (CUDA drivers before 12.4 cannot tell). One that takes more is refused at launch.
  //
  // Give the type of the kernel's declaration, which needs no definition on the host. Only where
  // there is no declaration, list the parameters: nothing can check more than their sizes.
  //
  //   module.GetKernel<decltype(Scale)>("Scale")
  //   module.GetKernel<float*, float, int64_t>("Scale")
  template <typename... Signature>
  absl::StatusOr<typename internal::KernelType<Signature...>::Type> GetKernel(
      absl::string_view name) const {
    return Find(typename internal::KernelType<Signature...>::Type(), name, nullptr);
  }

  // The same, for programs that also run on the Host platform, which calls `host_function` once
  // per launch. It gives the parameter types, and may take the launch's shape before them.
  //
  //   module.GetKernel("Scale", Scale)
  template <typename... Params>
  absl::StatusOr<Kernel<Params...>> GetKernel(absl::string_view name,
                                              void (*host_function)(Params...)) const {
    const HostFunction erased(host_function);
    return Find(Kernel<Params...>(), name, host_function == nullptr ? nullptr : &erased);
  }
  template <typename... Params>
  absl::StatusOr<Kernel<Params...>> GetKernel(absl::string_view name,
                                              void (*host_function)(const LaunchConfig&,
                                                                    Params...)) const {
    const HostFunction erased(host_function);
    return Find(Kernel<Params...>(), name, host_function == nullptr ? nullptr : &erased);
  }

  // A view of the `__device__` or `__constant__` variable with this symbol name. NotFound if there
  // is none, and InvalidArgument if it is not made of whole Ts. The view is tracked as a Buffer's
  // is, and is stale once no Module or Kernel refers to the code.
  //
  // A kernel that names the variable uses it unseen. Stream::RecordUse tells the race checker.
  template <typename T>
  absl::StatusOr<DeviceMemory<T>> GetGlobal(absl::string_view name) const {
    SLUICE_ASSIGN_OR_RETURN(const auto bytes, FindGlobal(name, sizeof(T), {}));
    return bytes.template As<T>();
  }
  // The same, for programs that also run on the Host platform, where the view is of
  // `host_variable`. That gives the element type, and the size that the device's must have.
  template <typename Variable, typename T = std::remove_all_extents_t<Variable>>
  absl::StatusOr<DeviceMemory<T>> GetGlobal(absl::string_view name, Variable& host_variable) const {
    static_assert(!std::is_const_v<T>, "the variable is const, so its value is compiled in");
    SLUICE_ASSIGN_OR_RETURN(
        const auto bytes,
        FindGlobal(name, sizeof(T),
                   {reinterpret_cast<std::byte*>(&host_variable), sizeof(Variable)}));
    return bytes.template As<T>();
  }

  // For other libraries: a CUmodule on CUDA. It is valid while this module lives.
  void* native_handle() const;

 private:
  friend class Executor;

  Module(internal::ExecutorCore& executor, std::unique_ptr<ModuleBackend> backend);

  template <typename... Params>
  absl::StatusOr<Kernel<Params...>> Find(const Kernel<Params...>& /*type*/, absl::string_view name,
                                         const HostFunction* host_function) const {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): pointers are parameters too.
    SLUICE_ASSIGN_OR_RETURN(auto loaded, Load(name, host_function, {sizeof(Params)...}));
    return Kernel<Params...>(std::move(loaded));
  }

  absl::StatusOr<std::shared_ptr<const internal::LoadedKernel>> Load(
      absl::string_view name, const HostFunction* host_function,
      absl::Span<const size_t> parameter_sizes) const;
  absl::StatusOr<DeviceMemory<std::byte>> FindGlobal(absl::string_view name, size_t element_bytes,
                                                     absl::Span<std::byte> host_variable) const;

  std::shared_ptr<internal::LoadedModule> loaded_;
};

}  // namespace sluice
