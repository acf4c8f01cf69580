// Trains a two-layer perceptron on handwritten digits, on a GPU or on the CPU.

#include <algorithm>
#include <cstdint>
#include <iostream>
#include <random>
#include <string>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/flags/usage.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"
#include "absl/types/span.h"
#include "common_runtime/allocator/paged_allocator.h"
#include "common_runtime/device/device_id.h"
#include "common_runtime/device/device_id_manager.h"
#include "common_runtime/device/device_id_utils.h"
#include "examples/digits_data.h"
#include "examples/digits_fatbin.h"
#include "examples/digits_kernels.h"
#include "stream_executor/blas.h"
#include "stream_executor/builtins/builtins.h"
#include "stream_executor/platform_manager.h"
#include "stream_executor/status_macros.h"

ABSL_FLAG(std::string, platform, "", "cuda or host. The default is CUDA if there is a GPU.");
ABSL_FLAG(int, device, 0, "The platform's device to train on.");

namespace digits {
namespace {

using sluice::Buffer;
using sluice::DeviceMemory;
using sluice::LaunchConfig;
using sluice::RowMajor;

constexpr int64_t kHidden = 128;
constexpr int64_t kBatch = 32;
constexpr int64_t kTrainingRows = 45 * kBatch;  // The other 357 are held out.
constexpr int kEpochs = 30;
constexpr float kStep = 0.3F / kBatch;

struct Layer {
  int64_t inputs;
  int64_t outputs;
  Buffer<float> weights;
  Buffer<float> bias;
};

// The network, and what it needs to run on one stream.
struct Model {
  sluice::Stream& stream;
  sluice::Allocator& allocator;
  sluice::Blas& blas;
  sluice::Kernel<float*, const float*, int64_t, int64_t, bool> add_bias;
  sluice::Kernel<float*, const int32_t*, int64_t, int64_t> loss_gradient;
  sluice::Kernel<float*, const float*, int64_t> relu_gradient;
  sluice::Kernel<float*, const float*, int64_t, int64_t, float> update_bias;
  Layer hidden{kPixels, kHidden};
  Layer output{kHidden, kClasses};

