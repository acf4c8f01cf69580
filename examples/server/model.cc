#include "examples/server/model.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/numeric/bits.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "common_runtime/allocator/growable_buffer.h"
#include "common_runtime/allocator/memory_pool.h"
#include "common_runtime/sharing/exporter.h"
#include "examples/server/host_kernels.h"
#include "examples/server/kernels_fatbin.h"
#include "examples/server/weights.h"
#include "stream_executor/blas.h"
#include "stream_executor/buffer.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/float16.h"
#include "stream_executor/graph.h"
#include "stream_executor/kernel.h"
#include "stream_executor/kernel_arguments.h"
#include "stream_executor/launch_config.h"
#include "stream_executor/module.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"

namespace server {
namespace {

using sluice::Activation;
using sluice::Buffer;
using sluice::DeviceMemory;
using sluice::KernelFor;
using sluice::LaunchConfig;
using sluice::ReadEarly;
using sluice::RowMajor;

// A step of up to this many rows cannot fill a GPU, so its kernels are chosen for their latency.
constexpr int64_t kFewRows = 4;

uint32_t DivideRoundingUp(int64_t a, int64_t b) { return static_cast<uint32_t>((a + b - 1) / b); }

int64_t BucketOf(uint64_t rows) { return static_cast<int64_t>(absl::bit_ceil(rows)); }

template <typename T>
class Gpt2 final : public Model {
 public:
  explicit Gpt2(const Config& config) : config_(config) {}

  absl::Status Initialize(sluice::Device& device, const ModelOptions& options) {
    SLUICE_ASSIGN_OR_RETURN(stream_, device.CreateStream({.name = "model"}));
    SLUICE_ASSIGN_OR_RETURN(
        weight_pool_, device.CreatePool("weights", {.is_long_lived = true, .is_shareable = true}));
    SLUICE_ASSIGN_OR_RETURN(work_pool_, device.CreatePool("work"));
    SLUICE_ASSIGN_OR_RETURN(const sluice::Module module, device.LoadModule(KernelsFatbin()));
    SLUICE_RETURN_IF_ERROR(FindKernels(module));
    SLUICE_ASSIGN_OR_RETURN(
        weights_, options.ticket.empty()
                      ? Weights<T>::Load(options.folder + "/model.safetensors", config_, module,
                                         *weight_pool_, *work_pool_, *stream_)
                      : Weights<T>::Import(options.ticket, config_, *weight_pool_, *stream_));

    SLUICE_ASSIGN_OR_RETURN(blas_, sluice::Blas::Create(stream_->executor(), {work_pool_}));
    graph_pool_ = sluice::GraphPool::Create(stream_->executor());
    // This takes only addresses.
    const int64_t most_entries = kReservedEntries + kMaxSequences * config_.positions;
    SLUICE_ASSIGN_OR_RETURN(cache_, work_pool_->AllocateGrowable<T>(most_entries * entry_size(),
                                                                    *stream_, {.tag = "cache"}));
    SLUICE_ASSIGN_OR_RETURN(const auto pinned, device.GetPinnedAllocator());
    SLUICE_ASSIGN_OR_RETURN(pinned_batch_, pinned->Allocate<Batch>(1, *stream_));
    SLUICE_ASSIGN_OR_RETURN(pinned_tokens_, pinned->Allocate<int32_t>(kMaxSequences, *stream_));
    return absl::OkStatus();
  }

  const Config& config() const override { return config_; }

  absl::Status Reserve(int64_t rows, int64_t entries) override {
    // A graph's shapes are fixed, so there is one for each power of two.
    for (int64_t bucket = BucketOf(rows); bucket > 0; bucket /= 2) {
      if (graphs_[bucket] != nullptr) continue;
      // Only a new graph can use the cache's spare memory, so only here does the cache shrink.
      SLUICE_RETURN_IF_ERROR(cache_.Resize(entries * entry_size(), *stream_));
      SLUICE_ASSIGN_OR_RETURN(
          graphs_[bucket],
          sluice::Graph::Capture(*stream_, [&] { return Forward(bucket); }, {graph_pool_}));
    }
    return cache_.Resize(std::max<uint64_t>(entries * entry_size(), cache_.size()), *stream_);
  }

