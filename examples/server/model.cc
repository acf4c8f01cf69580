#include "examples/server/model.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <memory>
#include <mutex>
#include <random>
#include <utility>
#include <vector>

#include "absl/numeric/bits.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "stream_executor/allocator.h"
#include "stream_executor/blas.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/graph.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"

namespace server {

using sluice::RowMajor;

absl::StatusOr<std::unique_ptr<Model>> Model::Load(ModelShape shape, Mode mode,
                                                   std::shared_ptr<sluice::Allocator> memory,
                                                   sluice::Allocator& pinned,
                                                   sluice::Stream& stream) {
  auto model = std::make_unique<Model>();
  SLUICE_ASSIGN_OR_RETURN(model->blas_, sluice::Blas::Create(stream.executor(), {memory}));
  model->memory_ = std::move(memory);
  SLUICE_RETURN_IF_ERROR(model->MakeWeights(shape, stream));
  for (int i = 0; i < kBuckets; ++i) {
    Bucket& bucket = model->buckets_[i];
    SLUICE_ASSIGN_OR_RETURN(bucket.rows, pinned.Allocate<float>(kFeatures << i, stream));
    if (mode == Mode::kEager) continue;
    SLUICE_ASSIGN_OR_RETURN(bucket.graph, sluice::Graph::Capture(stream, [&] {
                              return model->Forward(stream, bucket.rows);
                            }));
  }
  // Other streams may now use the weights.
  SLUICE_RETURN_IF_ERROR(stream.Synchronize());
  return model;
}

absl::Status Model::MakeWeights(ModelShape shape, sluice::Stream& stream) {
  std::mt19937 random(shape.width);
  layers_.resize(shape.layers);
  for (Layer& layer : layers_) {
    layer.inputs = &layer == &layers_.front() ? kFeatures : shape.width;
    layer.outputs = &layer == &layers_.back() ? kFeatures : shape.width;
    std::normal_distribution<float> normal(0, std::sqrt(2 / static_cast<float>(layer.inputs)));
    std::vector<float> weights(layer.inputs * layer.outputs);
    std::generate(weights.begin(), weights.end(), [&] { return normal(random); });
    SLUICE_ASSIGN_OR_RETURN(layer.weights, memory_->Allocate<float>(weights.size(), stream));
    SLUICE_ASSIGN_OR_RETURN(layer.bias, memory_->Allocate<float>(layer.outputs, stream));
    SLUICE_RETURN_IF_ERROR(stream.CopyToDevice(weights, layer.weights));
    SLUICE_RETURN_IF_ERROR(stream.Fill(layer.bias, 0.01F));
  }
  return absl::OkStatus();
}

absl::Status Model::Forward(sluice::Stream& stream, sluice::DeviceMemory<float> rows) {
  const int64_t count = static_cast<int64_t>(rows.size()) / kFeatures;
  SLUICE_ASSIGN_OR_RETURN(auto x, memory_->Allocate<float>(rows.size(), stream));
  SLUICE_RETURN_IF_ERROR(stream.Copy(rows, x));
  for (const Layer& layer : layers_) {
    SLUICE_ASSIGN_OR_RETURN(auto y, memory_->Allocate<float>(count * layer.outputs, stream));
    SLUICE_RETURN_IF_ERROR(blas_->Gemm(
        stream, RowMajor(x, count, layer.inputs),
        RowMajor(layer.weights, layer.inputs, layer.outputs), RowMajor(y, count, layer.outputs),
        {.bias = RowMajor(layer.bias, 1, layer.outputs), .activation = sluice::Activation::kRelu}));
    x = std::move(y);
  }
  return stream.Copy(x, rows);
}

absl::StatusOr<std::vector<float>> Model::Infer(sluice::Stream& stream,
                                                absl::Span<const float> input) {
  if (input.empty() || input.size() % kFeatures != 0 || input.size() > kMostRows * kFeatures) {
    return absl::InvalidArgumentError("a request needs from 1 to 32 whole rows");
  }
  Bucket& bucket = buckets_[absl::bit_width(input.size() / kFeatures - 1)];
  const std::lock_guard<std::mutex> lock(bucket.mutex);
  SLUICE_ASSIGN_OR_RETURN(const auto rows, bucket.rows.HostSpan());
  std::fill(std::copy(input.begin(), input.end(), rows.begin()), rows.end(), 0);
  SLUICE_RETURN_IF_ERROR(bucket.graph != nullptr
                             ? bucket.graph->Launch(stream)
                             : Forward(stream, *bucket.rows.Slice(0, input.size())));
  SLUICE_RETURN_IF_ERROR(stream.Synchronize());
  SLUICE_ASSIGN_OR_RETURN(const auto answer, bucket.rows.Slice(0, input.size())->HostSpan());
  return std::vector<float>(answer.begin(), answer.end());
}

}  // namespace server
