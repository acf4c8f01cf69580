#include "common_runtime/trace/snapshot.h"

#include <cstddef>
#include <string>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "stream_executor/out_of_memory.h"

namespace sluice {

std::string FormatSnapshot(const Snapshot& snapshot) {
  std::string text;
  auto line = [&](absl::string_view kind, const auto&... words) {
    absl::StrAppend(&text, kind);
    (absl::StrAppend(&text, " ", words), ...);
    text += '\n';
  };
  line(internal::kSnapshotSignature, internal::kSnapshotVersion);
  line("allocator", snapshot.limit_bytes, absl::Utf8SafeCEscape(snapshot.allocator));
  for (size_t i = 1; i < snapshot.owners.size(); ++i) {
    line("owner", i, absl::Utf8SafeCEscape(snapshot.owners[i]));
  }
  line("earlier", snapshot.earlier_events);
  for (const Snapshot::PlacedBlock& block : snapshot.earlier_blocks) {
    line("live", absl::Hex(block.address), block.bytes, block.stream, block.owner);
  }
  for (const auto& [block, held_bytes, is_free] : snapshot.events) {
    if (is_free) {
      line("free", absl::Hex(block.address), held_bytes);
    } else {
      line("alloc", absl::Hex(block.address), block.bytes, block.stream, block.owner, held_bytes);
    }
  }
  if (const auto& refusal = snapshot.refusal) {
    line("refused", refusal->bytes, refusal->owner, refusal->held_bytes,
         absl::Utf8SafeCEscape(refusal->message));
  }
  for (const OutOfMemoryReport::Pool& pool : snapshot.pools) {
    line("+pool", pool.pool_bytes, pool.bytes_in_use, pool.sleeping_bytes,
         absl::Utf8SafeCEscape(pool.name));
  }
  return text + "end\n";
}

}  // namespace sluice