  absl::Status Initialize() {
    SLUICE_ASSIGN_OR_RETURN(const sluice::Module module, stream.executor().LoadModule(Fatbin()));
    SLUICE_ASSIGN_OR_RETURN(add_bias, module.GetKernel("AddBias", AddBias));
    SLUICE_ASSIGN_OR_RETURN(loss_gradient, module.GetKernel("LossGradient", LossGradient));
    SLUICE_ASSIGN_OR_RETURN(relu_gradient, module.GetKernel("ReluGradient", ReluGradient));
    SLUICE_ASSIGN_OR_RETURN(update_bias, module.GetKernel("UpdateBias", UpdateBias));

    std::mt19937 random(1);
    for (Layer* layer : {&hidden, &output}) {
      std::normal_distribution<float> normal(0, std::sqrt(2 / static_cast<float>(layer->inputs)));
      std::vector<float> weights(layer->inputs * layer->outputs);
      std::generate(weights.begin(), weights.end(), [&] { return normal(random); });
      SLUICE_ASSIGN_OR_RETURN(layer->weights, allocator.Allocate<float>(weights.size(), stream));
      SLUICE_ASSIGN_OR_RETURN(layer->bias, allocator.Allocate<float>(layer->outputs, stream));
      SLUICE_RETURN_IF_ERROR(stream.CopyToDevice(weights, layer->weights));
      SLUICE_RETURN_IF_ERROR(stream.Fill(layer->bias, 0));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Buffer<float>> Forward(const Layer& layer, DeviceMemory<const float> x) {
    const int64_t rows = static_cast<int64_t>(x.size()) / layer.inputs;
    SLUICE_ASSIGN_OR_RETURN(auto y, allocator.Allocate<float>(rows * layer.outputs, stream));
    SLUICE_RETURN_IF_ERROR(blas.Gemm(stream, RowMajor(x, rows, layer.inputs),
                                     RowMajor(layer.weights, layer.inputs, layer.outputs),
                                     RowMajor(y, rows, layer.outputs)));
    SLUICE_RETURN_IF_ERROR(stream.Launch(add_bias, LaunchConfig::ForElements(y.size()), y,
                                         layer.bias, rows, layer.outputs, &layer == &hidden));
    return y;
  }

  // A step of gradient descent, given the layer's input and the gradient of its output.
  absl::Status Update(Layer& layer, DeviceMemory<const float> x, DeviceMemory<const float> dy) {
    SLUICE_RETURN_IF_ERROR(blas.Gemm(
        stream, RowMajor(x, kBatch, layer.inputs).Transposed(), RowMajor(dy, kBatch, layer.outputs),
        RowMajor(layer.weights, layer.inputs, layer.outputs), {.alpha = -kStep, .beta = 1}));
    return stream.Launch(update_bias, LaunchConfig::ForElements(layer.outputs), layer.bias, dy,
                         kBatch, layer.outputs, kStep);
  }

  absl::Status Train(DeviceMemory<const float> x, DeviceMemory<const int32_t> labels) {
    SLUICE_ASSIGN_OR_RETURN(const auto h, Forward(hidden, x));
    SLUICE_ASSIGN_OR_RETURN(const auto dy, Forward(output, h));
    SLUICE_RETURN_IF_ERROR(stream.Launch(loss_gradient, {1, kBatch}, dy, labels, kBatch, kClasses));
    SLUICE_ASSIGN_OR_RETURN(const auto dh, allocator.Allocate<float>(h.size(), stream));
    SLUICE_RETURN_IF_ERROR(blas.Gemm(stream, RowMajor(dy, kBatch, kClasses),
                                     RowMajor(output.weights, kHidden, kClasses).Transposed(),
                                     RowMajor(dh, kBatch, kHidden)));
    SLUICE_RETURN_IF_ERROR(
        stream.Launch(relu_gradient, LaunchConfig::ForElements(h.size()), dh, h, kBatch * kHidden));
    SLUICE_RETURN_IF_ERROR(Update(output, h, dy));
    return Update(hidden, x, dh);
  }  // h, dy and dh are freed here, in stream order: nothing waits.

  absl::StatusOr<double> Accuracy(DeviceMemory<const float> x, absl::Span<const int32_t> labels) {
    SLUICE_ASSIGN_OR_RETURN(const auto h, Forward(hidden, x));
    SLUICE_ASSIGN_OR_RETURN(const auto y, Forward(output, h));
    std::vector<float> logits(y.size());
    SLUICE_RETURN_IF_ERROR(stream.CopyToHost(y, absl::MakeSpan(logits)));
    double correct = 0;
    const float* row = logits.data();
    for (const int32_t label : labels) {
      if (std::max_element(row, row + kClasses) == row + label) ++correct;
      row += kClasses;
    }
    return correct / static_cast<double>(labels.size());
  }
};

template <typename T>
absl::StatusOr<Buffer<T>> Pin(sluice::Executor& executor, const std::vector<T>& values) {
  SLUICE_ASSIGN_OR_RETURN(auto pinned,
                          executor.Allocate<T>(values.size(), sluice::MemoryKind::kPinned));
  std::copy(values.begin(), values.end(), pinned.data());
  return pinned;
}

// Starts copying part of a pinned buffer to the device.
template <typename T>
absl::StatusOr<Buffer<T>> Upload(sluice::Allocator& allocator, sluice::Stream& stream,
                                 const Buffer<T>& pinned, int64_t offset, int64_t count) {
  SLUICE_ASSIGN_OR_RETURN(const auto source, pinned.Slice(offset, count));
  SLUICE_ASSIGN_OR_RETURN(auto buffer, allocator.Allocate<T>(count, stream));
  SLUICE_RETURN_IF_ERROR(stream.Copy(source, buffer));
  return buffer;
}

absl::StatusOr<sluice::Executor*> ChooseDevice() {
  SLUICE_RETURN_IF_ERROR(sluice::RegisterBuiltins());
  sluice::PlatformManager& platforms = sluice::PlatformManager::Global();
  const std::string wanted = absl::GetFlag(FLAGS_platform);
  SLUICE_ASSIGN_OR_RETURN(auto* platform, platforms.Find(wanted.empty() ? "cuda" : wanted));
  std::string why_not_cuda = platform->name() == "CUDA" ? "" : "--platform asked for it";
  if (const auto gpus = platform->DeviceCount(); wanted.empty() && !gpus.ok()) {
    why_not_cuda = gpus.status().message();
    SLUICE_ASSIGN_OR_RETURN(platform, platforms.Find("host"));
  }

  // From here on the program knows only logical device 0, whichever card that is.
  const sluice::LogicalDeviceId device(0);
  sluice::DeviceIdManager ids;
  SLUICE_RETURN_IF_ERROR(ids.Insert(platform->device_type(), device,
                                    sluice::PlatformDeviceId(absl::GetFlag(FLAGS_device))));
  SLUICE_ASSIGN_OR_RETURN(auto* executor, sluice::ExecutorFor(*platform, ids, device));
  absl::PrintF("platform: %s (%s)\n", platform->name(), executor->description().name);
  if (!why_not_cuda.empty()) absl::PrintF("not CUDA, because %s\n", why_not_cuda);
  return executor;
}

absl::Status Run() {
  SLUICE_ASSIGN_OR_RETURN(sluice::Executor* const executor, ChooseDevice());
  SLUICE_ASSIGN_OR_RETURN(const auto allocator, sluice::CreatePagedAllocator(*executor));
  SLUICE_ASSIGN_OR_RETURN(const auto blas, sluice::Blas::Create(*executor, {allocator}));
  SLUICE_ASSIGN_OR_RETURN(const auto compute, executor->CreateStream({.name = "compute"}));
  SLUICE_ASSIGN_OR_RETURN(const auto copy, executor->CreateStream({.name = "copy"}));
  Model model{*compute, *allocator, *blas};
  SLUICE_RETURN_IF_ERROR(model.Initialize());

  SLUICE_ASSIGN_OR_RETURN(const Dataset data, LoadDataset());
  SLUICE_ASSIGN_OR_RETURN(const auto pixels, Pin(*executor, data.pixels));
  SLUICE_ASSIGN_OR_RETURN(const auto labels, Pin(*executor, data.labels));

  // The copy stream uploads later batches while the compute stream trains on earlier ones. The
  // allocator knows that both streams use a batch, and reuses its memory only after both.
  for (int epoch = 0; epoch < kEpochs; ++epoch) {
    for (int64_t row = 0; row < kTrainingRows; row += kBatch) {
      SLUICE_ASSIGN_OR_RETURN(const auto x,
                              Upload(*allocator, *copy, pixels, row * kPixels, kBatch * kPixels));
      SLUICE_ASSIGN_OR_RETURN(const auto y, Upload(*allocator, *copy, labels, row, kBatch));
      SLUICE_RETURN_IF_ERROR(compute->WaitFor(*copy));
      SLUICE_RETURN_IF_ERROR(model.Train(x, y));
    }
  }

  const auto held_out = absl::MakeConstSpan(data.labels).subspan(kTrainingRows);
  SLUICE_ASSIGN_OR_RETURN(const auto x,
                          Upload(*allocator, *compute, pixels, kTrainingRows * kPixels,
                                 static_cast<int64_t>(held_out.size()) * kPixels));
  SLUICE_ASSIGN_OR_RETURN(const double accuracy, model.Accuracy(x, held_out));
  absl::PrintF("trained on %d images for %d epochs; testing on %d others\n", kTrainingRows, kEpochs,
               held_out.size());
  absl::PrintF("accuracy: %.3f\n", accuracy);
  return accuracy >= 0.95 ? absl::OkStatus() : absl::InternalError("the accuracy is below 0.95");
}

}  // namespace
}  // namespace digits

int main(int argc, char** argv) {
  absl::SetProgramUsageMessage("Trains a classifier of handwritten digits.");
  const std::vector<char*> positional = absl::ParseCommandLine(argc, argv);
  if (positional.size() > 1) {
    std::cerr << "digits: unexpected argument '" << positional[1] << "'. Try --helpfull.\n";
    return 2;
  }
  const absl::Status status = digits::Run();
  if (!status.ok()) std::cerr << "digits: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
