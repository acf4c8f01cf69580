// A function of a Module, which a Stream can launch. docs/kernels.md shows how to write one.
//
//   SLUICE_ASSIGN_OR_RETURN(const auto scale, module.GetKernel("Scale", Scale));
//   SLUICE_RETURN_IF_ERROR(stream.Launch(scale, LaunchConfig::ForElements(n), x, 2.0F, n));

#pragma once

#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>

#include "absl/status/statusor.h"
#include "stream_executor/kernel_properties.h"
#include "stream_executor/launch_config.h"

namespace sluice {
namespace internal {
struct LoadedKernel;
}  // namespace internal

// The part of a Kernel that does not depend on its parameters. An empty kernel has zeros and nulls,
// and gives InvalidArgument.
class KernelBase {
 public:
  KernelAttributes attributes() const;
  // For other libraries: a CUfunction on CUDA. It is valid while this kernel lives.
  void* native_handle() const;

  // These two go by the config's block, shared memory and cluster, and ignore its grid. They give
  // InvalidArgument where a launch would.
  absl::StatusOr<Occupancy> GetOccupancy(const LaunchConfig& config) const;
  // It ignores the cluster too. The result may exceed the limit in the device's description, which
  // is the one that all cards with clusters meet. It is zero on a device that has none.
  absl::StatusOr<uint32_t> MaxBlocksPerCluster(const LaunchConfig& config) const;

  // The largest one-dimensional block with which a multiprocessor runs the most threads at once.
  absl::StatusOr<uint32_t> SuggestBlockSize(uint32_t dynamic_shared_bytes = 0) const;

 protected:
  KernelBase() = default;
  explicit KernelBase(std::shared_ptr<const internal::LoadedKernel> loaded)
      : loaded_(std::move(loaded)) {}

 private:
  friend class Stream;

  std::shared_ptr<const internal::LoadedKernel> loaded_;
};

// A kernel on one device, with the parameter types of its declaration: see Module::GetKernel and
// Stream::Launch. Cheap to copy, thread-safe, and keeps its module loaded.
template <typename... Params>
class Kernel : public KernelBase {
  static_assert((std::is_trivially_copyable_v<Params> && ...),
                "kernel arguments are copied as bytes, so they cannot be references or own memory");

 public:
  // Launching an empty kernel is InvalidArgument.
  Kernel() = default;

 private:
  friend class Module;

  explicit Kernel(std::shared_ptr<const internal::LoadedKernel> loaded)
      : KernelBase(std::move(loaded)) {}
};

namespace internal {

template <typename... Params>
struct KernelType {
  using Type = Kernel<Params...>;
};
template <typename... Params>
struct KernelType<void(Params...)> : KernelType<Params...> {};
template <typename... Params>
struct KernelType<void(const LaunchConfig&, Params...)> : KernelType<Params...> {};

}  // namespace internal

// The Kernel type for a declaration: `KernelFor<decltype(Scale)>`.
template <typename Declaration>
using KernelFor = typename internal::KernelType<Declaration>::Type;

}  // namespace sluice
