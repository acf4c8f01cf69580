#include "stream_executor/core/memory/slot_table.h"

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/memory/memory.h"
#include "absl/numeric/bits.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/caller.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/base/slab.h"
#include "stream_executor/buffer.h"
#include "stream_executor/core/device/device_link.h"
#include "stream_executor/core/order/reclaimer.h"
#include "stream_executor/core/order/timeline.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/stream_point.h"

namespace sluice::internal {

// Deletes itself with its one block.
class SlotTable::SoleIssuer final : public Issuer {
 public:
  SoleIssuer(SlotTable& table, Timeline* home, SoleBlock block)
      : Issuer(table, home), block_(std::move(block)) {}

  StreamPoint ReadyPoint(const Slot& /*slot*/) override { return block_.ready; }

  void Free(Slot& slot) override {
    auto self = absl::WrapUnique(this);
    const StreamPoints last_uses = table().Expire(slot);
    if (block_.is_observed) table().device_.observers().NotifyOfFree(slot, block_.description);
    SlotList expired;
    expired.Push(slot);
    table().TakeBack(expired);
    // The common case skips the closure, which would allocate.
    if (!InHostCallback()) return Release(last_uses);
    Reclaimer& reclaimer = table().reclaimer_;
    reclaimer.RunOutsideCallback([self = std::move(self), last_uses] { self->Release(last_uses); });
  }

 private:
  void Release(const StreamPoints& last_uses) {
    std::move(block_.release)(block_.description.address, last_uses);
  }

  SoleBlock block_;
};

Slot& SlotTable::NewSlot(SoleBlock block, Timeline* home) {
  SlotList lent;
  Lend(1, lent);
  Slot& slot = *lent.Pop();
  slot.set_issuer(*new SoleIssuer(*this, home, std::move(block)));
  return slot;
}

Buffer<std::byte> SlotTable::NewBuffer(SoleBlock block, Timeline* home) {
  const auto [address, bytes, kind] = block.description;
  Slot& slot = NewSlot(std::move(block), home);
  return Buffer<std::byte>({address, {&slot, slot.generation(), kind}}, bytes);
}

void SlotTable::Lend(size_t count, SlotList& list) {
  MutexLock lock(mutex_);
  while (count > 0) {
    if (Slot* const slot = unused_.Pop()) {
      list.Push(*slot);
      --count;
      continue;
    }
    for (Slot& slot : slabs_.emplace_back(Slab<Slot>::SizeAfter(slabs_.size()))) {
      unused_.Push(slot);
    }
  }
}

void SlotTable::TakeBack(SlotList& list) {
  MutexLock lock(mutex_);
  while (Slot* const slot = list.Pop()) unused_.Push(*slot);
}

bool SlotTable::IsUser(const Slot& slot, const Timeline& user) {
  if (slot.issuer().home() == &user) return true;
  if (const uint32_t bit = BitOf(user); bit != 0) return (slot.user_bits() & bit) != 0;
  MutexLock lock(mutex_);
  const auto it = other_users_.find(&slot);
  return it != other_users_.end() && absl::c_linear_search(it->second, &user);
}

void SlotTable::AddUser(Slot& slot, Timeline& user) {
  uint32_t bit = BitOf(user);
  if (bit != 0) {
    timelines_[user.index()].store(&user, std::memory_order_relaxed);
  } else {
    bit = Slot::kOtherUsers;
    MutexLock lock(mutex_);
    auto& users = other_users_[&slot];
    if (!absl::c_linear_search(users, &user)) users.push_back(&user);
  }
  slot.state_.fetch_or(bit, std::memory_order_release);
}

void AddUserOf(const DeviceMemory<std::byte>& block, Timeline& user) {
  Slot& slot = *SlotOf(block);
  if (&user == slot.issuer().home()) return;
  SlotTable& table = slot.issuer().table();
  table.territories().NoteUser(ToAddress(block.data()), user);
  table.AddUser(slot, user);
}

StreamPoints SlotTable::UsesOf(const Slot& slot) {
  StreamPoints points;
  auto add = [&](Timeline* user) { points.push_back(PointOn(user, user->Now())); };
  if (slot.issuer().home() != nullptr) add(slot.issuer().home());
  for (uint32_t bits = slot.user_bits() & (Slot::kReported - 1); bits != 0; bits &= bits - 1) {
    add(timelines_[absl::countr_zero(bits)].load(std::memory_order_relaxed));
  }
  if ((slot.user_bits() & Slot::kOtherUsers) != 0) {
    MutexLock lock(mutex_);
    absl::c_for_each(other_users_.at(&slot), add);
  }
  return points;
}

StreamPoints SlotTable::Expire(Slot& slot) {
  StreamPoints points = UsesOf(slot);
  if ((slot.user_bits() & Slot::kOtherUsers) != 0) {
    MutexLock lock(mutex_);
    other_users_.erase(&slot);
  }
  slot.Expire();
  return points;
}

}  // namespace sluice::internal
