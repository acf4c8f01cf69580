// Arithmetic on the engine's counters.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "common_runtime/interop/tensors/engine.h"
#include "stream_executor/base/free_ranges.h"

namespace sluice::tensors {

// Indices into Counters.
inline constexpr size_t kTotal = 0;
inline size_t PartFor(internal::SizeClass size_class) { return 1 + size_class; }

inline void Increase(Counter& counter, uint64_t amount) {
  counter.added += static_cast<int64_t>(amount);
  counter.current += static_cast<int64_t>(amount);
  counter.peak = std::max(counter.peak, counter.current);
}

inline void Decrease(Counter& counter, uint64_t amount) {
  counter.removed += static_cast<int64_t>(amount);
  counter.current -= static_cast<int64_t>(amount);
}

inline void Increase(Counters& counters, internal::SizeClass size_class, uint64_t amount) {
  Increase(counters[kTotal], amount);
  Increase(counters[PartFor(size_class)], amount);
}

inline void Decrease(Counters& counters, internal::SizeClass size_class, uint64_t amount) {
  Decrease(counters[kTotal], amount);
  Decrease(counters[PartFor(size_class)], amount);
}

// One of those two.
using CounterChange = void (*)(Counters&, internal::SizeClass, uint64_t);

inline uint64_t CurrentTotal(const Counters& counters) { return counters[kTotal].current; }

template <typename Visit>
void ForEachCounter(Statistics& statistics, Visit visit) {
  for (Counters* counters : {&statistics.allocated, &statistics.allocated_bytes, &statistics.active,
                             &statistics.active_bytes, &statistics.requested_bytes,
                             &statistics.reserved_bytes, &statistics.plain_segments}) {
    for (Counter& counter : *counters) visit(counter);
  }
  for (auto& [pool, counters] : statistics.reserved_bytes_by_pool) {
    for (Counter& counter : counters) visit(counter);
  }
}

}  // namespace sluice::tensors
