// GPT-2 on a device: its weights, its cache of keys and values, and the step that uses them.

#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common_runtime/runtime/device.h"
#include "examples/server/config.h"
#include "examples/server/kernels.h"
#include "stream_executor/data_type.h"

namespace server {

struct ModelOptions {
  // It has config.json and model.safetensors.
  std::string folder;
  // f32 or bf16, whatever the file has.
  sluice::DataType type = sluice::DataType::kF32;
  // From another process's Share, whose weights this one then uses.
  std::string ticket;
};

// It is for one thread at a time, and must not outlive its device.
class Model {
 public:
  // A step is padded to its bucket's size with default Rows, which write the cache's first entry.
  static constexpr int32_t kReservedEntries = 1;

  static absl::StatusOr<std::unique_ptr<Model>> Load(sluice::Device& device,
                                                     const ModelOptions& options);
  virtual ~Model() = default;

  virtual const Config& config() const = 0;

  // Takes all the memory for steps of up to `rows` rows, from 1 to kMaxRows, on the cache's first
  // `entries` entries, each of which is for one token. Later entries are lost, even if it fails.
  virtual absl::Status Reserve(int64_t rows, int64_t entries) = 0;

  // Runs at least one row, within what is reserved, and returns a token for each draw.
  // There are at most kMaxSequences draws, and no more than rows.
  virtual absl::StatusOr<std::vector<int32_t>> Step(absl::Span<const Row> rows,
                                                    absl::Span<const Draw> draws) = 0;

  // Gives the device's memory back, and empties the cache. The graphs serve again after Wake.
  // FailedPrecondition, with nothing changed, while two processes share the weights.
  virtual absl::Status Sleep() = 0;
  virtual absl::Status Wake() = 0;

  // Returns a ticket for the weights, which is good while this model lives and is awake.
  virtual absl::StatusOr<std::string> Share() = 0;

  // What the weights, the cache and the graphs hold of the device.
  virtual uint64_t held_bytes() const = 0;
};

}  // namespace server
