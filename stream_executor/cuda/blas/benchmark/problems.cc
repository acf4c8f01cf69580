#include "stream_executor/cuda/blas/benchmark/problems.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <iterator>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "stream_executor/blas_options.h"
#include "stream_executor/data_type.h"

namespace sluice::cuda {
namespace {

struct Types {
  DataType input;
  DataType output;
  Precision precision;
  // In a random draw.
  int weight;
};

constexpr Types kTypes[] = {{DataType::kBF16, DataType::kBF16, Precision::kFull, 8},
                            {DataType::kF16, DataType::kF16, Precision::kFull, 2},
                            {DataType::kBF16, DataType::kF32, Precision::kFull, 2},
                            {DataType::kF32, DataType::kF32, Precision::kTensorFloat32, 4},
                            {DataType::kI8, DataType::kI32, Precision::kFull, 3},
                            {DataType::kF32, DataType::kF32, Precision::kFull, 1},
                            {DataType::kF64, DataType::kF64, Precision::kFull, 1},
                            {DataType::kC64, DataType::kC64, Precision::kFull, 1}};

Problem With(const Types& types, Problem problem) {
  problem.input = types.input;
  problem.output = types.output;
  problem.precision = types.precision;
  return problem;
}

// Small enough to time quickly, in the slowest types too.
bool IsModest(const Problem& p) {
  const bool has_tensor_cores = SizeOf(p.input) <= 2 || p.precision == Precision::kTensorFloat32;
  return p.batch * p.m * p.n * p.k <= (has_tensor_cores ? int64_t{1} << 36 : int64_t{1} << 33) &&
         p.batch * std::max({p.m * p.k * SizeOf(p.input), p.k * p.n * SizeOf(p.input),
                             p.m * p.n * SizeOf(p.output)}) <=
             kLargestOperandBytes / 2;
}

// A linear layer, whose matrices are row-major as in PyTorch.
struct Layer {
  int64_t tokens;
  int64_t inputs;
  int64_t outputs;
};

// y = x * transpose(w), dx = dy * w, and dw = transpose(dy) * x.
std::vector<Problem> ProductsOf(const std::vector<Layer>& layers) {
  std::vector<Problem> problems;
  for (const auto& [tokens, inputs, outputs] : layers) {
    problems.push_back({outputs, tokens, inputs, true, false});
    problems.push_back({inputs, tokens, outputs, false, false});
    problems.push_back({inputs, outputs, tokens, false, true});
  }
  return problems;
}

// Between 2^least and 2^most, with an even spread of logarithms.
int64_t RandomSize(std::mt19937& random, double least, double most) {
  return static_cast<int64_t>(
      std::pow(2, std::uniform_real_distribution<double>(least, most)(random)));
}

}  // namespace

std::string Problem::Name() const {
  std::string name = precision == Precision::kTensorFloat32 ? "tf32" : absl::StrCat(input);
  if (output != input) absl::StrAppend(&name, ">", output);
  absl::StrAppend(&name, transpose_a ? " T" : " N", transpose_b ? "T " : "N ", m, "x", n, "x", k);
  if (batch > 1) absl::StrAppend(&name, " *", batch);
  if (beta != 0) name += " +c";
  if (precision == Precision::kNarrowSums) name += " narrow";
  return name;
}

std::vector<Problem> AlignedProblems() {
  return {{64, 64, 64},        {4096, 1, 4096},   {4096, 8, 4096},   {4096, 32, 4096},
          {11008, 16, 4096},   {4096, 16, 11008}, {4096, 64, 14336}, {14336, 128, 4096},
          {6144, 256, 4096},   {768, 512, 3072},  {2304, 1024, 768}, {3072, 4096, 768},
          {1024, 1024, 16384}, {1000, 333, 2048}, {256, 256, 65536}, {4096, 4096, 4096},
          {8192, 8192, 8192}};
}

std::vector<Problem> MisalignedProblems() {
  return {{50257, 512, 768},  {50257, 4096, 768}, {30522, 2048, 768}, {32001, 1024, 4096},
          {4096, 4096, 4095}, {2047, 2047, 2047}, {1001, 256, 2048}};
}

std::vector<Problem> LayerProblems() {
  return ProductsOf({{2048, 768, 50257},   // GPT-2's vocabulary
                     {4096, 768, 30522},   // BERT's
                     {1024, 4096, 32001},  // Llama's, with a padding token
                     {1792, 1280, 51866},  // Whisper large-v3's
                     {1024, 768, 250002},  // XLM-R's
                     {4096, 1024, 2730},   // A SwiGLU of 8/3 times the width, in
                     {4096, 2730, 1024},   // and out
                     {256, 2048, 1001},    // ImageNet's classes, with a background
                     {8192, 588, 1024}});  // ViT-L/14's patches
}

std::vector<Problem> HeldOutLayerProblems() {
  return ProductsOf({{3072, 1024, 50265},   // RoBERTa's vocabulary
                     {2560, 1024, 28996},   // Cased BERT's
                     {1536, 768, 119547},   // Multilingual BERT's
                     {1024, 1024, 256206},  // NLLB's
                     {2048, 512, 58101},    // Marian's
                     {512, 1024, 21843},    // ImageNet-21k's classes
                     {2048, 2048, 5461},    // A SwiGLU of 8/3 times the width, in
                     {2048, 10922, 4096},   // A wider one, out
                     {4096, 1280, 3420}});  // Qwen2.5-VL's vision MLP
}

std::vector<Problem> OtherProblems() {
  // Decoding, odd cubes, attention over 197 patches, and a sum of products.
  std::vector<Problem> problems = {
      {50257, 1, 768},
      {50257, 16, 768},
      {50257, 77, 1024},
      {33, 33, 33},
      {257, 255, 129},
      {2047, 2047, 2047},
      {4096, 4096, 4095},
      {50257, 2048, 768, false, false},
      {.m = 197, .n = 197, .k = 64, .batch = 384},
      {.m = 64, .n = 197, .k = 197, .transpose_a = false, .batch = 384},
      {.m = 30522, .n = 1000, .k = 1024, .beta = 1}};
  for (const Types& types : kTypes) {
    for (const Problem& problem : std::vector<Problem>{{2048, 2048, 2048, false, false},
                                                       {512, 24, 4096},
                                                       {2044, 2044, 2044, false, true},
                                                       {3001, 1001, 1004, true, true}}) {
      problems.push_back(With(types, problem));
    }
  }
  return problems;
}

Problem RandomProblem(std::mt19937& random) {
  std::vector<int> weights;
  for (const Types& types : kTypes) weights.push_back(types.weight);
  const Types& types =
      kTypes[std::discrete_distribution<int>(weights.begin(), weights.end())(random)];
  auto dimension = [&] {
    constexpr int64_t kUnits[] = {1, 1, 2, 4, 16, 16, 64, 64};
    const int64_t unit = kUnits[random() % std::size(kUnits)];
    const int64_t size = RandomSize(random, 3, 16);
    return random() % 32 == 0 ? 1 + size % 8 : (size + unit - 1) / unit * unit;
  };
  while (true) {
    Problem problem =
        With(types, {dimension(), dimension(), dimension(), random() % 2 == 0, random() % 3 == 0});
    if (random() % 6 == 0) problem.batch = int64_t{2} << random() % 8;
    if (random() % 6 == 0) problem.beta = 1;
    if (IsModest(problem)) return problem;
  }
}

Problem RandomLayerProblem(std::mt19937& random) {
  constexpr int64_t kMostTerms = int64_t{1} << 38;
  while (true) {
    const int64_t width = RandomSize(random, 2, 6) * 64;
    const int64_t awkward = RandomSize(random, 8, 18) / 8 * 8 + 1 + static_cast<int>(random() % 7);
    Layer layer{RandomSize(random, 0, 8) * 64, width, awkward};
    if (random() % 3 == 0) std::swap(layer.inputs, layer.outputs);
    if (random() % 8 == 0) layer.tokens -= static_cast<int>(random() % 32);
    if (layer.tokens * width * awkward <= kMostTerms &&
        std::max(layer.tokens, width) * awkward * 2 <= kLargestOperandBytes) {
      return ProductsOf({layer})[random() % 3];
    }
  }
}

}  // namespace sluice::cuda
