#include "common_runtime/trace/owner_table.h"

#include <cstdint>

#include "absl/strings/string_view.h"

namespace sluice::internal {

uint16_t OwnerTable::Add(absl::string_view name) {
  name = name.substr(0, kLongestName);
  if (names_.size() > kMostNames && !numbers_.contains(name)) name = "(other tags)";
  const auto [entry, is_new] = numbers_.try_emplace(name, names_.size());
  if (is_new) names_.emplace_back(name);
  return entry->second;
}

}  // namespace sluice::internal
