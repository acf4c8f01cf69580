// The Host platform's versions of the kernels that kernels.h only declares. Each is called once for
// a whole launch.

#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <vector>

#include "examples/server/kernels.h"

namespace server {

// It keeps a sum for each element of a pack, which lets the compiler use vector instructions.
template <typename T>
float Dot(const T* a, const T* b, int64_t count) {
  float sums[kPack] = {};
  for (int64_t i = 0; i < count; i += kPack) {
    for (int j = 0; j < kPack; ++j) {
      sums[j] += static_cast<float>(a[i + j]) * static_cast<float>(b[i + j]);
    }
  }
  return std::accumulate(sums, sums + kPack, 0.0F);
}

template <typename T>
void AddAndNormalize(float* x, const T* delta, const T* gain, const T* bias, T* out, int64_t rows,
                     int64_t width, float epsilon) {
  for (int64_t i = 0; delta != nullptr && i < rows * width; ++i) {
    x[i] += static_cast<float>(delta[i]);
  }
  for (int64_t row = 0; row < rows; ++row, x += width, out += width) {
    const float mean = std::accumulate(x, x + width, 0.0F) / static_cast<float>(width);
    float squares = 0;
    for (int64_t i = 0; i < width; ++i) squares += (x[i] - mean) * (x[i] - mean);
    const float scale = 1 / std::sqrt(squares / static_cast<float>(width) + epsilon);
    for (int64_t i = 0; i < width; ++i) {
      out[i] = T((x[i] - mean) * scale * static_cast<float>(gain[i]) + static_cast<float>(bias[i]));
    }
  }
}

template <typename T>
void Project(const T* in, const T* weight, const T* bias, T* out, int64_t rows, int64_t inputs,
             int64_t outputs, bool has_gelu) {
  for (int64_t i = 0; i < outputs; ++i) {
    for (int64_t row = 0; row < rows; ++row) {
      const float sum =
          Dot(in + row * inputs, weight + i * inputs, inputs) + static_cast<float>(bias[i]);
      out[row * outputs + i] = T(has_gelu ? Gelu(sum) : sum);
    }
  }
}

template <typename T>
void Attend(const Batch* batch, const T* qkv, T* cache, T* out, int64_t rows,
            AttentionShape shape) {
  const int64_t width = shape.heads * shape.head_width;
  const float scale = 1 / std::sqrt(static_cast<float>(shape.head_width));
  for (int64_t r = 0; r < rows; ++r, qkv += 3 * width, out += width) {
    const Row& row = batch->rows[r];
    const auto entry = [&](int64_t position) {
      return cache + (row.first_entry + position) * shape.entry_size + shape.layer_offset;
    };
    std::copy_n(qkv + width, 2 * width, entry(row.position));
    std::vector<float> scores(row.position + 1);
    for (int64_t head = 0; head < width; head += shape.head_width) {
      for (int p = 0; p <= row.position; ++p) {
        scores[p] = scale * Dot(qkv + head, entry(p) + head, shape.head_width);
      }
      const float top = *std::max_element(scores.begin(), scores.end());
      float total = 0;
      float sums[kMaxHeadWidth] = {};
      for (int p = 0; p <= row.position; ++p) {
        const float share = std::exp(scores[p] - top);
        const T* value = entry(p) + width + head;
        total += share;
        for (int i = 0; i < shape.head_width; ++i) sums[i] += share * static_cast<float>(value[i]);
      }
      for (int i = 0; i < shape.head_width; ++i) out[head + i] = T(sums[i] / total);
    }
  }
}

inline void Sample(const Batch* batch, const float* logits, int32_t* tokens, int64_t draws,
                   int64_t vocabulary, int64_t stride) {
  for (int64_t i = 0; i < draws; ++i) {
    float best = -INFINITY;
    tokens[i] = 0;
    for (int32_t token = 0; token < vocabulary; ++token) {
      const float score = Score(logits[i * stride + token], token, batch->draws[i]);
      if (score > best) {
        best = score;
        tokens[i] = token;
      }
    }
  }
}

}  // namespace server
