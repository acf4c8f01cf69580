#pragma once

#include <memory>

#include "stream_executor/backend.h"
#include "stream_executor/host/memory_budget.h"

namespace sluice::host {

// A pool that holds only the blocks in use. A freed block is refunded to `budget` at once, since a
// GPU's pool could reuse it, and its memory goes away when the stream reaches the free.
std::unique_ptr<MemoryPoolBackend> NewMemoryPool(MemoryBudget& budget);

}  // namespace sluice::host
