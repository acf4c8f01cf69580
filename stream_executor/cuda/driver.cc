#include "stream_executor/cuda/driver.h"

#include <memory>
#include <string>
#include <type_traits>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "cuda.h"
#include "cudaTypedefs.h"
#include "stream_executor/cuda/driver_problem.h"
#include "stream_executor/cuda/fatal_errors.h"
#include "stream_executor/cuda/installation.h"
#include "stream_executor/library/shared_library.h"
#include "stream_executor/status_macros.h"

namespace sluice::cuda {
namespace {

template <typename Function>
absl::Status Explain(DriverProblem problem, Function* in_library, int version,
                     absl::string_view detail = "") {
  return Installation::Find(reinterpret_cast<const void*>(in_library), version)
      .Explain(problem, detail);
}

absl::StatusCode CodeOf(CUresult result) {
  switch (result) {
    case CUDA_ERROR_OUT_OF_MEMORY:
      return absl::StatusCode::kResourceExhausted;
    case CUDA_ERROR_INVALID_VALUE:
    case CUDA_ERROR_INVALID_HANDLE:
    case CUDA_ERROR_INVALID_IMAGE:
    case CUDA_ERROR_INVALID_PTX:
    case CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES:
    case CUDA_ERROR_INVALID_CLUSTER_SIZE:
    case CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE:
      return absl::StatusCode::kInvalidArgument;
    case CUDA_ERROR_NOT_FOUND:
      return absl::StatusCode::kNotFound;
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
    case CUDA_ERROR_STREAM_CAPTURE_INVALIDATED:
      return absl::StatusCode::kFailedPrecondition;
    case CUDA_ERROR_NOT_SUPPORTED:
      return absl::StatusCode::kUnimplemented;
    case CUDA_ERROR_DEINITIALIZED:
      return absl::StatusCode::kCancelled;
    default:
      return absl::StatusCode::kInternal;
  }
}

// Binds `function` with the signature that it has in this version of CUDA.
template <typename Signature>
absl::Status Resolve(GetProcAddressFunction get_address, int version,
                     library::Function<Signature>& function) {
  CUresult result = CUDA_SUCCESS;
  auto find = [&](const char* symbol) {
    void* address = nullptr;  // A stub leaves it unwritten, and a missing symbol is a "success".
    result = get_address(symbol, &address, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, nullptr);
    return result == CUDA_SUCCESS ? address : nullptr;
  };
  const library::SharedLibrary driver(
      absl::StrCat("the NVIDIA driver's interface of CUDA ", VersionName(version)), find);
  absl::Status status = driver.BindAll(function);
  if (result == CUDA_ERROR_STUB_LIBRARY)
    return Explain(DriverProblem::kStubLibrary, get_address, 0);
  return status;
}

absl::Status Initialize(const Driver& driver, int version) {
  const CUresult result = driver.Init.call(0);
  absl::Status status = driver.ToStatus(result, driver.Init.name);
  switch (result) {
    case CUDA_ERROR_STUB_LIBRARY:
      return Explain(DriverProblem::kStubLibrary, driver.Init.call, 0);
    case CUDA_ERROR_NO_DEVICE:
      return Explain(DriverProblem::kNoDevice, driver.Init.call, version);
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
    case CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE:
      return Explain(DriverProblem::kKernelModuleMismatch, driver.Init.call, version,
                     status.message());
    case CUDA_ERROR_NOT_INITIALIZED:
      return absl::FailedPreconditionError(
          absl::StrCat(status.message(),
                       ". CUDA does this after fork, if any library in the parent had used it. "
                       "Fork before that, or exec in the child."));
    default:
      return status;
  }
}

}  // namespace

absl::StatusOr<GetProcAddressFunction> OpenDriver(const std::string& library_name) {
  const auto file = library::SharedLibrary::Open({library_name});
  if (!file.ok()) {
    return Installation::Find(nullptr, 0)
        .Explain(DriverProblem::kNoLibrary, file.status().message());
  }
  GetProcAddressFunction get_address = nullptr;
  if (file->Bind("cuGetProcAddress_v2", get_address).ok()) return get_address;

  PFN_cuDriverGetVersion_v2020 get_version = nullptr;
  SLUICE_RETURN_IF_ERROR(file->Bind("cuDriverGetVersion", get_version));
  int version = 0;
  const bool is_stub = get_version(&version) == CUDA_ERROR_STUB_LIBRARY;
  return Explain(is_stub ? DriverProblem::kStubLibrary : DriverProblem::kTooOld, get_version,
                 version);
}

absl::StatusOr<std::unique_ptr<const Driver>> Driver::Load(GetProcAddressFunction get_address) {
  auto driver = std::make_unique<Driver>();
  library::Function<std::remove_pointer_t<PFN_cuDriverGetVersion_v2020>> get_version{
      "cuDriverGetVersion"};
  SLUICE_RETURN_IF_ERROR(Resolve(get_address, 2020, get_version));
  int driver_version = 0;
  SLUICE_RETURN_IF_ERROR(driver->ToStatus(get_version.call(&driver_version), get_version.name));
  if (driver_version < kOldestDriver)
    return Explain(DriverProblem::kTooOld, get_address, driver_version);
  driver->cuda_version = driver_version;

  absl::Status resolved;
#define SLUICE_RESOLVE(name, version) resolved.Update(Resolve(get_address, version, driver->name));
  SLUICE_CUDA_DRIVER_FUNCTIONS(SLUICE_RESOLVE)
  SLUICE_RETURN_IF_ERROR(resolved);
  SLUICE_CUDA_GRAPH_READERS(SLUICE_RESOLVE)
#undef SLUICE_RESOLVE
  resolved.IgnoreError();
  Resolve(get_address, 12040, driver->FuncGetParamInfo).IgnoreError();
  Resolve(get_address, 12040, driver->KernelGetParamInfo).IgnoreError();

  SLUICE_RETURN_IF_ERROR(Initialize(*driver, driver_version));
  return driver;
}

absl::Status Driver::CheckSupportsToolkit(absl::string_view detail) const {
  // Finding the installation reads files and the environment, which only an error should do.
  if (cuda_version >= CUDA_VERSION / 1000 * 1000) return absl::OkStatus();
  return Installation::Find(reinterpret_cast<const void*>(Init.call), cuda_version)
      .CheckSupportsToolkit(CUDA_VERSION, detail);
}

absl::Status Driver::Error(CUresult result, const char* function) const {
  if (const char* fatal = FatalErrorName(result); fatal != nullptr && device != nullptr) {
    return device->Fail(absl::StrCat(function, " reported ", fatal, " (", static_cast<int>(result),
                                     "), which any earlier work may have caused. "
                                     "CUDA recovers only in a new process."));
  }
  const char* name = nullptr;
  const char* description = nullptr;
  if (GetErrorName.call != nullptr) GetErrorName.call(result, &name);
  if (GetErrorString.call != nullptr) GetErrorString.call(result, &description);
  std::string message = absl::StrCat(function, " failed with ", name != nullptr ? name : "error",
                                     " (", static_cast<int>(result), ")");
  if (description != nullptr) absl::StrAppend(&message, ": ", description);
  return absl::Status(CodeOf(result), message);
}

}  // namespace sluice::cuda
