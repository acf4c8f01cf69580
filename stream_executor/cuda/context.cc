#include "stream_executor/cuda/context.h"

#include <memory>

#include "absl/memory/memory.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "cuda.h"
#include "stream_executor/base/unique_id.h"
#include "stream_executor/cuda/cleanup.h"
#include "stream_executor/cuda/driver.h"
#include "stream_executor/executor.h"
#include "stream_executor/platform.h"
#include "stream_executor/status_macros.h"

namespace sluice::cuda {

absl::StatusOr<std::unique_ptr<Context>> Context::Retain(const Driver& driver, CUdevice device) {
  CUcontext handle = nullptr;
  SLUICE_RETURN_IF_ERROR(driver.Call(&Driver::DevicePrimaryCtxRetain, &handle, device));
  auto context = absl::WrapUnique(new Context(driver, device, handle));
  SLUICE_RETURN_IF_ERROR(driver.Call(&Driver::CtxGetId, handle, &context->driver_id_));
  return context;
}

Context::Context(const Driver& driver, CUdevice device, CUcontext handle)
    : handle_(handle), id_(internal::NextId<Context>()), device_(device), driver_(driver) {}

Context::~Context() { LogCleanupError(driver_.Call(&Driver::DevicePrimaryCtxRelease, device_)); }

absl::Status Context::CheckNotReset() const {
  absl::Status status;
  IsIntact(status);
  return status;
}

void Context::Diagnose(CUresult result, absl::Status& status) const {
  if (result != CUDA_SUCCESS && result != CUDA_ERROR_CONTEXT_IS_DESTROYED) {
    status = driver_.ToStatus(result, driver_.CtxGetId.name);
    return;
  }
  ++verifiers_;
  status = driver_.device->Fail(
      "another library has reset its context, as cudaDeviceReset does. Destroy the platform before "
      "such a call.");
}

std::shared_ptr<void> Context::Verify() {
  ++verifiers_;
  return std::shared_ptr<Context>(this, [](Context* context) { --context->verifiers_; });
}

absl::Status NotCudaError(const Executor& executor) {
  return absl::InvalidArgumentError(absl::StrCat("a CUDA executor is needed, but this one is ",
                                                 executor.platform().name(), " device ",
                                                 executor.ordinal()));
}

}  // namespace sluice::cuda
