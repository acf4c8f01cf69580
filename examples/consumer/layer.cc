// Computes relu(x * w) with Sluice's GEMM and this project's own kernel, on a GPU or on the CPU.

#include <iostream>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_join.h"
#include "absl/types/span.h"
#include "common_runtime/runtime/runtime.h"
#include "kernels.h"
#include "kernels_fatbin.h"
#include "stream_executor/blas.h"
#include "stream_executor/status_macros.h"

namespace consumer {
namespace {

using sluice::RowMajor;

absl::Status Run() {
  SLUICE_ASSIGN_OR_RETURN(const auto runtime, sluice::Runtime::Create());
  sluice::Device& device = runtime->default_device();
  SLUICE_ASSIGN_OR_RETURN(const auto stream, device.CreateStream());
  SLUICE_ASSIGN_OR_RETURN(sluice::Blas * blas, device.GetBlas());
  SLUICE_ASSIGN_OR_RETURN(const auto module, device.LoadModule(KernelsFatbin()));
  SLUICE_ASSIGN_OR_RETURN(const auto relu, module.GetKernel("Relu", Relu));

  const std::vector<float> inputs = {1, 2, 3, 4, 5, 6};
  const std::vector<float> weights = {1, -1, 2, 0, -3, 2};
  std::vector<float> outputs(4);
  SLUICE_ASSIGN_OR_RETURN(const auto x, device.Allocate<float>(inputs.size(), *stream));
  SLUICE_ASSIGN_OR_RETURN(const auto w, device.Allocate<float>(weights.size(), *stream));
  SLUICE_ASSIGN_OR_RETURN(const auto y, device.Allocate<float>(outputs.size(), *stream));

  SLUICE_RETURN_IF_ERROR(stream->CopyToDevice(inputs, x));
  SLUICE_RETURN_IF_ERROR(stream->CopyToDevice(weights, w));
  SLUICE_RETURN_IF_ERROR(
      blas->Gemm(*stream, RowMajor(x, 2, 3), RowMajor(w, 3, 2), RowMajor(y, 2, 2)));
  SLUICE_RETURN_IF_ERROR(stream->Launch(relu, sluice::LaunchConfig::ForElements(4), y, 4));
  SLUICE_RETURN_IF_ERROR(stream->CopyToHost(y, absl::MakeSpan(outputs)));

  std::cout << "platform: " << runtime->platform().name() << "\n"
            << "GPU code: " << KernelsFatbin().size() << " bytes\n"
            << "relu(x * w) = " << absl::StrJoin(outputs, " ") << "\n";
  return absl::OkStatus();
}

}  // namespace
}  // namespace consumer

int main() {
  const absl::Status status = consumer::Run();
  if (!status.ok()) std::cerr << "layer: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
