#include "stream_executor/internal/ledger.h"

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/strings/string_view.h"
#include "stream_executor/internal/mutex.h"
#include "stream_executor/internal/owners.h"
#include "stream_executor/source_location.h"

namespace sluice::internal {

void Ledger::Add(void* address, uint64_t bytes, Holder holder, absl::string_view tag,
                 SourceLocation location) {
  MutexLock lock(mutex_);
  entries_[address] = {bytes, tags_.OwnerFor(tag, location), holder};
}

uint64_t Ledger::Remove(void* address, Holder holder) {
  MutexLock lock(mutex_);
  const auto it = entries_.find(address);
  if (it == entries_.end() || it->second.holder != holder) return 0;
  return entries_.extract(it).mapped().bytes;
}

uint64_t Ledger::Transfer(void* address, Holder holder, Holder new_holder) {
  MutexLock lock(mutex_);
  const auto it = entries_.find(address);
  if (it == entries_.end() || it->second.holder != holder) return 0;
  it->second.holder = new_holder;
  return it->second.bytes;
}

void Ledger::Count(OwnerCensus& census) {
  MutexLock lock(mutex_);
  for (const auto& [address, entry] : entries_) census.Add(entry.owner, entry.bytes);
}

std::vector<std::pair<void*, uint64_t>> Ledger::RemoveAll(Holder holder) {
  std::vector<std::pair<void*, uint64_t>> blocks;
  MutexLock lock(mutex_);
  for (const auto& [address, entry] : entries_) {
    if (entry.holder == holder) blocks.emplace_back(address, entry.bytes);
  }
  for (const auto& [address, bytes] : blocks) entries_.erase(address);
  return blocks;
}

}  // namespace sluice::internal
