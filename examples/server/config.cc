#include "examples/server/config.h"

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "examples/server/json.h"
#include "examples/server/kernels.h"
#include "stream_executor/status_macros.h"

namespace server {

absl::StatusOr<Config> Config::Read(const std::string& path) {
  SLUICE_ASSIGN_OR_RETURN(const Json json, ReadJsonFile(path));
  const std::pair<const char*, Json> defaults[] = {
      {"model_type", "gpt2"},        {"activation_function", "gelu_new"},
      {"scale_attn_weights", true},  {"scale_attn_by_inverse_layer_idx", false},
      {"tie_word_embeddings", true},
  };
  for (const auto& [key, value] : defaults) {
    if (json.contains(key) && Field(json, key) != value) {
      return Malformed(path, key, " must be ", value.dump());
    }
  }

  const auto size = [&](const char* key, int64_t most) -> absl::StatusOr<int64_t> {
    if (const std::optional<int64_t> value = IntegerIn(Field(json, key), 1, most)) return *value;
    return Malformed(path, key, " must be an integer from 1 to ", most);
  };
  Config config;
  SLUICE_ASSIGN_OR_RETURN(config.vocabulary, size("vocab_size", 1 << 20));
  SLUICE_ASSIGN_OR_RETURN(config.positions, size("n_positions", 1 << 20));
  SLUICE_ASSIGN_OR_RETURN(config.layers, size("n_layer", 1024));
  SLUICE_ASSIGN_OR_RETURN(config.width, size("n_embd", kMaxWidth));
  SLUICE_ASSIGN_OR_RETURN(config.heads, size("n_head", config.width));
  config.inner_width = 4 * config.width;
  if (!Field(json, "n_inner").is_null()) {
    SLUICE_ASSIGN_OR_RETURN(config.inner_width, size("n_inner", 1 << 20));
  }
  if (config.width % (config.heads * kPack) != 0 || config.width > config.heads * kMaxHeadWidth) {
    return Malformed(path, "n_embd / n_head must be a multiple of ", kPack, ", up to ",
                     kMaxHeadWidth);
  }
  if (config.inner_width % kPack != 0) {
    return Malformed(path, "n_inner must be a multiple of ", kPack);
  }
  if (const Json& epsilon = Field(json, "layer_norm_epsilon"); !epsilon.is_null()) {
    if (!epsilon.is_number() || epsilon <= 0 || epsilon > 1) {
      return Malformed(path, "layer_norm_epsilon must be above 0, and at most 1");
    }
    config.epsilon = epsilon.get<float>();
  }
  if (const Json& end = Field(json, "eos_token_id"); !end.is_null()) {
    const Json& token = end.is_array() && end.size() == 1 ? end[0] : end;
    config.end_token = IntegerIn(token, 0, config.vocabulary - 1);
    if (!config.end_token) {
      return Malformed(path, "eos_token_id must be one integer from 0 to ", config.vocabulary - 1);
    }
  }
  return config;
}

}  // namespace server