  absl::StatusOr<std::vector<int32_t>> Step(absl::Span<const Row> rows,
                                            absl::Span<const Draw> draws) override {
    const std::unique_ptr<sluice::Graph>& graph = graphs_[BucketOf(rows.size())];
    if (graph == nullptr) return absl::FailedPreconditionError("the step's rows are not reserved");
    SLUICE_ASSIGN_OR_RETURN(const absl::Span<Batch> batch, pinned_batch_.HostSpan());
    batch[0] = {};
    std::copy(rows.begin(), rows.end(), batch[0].rows);
    std::copy(draws.begin(), draws.end(), batch[0].draws);
    SLUICE_RETURN_IF_ERROR(graph->Launch(*stream_));
    SLUICE_RETURN_IF_ERROR(stream_->Synchronize());
    SLUICE_ASSIGN_OR_RETURN(const absl::Span<int32_t> tokens, pinned_tokens_.HostSpan());
    return std::vector(tokens.begin(), tokens.begin() + draws.size());
  }

  absl::Status Sleep() override {
    SLUICE_RETURN_IF_ERROR(weight_pool_->Sleep());
    SLUICE_RETURN_IF_ERROR(cache_.Resize(0, *stream_));
    return work_pool_->Sleep({sluice::Contents::kDiscard});
  }

  absl::Status Wake() override {
    SLUICE_RETURN_IF_ERROR(weight_pool_->Wake());
    return work_pool_->Wake();
  }

  absl::StatusOr<std::string> Share() override {
    if (!export_.has_value()) {
      SLUICE_ASSIGN_OR_RETURN(const auto exporter, sluice::Exporter::Create());
      SLUICE_ASSIGN_OR_RETURN(export_, exporter.Share(*weight_pool_, {.is_read_only = true}));
    }
    return export_->ticket();
  }

  uint64_t held_bytes() const override { return work_pool_->source_stats().held_bytes; }

 private:
  int64_t entry_size() const { return config_.layers * 2 * config_.width; }

  absl::Status FindKernels(const sluice::Module& module) {
    const std::string type = absl::StrCat("_", sluice::DataTypeOf<T>());
    SLUICE_ASSIGN_OR_RETURN(embed_, module.GetKernel("Embed" + type, Embed<T>));
    SLUICE_ASSIGN_OR_RETURN(normalize_,
                            module.GetKernel("AddAndNormalize" + type, AddAndNormalize<T>));
    SLUICE_ASSIGN_OR_RETURN(project_, module.GetKernel("Project" + type, Project<T>));
    SLUICE_ASSIGN_OR_RETURN(attend_, module.GetKernel("Attend" + type, Attend<T>));
    SLUICE_ASSIGN_OR_RETURN(gather_, module.GetKernel("Gather" + type, Gather<T>));
    SLUICE_ASSIGN_OR_RETURN(sample_, module.GetKernel("Sample", Sample));
    return absl::OkStatus();
  }

  template <typename U>
  absl::StatusOr<Buffer<U>> Allocate(int64_t count) {
    return work_pool_->Allocate<U>(count, *stream_, {.tag = "activations"});
  }

