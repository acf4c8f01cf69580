#include "examples/server/test/tiny_model.h"

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <numeric>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/log/absl_check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/types/span.h"
#include "stream_executor/float16.h"

namespace server {
namespace {

template <typename T>
std::string BytesOf(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

Json MakeTokenizer() {
  Json vocabulary = {{"he", 256}, {"Ġt", 257}, {"Ġthe", 258}, {"ĠĠ", 259}};
  for (int byte = 0, spare = 256; byte < 256; ++byte) {
    const bool is_hidden = byte <= 32 || (byte >= 127 && byte <= 160) || byte == 173;
    const Json letter = Json::parse(absl::StrFormat(R"("\u%04x")", is_hidden ? spare++ : byte));
    vocabulary[letter.get<std::string>()] = byte;
  }
  Json tokenizer = Json::parse(R"({
    "pre_tokenizer": {"type": "ByteLevel"},
    "added_tokens": [{"id": 260, "content": "<|endoftext|>"}],
    "model": {"merges": ["h e", ["Ġ", "t"], "Ġt he", "Ġ Ġ"]}})");
  tokenizer["model"]["vocab"] = vocabulary;
  return tokenizer;
}

void Add(std::vector<double>& x, const std::vector<double>& delta) {
  for (size_t i = 0; i < x.size(); ++i) x[i] += delta[i];
}

}  // namespace

TinyModel::TinyModel(const Config& config)
    : config_json({{"vocab_size", config.vocabulary},
                   {"n_positions", config.positions},
                   {"n_layer", config.layers},
                   {"n_head", config.heads},
                   {"n_embd", config.width},
                   {"n_inner", config.inner_width}}),
      tokenizer_json(MakeTokenizer()),
      config_(config) {
  std::mt19937 random(1);
  // Each value is an integer of 8 bits times a power of two.
  const auto add = [&](const std::string& name, std::vector<int64_t> shape, double most) {
    Vector values(shape.size() == 1 ? shape[0] : shape[0] * shape[1]);
    for (double& value : values) value = most * static_cast<int8_t>(random()) / 128;
    tensors_[name] = {std::move(shape), std::move(values)};
  };
  const auto add_norm = [&](const std::string& name) {
    add(name + ".weight", {config.width}, 2);
    add(name + ".bias", {config.width}, 0.25);
  };
  const auto add_linear = [&](const std::string& name, int64_t inputs, int64_t outputs) {
    add(name + ".weight", {inputs, outputs}, inputs < 100 ? 0.25 : 0.125);
    add(name + ".bias", {outputs}, 0.25);
  };
  add("wte.weight", {config.vocabulary, config.width}, 0.25);
  add("wpe.weight", {config.positions, config.width}, 0.5);
  for (int64_t i = 0; i < config.layers; ++i) {
    const std::string layer = absl::StrCat("h.", i, ".");
    add_norm(layer + "ln_1");
    add_linear(layer + "attn.c_attn", config.width, 3 * config.width);
    add_linear(layer + "attn.c_proj", config.width, config.width);
    add_norm(layer + "ln_2");
    add_linear(layer + "mlp.c_fc", config.width, config.inner_width);
    add_linear(layer + "mlp.c_proj", config.inner_width, config.width);
  }
  add_norm("ln_f");
}

std::string TinyModel::Write(const std::string& parent, const std::string& type) const {
  Json header;
  std::string data;
  for (const auto& [name, tensor] : tensors_) {
    const size_t begin = data.size();
    for (const double exact : tensor.values) {
      const auto value = static_cast<float>(exact);
      data += type == "F16"    ? BytesOf(sluice::Half(value))
              : type == "BF16" ? BytesOf(sluice::BFloat16(value))
                               : BytesOf(value);
    }
    header[name] = {
        {"dtype", type}, {"shape", tensor.shape}, {"data_offsets", {begin, data.size()}}};
  }
  header.merge_patch(header_patch);
  const std::string text = header.dump();

  std::string folder = parent + "/gpt2_XXXXXX";
  ABSL_CHECK(mkdtemp(folder.data()) != nullptr) << folder;
  std::ofstream(folder + "/config.json") << config_json;
  std::ofstream(folder + "/tokenizer.json") << tokenizer_json;
  std::ofstream(folder + "/model.safetensors") << BytesOf(uint64_t{text.size()}) << text << data;
  return folder;
}

TinyModel::Vector TinyModel::Normalize(const std::string& name, Vector x) const {
  const auto count = static_cast<double>(x.size());
  const double mean = std::accumulate(x.begin(), x.end(), 0.0) / count;
  for (double& value : x) value -= mean;
  const double variance = std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / count;
  const Vector& gain = tensors_.at(name + ".weight").values;
  for (size_t i = 0; i < x.size(); ++i) x[i] *= gain[i] / std::sqrt(variance + config_.epsilon);
  Add(x, tensors_.at(name + ".bias").values);
  return x;
}

TinyModel::Vector TinyModel::Linear(const std::string& name, const Vector& x) const {
  const double* weight = tensors_.at(name + ".weight").values.data();
  Vector y = tensors_.at(name + ".bias").values;
  for (const double in : x) {
    for (double& out : y) out += in * *weight++;
  }
  return y;
}

// The last of `qkv` attends to all of them.
TinyModel::Vector TinyModel::Attend(const std::vector<Vector>& qkv) const {
  const int64_t width = config_.width;
  const int64_t size = width / config_.heads;
  Vector out(width);
  for (int64_t head = 0; head < width; head += size) {
    const double* query = &qkv.back()[head];
    double total = 0;
    for (const Vector& earlier : qkv) {
      const double score = std::inner_product(query, query + size, &earlier[width + head], 0.0);
      const double share = std::exp(score / std::sqrt(size));
      total += share;
      for (int64_t i = head; i < head + size; ++i) out[i] += share * earlier[2 * width + i];
    }
    for (int64_t i = head; i < head + size; ++i) out[i] /= total;
  }
  return out;
}

std::vector<std::vector<double>> TinyModel::Logits(absl::Span<const int32_t> tokens) const {
  const auto row = [&](const char* name, size_t index) {
    const double* first = &tensors_.at(name).values[index * config_.width];
    return Vector(first, first + config_.width);
  };
  std::vector<std::vector<Vector>> qkv(config_.layers);
  std::vector<Vector> logits;
  for (const int32_t token : tokens) {
    Vector x = row("wte.weight", token);
    Add(x, row("wpe.weight", logits.size()));
    for (int64_t i = 0; i < config_.layers; ++i) {
      const std::string layer = absl::StrCat("h.", i, ".");
      qkv[i].push_back(Linear(layer + "attn.c_attn", Normalize(layer + "ln_1", x)));
      Add(x, Linear(layer + "attn.c_proj", Attend(qkv[i])));
      Vector h = Linear(layer + "mlp.c_fc", Normalize(layer + "ln_2", x));
      for (double& v : h)
        v *= (1 + std::tanh(std::sqrt(2 / M_PI) * (v + 0.044715 * v * v * v))) / 2;
      Add(x, Linear(layer + "mlp.c_proj", h));
    }
    x = Normalize("ln_f", x);
    Vector& scores = logits.emplace_back(config_.vocabulary);
    for (size_t i = 0; i < scores.size(); ++i) {
      scores[i] = std::inner_product(x.begin(), x.end(), row("wte.weight", i).begin(), 0.0);
    }
  }
  return logits;
}

}  // namespace server
