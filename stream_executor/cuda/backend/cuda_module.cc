#include "stream_executor/cuda/backend/cuda_module.h"

#include <array>
#include <cstddef>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "cuda.h"
#include "stream_executor/backend.h"
#include "stream_executor/base/health.h"
#include "stream_executor/cuda/backend/cuda_kernel.h"
#include "stream_executor/cuda/backend/image.h"
#include "stream_executor/cuda/call.h"
#include "stream_executor/cuda/cleanup.h"
#include "stream_executor/cuda/context.h"
#include "stream_executor/cuda/driver.h"
#include "stream_executor/host_function.h"
#include "stream_executor/status_macros.h"

namespace sluice::cuda {
namespace {

class CudaModule final : public ModuleBackend {
 public:
  CudaModule(const Context& context, CUmodule module) : context_(context), module_(module) {}
  ~CudaModule() override { LogCleanupError(GiveBack(context_, &Driver::ModuleUnload, module_)); }

  absl::StatusOr<std::unique_ptr<KernelBackend>> GetKernel(
      const std::string& name, absl::Span<const size_t> parameter_sizes,
      const HostFunction* /*host_function*/) override {
    CUfunction function = nullptr;
    SLUICE_ASSIGN_OR_RETURN(
        const bool found, Ask(context_, CUDA_ERROR_NOT_FOUND, &Driver::ModuleGetFunction, &function,
                              module_, name.c_str()));
    if (!found) {
      return absl::NotFoundError(absl::StrCat("the module has no kernel named '", name,
                                              "'. Is it declared extern \"C\"?"));
    }
    SLUICE_RETURN_IF_ERROR(CheckParameters(name, function, parameter_sizes));
    return CudaKernel::Create(context_, function);
  }

  void* native_handle() override { return module_; }

  absl::StatusOr<absl::Span<std::byte>> GetGlobal(
      const std::string& name, absl::Span<std::byte> /*host_variable*/) override {
    CUdeviceptr address = 0;
    size_t bytes = 0;
    // The driver may load the module's data only now, and allocate for it.
    SLUICE_ASSIGN_OR_RETURN(const bool found, Ask<RelaxedScope>(context_, CUDA_ERROR_NOT_FOUND,
                                                                &Driver::ModuleGetGlobal, &address,
                                                                &bytes, module_, name.c_str()));
    if (!found) {
      return absl::NotFoundError(absl::StrCat("the module has no variable named '", name,
                                              "'. Is it declared extern \"C\"?"));
    }
    return absl::Span<std::byte>(reinterpret_cast<std::byte*>(address), bytes);
  }

 private:
  // The driver has no call for the number of parameters. Asking past the last would find it, but
  // compute-sanitizer would report that call in every user's program.
  absl::Status CheckParameters(const std::string& name, CUfunction function,
                               absl::Span<const size_t> sizes) const {
    if (context_.driver().FuncGetParamInfo.call == nullptr) return absl::OkStatus();
    for (size_t i = 0; i < sizes.size(); ++i) {
      size_t offset = 0;
      size_t size = 0;
      SLUICE_ASSIGN_OR_RETURN(const bool exists,
                              Ask(context_, CUDA_ERROR_INVALID_VALUE, &Driver::FuncGetParamInfo,
                                  function, i, &offset, &size));
      if (!exists) {
        return absl::InvalidArgumentError(
            absl::StrCat("kernel '", name, "' has ", i, " parameters, not ", sizes.size()));
      }
      if (size != sizes[i]) {
        return absl::InvalidArgumentError(absl::StrCat("parameter ", i + 1, " of kernel '", name,
                                                       "' has ", size, " bytes, not ", sizes[i]));
      }
    }
    return absl::OkStatus();
  }

  const Context& context_;
  CUmod_st* const module_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<ModuleBackend>> NewModule(const Context& context,
                                                         absl::string_view image) {
  SLUICE_ASSIGN_OR_RETURN(const std::string prepared, PrepareImage(image));
  std::array<char, 4096> log{};
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void* values[] = {log.data(), reinterpret_cast<void*>(log.size() - 1)};
  CUmodule module = nullptr;
  absl::Status status =
      Call(context, &Driver::ModuleLoadDataEx, &module, prepared.c_str(), 2, options, values);
  if (status.ok()) return std::make_unique<CudaModule>(context, module);

  if (internal::IsDeviceFailure(status)) return status;
  // An old driver may run what an older toolkit made, so it is blamed only once it has refused.
  if (absl::IsFailedPrecondition(status) ||
      (absl::IsInvalidArgument(status) && IsBinaryImage(prepared))) {
    SLUICE_RETURN_IF_ERROR(context.driver().CheckSupportsToolkit(status.message()));
  }

  std::string message(status.message());
  if (absl::IsFailedPrecondition(status)) {
    absl::StrAppend(&message,
                    ". Add this GPU's architecture to --@sluice//third_party/cuda:archs.");
  }
  if (log[0] != '\0') absl::StrAppend(&message, "\n", absl::StripAsciiWhitespace(log.data()));
  return absl::Status(status.code(), message);
}

}  // namespace sluice::cuda