  // Enqueues a step from pinned_batch_ to pinned_tokens_. A buffer that is freed here gives its
  // memory to later ones, of this graph and of the others.
  absl::Status Forward(int64_t rows) {
    const int64_t width = config_.width;
    SLUICE_ASSIGN_OR_RETURN(const auto batch, Allocate<Batch>(1));
    SLUICE_ASSIGN_OR_RETURN(const auto x, Allocate<float>(rows * width));
    SLUICE_RETURN_IF_ERROR(stream_->Copy(pinned_batch_, batch));
    SLUICE_RETURN_IF_ERROR(stream_->Launch(embed_, LaunchConfig::ForElements(x.size()), batch,
                                           weights_["wte.weight"], weights_["wpe.weight"], x, rows,
                                           width));
    // Each half of a layer leaves here what the next normalisation adds to `x`.
    Buffer<T> h;
    for (int64_t i = 0; i < config_.layers; ++i) {
      const std::string layer = absl::StrCat("h.", i, ".");
      SLUICE_ASSIGN_OR_RETURN(h, Normalize(layer + "ln_1", x, h, rows));
      SLUICE_ASSIGN_OR_RETURN(h, Linear(layer + "attn.c_attn", h, rows));
      SLUICE_ASSIGN_OR_RETURN(h, Attention(i, batch, h, rows));
      SLUICE_ASSIGN_OR_RETURN(h, Linear(layer + "attn.c_proj", h, rows));
      SLUICE_ASSIGN_OR_RETURN(h, Normalize(layer + "ln_2", x, h, rows));
      SLUICE_ASSIGN_OR_RETURN(h, Linear(layer + "mlp.c_fc", h, rows, Activation::kGelu));
      SLUICE_ASSIGN_OR_RETURN(h, Linear(layer + "mlp.c_proj", h, rows));
    }
    SLUICE_ASSIGN_OR_RETURN(h, Normalize("ln_f", x, h, rows));
    return DrawTokens(batch, h, std::min<int64_t>(rows, kMaxSequences));
  }

  absl::StatusOr<Buffer<T>> Normalize(const std::string& name, const DeviceMemory<float>& x,
                                      const DeviceMemory<T>& delta, int64_t rows) {
    SLUICE_ASSIGN_OR_RETURN(auto out, Allocate<T>(rows * config_.width));
    const LaunchConfig shape(rows, DivideRoundingUp(config_.width, kWarp * kPack) * kWarp);
    SLUICE_RETURN_IF_ERROR(stream_->Launch(
        normalize_, shape.Dependent(), x, delta, ReadEarly(weights_[name + ".weight"]),
        ReadEarly(weights_[name + ".bias"]), out, rows, config_.width, config_.epsilon));
    return out;
  }

  absl::StatusOr<Buffer<T>> Linear(const std::string& name, const DeviceMemory<T>& in, int64_t rows,
                                   Activation activation = Activation::kNone) {
    const DeviceMemory<const T> weight = weights_[name + ".weight"];
    const DeviceMemory<const T> bias = weights_[name + ".bias"];
    const auto outputs = static_cast<int64_t>(bias.size());
    const auto inputs = static_cast<int64_t>(weight.size()) / outputs;
    SLUICE_ASSIGN_OR_RETURN(auto out, Allocate<T>(rows * outputs));
    if (rows <= kFewRows) {
      constexpr int kWarps = 4;
      const LaunchConfig shape(sluice::Dim3(DivideRoundingUp(outputs, kWarps), rows),
                               kWarps * kWarp);
      SLUICE_RETURN_IF_ERROR(stream_->Launch(project_, shape.Dependent(), in, ReadEarly(weight),
                                             ReadEarly(bias), out, rows, inputs, outputs,
                                             activation == Activation::kGelu));
    } else {
      SLUICE_RETURN_IF_ERROR(
          blas_->Gemm(*stream_, RowMajor(in, rows, inputs),
                      RowMajor(weight, outputs, inputs).Transposed(), RowMajor(out, rows, outputs),
                      {.bias = RowMajor(bias, 1, outputs), .activation = activation}));
    }
    return out;
  }

