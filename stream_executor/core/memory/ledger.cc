#include "stream_executor/core/memory/ledger.h"

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/strings/string_view.h"
#include "stream_executor/allocator.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/core/memory/owners.h"
#include "stream_executor/source_location.h"

namespace sluice::internal {

void Ledger::Add(void* address, Record record, Holder holder, absl::string_view tag,
                 SourceLocation location) {
  MutexLock lock(mutex_);
  Tag* const counted = tag.empty() ? nullptr : &tags_.Add(tag, record.bytes);
  entries_[address] = {record, counted != nullptr ? OwnerOf(*counted) : location, counted, holder};
}

Ledger::Record Ledger::Erase(Entries::iterator entry) {
  const Entry erased = entries_.extract(entry).mapped();
  if (erased.tag != nullptr) TagTable::Remove(*erased.tag, erased.record.bytes);
  return erased.record;
}

Ledger::Record Ledger::Remove(void* address, Holder holder) {
  MutexLock lock(mutex_);
  const auto it = entries_.find(address);
  if (it == entries_.end() || it->second.holder != holder) return {};
  return Erase(it);
}

Ledger::Record Ledger::Transfer(void* address, Holder holder, Holder new_holder) {
  MutexLock lock(mutex_);
  const auto it = entries_.find(address);
  if (it == entries_.end() || it->second.holder != holder) return {};
  it->second.holder = new_holder;
  return it->second.record;
}

void Ledger::Count(OwnerCensus& census) {
  MutexLock lock(mutex_);
  for (const auto& [address, entry] : entries_) census.Add(entry.owner, entry.record.bytes);
}

void Ledger::CountTags(TagBytes& bytes) {
  MutexLock lock(mutex_);
  tags_.AddTo(bytes);
}

std::vector<std::pair<void*, uint64_t>> Ledger::RemoveAll() {
  std::vector<std::pair<void*, uint64_t>> blocks;
  MutexLock lock(mutex_);
  for (const auto& [address, entry] : entries_) blocks.emplace_back(address, entry.record.bytes);
  for (const auto& [address, bytes] : blocks) Erase(entries_.find(address));
  return blocks;
}

}  // namespace sluice::internal
