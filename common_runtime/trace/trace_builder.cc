#include "common_runtime/trace/trace_builder.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "common_runtime/trace/trace.h"

namespace sluice::internal {

absl::Status TraceBuilder::Allocate(const Call& call) {
  Mention& mention = ids_[call.id];
  if (mention.allocation != kFreed) {
    return absl::InvalidArgumentError(absl::StrCat(
        Name(call.id), " is allocated again, but is still live from line ", mention.line));
  }
  if (__builtin_add_overflow(live_bytes_, call.bytes, &live_bytes_)) {
    return absl::InvalidArgumentError(
        absl::StrCat("with these ", call.bytes, " bytes, the live blocks' sum overflows 64 bits"));
  }
  trace_.peak_live_bytes = std::max(trace_.peak_live_bytes, live_bytes_);
  mention = {static_cast<uint32_t>(trace_.events.size()), call.line};
  if (call.tag.has_value()) trace_.allocation_tags.push_back(tags_.Add(*call.tag));

  if (spare_blocks_.empty()) return Append(call, trace_.block_count++, /*is_free=*/false);
  const uint32_t block = spare_blocks_.back();
  spare_blocks_.pop_back();
  return Append(call, block, /*is_free=*/false);
}

absl::Status TraceBuilder::Free(const Call& call) {
  const auto entry = ids_.find(call.id);
  if (entry == ids_.end()) {
    if (!ids_are_pointers_) {
      return absl::InvalidArgumentError(absl::StrCat(
          Name(call.id), " is freed, but is not live: it was freed already, or never allocated"));
    }
    ids_[call.id] = {kFreed, call.line};
    ++trace_.skipped_frees;
    return absl::OkStatus();
  }
  Mention& mention = entry->second;
  if (mention.allocation == kFreed) {
    return absl::InvalidArgumentError(
        absl::StrCat(Name(call.id), " was freed already, on line ", mention.line));
  }
  const TraceEvent allocation = trace_.events[mention.allocation];
  if (call.bytes != allocation.bytes) {
    return absl::InvalidArgumentError(absl::StrCat(Name(call.id), " is freed with ", call.bytes,
                                                   " bytes, but line ", mention.line,
                                                   " allocated it with ", allocation.bytes));
  }
  if (ids_are_pointers_) {
    mention = {kFreed, call.line};
  } else {
    ids_.erase(entry);
  }
  live_bytes_ -= call.bytes;
  spare_blocks_.push_back(allocation.block);
  return Append(call, allocation.block, /*is_free=*/true);
}

Trace TraceBuilder::Finish() && {
  if (!trace_.allocation_tags.empty()) trace_.tags = tags_.names();
  return std::move(trace_);
}

absl::Status TraceBuilder::Append(const Call& call, uint32_t block, bool is_free) {
  const auto [stream, is_new] = streams_.try_emplace(call.stream, trace_.stream_count);
  if (is_new && ++trace_.stream_count > max_streams_) {
    return absl::OutOfRangeError(
        absl::StrCat("the trace has more than the limit of ", max_streams_, " streams"));
  }
  trace_.events.push_back({call.bytes, block, stream->second, is_free});
  return absl::OkStatus();
}

std::string TraceBuilder::Name(uint64_t id) const {
  return ids_are_pointers_ ? absl::StrCat("pointer 0x", absl::Hex(id)) : absl::StrCat("id ", id);
}

}  // namespace sluice::internal
