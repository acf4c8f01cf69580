#include "stream_executor/core/memory/territories.h"

#include <atomic>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/spin_lock.h"
#include "stream_executor/core/order/timeline.h"

namespace sluice::internal {

Territories::Tract* Territories::Find(uint64_t address) {
  const auto entry = by_end_.upper_bound(address);
  return entry != by_end_.end() && entry->second->Has(address) ? entry->second : nullptr;
}

void Territories::AddTract(Territory& territory, AddressRange range) {
  const SpinLockHolder lock(lock_);
  if (unused_.empty()) unused_.push_back(&tracts_.emplace_back());
  Tract& tract = *unused_.back();
  unused_.pop_back();
  tract.start = range.start;
  tract.bytes = range.bytes;
  tract.territory = &territory;
  by_end_[range.end()] = &tract;
  territory.tract_starts_.insert(range.start);
}

void Territories::RemoveTract(uint64_t start) {
  const SpinLockHolder lock(lock_);
  Tract* const tract = Find(start);
  for (Noted& noted : latest_) {
    if (noted.tract == tract) noted.tract = nullptr;
  }
  if (std::exchange(tract->usable_bytes, std::nullopt).has_value()) --growables_;
  tract->territory->tract_starts_.erase(start);
  by_end_.erase(start + tract->bytes);
  unused_.push_back(tract);
}

void Territories::SetUsableBytes(uint64_t start, uint64_t bytes) {
  const SpinLockHolder lock(lock_);
  if (!std::exchange(Find(start)->usable_bytes, bytes).has_value()) ++growables_;
}

void Territories::SetAsleep(Territory& territory, bool is_asleep) {
  const SpinLockHolder lock(lock_);
  if (std::exchange(territory.is_asleep_, is_asleep) != is_asleep) sleepers_ += is_asleep ? 1 : -1;
}

void Territories::CountDiscard(Territory& territory) {
  const SpinLockHolder lock(lock_);
  ++territory.discards_;
}

uint64_t Territories::DiscardsAt(uint64_t address) {
  const SpinLockHolder lock(lock_);
  const Tract* const tract = Find(address);
  return tract != nullptr ? tract->territory->discards_ : 0;
}

std::vector<AddressRange> Territories::TractsOf(const Territory& territory) {
  const SpinLockHolder lock(lock_);
  std::vector<AddressRange> ranges;
  ranges.reserve(territory.tract_starts_.size());
  for (const uint64_t start : territory.tract_starts_)
    ranges.push_back({start, Find(start)->bytes});
  return ranges;
}

std::vector<Timeline*> Territories::UsersOf(const Territory& territory) {
  const SpinLockHolder lock(lock_);
  std::vector<Timeline*> users;
  users.reserve(territory.users_.size());
  for (const auto& [user, reservation] : territory.users_) users.push_back(user);
  return users;
}

void Territories::NoteUser(uint64_t address, Timeline& user) {
  Noted* const noted = user.index() < latest_.size() ? &latest_[user.index()] : nullptr;
  if (noted != nullptr && noted->user.load(std::memory_order_acquire) == &user) {
    const Tract* const known = noted->tract.load(std::memory_order_acquire);
    if (known != nullptr && known->Has(address)) return;
  }
  const SpinLockHolder lock(lock_);
  const Tract* const tract = Find(address);
  if (tract == nullptr) return;
  Territory& territory = *tract->territory;
  if (!territory.users_.contains(&user))
    territory.users_[&user] = territory.reserves_users_ ? user.Reserve() : nullptr;
  // Other devices' timelines have the same indices. The first to come keeps the entry.
  if (noted == nullptr || (noted->user != nullptr && noted->user != &user)) return;
  noted->tract = tract;
  noted->user = &user;
}

absl::Status Territories::CheckSlowly(AddressRange claimed) {
  const SpinLockHolder lock(lock_);
  const Tract* const tract = Find(claimed.start);
  if (tract == nullptr) return absl::OkStatus();
  if (tract->territory->is_asleep_) {
    return absl::FailedPreconditionError(
        absl::StrCat("its memory is in ", tract->territory->name_, ", which is asleep"));
  }
  const uint64_t end = claimed.end() - tract->start;
  if (claimed.bytes == 0 || end <= tract->usable_bytes.value_or(end)) return absl::OkStatus();
  return absl::OutOfRangeError(absl::StrCat("it reaches byte ", end, " of a growable buffer of ",
                                            tract->usable_bytes.value_or(0),
                                            ". Resize that first."));
}

std::optional<Territories::Claim> Territories::Condense(AddressRange claimed) {
  const SpinLockHolder lock(lock_);
  const Tract* const tract = Find(claimed.start);
  if (tract == nullptr) return std::nullopt;
  const bool needs_bytes = claimed.bytes != 0 && tract->usable_bytes.has_value();
  return Claim{
      this, AddressRange::Between(tract->start, needs_bytes ? claimed.end() : tract->start.load())};
}

}  // namespace sluice::internal
