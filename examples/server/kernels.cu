// The GPU's versions of the kernels that kernels.h declares.

#include <cmath>
#include <cstdint>

#include "examples/server/kernels.h"
#include "stream_executor/float16.h"
#include "stream_executor/portable_kernel.h"

namespace server {
namespace {

// Its alignment makes a copy 16 bytes at a time.
template <typename T>
struct alignas(16) Pack {
  __device__ static Pack Load(const T* from) { return *reinterpret_cast<const Pack*>(from); }
  __device__ void Store(T* to) const { *reinterpret_cast<Pack*>(to) = *this; }
  __device__ float operator[](int i) const { return static_cast<float>(elements[i]); }

  T elements[kPack];
};

template <typename T>
__device__ float Dot(const Pack<T>& a, const Pack<T>& b) {
  float sum = 0;
  for (int i = 0; i < kPack; ++i) sum += a[i] * b[i];
  return sum;
}

struct Sum {
  __device__ float operator()(float a, float b) const { return a + b; }
};
struct Max {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

// Combines the values of each group of `lanes` neighbours in a warp. Each of them gets the result.
template <typename Combine>
__device__ float OverLanes(Combine combine, float value, int lanes = kWarp) {
  for (int distance = lanes / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(~0U, value, distance));
  }
  return value;
}

// The same for the whole block. Combining with `nothing` changes no value.
template <typename Combine>
__device__ float OverBlock(Combine combine, float value, float nothing) {
  __shared__ float of_warp[kWarp];
  const int lane = threadIdx.x % kWarp;
  value = OverLanes(combine, value);
  __syncthreads();
  if (lane == 0) of_warp[threadIdx.x / kWarp] = value;
  __syncthreads();
  return OverLanes(combine, lane < blockDim.x / kWarp ? of_warp[lane] : nothing);
}

}  // namespace

template <typename T>
SLUICE_DEVICE_FUNCTION void AddAndNormalize(float* x, const T* delta, const T* gain, const T* bias,
                                            T* out, int64_t /*rows*/, int64_t width,
                                            float epsilon) {
  // A thread past the end of the row repeats the first pack, and counts for nothing.
  const bool is_inside = threadIdx.x * kPack < width;
  const int column = is_inside ? threadIdx.x * kPack : 0;
  const int64_t at = blockIdx.x * width + column;
  const auto gains = Pack<T>::Load(gain + column);
  const auto biases = Pack<T>::Load(bias + column);
  AwaitInputs();

  auto values = Pack<float>::Load(x + at);
  const auto deltas = delta != nullptr ? Pack<T>::Load(delta + at) : Pack<T>{};
  float sum = 0;
  for (int i = 0; i < kPack; ++i) sum += values.elements[i] += deltas[i];
  const float mean = OverBlock(Sum(), is_inside ? sum : 0, 0) / width;
  float squares = 0;
  for (int i = 0; i < kPack; ++i) squares += (values[i] - mean) * (values[i] - mean);
  const float scale = rsqrtf(OverBlock(Sum(), is_inside ? squares : 0, 0) / width + epsilon);
  if (!is_inside) return;

  Pack<T> result;
  for (int i = 0; i < kPack; ++i) {
    result.elements[i] = T((values[i] - mean) * scale * gains[i] + biases[i]);
  }
  values.Store(x + at);
  result.Store(out + at);
}

template <typename T>
SLUICE_DEVICE_FUNCTION void Project(const T* in, const T* weight, const T* bias, T* out,
                                    int64_t /*rows*/, int64_t inputs, int64_t outputs,
                                    bool has_gelu) {
  const int64_t output = (blockIdx.x * blockDim.x + threadIdx.x) / kWarp;
  const int lane = threadIdx.x % kWarp;
  if (output >= outputs) return;
  // The weights are nearly all of the traffic, and travel while the earlier kernels still run.
  weight += output * inputs;
  for (int i = lane * kPack; i < inputs; i += kWarp * kPack) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(weight + i));
  }
  const auto offset = static_cast<float>(bias[output]);
  AwaitInputs();

  in += blockIdx.y * inputs;
  float sum = 0;
#pragma unroll 3
  for (int i = lane * kPack; i < inputs; i += kWarp * kPack) {
    sum += Dot(Pack<T>::Load(in + i), Pack<T>::Load(weight + i));
  }
  sum = OverLanes(Sum(), sum) + offset;
  if (lane == 0) out[blockIdx.y * outputs + output] = T(has_gelu ? Gelu(sum) : sum);
}

