#include "common_runtime/interop/tensors/graph_addresses.h"

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

#include "absl/base/attributes.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common_runtime/interop/capture.h"
#include "cuda.h"
#include "stream_executor/cuda/activation.h"
#include "stream_executor/cuda/context.h"
#include "stream_executor/cuda/driver.h"
#include "stream_executor/executor.h"
#include "stream_executor/status_macros.h"

namespace sluice::tensors {
namespace {

using cuda::Driver;
using Addresses = absl::flat_hash_set<uint64_t>;

void AddWords(const void* argument, size_t bytes, Addresses& addresses) {
  for (size_t offset = 0; offset + sizeof(uint64_t) <= bytes; offset += sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, static_cast<const char*>(argument) + offset, sizeof word);
    addresses.insert(word);
  }
}

// A launch may give all of its arguments as one buffer, through a list of keys and values.
void AddPackedArguments(void* const* list, Addresses& addresses) {
  const void* buffer = nullptr;
  size_t bytes = 0;
  for (; list[0] != CU_LAUNCH_PARAM_END; list += 2) {
    if (list[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = list[1];
    if (list[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) bytes = *static_cast<const size_t*>(list[1]);
  }
  if (buffer != nullptr) AddWords(buffer, bytes, addresses);
}

void AddArguments(const Driver& driver, const CUDA_KERNEL_NODE_PARAMS& launch,
                  Addresses& addresses) {
  if (launch.extra != nullptr) AddPackedArguments(launch.extra, addresses);
  for (size_t index = 0; launch.kernelParams != nullptr; ++index) {
    size_t offset = 0;
    size_t bytes = 0;
    const CUresult result = launch.func != nullptr
                                ? driver.FuncGetParamInfo(launch.func, index, &offset, &bytes)
                                : driver.KernelGetParamInfo(launch.kern, index, &offset, &bytes);
    // Only this error tells how many there are.
    if (result != CUDA_SUCCESS) return;
    AddWords(launch.kernelParams[index], bytes, addresses);
  }
}

// Adds a child graph to `graphs`.
absl::Status AddNode(const Driver& driver, CUgraphNode node, Addresses& addresses,
                     std::vector<CUgraph>& graphs) {
  CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
  SLUICE_RETURN_IF_ERROR(driver.Call(&Driver::GraphNodeGetType, node, &type));
  if (type == CU_GRAPH_NODE_TYPE_KERNEL) {
    CUDA_KERNEL_NODE_PARAMS launch{};
    SLUICE_RETURN_IF_ERROR(driver.Call(&Driver::GraphKernelNodeGetParams, node, &launch));
    AddArguments(driver, launch, addresses);
  } else if (type == CU_GRAPH_NODE_TYPE_MEMCPY) {
    // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): only its addresses are read.
    CUDA_MEMCPY3D copy{};
    SLUICE_RETURN_IF_ERROR(driver.Call(&Driver::GraphMemcpyNodeGetParams, node, &copy));
    addresses.insert({copy.srcDevice, copy.dstDevice});
  } else if (type == CU_GRAPH_NODE_TYPE_MEMSET) {
    CUDA_MEMSET_NODE_PARAMS fill{};
    SLUICE_RETURN_IF_ERROR(driver.Call(&Driver::GraphMemsetNodeGetParams, node, &fill));
    addresses.insert(fill.dst);
  } else if (type == CU_GRAPH_NODE_TYPE_GRAPH) {
    return driver.Call(&Driver::GraphChildGraphNodeGetGraph, node, &graphs.emplace_back());
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Addresses> AddressesIn(const Driver& driver, CUgraph graph) {
  Addresses addresses;
  if (driver.KernelGetParamInfo.call == nullptr) return addresses;
  for (std::vector<CUgraph> graphs = {graph}; !graphs.empty();) {
    CUgraph next = graphs.back();
    graphs.pop_back();
    size_t count = 0;
    SLUICE_RETURN_IF_ERROR(driver.Call(&Driver::GraphGetNodes, next, nullptr, &count));
    if (count == 0) continue;
    std::vector<CUgraphNode> nodes(count);
    SLUICE_RETURN_IF_ERROR(driver.Call(&Driver::GraphGetNodes, next, nodes.data(), &count));
    for (CUgraphNode node : nodes) SLUICE_RETURN_IF_ERROR(AddNode(driver, node, addresses, graphs));
  }
  return addresses;
}

absl::StatusOr<Addresses> AddressesInCapture(Executor& executor, CUstream stream) {
  const cuda::Context& context = *cuda::ContextOwner::ContextOf(executor);
  const cuda::ScopedActivation scope(context);
  SLUICE_RETURN_IF_ERROR(scope.status());
  SLUICE_ASSIGN_OR_RETURN(const auto capture, internal::CaptureOf(context.driver(), stream));
  return capture.has_value() ? AddressesIn(context.driver(), capture->graph) : Addresses();
}

ABSL_ATTRIBUTE_NOINLINE void ClearStaleAddresses() {
  // More than lies between a model's call and a library's launch.
  constexpr size_t kDepth = 192 << 10;
  std::array<char, kDepth> stack;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  explicit_bzero(stack.data(), stack.size());
}

}  // namespace sluice::tensors
