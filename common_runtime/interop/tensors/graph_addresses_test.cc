// The fake driver's graphs have no arguments to read, so these cases give the table its functions.

#include "common_runtime/interop/tensors/graph_addresses.h"

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "cuda.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/cuda/driver.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::tensors {
namespace {

struct StubNode {
  CUgraphNodeType type;
  // The parameters of its type, or its child graph.
  void* contents;
};
using StubGraph = std::vector<StubNode>;
// The size of each parameter.
using StubKernel = std::vector<size_t>;

template <typename Parameters>
CUresult ReadNode(CUgraphNode node, Parameters* parameters) {
  const void* const contents = reinterpret_cast<StubNode*>(node)->contents;
  if (contents == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *parameters = *static_cast<const Parameters*>(contents);
  return CUDA_SUCCESS;
}

template <typename Handle>
CUresult ReadParameter(Handle kernel, size_t index, size_t* /*offset*/, size_t* bytes) {
  const StubKernel& sizes = *reinterpret_cast<StubKernel*>(kernel);
  if (index >= sizes.size()) return CUDA_ERROR_INVALID_VALUE;
  *bytes = sizes[index];
  return CUDA_SUCCESS;
}

cuda::Driver StubDriver() {
  cuda::Driver driver;
  driver.GraphGetNodes.call = [](CUgraph handle, CUgraphNode* nodes, size_t* count) {
    StubGraph& graph = *reinterpret_cast<StubGraph*>(handle);
    *count = graph.size();
    for (size_t i = 0; nodes != nullptr && i < graph.size(); ++i) {
      nodes[i] = reinterpret_cast<CUgraphNode>(&graph[i]);
    }
    return CUDA_SUCCESS;
  };
  driver.GraphNodeGetType.call = [](CUgraphNode node, CUgraphNodeType* type) {
    *type = reinterpret_cast<StubNode*>(node)->type;
    return CUDA_SUCCESS;
  };
  driver.GraphChildGraphNodeGetGraph.call = ReadNode;
  driver.GraphKernelNodeGetParams.call = ReadNode;
  driver.GraphMemcpyNodeGetParams.call = ReadNode;
  driver.GraphMemsetNodeGetParams.call = ReadNode;
  driver.FuncGetParamInfo.call = ReadParameter;
  driver.KernelGetParamInfo.call = ReadParameter;
  return driver;
}

TEST(GraphAddressesTest, FindsThoseOfEachKindOfNode) {
  StubKernel sizes = {sizeof(int), 2 * sizeof(uint64_t) + sizeof(int)};
  int number = 100;
  std::array<uint64_t, 3> in_struct = {1, 2, 100};
  std::array<void*, 2> arguments = {&number, in_struct.data()};
  CUDA_KERNEL_NODE_PARAMS by_function{.func = reinterpret_cast<CUfunction>(&sizes),
                                      .kernelParams = arguments.data()};

  StubKernel one_pointer = {sizeof(uint64_t)};
  uint64_t pointer = 3;
  void* argument = &pointer;
  CUDA_KERNEL_NODE_PARAMS by_kernel{.kernelParams = &argument,
                                    .kern = reinterpret_cast<CUkernel>(&one_pointer)};

  uint64_t buffer = 4;
  size_t buffer_bytes = sizeof buffer;
  std::array<void*, 5> extra = {CU_LAUNCH_PARAM_BUFFER_POINTER, &buffer,
                                CU_LAUNCH_PARAM_BUFFER_SIZE, &buffer_bytes, CU_LAUNCH_PARAM_END};
  CUDA_KERNEL_NODE_PARAMS packed{.extra = extra.data()};
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): only its addresses are read.
  CUDA_MEMCPY3D copy{.srcDevice = 5, .dstDevice = 6};
  CUDA_MEMSET_NODE_PARAMS fill{.dst = 7};

  StubGraph child = {{CU_GRAPH_NODE_TYPE_MEMCPY, &copy}, {CU_GRAPH_NODE_TYPE_MEMSET, &fill}};
  auto* child_handle = reinterpret_cast<CUgraph>(&child);
  StubGraph graph = {{CU_GRAPH_NODE_TYPE_KERNEL, &by_function},
                     {CU_GRAPH_NODE_TYPE_KERNEL, &by_kernel},
                     {CU_GRAPH_NODE_TYPE_HOST, nullptr},
                     {CU_GRAPH_NODE_TYPE_KERNEL, &packed},
                     {CU_GRAPH_NODE_TYPE_GRAPH, static_cast<void*>(&child_handle)}};
  ASSERT_OK_AND_ASSIGN(const auto found,
                       AddressesIn(StubDriver(), reinterpret_cast<CUgraph>(&graph)));
  EXPECT_THAT(found, testing::UnorderedElementsAre(1, 2, 3, 4, 5, 6, 7));
}

TEST(GraphAddressesTest, ADriversErrorIsPassedOn) {
  StubGraph graph = {{CU_GRAPH_NODE_TYPE_MEMSET, nullptr}};
  EXPECT_ERROR(AddressesIn(StubDriver(), reinterpret_cast<CUgraph>(&graph)), kInvalidArgument,
               "cuGraphMemsetNodeGetParams");
}

}  // namespace
}  // namespace sluice::tensors
