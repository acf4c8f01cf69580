#include "stream_executor/library/make_room.h"

#include <algorithm>
#include <cstdint>
#include <optional>

#include "absl/base/optimization.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "stream_executor/allocator.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/core/executor_core.h"
#include "stream_executor/device_description.h"
#include "stream_executor/executor.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/out_of_memory.h"

namespace sluice::library {
namespace {

// Several times what a cuBLAS handle and a module take together.
constexpr uint64_t kAmpleBytes = uint64_t{256} << 20;

// The card's free memory, if that is little more than `wanted_bytes`.
std::optional<uint64_t> ScarceFreeBytes(Executor& executor, uint64_t wanted_bytes) {
  const absl::StatusOr<MemoryInfo> card = executor.backend().GetMemoryInfo();
  if (!card.ok()) return std::nullopt;
  const uint64_t margin = std::min(kAmpleBytes, card->total_bytes / 2);
  if (card->free_bytes >= margin && card->free_bytes - margin >= wanted_bytes) return std::nullopt;
  return card->free_bytes;
}

// Returns `status`, as ResourceExhausted if it has no clear cause and the card is nearly full.
absl::Status BlameFullCard(Executor& executor, const absl::Status& status) {
  if (!absl::IsInternal(status)) return status;
  const std::optional<uint64_t> free_bytes = ScarceFreeBytes(executor, /*wanted_bytes=*/0);
  if (!free_bytes.has_value()) return status;
  return absl::ResourceExhaustedError(absl::StrCat(
      status.message(), ": out of memory, with ", internal::FormatBytes(*free_bytes),
      " free on the card. Leave the library headroom, or warm it up early, as Blas::WarmUp does."));
}

void TrimAll(Executor& executor) {
  for (const auto& allocator : internal::CoreOf(executor).caches.allocators().Live()) {
    internal::LogIfError("Making room for a library", allocator->Trim());
  }
}

// A library has no idle memory of its own to give back, so the allocators give theirs.
internal::Shortfall TrimIfScarce(Executor& executor, uint64_t wanted_bytes) {
  // One allocator at its own limit is no reason to empty the others.
  auto is_scarce = [&] { return ScarceFreeBytes(executor, wanted_bytes).has_value(); };
  if (is_scarce()) TrimAll(executor);
  // Blocks that were freed with work pending can go back only after that work.
  if (is_scarce() && internal::CoreOf(executor).timelines.WaitForAll().ok()) TrimAll(executor);
  return {.bytes = is_scarce() ? std::max<uint64_t>(wanted_bytes, 1) : 0, .may_fit_now = true};
}

}  // namespace

absl::Status TryMakingRoom(Executor& executor, absl::FunctionRef<absl::Status()> attempt,
                           uint64_t wanted_bytes, absl::FunctionRef<bool()> may_repeat) {
  absl::Status status = attempt();
  if (ABSL_PREDICT_TRUE(status.ok())) return status;
  int rounds = 0;
  return internal::RetryMakingRoom(
      executor, MemoryKind::kDevice,
      [&] {
        if (rounds == 0) return status = BlameFullCard(executor, status);
        return may_repeat() ? BlameFullCard(executor, attempt()) : status;
      },
      [&] {
        return ++rounds == 1 ? std::optional(TrimIfScarce(executor, wanted_bytes)) : std::nullopt;
      });
}

}  // namespace sluice::library
