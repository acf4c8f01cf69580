// A small GPT-2 with random weights, and the plainest implementation of it, for tests.

#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "examples/server/config.h"
#include "examples/server/json.h"

namespace server {

class TinyModel {
 public:
  // No size is a power of two, and a prompt can be longer than one step.
  static constexpr Config kConfig{261, 600, 2, 2, 48, 72};

  explicit TinyModel(const Config& config = kConfig);

  // Writes the three files into a new folder in `parent`, and returns it. The tensors are "F32",
  // "F16" or "BF16", all of which hold them exactly.
  std::string Write(const std::string& parent, const std::string& type = "F32") const;

  // The logits after each of `tokens`.
  std::vector<std::vector<double>> Logits(absl::Span<const int32_t> tokens) const;

  // A test may spoil these before it calls Write. Token n is byte n, and those from 256 on are
  // "he", " t", " the", two spaces and "<|endoftext|>".
  Json config_json;
  Json tokenizer_json;
  // It is merged into the safetensors header, as a JSON merge patch.
  Json header_patch = Json::object();

 private:
  using Vector = std::vector<double>;
  struct Tensor {
    std::vector<int64_t> shape;
    Vector values;
  };

  Vector Normalize(const std::string& name, Vector x) const;
  Vector Linear(const std::string& name, const Vector& x) const;
  Vector Attend(const std::vector<Vector>& qkv) const;

  Config config_;
  std::map<std::string, Tensor> tensors_;
};

}  // namespace server
