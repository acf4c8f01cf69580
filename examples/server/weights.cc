#include "examples/server/weights.h"

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/string_view.h"
#include "absl/strings/strip.h"
#include "examples/server/json.h"
#include "examples/server/kernels.h"
#include "examples/server/safetensors.h"
#include "stream_executor/data_type.h"
#include "stream_executor/float16.h"
#include "stream_executor/launch_config.h"
#include "stream_executor/status_macros.h"

namespace server {
namespace {

using sluice::DataType;

struct Parameter {
  int64_t count() const { return shape.size() == 1 ? shape[0] : shape[0] * shape[1]; }

  std::string name;
  // As the file has it.
  std::vector<int64_t> shape;
  bool is_transposed = false;
  // How many zeros follow it on the device.
  int64_t padding = 0;
};

std::vector<Parameter> ListParameters(const Config& config) {
  const int64_t width = config.width;
  const int64_t padding = (config.padded_vocabulary() - config.vocabulary) * width;
  std::vector<Parameter> list = {{"wte.weight", {config.vocabulary, width}, false, padding},
                                 {"wpe.weight", {config.positions, width}}};
  const auto add_norm = [&](const std::string& name) {
    list.push_back({name + ".weight", {width}});
    list.push_back({name + ".bias", {width}});
  };
  const auto add_linear = [&](const std::string& name, int64_t inputs, int64_t outputs) {
    list.push_back({name + ".weight", {inputs, outputs}, /*is_transposed=*/true});
    list.push_back({name + ".bias", {outputs}});
  };
  for (int64_t i = 0; i < config.layers; ++i) {
    const std::string layer = absl::StrCat("h.", i, ".");
    add_norm(layer + "ln_1");
    add_linear(layer + "attn.c_attn", width, 3 * width);
    add_linear(layer + "attn.c_proj", width, width);
    add_norm(layer + "ln_2");
    add_linear(layer + "mlp.c_fc", width, config.inner_width);
    add_linear(layer + "mlp.c_proj", config.inner_width, width);
  }
  add_norm("ln_f");
  return list;
}

// Gives the parameter's type and offset in the file, once its entry has been checked.
absl::StatusOr<std::pair<DataType, uint64_t>> Locate(const Parameter& parameter,
                                                     const TensorIndex& index,
                                                     const std::string& path) {
  auto found = index.find(parameter.name);
  if (found == index.end()) found = index.find("transformer." + parameter.name);
  if (found == index.end()) return Malformed(path, "it has no tensor '", parameter.name, "'");
  const auto& [name, tensor] = *found;
  if (tensor.shape != parameter.shape) {
    return Malformed(path, "'", name, "' is ", absl::StrJoin(tensor.shape, "x"),
                     ", but config.json makes it ", absl::StrJoin(parameter.shape, "x"));
  }
  for (const auto& [type_name, type] :
       {std::pair("F32", DataType::kF32), {"F16", DataType::kF16}, {"BF16", DataType::kBF16}}) {
    if (tensor.type != type_name) continue;
    const uint64_t bytes = parameter.count() * sluice::SizeOf(type);
    if (tensor.bytes == bytes) return std::pair(type, tensor.offset);
    return Malformed(path, "'", name, "' has ", tensor.bytes, " bytes, and needs ", bytes);
  }
  return Malformed(path, "'", name, "' is ", tensor.type, ", and not F32, F16 or BF16");
}

}  // namespace

template <typename T>
absl::StatusOr<Weights<T>> Weights<T>::Load(const std::string& path, const Config& config,
                                            const sluice::Module& kernels, sluice::Allocator& pool,
                                            sluice::Allocator& scratch, sluice::Stream& stream) {
  SLUICE_ASSIGN_OR_RETURN(const TensorIndex index, ReadTensorIndex(path));
  const std::string extra_layer = absl::StrCat("h.", config.layers, ".");
  for (const auto& [name, tensor] : index) {
    if (!absl::StartsWith(absl::StripPrefix(name, "transformer."), extra_layer)) continue;
    return Malformed(path, "it has '", name, "', but config.json's n_layer is ", config.layers);
  }
  SLUICE_ASSIGN_OR_RETURN(
      const auto transpose,
      kernels.GetKernel(absl::StrCat("Transpose_", sluice::DataTypeOf<T>()), Transpose<T>));
  Weights weights;
  for (const Parameter& parameter : ListParameters(config)) {
    SLUICE_ASSIGN_OR_RETURN(const auto place, Locate(parameter, index, path));
    const auto [type, offset] = place;
    const int64_t count = parameter.count();
    SLUICE_ASSIGN_OR_RETURN(const auto stored,
                            scratch.Allocate<std::byte>(count * sluice::SizeOf(type), stream));
    SLUICE_RETURN_IF_ERROR(stream.CopyFromFile(path, offset, stored));

    // An importer finds it by its tag.
    SLUICE_ASSIGN_OR_RETURN(
        auto buffer, pool.Allocate<T>(count + parameter.padding, stream, {.tag = parameter.name}));
    SLUICE_RETURN_IF_ERROR(stream.Fill(*buffer.Slice(count, parameter.padding), T(0)));
    const int64_t rows = parameter.is_transposed ? parameter.shape[0] : 1;
    SLUICE_RETURN_IF_ERROR(stream.Launch(transpose, sluice::LaunchConfig::ForElements(count),
                                         stored, type, buffer, rows, count / rows));
    weights.views_[parameter.name] = weights.loaded_.emplace_back(std::move(buffer));
  }
  SLUICE_RETURN_IF_ERROR(stream.Synchronize());
  SLUICE_RETURN_IF_ERROR(scratch.Trim());
  return weights;
}

template <typename T>
absl::StatusOr<Weights<T>> Weights<T>::Import(absl::string_view ticket, const Config& config,
                                              sluice::MemoryPool& pool, sluice::Stream& stream) {
  Weights weights;
  SLUICE_ASSIGN_OR_RETURN(weights.imported_, sluice::SharedMemory::Import(ticket, pool, stream));
  const std::vector<Parameter> parameters = ListParameters(config);
  for (const Parameter& parameter : parameters) {
    const auto view = weights.imported_.template Find<const T>(parameter.name);
    if (weights.imported_.blocks().size() != parameters.size() || !view.ok() ||
        static_cast<int64_t>(view->size()) != parameter.count() + parameter.padding) {
      return absl::InvalidArgumentError("the ticket's weights are of another model or type");
    }
    weights.views_[parameter.name] = *view;
  }
  return weights;
}

template class Weights<float>;
template class Weights<sluice::BFloat16>;

}  // namespace server
