// Who asked for an allocator's blocks, for the report of a request that does not fit. A block's
// owner is its tag if it has one, and otherwise its call site.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "absl/strings/string_view.h"
#include "stream_executor/allocate_options.h"
#include "stream_executor/out_of_memory.h"
#include "stream_executor/source_location.h"

namespace sluice::internal {

// A block's tag, as a `file` with line zero, or else the call site that allocated it.
using Owner = SourceLocation;

// A tag's text, and the bytes that its live blocks asked for.
using Tag = std::pair<const std::string, uint64_t>;

inline Owner OwnerOf(const Tag& tag) { return {tag.first.c_str(), 0}; }

// The tag, or "file:line".
std::string NameOf(Owner owner);

// Keeps a copy of each tag, so that a block needs only a pointer. Not thread-safe.
class TagTable {
 public:
  // Counts a block under `tag`, which is not empty. The result is valid as long as the table is.
  Tag& Add(absl::string_view tag, uint64_t bytes) {
    if (latest_ == nullptr || tag != latest_->first) latest_ = &Intern(tag);
    latest_->second += bytes;
    return *latest_;
  }
  static void Remove(Tag& tag, uint64_t bytes) { tag.second -= bytes; }
  // Adds the tags that have live blocks.
  void AddTo(TagBytes& bytes) const;

 private:
  Tag& Intern(absl::string_view tag);

  Tag* latest_ = nullptr;
  absl::node_hash_map<std::string, uint64_t> tags_;
};

// Adds up blocks by owner. The owners' text must outlive it.
class OwnerCensus {
 public:
  void Add(Owner owner, uint64_t bytes) {
    const Key key{owner.file, owner.line};
    if (latest_ == nullptr || key != latest_->first) latest_ = &*totals_.try_emplace(key).first;
    latest_->second.bytes += bytes;
    ++latest_->second.blocks;
  }
  // Largest first.
  std::vector<OutOfMemoryReport::Owner> Largest(size_t count) const;

 private:
  struct Total {
    uint64_t bytes = 0;
    uint64_t blocks = 0;
  };

  // The text's address, which is quick to compare. Equal texts are merged at the end.
  using Key = std::pair<const void*, int>;

  absl::flat_hash_map<Key, Total> totals_;
  std::pair<const Key, Total>* latest_ = nullptr;
};

}  // namespace sluice::internal
