// Modules, with their kernels and variables, and launches.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/match.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "cuda.h"
#include "stream_executor/cuda/fake/call.h"
#include "stream_executor/cuda/fake/functions.h"
#include "stream_executor/cuda/fake/state.h"
#include "stream_executor/host/launch_limits.h"
#include "stream_executor/launch_config.h"

namespace sluice::cuda::fake {
namespace {

CUresult OnFunction(absl::string_view name, CUfunction handle,
                    absl::FunctionRef<CUresult(Call&, Function&)> body) {
  return Call::Run(name, Needs::kContext, [&](Call& call) {
    return call.With(call.state().functions, handle,
                     [&](Function& function) { return body(call, function); });
  });
}

// The image's format is recognised, but its code is not read.
CUresult ModuleLoadDataEx(CUmodule* handle, const void* image, unsigned /*option_count*/,
                          CUjit_option* /*options*/, void** /*values*/) {
  return Call::Run("cuModuleLoadDataEx", Needs::kContext, [&](Call& call) {
    const absl::string_view text = static_cast<const char*>(image);
    const bool binary =
        absl::StartsWith(text, "\x50\xed\x55\xba") || absl::StartsWith(text, "\177ELF");
    if (!binary && !absl::StrContains(text, ".target")) return CUDA_ERROR_INVALID_PTX;
    *handle = call.state().modules.Insert({call.context(), {}});
    call.AwaitContext(*call.context());
    return CUDA_SUCCESS;
  });
}

CUresult ModuleUnload(CUmodule handle) {
  return Call::Run("cuModuleUnload", Needs::kContextToCleanUp, [&](Call& call) {
    State& state = call.state();
    return call.With(state.modules, handle, [&](Module& module) {
      call.AwaitContext(*module.context);
      state.functions.EraseIf([&](const Function& function) { return function.module == handle; });
      state.modules.Erase(handle);
      return CUDA_SUCCESS;
    });
  });
}

CUresult ModuleGetFunction(CUfunction* function, CUmodule handle, const char* name) {
  return Call::Run("cuModuleGetFunction", Needs::kContext, [&](Call& call) {
    State& state = call.state();
    return call.With(state.modules, handle, [&](Module& module) {
      const auto twin = state.twins.find(name);
      if (twin == state.twins.end()) return CUDA_ERROR_NOT_FOUND;
      CUfunction& known = module.functions[name];
      if (known == nullptr) known = state.functions.Insert({module.context, handle, twin->second});
      *function = known;
      return CUDA_SUCCESS;
    });
  });
}

CUresult ModuleGetGlobal(CUdeviceptr* address, size_t* bytes, CUmodule handle, const char* name) {
  return Call::Run("cuModuleGetGlobal", Needs::kContext, [&](Call& call) {
    return call.With(call.state().modules, handle, [&](Module&) {
      for (const auto& [start, variable] : call.state().variables) {
        if (variable.name != name) continue;
        *address = start;
        *bytes = variable.bytes;
        return CUDA_SUCCESS;
      }
      return CUDA_ERROR_NOT_FOUND;
    });
  });
}

CUresult FuncGetParamInfo(CUfunction handle, size_t index, size_t* offset, size_t* size) {
  return OnFunction("cuFuncGetParamInfo", handle, [&](Call&, Function& function) {
    const std::vector<size_t>& sizes = function.twin.parameter_sizes();
    if (index >= sizes.size()) return CUDA_ERROR_INVALID_VALUE;
    // Twins do not give their parameters' alignment, so each is placed at a multiple of eight.
    *offset = 0;
    for (size_t i = 0; i < index; ++i) *offset += (sizes[i] + 7) / 8 * 8;
    *size = sizes[index];
    return CUDA_SUCCESS;
  });
}

CUresult FuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction handle) {
  return OnFunction("cuFuncGetAttribute", handle, [&](Call& call, Function&) {
    switch (attribute) {
      case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
        *value = host::kMaxThreadsPerBlock;
        return CUDA_SUCCESS;
      case CU_FUNC_ATTRIBUTE_PTX_VERSION:
        *value = call.state().options.kernel_architecture;
        return CUDA_SUCCESS;
      case CU_FUNC_ATTRIBUTE_NUM_REGS:
      case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH:
      case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES:
        *value = 0;
        return CUDA_SUCCESS;
      default:
        return CUDA_ERROR_NOT_SUPPORTED;
    }
  });
}

CUresult FuncSetAttribute(CUfunction handle, CUfunction_attribute attribute, int value) {
  return OnFunction("cuFuncSetAttribute", handle, [&](Call&, Function& function) {
    switch (attribute) {
      case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
        if (value < 0 || value > host::kMaxSharedBytes) return CUDA_ERROR_INVALID_VALUE;
        function.max_shared_bytes = value;
        return CUDA_SUCCESS;
      case CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED:
        function.max_blocks_per_cluster =
            value != 0 ? host::kMaxBlocksPerCluster : host::kPortableBlocksPerCluster;
        return CUDA_SUCCESS;
      default:
        return CUDA_ERROR_NOT_SUPPORTED;
    }
  });
}

// Nothing if it has an attribute that the fake lacks.
std::optional<LaunchConfig> FromNative(const CUlaunchConfig& native) {
  LaunchConfig config({native.gridDimX, native.gridDimY, native.gridDimZ},
                      {native.blockDimX, native.blockDimY, native.blockDimZ},
                      native.sharedMemBytes);
  for (const CUlaunchAttribute& attribute : absl::MakeSpan(native.attrs, native.numAttrs)) {
    const CUlaunchAttributeValue& value = attribute.value;
    switch (attribute.id) {
      case CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION:
        config.cluster = Dim3(value.clusterDim.x, value.clusterDim.y, value.clusterDim.z);
        break;
      case CU_LAUNCH_ATTRIBUTE_COOPERATIVE:
        config.is_cooperative = value.cooperative != 0;
        break;
      case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION:
        config.is_dependent = value.programmaticStreamSerializationAllowed != 0;
        break;
      default:
        return std::nullopt;
    }
  }
  return config;
}

CUresult CheckShape(const Function& function, const LaunchConfig& config) {
  auto within = [](Dim3 extent, Dim3 limit) {
    return extent.x - 1 < limit.x && extent.y - 1 < limit.y && extent.z - 1 < limit.z;
  };
  const Dim3 grid = config.grid;
  const Dim3 block = config.block;
  if (!within(grid, host::kMaxGrid) || !within(block, host::kMaxBlock) ||
      block.x * block.y * block.z > host::kMaxThreadsPerBlock ||
      int64_t{config.shared_bytes} > function.max_shared_bytes) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const Dim3 cluster = config.cluster.value_or(Dim3());
  const auto most = static_cast<uint32_t>(function.max_blocks_per_cluster);
  if (!within(cluster, {most, most, most}) || host::BlocksPerCluster(config) > most ||
      grid.x % cluster.x != 0 || grid.y % cluster.y != 0 || grid.z % cluster.z != 0) {
    return CUDA_ERROR_INVALID_CLUSTER_SIZE;
  }
  if (config.is_cooperative &&
      uint64_t{grid.x} * grid.y * grid.z > host::OccupancyOf(config).blocks_per_device) {
    return CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE;
  }
  return CUDA_SUCCESS;
}

// Runs `body` if the function can be launched with `config`.
CUresult OnShape(absl::string_view name, CUfunction handle,
                 const std::optional<LaunchConfig>& config,
                 absl::FunctionRef<CUresult(Call&, Function&, const LaunchConfig&)> body) {
  return OnFunction(name, handle, [&](Call& call, Function& function) {
    if (!config.has_value()) return CUDA_ERROR_NOT_SUPPORTED;
    const CUresult result = CheckShape(function, *config);
    return result == CUDA_SUCCESS ? body(call, function, *config) : result;
  });
}

// A dependent launch runs after its predecessor, as any other does.
CUresult Launch(absl::string_view name, CUfunction handle, const std::optional<LaunchConfig>& shape,
                CUstream stream_handle, void** arguments, void** extra) {
  return OnShape(name, handle, shape,
                 [&](Call& call, Function& function, const LaunchConfig& config) {
                   if (extra != nullptr) return CUDA_ERROR_NOT_SUPPORTED;
                   for (size_t i = 0; i < function.twin.parameter_sizes().size(); ++i) {
                     if (arguments == nullptr || arguments[i] == nullptr)
                       return CUDA_ERROR_INVALID_VALUE;
                   }
                   return call.WithStream(stream_handle, [&](Stream& stream) {
                     stream.Run(function.twin.Bind(config, arguments));
                     return CUDA_SUCCESS;
                   });
                 });
}

CUresult LaunchKernel(CUfunction handle, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                      unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                      CUstream stream, void** arguments, void** extra) {
  const LaunchConfig config({grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes);
  return Launch("cuLaunchKernel", handle, config, stream, arguments, extra);
}

CUresult LaunchKernelEx(const CUlaunchConfig* native, CUfunction handle, void** arguments,
                        void** extra) {
  return Launch("cuLaunchKernelEx", handle, FromNative(*native), native->hStream, arguments, extra);
}

CUresult OccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction handle, int threads,
                                                   size_t shared_bytes) {
  return OnShape("cuOccupancyMaxActiveBlocksPerMultiprocessor", handle,
                 LaunchConfig(1, threads, shared_bytes),
                 [&](Call&, Function&, const LaunchConfig& config) {
                   *blocks = static_cast<int>(host::OccupancyOf(config).blocks_per_multiprocessor);
                   return CUDA_SUCCESS;
                 });
}

CUresult OccupancyMaxActiveClusters(int* clusters, CUfunction handle,
                                    const CUlaunchConfig* native) {
  return OnShape("cuOccupancyMaxActiveClusters", handle, FromNative(*native),
                 [&](Call&, Function&, const LaunchConfig& config) {
                   *clusters = static_cast<int>(host::OccupancyOf(config).blocks_per_device /
                                                host::BlocksPerCluster(config));
                   return CUDA_SUCCESS;
                 });
}

CUresult OccupancyMaxPotentialClusterSize(int* blocks, CUfunction handle,
                                          const CUlaunchConfig* native) {
  return OnShape("cuOccupancyMaxPotentialClusterSize", handle, FromNative(*native),
                 [&](Call&, Function& function, const LaunchConfig&) {
                   *blocks = function.max_blocks_per_cluster;
                   return CUDA_SUCCESS;
                 });
}

}  // namespace

std::vector<Export> ModuleFunctions() {
  return {
      SLUICE_FAKE_EXPORT(FuncGetAttribute, 2020),
      SLUICE_FAKE_EXPORT(FuncSetAttribute, 9000),
      SLUICE_FAKE_EXPORT(LaunchKernel, 4000),
      SLUICE_FAKE_EXPORT(LaunchKernelEx, 11060),
      SLUICE_FAKE_EXPORT(ModuleGetFunction, 2000),
      SLUICE_FAKE_EXPORT(ModuleGetGlobal, 3020),
      SLUICE_FAKE_EXPORT(ModuleLoadDataEx, 2010),
      SLUICE_FAKE_EXPORT(ModuleUnload, 2000),
      SLUICE_FAKE_EXPORT(OccupancyMaxActiveBlocksPerMultiprocessor, 6050),
      SLUICE_FAKE_EXPORT(OccupancyMaxActiveClusters, 11070),
      SLUICE_FAKE_EXPORT(OccupancyMaxPotentialClusterSize, 11070),
      // Toolkits before 12.4 have no type to check this one against.
      {"cuFuncGetParamInfo", 12040, reinterpret_cast<void*>(FuncGetParamInfo)},
  };
}

}  // namespace sluice::cuda::fake
