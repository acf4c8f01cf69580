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
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "common_runtime/runtime/runtime.h"
#include "examples/digits_data.h"
#include "examples/digits_fatbin.h"
#include "examples/digits_kernels.h"
#include "stream_executor/blas.h"
#include "stream_executor/status_macros.h"

ABSL_FLAG(std::string, platform, "", "cuda or host. The default is CUDA if there is a GPU.");
ABSL_FLAG(std::string, options, "", "A file of Runtime options, in text format or JSON.");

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
  sluice::Device& device;
  sluice::Stream& stream;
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
      SLUICE_ASSIGN_OR_RETURN(layer->weights, device.Allocate<float>(weights.size(), stream));
      SLUICE_ASSIGN_OR_RETURN(layer->bias, device.Allocate<float>(layer->outputs, stream));
      SLUICE_RETURN_IF_ERROR(stream.CopyToDevice(weights, layer->weights));
      SLUICE_RETURN_IF_ERROR(stream.Fill(layer->bias, 0));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Buffer<float>> Forward(const Layer& layer, DeviceMemory<const float> x) {
    const int64_t rows = static_cast<int64_t>(x.size()) / layer.inputs;
    SLUICE_ASSIGN_OR_RETURN(auto y, device.Allocate<float>(rows * layer.outputs, stream));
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
    SLUICE_ASSIGN_OR_RETURN(const auto dh, device.Allocate<float>(h.size(), stream));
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
absl::StatusOr<Buffer<T>> Pin(sluice::Device& device, sluice::Stream& stream,
                              const std::vector<T>& values) {
  SLUICE_ASSIGN_OR_RETURN(const auto allocator, device.GetPinnedAllocator());
  SLUICE_ASSIGN_OR_RETURN(auto pinned, allocator->Allocate<T>(values.size(), stream));
  SLUICE_ASSIGN_OR_RETURN(const auto elements, pinned.HostSpan());
  std::copy(values.begin(), values.end(), elements.begin());
  return pinned;
}

// Starts copying part of a pinned buffer to the device.
template <typename T>
absl::StatusOr<Buffer<T>> Upload(sluice::Device& device, sluice::Stream& stream,
                                 const Buffer<T>& pinned, int64_t offset, int64_t count) {
  SLUICE_ASSIGN_OR_RETURN(const auto source, pinned.Slice(offset, count));
  SLUICE_ASSIGN_OR_RETURN(auto buffer, device.Allocate<T>(count, stream));
  SLUICE_RETURN_IF_ERROR(stream.Copy(source, buffer));
  return buffer;
}

absl::Status Run(const std::string& platform, const std::string& options_file) {
  sluice::RuntimeOptions options;
  if (!options_file.empty()) {
    SLUICE_ASSIGN_OR_RETURN(options, sluice::RuntimeOptions::Load(options_file));
  }
  if (!platform.empty()) options.proto().set_platform(platform);
  SLUICE_RETURN_IF_ERROR(options.ApplyEnvironment());
  SLUICE_ASSIGN_OR_RETURN(const auto runtime, sluice::Runtime::Create(options));
  sluice::Device& device = runtime->default_device();
  absl::PrintF("platform: %s (%s)\n", runtime->platform().name(), device.description().name);

  SLUICE_ASSIGN_OR_RETURN(sluice::Blas * blas, device.GetBlas());
  SLUICE_ASSIGN_OR_RETURN(const auto compute, device.CreateStream({.name = "compute"}));
  SLUICE_ASSIGN_OR_RETURN(const auto copy, device.CreateStream({.name = "copy"}));
  Model model{device, *compute, *blas};
  SLUICE_RETURN_IF_ERROR(model.Initialize());

  SLUICE_ASSIGN_OR_RETURN(const Dataset data, LoadDataset());
  SLUICE_ASSIGN_OR_RETURN(const auto pixels, Pin(device, *copy, data.pixels));
  SLUICE_ASSIGN_OR_RETURN(const auto labels, Pin(device, *copy, data.labels));

  SLUICE_RETURN_IF_ERROR(blas->WarmUp(*compute));
  const absl::Time start = absl::Now();

  // The copy stream uploads later batches while the compute stream trains on earlier ones. The
  // allocator knows that both streams use a batch, and reuses its memory only after both.
  for (int epoch = 0; epoch < kEpochs; ++epoch) {
    for (int64_t row = 0; row < kTrainingRows; row += kBatch) {
      SLUICE_ASSIGN_OR_RETURN(const auto x,
                              Upload(device, *copy, pixels, row * kPixels, kBatch * kPixels));
      SLUICE_ASSIGN_OR_RETURN(const auto y, Upload(device, *copy, labels, row, kBatch));
      SLUICE_RETURN_IF_ERROR(compute->WaitFor(*copy));
      SLUICE_RETURN_IF_ERROR(model.Train(x, y));
    }
  }

  const auto held_out = absl::MakeConstSpan(data.labels).subspan(kTrainingRows);
  SLUICE_ASSIGN_OR_RETURN(const auto x, Upload(device, *compute, pixels, kTrainingRows * kPixels,
                                               static_cast<int64_t>(held_out.size()) * kPixels));
  SLUICE_ASSIGN_OR_RETURN(const double accuracy, model.Accuracy(x, held_out));
  absl::PrintF("trained on %d images for %d epochs in %.0f ms; tested on %d others\n",
               kTrainingRows, kEpochs, absl::ToDoubleMilliseconds(absl::Now() - start),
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
  const absl::Status status =
      digits::Run(absl::GetFlag(FLAGS_platform), absl::GetFlag(FLAGS_options));
  if (!status.ok()) std::cerr << "digits: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
