#include "examples/server/safetensors.h"

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "examples/server/json.h"

namespace server {
namespace {

// The format's own limit.
constexpr uint64_t kMaxHeaderBytes = 100'000'000;

std::optional<StoredTensor> ParseTensor(const Json& entry, uint64_t data_offset) {
  const Json& type = Field(entry, "dtype");
  const Json& shape = Field(entry, "shape");
  const Json& range = Field(entry, "data_offsets");
  if (!type.is_string() || !shape.is_array() || !range.is_array() || range.size() != 2) return {};
  const std::optional<int64_t> begin = IntegerIn(range[0], 0, INT64_MAX);
  const std::optional<int64_t> end = IntegerIn(range[1], 0, INT64_MAX);
  if (!begin || !end || *end < *begin) return {};

  StoredTensor tensor{
      type.get<std::string>(), {}, data_offset + *begin, static_cast<uint64_t>(*end - *begin)};
  for (const Json& dimension : shape) {
    const std::optional<int64_t> size = IntegerIn(dimension, 0, INT64_MAX);
    if (!size) return {};
    tensor.shape.push_back(*size);
  }
  return tensor;
}

}  // namespace

absl::StatusOr<TensorIndex> ReadTensorIndex(const std::string& path) {
  std::error_code error;
  const uint64_t file_bytes = std::filesystem::file_size(path, error);
  if (error) return absl::ErrnoToStatus(error.value(), absl::StrCat("cannot open ", path));
  std::ifstream file(path, std::ios::binary);
  if (!file) return absl::ErrnoToStatus(errno, absl::StrCat("cannot open ", path));
  const auto cut_off = [&](uint64_t needed) {
    return Malformed(path, "it is cut off: it has ", file_bytes, " bytes, and needs ", needed);
  };

  // The file has the header's size, the header, and then the data. It is little-endian, as we are.
  uint64_t header_bytes = 0;
  if (!file.read(reinterpret_cast<char*>(&header_bytes), sizeof(header_bytes))) {
    return cut_off(sizeof(header_bytes));
  }
  if (header_bytes > kMaxHeaderBytes) return Malformed(path, "it is not a safetensors file");
  const uint64_t data_offset = sizeof(header_bytes) + header_bytes;
  std::string text(header_bytes, '\0');
  if (!file.read(text.data(), static_cast<std::streamsize>(header_bytes))) {
    return cut_off(data_offset);
  }
  const Json header = Json::parse(text, /*cb=*/nullptr, /*allow_exceptions=*/false);
  if (!header.is_object()) return Malformed(path, "its header is not a JSON object");

  TensorIndex index;
  std::vector<std::pair<uint64_t, uint64_t>> ranges;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    std::optional<StoredTensor> tensor = ParseTensor(entry, data_offset);
    if (!tensor) return Malformed(path, "'", name, "' has a bad dtype, shape or data_offsets");
    ranges.emplace_back(tensor->offset, tensor->offset + tensor->bytes);
    index[name] = *std::move(tensor);
  }
  std::sort(ranges.begin(), ranges.end());
  uint64_t covered = data_offset;
  for (const auto& [begin, end] : ranges) {
    if (begin != covered) return Malformed(path, "tensors overlap or leave a gap at byte ", begin);
    covered = end;
  }
  if (covered > file_bytes) return cut_off(covered);
  if (covered < file_bytes) return Malformed(path, "it has data after its last tensor");
  return index;
}

}  // namespace server
