#include "stream_executor/core/memory/owners.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "stream_executor/base/quote.h"
#include "stream_executor/out_of_memory.h"

namespace sluice::internal {
namespace {

// These bound the table when tags are made from request ids.
constexpr size_t kMaxTags = 4096;
constexpr size_t kMaxTagBytes = 100;

}  // namespace

std::string NameOf(Owner owner) { return owner.line == 0 ? owner.file : absl::StrCat(owner); }

Tag& TagTable::Intern(absl::string_view tag) {
  tag = Utf8Prefix(tag, kMaxTagBytes);
  if (const auto known = tags_.find(tag); known != tags_.end()) return *known;
  return *tags_.emplace(tags_.size() < kMaxTags ? tag : "(other tags)", 0).first;
}

void TagTable::AddTo(TagBytes& bytes) const {
  for (const auto& [text, live_bytes] : tags_) {
    if (live_bytes > 0) bytes[text] += live_bytes;
  }
}

std::vector<OutOfMemoryReport::Owner> OwnerCensus::Largest(size_t count) const {
  absl::flat_hash_map<std::string, Total> by_name;
  for (const auto& [key, total] : totals_) {
    const Owner owner{static_cast<const char*>(key.first), key.second};
    Total& sum = by_name[NameOf(owner)];
    sum.bytes += total.bytes;
    sum.blocks += total.blocks;
  }
  std::vector<OutOfMemoryReport::Owner> owners;
  owners.reserve(by_name.size());
  for (const auto& [name, total] : by_name) owners.push_back({name, total.bytes, total.blocks});
  absl::c_sort(owners, [](const auto& a, const auto& b) {
    return std::tie(b.bytes, a.tag) < std::tie(a.bytes, b.tag);
  });
  owners.resize(std::min(count, owners.size()));
  return owners;
}

}  // namespace sluice::internal
