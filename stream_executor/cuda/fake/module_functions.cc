// Modules and launches.

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/match.h"
#include "absl/strings/string_view.h"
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
  return OnFunction("cuFuncGetAttribute", handle, [&](Call&, Function&) {
    if (attribute != CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES) return CUDA_ERROR_NOT_SUPPORTED;
    *value = 0;
    return CUDA_SUCCESS;
  });
}

CUresult FuncSetAttribute(CUfunction handle, CUfunction_attribute attribute, int value) {
  return OnFunction("cuFuncSetAttribute", handle, [&](Call&, Function& function) {
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
      return CUDA_ERROR_NOT_SUPPORTED;
    if (value < 0 || value > host::kMaxSharedBytes) return CUDA_ERROR_INVALID_VALUE;
    function.max_shared_bytes = value;
    return CUDA_SUCCESS;
  });
}

CUresult LaunchKernel(CUfunction handle, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                      unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                      CUstream stream_handle, void** arguments, void** extra) {
  const LaunchConfig config({grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes);
  return OnFunction("cuLaunchKernel", handle, [&](Call& call, Function& function) {
    if (extra != nullptr) return CUDA_ERROR_NOT_SUPPORTED;
    if (!host::IsWithinLaunchLimits(config) || int64_t{shared_bytes} > function.max_shared_bytes) {
      return CUDA_ERROR_INVALID_VALUE;
    }
    for (size_t i = 0; i < function.twin.parameter_sizes().size(); ++i) {
      if (arguments == nullptr || arguments[i] == nullptr) return CUDA_ERROR_INVALID_VALUE;
    }
    return call.WithStream(stream_handle, [&](Stream& stream) {
      stream.Run(function.twin.Bind(config, arguments));
      return CUDA_SUCCESS;
    });
  });
}

}  // namespace

std::vector<Export> ModuleFunctions() {
  return {
      SLUICE_FAKE_EXPORT(FuncGetAttribute, 2020),
      SLUICE_FAKE_EXPORT(FuncSetAttribute, 9000),
      SLUICE_FAKE_EXPORT(LaunchKernel, 4000),
      SLUICE_FAKE_EXPORT(ModuleGetFunction, 2000),
      SLUICE_FAKE_EXPORT(ModuleLoadDataEx, 2010),
      SLUICE_FAKE_EXPORT(ModuleUnload, 2000),
      // Toolkits before 12.4 have no type to check this one against.
      {"cuFuncGetParamInfo", 12040, reinterpret_cast<void*>(FuncGetParamInfo)},
  };
}

}  // namespace sluice::cuda::fake
