#include "stream_executor/core/memory/diagnosis.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/cord.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/string_view.h"
#include "stream_executor/allocator.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/out_of_memory.h"

namespace sluice::internal {
namespace {

// A driver reports as free a little that it will not give.
constexpr uint64_t kDriverSlackBytes = uint64_t{4} << 20;
// Contexts and libraries take up to this share of a card that is otherwise one allocator's.
constexpr uint64_t kOverheadShare = 64;

constexpr absl::string_view kPendingPayload = "sluice/pending_memory";

struct Verdict {
  OutOfMemoryCause cause;
  std::string text;
};

uint64_t Excess(uint64_t a, uint64_t b) { return a > b ? a - b : 0; }

Verdict Decide(const OutOfMemoryReport& report, const OutOfMemoryContext& context) {
  using Cause = OutOfMemoryCause;
  // With the most that its alignment may cost, unless that would overflow.
  const uint64_t request = std::max(
      report.requested_bytes, report.requested_bytes + (context.alignment - kDefaultAlignment));
  const bool is_on_card = context.kind != MemoryKind::kPinned && report.device_total_bytes != 0;
  // Advice is only what could still be done, and would help.
  auto or_raise = [&](uint64_t kept_bytes) {
    const bool is_too_much = is_on_card && request > Excess(report.device_total_bytes, kept_bytes);
    return is_too_much ? "." : ", or raise the limit.";
  };
  if (request > report.limit_bytes) {
    return {
        Cause::kLimit,
        absl::StrCat("limit. The request alone is larger than the limit. Check its size",
                     context.alignment > kDefaultAlignment ? " and alignment" : "", or_raise(0))};
  }
  if (request > Excess(report.limit_bytes, report.bytes_in_use)) {
    return {Cause::kLimit,
            is_on_card && request > Excess(report.device_total_bytes, report.bytes_in_use)
                ? "limit. The card is too small for this much. Free some memory."
                : "limit. Free some memory, or raise the limit."};
  }

  const uint64_t own_limit = Excess(report.limit_bytes, context.sibling_bytes);
  if (request > Excess(own_limit, report.bytes_in_use)) {
    return {Cause::kLimit,
            absl::StrCat("limit. The other pools that share it hold ",
                         FormatBytes(context.sibling_bytes), ". Free some memory in any of them",
                         or_raise(context.sibling_bytes + report.bytes_in_use))};
  }

  const uint64_t idle = Excess(report.pool_bytes, report.bytes_in_use);
  const uint64_t card_room =
      is_on_card
          ? Excess(Excess(report.device_free_bytes, context.headroom_bytes), kDriverSlackBytes)
          : UINT64_MAX;
  const uint64_t room = std::min(Excess(own_limit, report.pool_bytes), card_room);
  if (report.pending_bytes > 0 &&
      Excess(request, room) <= report.pending_bytes + report.largest_free_block_bytes) {
    return {Cause::kPendingOnStreams,
            "pending on streams. Work still uses memory that has been freed. Synchronize its "
            "streams, or raise AllocateOptions::wait_for_frees."};
  }
  if (request <= room) {
    return {Cause::kHeldByOthers,
            "held by others. The limit leaves room, but the driver has no more to give. Look at "
            "what else is using memory on this machine."};
  }
  if (request - room <= idle) {
    return {Cause::kFragmentation,
            absl::StrCat("fragmentation. Enough is free, but not in one piece. Allocate long-lived "
                         "blocks first, or free the small ones between the holes",
                         request <= card_room ? ", or raise the limit." : ".")};
  }
  const uint64_t others = Excess(Excess(report.device_total_bytes, report.device_free_bytes),
                                 report.pool_bytes + context.sibling_bytes);
  if (context.headroom_bytes > 0 && request - idle <= report.device_free_bytes) {
    return {Cause::kLimit, absl::StrCat("limit. Free some memory, or lower the headroom of ",
                                        FormatBytes(context.headroom_bytes), ".")};
  }
  if (others <= report.device_total_bytes / kOverheadShare) {
    return {Cause::kLimit, "limit. The card is too small for this much. Free some memory."};
  }
  return {Cause::kHeldByOthers,
          absl::StrCat("held by others. Other allocators, libraries or processes have ",
                       FormatBytes(others), " of the card. Trim them, or see nvidia-smi.")};
}

}  // namespace

absl::Status PendingMemoryError() {
  absl::Status status = absl::ResourceExhaustedError("work still uses the memory that would fit");
  status.SetPayload(kPendingPayload, absl::Cord());
  return status;
}

bool IsPendingMemoryError(const absl::Status& status) {
  return status.GetPayload(kPendingPayload).has_value();
}

absl::Status Diagnose(OutOfMemoryReport report, const OutOfMemoryContext& context) {
  const Verdict verdict = Decide(report, context);
  report.cause = verdict.cause;

  std::string text = absl::StrFormat("%s cannot allocate %s of %v memory", context.allocator,
                                     FormatBytes(report.requested_bytes), context.kind);
  auto line = [&](absl::string_view label, absl::string_view value) {
    absl::StrAppendFormat(&text, "\n  %-18s %s", label, value);
  };
  line("in use:", FormatBytes(report.bytes_in_use));
  line("held:", absl::StrCat(FormatBytes(report.pool_bytes), ", under a limit of ",
                             FormatBytes(report.limit_bytes)));
  line("largest hole:", FormatBytes(report.largest_free_block_bytes));
  if (report.pending_bytes > 0) line("pending:", FormatBytes(report.pending_bytes));
  line("free on the card:", report.device_total_bytes == 0
                                ? "unknown"
                                : absl::StrCat(FormatBytes(report.device_free_bytes), " of ",
                                               FormatBytes(report.device_total_bytes)));
  absl::string_view label = "pools:";
  for (const OutOfMemoryReport::Pool& pool : report.pools) {
    line(std::exchange(label, ""),
         pool.sleeping_bytes > 0
             ? absl::StrCat(FormatBytes(pool.sleeping_bytes), " asleep: ", pool.name)
             : absl::StrCat(FormatBytes(pool.pool_bytes), " held: ", pool.name));
  }
  label = "top owners:";
  for (const OutOfMemoryReport::Owner& owner : report.top_owners) {
    line(std::exchange(label, ""), absl::StrCat(FormatBytes(owner.bytes), " in ", owner.blocks,
                                                owner.blocks == 1 ? " block: " : " blocks: ",
                                                absl::Utf8SafeCEscape(owner.tag)));
  }
  line("verdict:", verdict.text);

  absl::Status status = absl::ResourceExhaustedError(text);
  AttachReport(report, status);
  return status;
}

}  // namespace sluice::internal
