// Where a pool's memory comes from: pages, which can be stitched, or plain regions, which cannot.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common_runtime/allocator/memory_pool.h"
#include "common_runtime/allocator/paged/chunk.h"
#include "common_runtime/allocator/paged/page_source.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/executor.h"
#include "stream_executor/memory_kind.h"

namespace sluice::internal {

class PageTable;
class Views;

// A page or a plain region. It keeps its address until it goes back to the driver, as a whole.
struct Unit {
  AddressRange range;
  uint64_t handle = 0;
};

// By start.
using Units = absl::btree_map<uint64_t, Unit>;

// The part of the paged allocator that deals with the driver, for one pool of a page source. Its
// destructor lets go of everything without waiting for the device, so no work may be using any by
// then. The pool calls it under one lock, except where it says otherwise.
class Backing {
 public:
  Backing(const Backing&) = delete;
  Backing& operator=(const Backing&) = delete;
  virtual ~Backing() = default;

  // Hears of addresses that get memory, and of those that lose it before the destructor. It is
  // called under the pool's lock.
  using Watcher = std::function<void(AddressRange range, bool has_memory)>;
  void set_watcher(Watcher watcher) { watcher_ = std::move(watcher); }

  // An empty one with the same source. This needs no lock.
  virtual std::unique_ptr<Backing> NewSibling(const std::string& name,
                                              const SiblingOptions& options) const = 0;

  // These two are null unless the units are pages, and need no lock.
  virtual PageTable* table() { return nullptr; }
  virtual Views* views() { return nullptr; }
  virtual Joins JoinsOf(AddressRange range) const = 0;

  // The unused addresses around `address`, into which the pool could grow. Nothing for regions.
  virtual std::optional<AddressRange> GapAround(uint64_t /*address*/) const { return std::nullopt; }
  // Takes at least `bytes` from the driver, for the request `need`. Pages go at `address` if there
  // is space there, and otherwise where they will have space to grow. Nothing, with nothing
  // changed, if the memory is not to be had.
  absl::StatusOr<std::optional<AddressRange>> Grow(uint64_t bytes, Need need, uint64_t address);

  // What new memory has to come to for the request to fit in it, wherever it starts.
  uint64_t PaddedBytes(Need need);
  // The unit that has `address`.
  const Unit& UnitWith(uint64_t address) const;
  AddressRange UnitAt(uint64_t address) const { return UnitWith(address).range; }
  // The part of `range` that is whole units. It may be empty.
  AddressRange WholeUnitsIn(AddressRange range) const;

  // Giving units back takes three steps, because the second may wait for the device. It and the
  // third are made without the lock. `range` is whole units that nothing uses. If the first step
  // fails, they stay in the pool. If the second does, the unit is lost to the pool but still counts
  // as held.
  virtual absl::StatusOr<std::vector<Unit>> Detach(AddressRange range);
  virtual absl::Status Release(const Unit& unit) = 0;
  void Forget(const Unit& unit) { held_bytes_ -= unit.range.bytes; }
  void ResetPeak();

  // The rest need no lock.

  Executor& executor() const { return executor_; }
  MemoryKind kind() const { return kind_; }
  PageSource& source() const { return *source_; }
  const std::shared_ptr<PageSource>& shared_source() const { return source_; }
  // How much more may be taken now.
  absl::StatusOr<uint64_t> Room() const;
  uint64_t limit_bytes() const { return source_->limit_bytes(); }
  virtual void SetLimit(uint64_t bytes) { source_->set_limit_bytes(bytes); }
  // These are of this pool alone. A pool that sleeps holds only what the driver has refused to
  // take.
  virtual uint64_t held_bytes() const { return held_bytes_; }
  // Of extents: see there. It is not part of `held_bytes`.
  uint64_t spare_bytes() const { return spare_bytes_; }
  // Changes those two by the pages of extents, which are no units.
  void CountOutside(int64_t used_bytes, int64_t spare_bytes);
  void NotePeak();
  virtual uint64_t largest_page_bytes() const { return 0; }
  uint64_t peak_held_bytes() const { return peak_held_bytes_; }
  virtual uint64_t address_space_bytes() const { return 0; }

 protected:
  Backing(Executor& executor, MemoryKind kind, std::shared_ptr<PageSource> source)
      : executor_(executor), kind_(kind), source_(std::move(source)) {}

  // As Grow, given the result of Room. It and Release count the memory in the source.
  virtual absl::StatusOr<std::optional<AddressRange>> GrowWithin(uint64_t room, uint64_t bytes,
                                                                 Need need, uint64_t address) = 0;

  // The least to take at a time, so that small requests do not each go to the driver. It is a small
  // share of what is held, and a few times the request at most.
  uint64_t GrowthStep(Need need) const;
  void Add(Unit unit);
  const Units& units() const { return units_; }

 private:
  Executor& executor_;
  const MemoryKind kind_;
  const std::shared_ptr<PageSource> source_;
  Units units_;
  Watcher watcher_;
  std::atomic<uint64_t> held_bytes_{0};
  std::atomic<uint64_t> spare_bytes_{0};
  std::atomic<uint64_t> peak_held_bytes_{0};
};

}  // namespace sluice::internal
