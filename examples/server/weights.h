// GPT-2's parameters on a device, from a file or from another process.

#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "common_runtime/allocator/memory_pool.h"
#include "common_runtime/sharing/shared_memory.h"
#include "examples/server/config.h"
#include "stream_executor/allocator.h"
#include "stream_executor/buffer.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/module.h"
#include "stream_executor/stream.h"

namespace server {

// T is float or BFloat16. A linear layer's matrix has a row for each output.
template <typename T>
class Weights {
 public:
  // Reads a safetensors file into `pool`, converting each tensor in memory from `scratch`. The
  // weights are there when it returns.
  static absl::StatusOr<Weights> Load(const std::string& path, const Config& config,
                                      const sluice::Module& kernels, sluice::Allocator& pool,
                                      sluice::Allocator& scratch, sluice::Stream& stream);

  // Maps those that another process has loaded and shared. They take no more of the device.
  static absl::StatusOr<Weights> Import(absl::string_view ticket, const Config& config,
                                        sluice::MemoryPool& pool, sluice::Stream& stream);

  // Takes one of GPT-2's names, such as "h.0.ln_1.bias".
  sluice::DeviceMemory<const T> operator[](absl::string_view name) const { return views_.at(name); }

 private:
  absl::flat_hash_map<std::string, sluice::DeviceMemory<const T>> views_;
  // One of these two has the memory.
  std::vector<sluice::Buffer<T>> loaded_;
  sluice::SharedMemory imported_;
};

}  // namespace server
