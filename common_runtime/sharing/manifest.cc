#include "common_runtime/sharing/manifest.h"

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/string_view.h"
#include "common_runtime/allocator/paged/sharing.h"
#include "stream_executor/executor.h"
#include "stream_executor/platform.h"

namespace sluice::internal {

std::string Manifest::NameOf(const Executor& device) {
  return absl::StrCat(device.platform().name(), " ", device.description().uuid);
}

// The device, the access, and a line for each block.
std::string Manifest::ToText() const {
  std::string text = absl::StrCat(device, "\n", is_read_only ? "r" : "rw");
  for (const SharedPages::Block& block : blocks) {
    absl::StrAppend(&text, "\n", block.offset, " ", block.bytes, " ", absl::CEscape(block.name));
  }
  return text;
}

absl::StatusOr<Manifest> Manifest::Parse(absl::string_view text) {
  absl::Status damaged = absl::DataLossError("the owner's list of blocks is damaged");
  const std::vector<absl::string_view> lines = absl::StrSplit(text, '\n');
  if (lines.size() < 2) return damaged;
  Manifest manifest{std::string(lines[0]), lines[1] != "rw"};
  for (size_t i = 2; i < lines.size(); ++i) {
    const std::vector<absl::string_view> fields = absl::StrSplit(lines[i], absl::MaxSplits(' ', 2));
    SharedPages::Block& block = manifest.blocks.emplace_back();
    if (fields.size() != 3 || !absl::SimpleAtoi(fields[0], &block.offset) ||
        !absl::SimpleAtoi(fields[1], &block.bytes) || !absl::CUnescape(fields[2], &block.name)) {
      return damaged;
    }
  }
  return manifest;
}

}  // namespace sluice::internal
