// The slots of a device's Buffers, and which streams have used each. This is how a free learns the
// last uses of a block with no call from the user. Slot and Issuer themselves are in buffer.h.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/functional/any_invocable.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/base/slab.h"
#include "stream_executor/buffer.h"
#include "stream_executor/core/device/device_link.h"
#include "stream_executor/core/device/observer_list.h"
#include "stream_executor/core/memory/territories.h"
#include "stream_executor/core/order/reclaimer.h"
#include "stream_executor/core/order/timeline.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/stream_point.h"

namespace sluice::internal {

// Slots that are not in use. Not thread-safe.
class SlotList {
 public:
  void Push(Slot& slot) { slot.detail = std::exchange(first_, &slot); }
  bool has_usable_first() const { return first_ != nullptr && !first_->is_worn_out(); }
  Slot& PopFirst() { return *std::exchange(first_, static_cast<Slot*>(first_->detail)); }
  // Null if there is none. Worn-out slots are dropped on the way, and stay in their slab.
  Slot* Pop() {
    while (first_ != nullptr && first_->is_worn_out()) PopFirst();
    return first_ != nullptr ? &PopFirst() : nullptr;
  }

 private:
  Slot* first_ = nullptr;
};

// A block whose issuer serves it alone, as do those that come from DoAllocate or from the driver.
struct SoleBlock {
  BlockDescription description;
  // Until this has passed, the memory's previous user may still be running.
  StreamPoint ready;
  // Gives the memory back, given the point after its last use on each stream. It is not called in
  // a host callback.
  absl::AnyInvocable<void(void*, const StreamPoints&) &&> release;
  // Whether observers hear of its free.
  bool is_observed = true;
};

// A device's slots, and the users of each. Thread-safe, and makes no driver call.
class SlotTable {
 public:
  SlotTable(DeviceLink& device, Reclaimer& reclaimer) : device_(device), reclaimer_(reclaimer) {}

  DeviceLink& device() const { return device_; }
  // The same record of users, by pool.
  Territories& territories() { return territories_; }

  // Gives `block` a slot and an issuer. `home` is null or one of this device's timelines.
  Slot& NewSlot(SoleBlock block, Timeline* home);
  Buffer<std::byte> NewBuffer(SoleBlock block, Timeline* home);

  // For an issuer of many blocks, which keeps a list of its own. Adds `count` slots to `list`.
  void Lend(size_t count, SlotList& list);
  // Empties `list`, whose slots have expired.
  void TakeBack(SlotList& list);

  // `user` may be any device's timeline.
  bool IsUser(const Slot& slot, const Timeline& user);
  void AddUser(Slot& slot, Timeline& user);
  // The present points of the block's home and its users.
  StreamPoints UsesOf(const Slot& slot);
  // Makes the block's views stale, and returns those.
  StreamPoints Expire(Slot& slot);

 private:
  class SoleIssuer;

  // Zero if `user` has no bit, or is another device's.
  uint32_t BitOf(const Timeline& user) const {
    return &user.device() == &device_.backend() ? user.bit() : 0;
  }

  DeviceLink& device_;
  Reclaimer& reclaimer_;
  Territories territories_;
  // The timeline behind each bit that has been used.
  std::array<std::atomic<Timeline*>, Timeline::kBitCount> timelines_{};

  Mutex mutex_;
  std::vector<Slab<Slot>> slabs_ ABSL_GUARDED_BY(mutex_);
  SlotList unused_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<const Slot*, absl::InlinedVector<Timeline*, 2>> other_users_
      ABSL_GUARDED_BY(mutex_);
};

static_assert(Slot::kReported == uint32_t{1} << Timeline::kBitCount);

// Makes a live Buffer's memory outlast the work that `user` has when it is freed.
void AddUserOf(const DeviceMemory<std::byte>& block, Timeline& user);

}  // namespace sluice::internal