// The threads form groups, in which each has one pack of the head. Each group takes its share of
// the positions, and keeps a running softmax of them. Then the block combines the groups.
template <typename T>
SLUICE_DEVICE_FUNCTION void Attend(const Batch* batch, const T* qkv, T* cache, T* out,
                                   int64_t /*rows*/, AttentionShape shape) {
  int lanes = 1;
  while (lanes * kPack < shape.head_width) lanes *= 2;
  const int groups = blockDim.x / lanes;
  const int group = threadIdx.x / lanes;
  const int lane = threadIdx.x % lanes;
  const bool is_inside = lane * kPack < shape.head_width;
  const int64_t width = shape.heads * shape.head_width;
  const int head = blockIdx.x * shape.head_width;
  const int column = head + (is_inside ? lane * kPack : 0);
  AwaitInputs();

  const Row row = batch->rows[blockIdx.y];
  qkv += blockIdx.y * 3 * width + column;
  cache += row.first_entry * shape.entry_size + shape.layer_offset + column;
  const auto query = Pack<T>::Load(qkv);
  const float scale = is_inside ? rsqrtf(shape.head_width) : 0;
  float top = -INFINITY;
  float total = 0;
  Pack<float> sums{};
  constexpr int kInFlight = 4;
  for (int base = 0; base <= row.position; base += kInFlight * groups) {
    Pack<T> keys[kInFlight];
    Pack<T> values[kInFlight];
#pragma unroll
    for (int j = 0; j < kInFlight; ++j) {
      // Other blocks are still writing this step's entries, so those come from `qkv`.
      const int p = min(base + j * groups + group, row.position);
      const T* key = p < row.cached ? cache + p * shape.entry_size
                                    : qkv + width - (row.position - p) * 3 * width;
      keys[j] = Pack<T>::Load(key);
      values[j] = Pack<T>::Load(key + width);
    }
#pragma unroll
    for (int j = 0; j < kInFlight; ++j) {
      const int p = base + j * groups + group;
      const float score = OverLanes(Sum(), scale * Dot(query, keys[j]), lanes);
      if (p > row.position) continue;
      if (p == row.position && is_inside) {
        keys[j].Store(cache + p * shape.entry_size);
        values[j].Store(cache + p * shape.entry_size + width);
      }
      const float new_top = fmaxf(top, score);
      const float decay = expf(top - new_top);
      const float share = expf(score - new_top);
      top = new_top;
      total = total * decay + share;
      for (int i = 0; i < kPack; ++i) sums.elements[i] = sums[i] * decay + share * values[j][i];
    }
  }

  extern __shared__ float partial_sums[];
  const float decay = expf(top - OverBlock(Max(), top, -INFINITY));
  for (int i = 0; i < kPack; ++i) partial_sums[threadIdx.x * kPack + i] = sums[i] * decay;
  total = OverBlock(Sum(), lane == 0 ? total * decay : 0, 0);
  for (int i = threadIdx.x; i < shape.head_width; i += blockDim.x) {
    float sum = 0;
    for (int g = 0; g < groups; ++g) sum += partial_sums[g * lanes * kPack + i];
    out[blockIdx.y * width + head + i] = T(sum / total);
  }
}

SLUICE_KERNEL void Sample(const Batch* batch, const float* logits, int32_t* tokens,
                          int64_t /*draws*/, int64_t vocabulary, int64_t stride) {
  AwaitInputs();
  const Draw draw = batch->draws[blockIdx.x];
  float best = -INFINITY;
  int best_token = 0;
  for (int first = threadIdx.x * kPack; first < vocabulary; first += blockDim.x * kPack) {
    const auto pack = Pack<float>::Load(logits + blockIdx.x * stride + first);
#pragma unroll
    for (int i = 0; i < kPack; ++i) {
      const float score = Score(pack[i], first + i, draw);
      if (score > best && first + i < vocabulary) {
        best = score;
        best_token = first + i;
      }
    }
  }
  // A float holds any token exactly, and the greatest negated token is the first.
  const bool is_best = best == OverBlock(Max(), best, -INFINITY);
  const float negated = OverBlock(Max(), is_best ? -best_token : -INFINITY, -INFINITY);
  if (threadIdx.x == 0) tokens[blockIdx.x] = static_cast<int32_t>(-negated);
}

// An instance's name ends as its sluice::DataType prints.
#define SERVER_KERNEL(Name, count)                        \
  SLUICE_KERNEL_INSTANCE(Name##_f32, count, Name<float>); \
  SLUICE_KERNEL_INSTANCE(Name##_bf16, count, Name<sluice::BFloat16>)

SERVER_KERNEL(Transpose, 5);
SERVER_KERNEL(Embed, 6);
SERVER_KERNEL(Gather, 5);
SERVER_KERNEL(AddAndNormalize, 8);
SERVER_KERNEL(Project, 8);
SERVER_KERNEL(Attend, 6);

}  // namespace server
