#include "common_runtime/runtime/device_allocator.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "common_runtime/allocator/async_allocator.h"
#include "common_runtime/allocator/bfc_allocator.h"
#include "common_runtime/allocator/guard_allocator.h"
#include "common_runtime/allocator/memory_pool.h"
#include "common_runtime/allocator/nan_reset_allocator.h"
#include "common_runtime/allocator/passthrough_allocator.h"
#include "common_runtime/allocator/sub_allocator.h"
#include "common_runtime/allocator/unified_allocator.h"
#include "common_runtime/runtime/options.pb.h"
#include "common_runtime/trace/snapshot_allocator.h"
#include "stream_executor/allocator.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/device_description.h"
#include "stream_executor/executor.h"
#include "stream_executor/library/memory/dropped_memory.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/status_macros.h"

namespace sluice::internal {
namespace {

absl::StatusOr<uint64_t> RoomOnCard(Executor& executor, const OptionsProto& options,
                                    uint64_t headroom_bytes) {
  SLUICE_ASSIGN_OR_RETURN(const MemoryInfo card, executor.GetMemoryInfo());
  uint64_t free_bytes = card.free_bytes;
  // A request for device memory reuses or frees spare regions. One for unified memory would
  // oversubscribe the card instead.
  if (!options.experimental().use_unified_memory()) {
    free_bytes += DroppedMemory(executor).RecycledBytes(MemoryKind::kDevice);
  }
  if (free_bytes > headroom_bytes) return free_bytes - headroom_bytes;
  return absl::ResourceExhaustedError(absl::StrCat("the card has ", FormatBytes(free_bytes),
                                                   " free, and headroom_mb keeps ",
                                                   FormatBytes(headroom_bytes)));
}

// Zero for a device that has its card to itself, with no limit in the options.
absl::StatusOr<uint64_t> OwnLimit(Executor& executor, const DeviceSetup& setup) {
  if (setup.plan.shares == 1) return setup.plan.limit_bytes;
  SLUICE_ASSIGN_OR_RETURN(const uint64_t* room, setup.card_room->Get("GetAllocator", [&] {
    return RoomOnCard(executor, setup.options, setup.headroom_bytes);
  }));
  return std::max<uint64_t>(*room / setup.plan.shares, 1);
}

// For an allocator that cannot watch the card as it grows: `limit_bytes`, held to what is free now.
absl::StatusOr<uint64_t> FixedLimit(Executor& executor, const OptionsProto& options,
                                    uint64_t limit_bytes, uint64_t headroom_bytes) {
  // Unified memory is oversubscribed only on request, because that can hang the card.
  const bool stands = options.experimental().use_unified_memory()
                          ? options.per_process_gpu_memory_fraction() > 1
                          : limit_bytes != 0 && headroom_bytes == 0;
  if (stands) return limit_bytes;
  SLUICE_ASSIGN_OR_RETURN(const uint64_t room, RoomOnCard(executor, options, headroom_bytes));
  return limit_bytes != 0 ? std::min(limit_bytes, room) : room;
}

bool HasPages(const OptionsProto& options) {
  return options.allocator() == OptionsProto::PAGED && !options.experimental().use_unified_memory();
}

absl::StatusOr<std::shared_ptr<Allocator>> CreatePool(Executor& executor,
                                                      const OptionsProto& options,
                                                      uint64_t limit_bytes,
                                                      uint64_t headroom_bytes) {
  const bool unified = options.experimental().use_unified_memory();
  if (HasPages(options)) {
    const uint64_t most = executor.description().memory_bytes - headroom_bytes;
    return CreateMemoryPool(executor,
                            {.limit_bytes = limit_bytes != 0 ? std::min(limit_bytes, most) : most,
                             .headroom_bytes = headroom_bytes});
  }
  SLUICE_ASSIGN_OR_RETURN(const uint64_t limit,
                          FixedLimit(executor, options, limit_bytes, headroom_bytes));
  switch (options.allocator()) {
    case OptionsProto::BFC:
      return CreateBfcAllocator(
          SubAllocator::Create(executor, unified ? MemoryKind::kUnified : MemoryKind::kDevice),
          {.limit_bytes = limit,
           .allow_growth = options.allow_growth(),
           .garbage_collection = options.garbage_collection()});
    case OptionsProto::ASYNC:
      return CreateAsyncAllocator(executor, {.limit_bytes = limit});
    case OptionsProto::PASSTHROUGH:
      return CreatePassthroughAllocator(executor, {.limit_bytes = limit});
    case OptionsProto::PAGED:
      break;
  }
  return CreateUnifiedAllocator(executor, {.limit_bytes = limit});
}

}  // namespace

absl::StatusOr<DeviceAllocator> CreateDeviceAllocator(Executor& executor,
                                                      const DeviceSetup& setup) {
  const OptionsProto& options = setup.options;
  SLUICE_ASSIGN_OR_RETURN(const uint64_t limit_bytes, OwnLimit(executor, setup));
  DeviceAllocator stack;
  SLUICE_ASSIGN_OR_RETURN(stack.outermost,
                          CreatePool(executor, options, limit_bytes, setup.headroom_bytes));
  if (HasPages(options)) stack.pool = std::static_pointer_cast<MemoryPool>(stack.outermost);
  // On the pool itself, so that it has the blocks as the pool placed them.
  if (const std::string& path = options.debug().snapshot_path(); !path.empty()) {
    SLUICE_RETURN_IF_ERROR(SaveSnapshotsOf(*stack.outermost, {.path = path}));
  }
  if (options.debug().guard()) {
    SLUICE_ASSIGN_OR_RETURN(stack.guard, CreateGuardAllocator(stack.outermost));
    stack.outermost = stack.guard;
  }
  if (options.debug().nan_reset()) {
    SLUICE_ASSIGN_OR_RETURN(stack.outermost, CreateNanResetAllocator(stack.outermost));
  }
  return stack;
}

}  // namespace sluice::internal
