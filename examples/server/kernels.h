// The model's kernels. T is the type of the weights, the cache and most activations: float or
// BFloat16. Sums and the residual stream are always float.
//
// The portable kernels are defined here. The others need the threads of a block to work together,
// so kernels.cu defines them for a GPU, and host_kernels.h for the Host platform.

#pragma once

#include <cmath>
#include <cstdint>

#include "stream_executor/data_type.h"
#include "stream_executor/dependent_launch.h"
#include "stream_executor/float16.h"
#include "stream_executor/portable_kernel.h"

namespace server {

// The limits of one step.
inline constexpr int kMaxSequences = 64;
inline constexpr int kMaxRows = 512;

// A thread loads this many elements at once, so every width is a multiple of it.
inline constexpr int kPack = 8;
inline constexpr int kWarp = 32;
inline constexpr int kMaxWidth = 1024 * kPack;
inline constexpr int kMaxHeadWidth = kWarp * kPack;

// One token to run through the model. A sequence's rows in one step are consecutive.
struct Row {
  int32_t token = 0;
  int32_t position = 0;
  // How many of its sequence's tokens the cache had before this step.
  int32_t cached = 0;
  // The cache's entry for its sequence's first token. The others follow.
  int32_t first_entry = 0;
};

// Asks for the token that follows a row. A temperature of zero takes the likeliest.
struct Draw {
  int32_t row = 0;
  float temperature = 0;
  uint64_t seed = 0;
};

// All that differs between two launches of one graph.
struct Batch {
  Row rows[kMaxRows];
  Draw draws[kMaxSequences];
};

// A cache entry is one token's key and value for each layer in turn.
struct AttentionShape {
  int32_t heads;
  int32_t head_width;
  int64_t entry_size;
  int64_t layer_offset;
};

// Every kernel of a step starts with this, so that it is on the device before its inputs are.
SLUICE_DEVICE_FUNCTION void AwaitInputs() {
  sluice::LetDependentsStart();
  sluice::WaitForPredecessor();
}

// GPT-2's activation, which is also that of sluice::Activation::kGelu.
SLUICE_DEVICE_FUNCTION float Gelu(float x) {
  return 0.5F * x * (1 + tanhf(0.7978845608F * (x + 0.044715F * x * x * x)));
}

// Adds Gumbel noise to a logit. The token with the highest score is then a fair sample of the
// softmax, which needs no sum and no sort.
SLUICE_DEVICE_FUNCTION float Score(float logit, int32_t token, const Draw& draw) {
  if (draw.temperature == 0) return logit;
  uint64_t bits = draw.seed + token * 0x9e3779b97f4a7c15;  // SplitMix64.
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  const float uniform = (static_cast<float>(bits >> 41) + 0.5F) * 0x1p-23F;
  return logit - draw.temperature * logf(-logf(uniform));
}

// Converts a matrix of f32, f16 or bf16 to T, and transposes it. One row keeps its order.
template <typename T>
SLUICE_DEVICE_FUNCTION void Transpose(const void* from, sluice::DataType type, T* to, int64_t rows,
                                      int64_t columns) {
  for (const int64_t i : sluice::GridStride(rows * columns)) {
    const int64_t source = i % rows * columns + i / rows;
    if (type == sluice::DataType::kF16) {
      to[i] = T(static_cast<float>(static_cast<const sluice::Half*>(from)[source]));
    } else if (type == sluice::DataType::kBF16) {
      to[i] = T(static_cast<float>(static_cast<const sluice::BFloat16*>(from)[source]));
    } else {
      to[i] = T(static_cast<const float*>(from)[source]);
    }
  }
}

// Starts each row of `x` as the sum of its token's embedding and its position's.
template <typename T>
SLUICE_DEVICE_FUNCTION void Embed(const Batch* batch, const T* tokens, const T* positions, float* x,
                                  int64_t rows, int64_t width) {
  AwaitInputs();
  for (const int64_t i : sluice::GridStride(rows * width)) {
    const Row& row = batch->rows[i / width];
    x[i] = static_cast<float>(tokens[row.token * width + i % width]) +
           static_cast<float>(positions[row.position * width + i % width]);
  }
}

// Copies each draw's row.
template <typename T>
SLUICE_DEVICE_FUNCTION void Gather(const Batch* batch, const T* from, T* to, int64_t draws,
                                   int64_t width) {
  AwaitInputs();
  for (const int64_t i : sluice::GridStride(draws * width)) {
    to[i] = from[batch->draws[i / width].row * width + i % width];
  }
}

// Adds `delta`, unless it is null, to `x`, and gives the layer normalisation of the sum. It takes
// a block for each row, of whole warps, with a thread for each pack.
template <typename T>
SLUICE_DEVICE_FUNCTION void AddAndNormalize(float* x, const T* delta, const T* gain, const T* bias,
                                            T* out, int64_t rows, int64_t width, float epsilon);

// A linear layer for a few rows, whose `weight` has a row for each output. It takes a warp for each
// output along the grid's x, and a row along its y.
template <typename T>
SLUICE_DEVICE_FUNCTION void Project(const T* in, const T* weight, const T* bias, T* out,
                                    int64_t rows, int64_t inputs, int64_t outputs, bool has_gelu);

// Causal attention, which also adds each row's key and value to the cache. A row of `qkv` is the
// query, the key and the value. It takes a head along the grid's x and a row along its y, whole
// warps, and a pack of floats of shared memory for each thread.
template <typename T>
SLUICE_DEVICE_FUNCTION void Attend(const Batch* batch, const T* qkv, T* cache, T* out, int64_t rows,
                                   AttentionShape shape);

// Gives each draw the first token with the highest Score. The rows of `logits` are `stride` apart,
// which is whole packs. It takes a block of whole warps for each draw.
SLUICE_KERNEL void Sample(const Batch* batch, const float* logits, int32_t* tokens, int64_t draws,
                          int64_t vocabulary, int64_t stride);

}  // namespace server
