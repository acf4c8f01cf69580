#pragma once

#include <cstdint>
#include <memory>

#include "common_runtime/allocator/memory_pool.h"
#include "common_runtime/interop/tensors/tensor_exchange.h"

namespace sluice::tensors {

// Names a NamedPool. Zero is the default pool.
using NamedPoolId = uint64_t;

// The pages that tensors and graphs' pools are made of: the default pool's, or those of one of
// Python's sluice.torch.Pool, which can sleep.
struct NamedPool {
  NamedPoolId id = 0;
  std::shared_ptr<MemoryPool> pages;
  TensorOffers offers;
  // Its creator, its tensors and its private pools.
  int64_t holders = 1;
};

}  // namespace sluice::tensors
