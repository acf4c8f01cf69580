// The host twins of the kernels in backend/transfer_kernels.cu.

#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "stream_executor/cuda/backend/transfer_arguments.h"
#include "stream_executor/launch_config.h"

namespace sluice::cuda::fake {

inline void FillTwin(FillArguments fill) {
  const auto* const run = reinterpret_cast<const uint8_t*>(fill.words);
  const uint64_t run_bytes = fill.period * sizeof(TransferWord);
  const uint64_t lead = -reinterpret_cast<uintptr_t>(fill.destination) % sizeof(TransferWord);
  uint64_t phase = (run_bytes - lead) % run_bytes;
  for (uint64_t done = 0; done < fill.bytes; phase = 0) {
    const uint64_t bytes = std::min(run_bytes - phase, fill.bytes - done);
    std::memcpy(fill.destination + done, run + phase, bytes);
    done += bytes;
  }
}

template <uint32_t kCapacity>
void CopyTwin(const LaunchConfig& config, CopyArguments<kCapacity> batch) {
  for (uint32_t i = 0; i < config.grid.y; ++i) {
    std::memcpy(batch.destinations[i], batch.sources[i], batch.bytes[i]);
  }
}

}  // namespace sluice::cuda::fake
