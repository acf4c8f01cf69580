// The shape of a GPT-2 model, as the config.json of the `transformers` library gives it.

#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"

namespace server {

struct Config {
  // InvalidArgument, naming the field, for a model that the kernels cannot run.
  static absl::StatusOr<Config> Read(const std::string& path);

  // The embedding has rows of zeros up to this, so that each row of logits is aligned.
  int64_t padded_vocabulary() const { return (vocabulary + 7) / 8 * 8; }

  int64_t vocabulary = 0;
  // The most tokens in a sequence.
  int64_t positions = 0;
  int64_t layers = 0;
  int64_t heads = 0;
  int64_t width = 0;
  // The width inside a layer's perceptron.
  int64_t inner_width = 0;
  float epsilon = 1e-5F;
  std::optional<int64_t> end_token;
};

}  // namespace server