  absl::StatusOr<Buffer<T>> Attention(int64_t layer, const DeviceMemory<Batch>& batch,
                                      const DeviceMemory<T>& qkv, int64_t rows) {
    SLUICE_ASSIGN_OR_RETURN(auto out, Allocate<T>(rows * config_.width));
    const uint32_t threads = rows <= kFewRows ? 512 : 128;
    const LaunchConfig shape(sluice::Dim3(config_.heads, rows), threads,
                             threads * kPack * sizeof(float));
    const AttentionShape attention{static_cast<int32_t>(config_.heads),
                                   static_cast<int32_t>(config_.width / config_.heads),
                                   entry_size(), layer * 2 * config_.width};
    // The graph takes the whole cache, and so serves it at every size.
    SLUICE_RETURN_IF_ERROR(stream_->Launch(attend_, shape.Dependent(), batch, qkv, cache_.whole(),
                                           out, rows, attention));
    return out;
  }

  // Only the rows that have a draw need logits, and only their tokens go to the host.
  absl::Status DrawTokens(const DeviceMemory<Batch>& batch, const DeviceMemory<T>& h,
                          int64_t draws) {
    const int64_t width = config_.width;
    const int64_t padded = config_.padded_vocabulary();
    SLUICE_ASSIGN_OR_RETURN(const auto last, Allocate<T>(draws * width));
    SLUICE_ASSIGN_OR_RETURN(const auto logits, Allocate<float>(draws * padded));
    SLUICE_RETURN_IF_ERROR(stream_->Launch(
        gather_, LaunchConfig::ForElements(last.size()).Dependent(), batch, h, last, draws, width));
    SLUICE_RETURN_IF_ERROR(blas_->Gemm(*stream_, RowMajor(last, draws, width),
                                       RowMajor(weights_["wte.weight"], padded, width).Transposed(),
                                       RowMajor(logits, draws, padded)));
    return stream_->Launch(sample_, LaunchConfig(draws, 1024).Dependent(), batch, logits,
                           pinned_tokens_, draws, config_.vocabulary, padded);
  }

  const Config config_;
  std::unique_ptr<sluice::Stream> stream_;
  // The weights outlast a sleep, and may be shared. The other pool has all the rest.
  std::shared_ptr<sluice::MemoryPool> weight_pool_;
  std::shared_ptr<sluice::MemoryPool> work_pool_;
  Weights<T> weights_;
  std::optional<sluice::Export> export_;
  sluice::GrowableBuffer<T> cache_;
  Buffer<Batch> pinned_batch_;
  Buffer<int32_t> pinned_tokens_;

  std::unique_ptr<sluice::Blas> blas_;
  KernelFor<decltype(Embed<T>)> embed_;
  KernelFor<decltype(AddAndNormalize<T>)> normalize_;
  KernelFor<decltype(Project<T>)> project_;
  KernelFor<decltype(Attend<T>)> attend_;
  KernelFor<decltype(Gather<T>)> gather_;
  KernelFor<decltype(Sample)> sample_;
  std::shared_ptr<sluice::GraphPool> graph_pool_;
  // By their rows.
  std::map<int64_t, std::unique_ptr<sluice::Graph>> graphs_;
};

template <typename T>
absl::StatusOr<std::unique_ptr<Model>> LoadAs(sluice::Device& device, const ModelOptions& options) {
  SLUICE_ASSIGN_OR_RETURN(const Config config, Config::Read(options.folder + "/config.json"));
  auto model = std::make_unique<Gpt2<T>>(config);
  SLUICE_RETURN_IF_ERROR(model->Initialize(device, options));
  return model;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Model>> Model::Load(sluice::Device& device,
                                                   const ModelOptions& options) {
  if (options.type == sluice::DataType::kF32) return LoadAs<float>(device, options);
  if (options.type == sluice::DataType::kBF16) return LoadAs<sluice::BFloat16>(device, options);
  return absl::InvalidArgumentError(absl::StrCat("a model is f32 or bf16, not ", options.type));
}

}  // namespace server
