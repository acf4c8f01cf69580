#include "stream_executor/module.h"

#include <cstddef>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "stream_executor/backend.h"
#include "stream_executor/host_function.h"
#include "stream_executor/internal/device.h"
#include "stream_executor/kernel.h"
#include "stream_executor/status_macros.h"

namespace sluice {

Module::Module(internal::Device& device, std::unique_ptr<ModuleBackend> backend)
    : device_(&device), backend_(internal::ShareUntilIdle(device, std::move(backend))) {}

absl::StatusOr<std::shared_ptr<const internal::LoadedKernel>> Module::Load(
    absl::string_view name, const HostFunction* host_function,
    absl::Span<const size_t> parameter_sizes) const {
  SLUICE_RETURN_IF_ERROR(device_->CheckUsable("Module::GetKernel"));
  if (backend_ == nullptr) return absl::FailedPreconditionError("the module has been moved from");
  SLUICE_ASSIGN_OR_RETURN(auto kernel,
                          backend_->GetKernel(std::string(name), parameter_sizes, host_function));
  return internal::ShareUntilIdle(
      *device_, std::make_unique<const internal::LoadedKernel>(internal::LoadedKernel{
                    *device_, std::string(name), backend_, std::move(kernel)}));
}

}  // namespace sluice
