// The index of a safetensors file, which says where each tensor's bytes are.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"

namespace server {

struct StoredTensor {
  // The format's name for it, such as "F32".
  std::string type;
  std::vector<int64_t> shape;
  // From the start of the file.
  uint64_t offset = 0;
  uint64_t bytes = 0;
};

using TensorIndex = absl::flat_hash_map<std::string, StoredTensor>;

// InvalidArgument, saying what is wrong, unless the tensors lie end to end and fill the file.
absl::StatusOr<TensorIndex> ReadTensorIndex(const std::string& path);

}  // namespace server
