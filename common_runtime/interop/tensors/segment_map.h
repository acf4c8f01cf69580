// A device's memory as PyTorch's tools picture it: segments, each of one pool, stream and size
// class.
//
// The paged allocator has no such thing, since its memory goes wherever it is needed. So this map
// labels each range of addresses by its last tensor, and a segment is a run with one label. A
// stitched tensor's memory is shown at its own address and not at home, so every tensor lies in a
// segment and no byte counts twice. Each change is an event, from which PyTorch's viewer can
// rebuild any earlier state.
#pragma once

#include <cstdint>
#include <tuple>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "common_runtime/interop/tensors/counters.h"
#include "common_runtime/interop/tensors/engine.h"
#include "common_runtime/interop/tensors/named_pool.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/free_ranges.h"

namespace sluice::tensors {

// All fields but the last are those of Segment.
struct Label {
  friend bool operator==(const Label& a, const Label& b) {
    return std::tie(a.pool, a.stream, a.size_class, a.plain_number, a.named_pool) ==
           std::tie(b.pool, b.stream, b.size_class, b.plain_number, b.named_pool);
  }

  PoolId pool;
  NativeStream stream = nullptr;
  internal::SizeClass size_class = internal::kLarge;
  uint32_t plain_number = 0;
  NamedPoolId named_pool = 0;
};

// Not thread-safe.
class SegmentMap {
 public:
  using Range = internal::AddressRange;

  // It keeps the figures of reserved memory in `statistics`.
  SegmentMap(int device, Framework& framework, Statistics& statistics)
      : device_(device), framework_(framework), statistics_(statistics) {}

  // These two are for memory that comes from the driver, and goes back to it.
  void Add(Range range, const Label& label);
  void Remove(Range range);
  // For a pool that is being destroyed.
  void RemoveAll(NamedPoolId pool);

  // False, with nothing changed, if the map lacks these addresses, which are then stitched.
  bool Relabel(Range range, const Label& label);
  // Shows the memory of `from` at `to`, which comes to the same size.
  void Move(absl::Span<const Range> from, absl::Span<const Range> to, const Label& label);

  // A sleeping pool's segments are listed, but do not count as reserved.
  void SetAsleep(NamedPoolId pool, bool is_asleep);
  bool IsAsleep(NamedPoolId pool) const { return pool != 0 && sleepers_.contains(pool); }

  // Zero also for an address that is in no segment.
  NamedPoolId NamedPoolAt(uint64_t address) const;
  // The segment that has `address`, without its blocks.
  Segment At(uint64_t address) const;
  std::vector<Segment> List() const;

 private:
  struct Run {
    uint64_t start = 0;
    Label label;
  };
  // By end.
  using Runs = absl::btree_map<uint64_t, Run>;

  static Segment Describe(const Runs::value_type& entry);
  void Count(const Label& label, uint64_t bytes, CounterChange change);
  void Insert(Range range, const Label& label);
  // `visit` gets the label and size of each part.
  void Erase(Range range, absl::FunctionRef<void(const Label&, uint64_t)> visit);
  void Tell(Event::Action action, Range range, const Label& label);

  const int device_;
  Framework& framework_;
  Statistics& statistics_;
  Runs runs_;
  absl::flat_hash_set<NamedPoolId> sleepers_;
};

}  // namespace sluice::tensors
