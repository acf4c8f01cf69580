#include "common_runtime/allocator/paged/sleeper.h"

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common_runtime/allocator/memory_pool.h"
#include "common_runtime/allocator/paged/backing.h"
#include "common_runtime/allocator/paged/page_table.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/core/order/timeline.h"
#include "stream_executor/observer.h"
#include "stream_executor/source_location.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream_point.h"

namespace sluice::internal {

absl::Status Sleeper::Sleep(const SleepOptions& options, SourceLocation location) {
  PageTable& table = *memory_.backing().table();
  const MutexLock lock(mutex_);
  if (table.is_evicted()) return Evict(options);
  if (!kept_awake_.expired()) {
    return absl::FailedPreconditionError("it has another process's memory. Drop that first.");
  }
  SLUICE_RETURN_IF_ERROR(table.lease().Suspend());

  memory_.SetAsleep(true);
  absl::Status status = AwaitUses();
  if (status.ok()) {
    // Growable buffers leave their spare pages there.
    parts_.reclaimer.Poll();
    status = memory_.ReleaseIdleUnits({.is_all_idle = true}).status();
  }
  if (status.ok() && options.contents != Contents::kDiscard) copy_.MakeRoom(table.resident_bytes());
  if (status.ok()) status = Evict(options);
  if (!table.is_evicted()) {
    Reopen();
  } else if (parts_.device.observers().active()) {
    std::vector<MemoryAccess> accesses;
    for (const AddressRange tract : table.territories().TractsOf(table.territory())) {
      accesses.push_back({ToPointer(tract.start), tract.bytes});
    }
    parts_.device.observers().Notify({.kind = OperationKind::kRenew,
                                      .name = "Sleep",
                                      .location = location,
                                      .accesses = accesses});
  }
  return status;
}

void Sleeper::Reopen() {
  memory_.SetAsleep(false);
  memory_.backing().table()->lease().Resume();
}

absl::Status Sleeper::AwaitUses() {
  PageTable& table = *memory_.backing().table();
  std::vector<Timeline*> users = table.territories().UsersOf(table.territory());
  StreamPoints uses = memory_.ListUses(users);
  for (Timeline* user : users) {
    SLUICE_RETURN_IF_ERROR(user->AwaitCalls());
    KeepLatest(uses, PointOn(user, user->Now()));
  }
  // Polling each point makes its mark now, so the waits do not cover work that is enqueued later.
  for (const StreamPoint use : uses) use.HasPassed();
  for (const StreamPoint use : uses) {
    if (!use.IsKnownToHavePassed()) SLUICE_RETURN_IF_ERROR(use.Wait());
  }
  return absl::OkStatus();
}

absl::Status Sleeper::Evict(const SleepOptions& options) {
  PageTable& table = *memory_.backing().table();
  const uint64_t allocations = memory_.lanes().ReadCounters().allocations;
  auto save = [&](absl::Span<const AddressRange> homes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const bool is_unchanged =
        options.contents == Contents::kUnchanged && allocations_at_copy_ == allocations;
    allocations_at_copy_.reset();
    if (options.contents == Contents::kDiscard) {
      table.territories().CountDiscard(table.territory());
      copy_.Clear();
      return absl::OkStatus();
    }
    SLUICE_RETURN_IF_ERROR(copy_.Save(homes, is_unchanged));
    allocations_at_copy_ = allocations;
    return absl::OkStatus();
  };
  absl::Status status = table.Evict(save);
  copy_.UnpinDropped();
  host_copy_bytes_ = copy_.bytes();
  return status;
}

absl::Status Sleeper::TryWake(const WakeOptions& options, uint64_t& needed_bytes) {
  Backing& backing = memory_.backing();
  PageTable& table = *backing.table();
  const MutexLock lock(mutex_);
  if (!table.is_evicted()) return absl::OkStatus();

  // What has been freed meanwhile needs no pages.
  parts_.reclaimer.Poll();
  SLUICE_RETURN_IF_ERROR(memory_.ReleaseIdleUnits({.is_all_idle = true}).status());
  needed_bytes = table.missing_bytes();
  auto give_up = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    LogIfError("Undoing a pool's wake", Evict({}));
  };
  SLUICE_RETURN_IF_ERROR(memory_.TakeRoom(needed_bytes, /*is_on_card=*/true,
                                          [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
                                            absl::Status status = table.CreateMissingPages();
                                            if (!status.ok()) give_up();
                                            return status;
                                          }));

  if (options.keeps_host_copy) copy_.Pin();
  absl::Status status =
      table.Restore([&](absl::Span<const AddressRange> homes)
                        ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return copy_.Load(homes); });
  if (!status.ok()) {
    give_up();
    return status;
  }
  backing.NotePeak();
  if (!options.keeps_host_copy) {
    copy_.Clear();
    copy_.UnpinDropped();
    allocations_at_copy_.reset();
    host_copy_bytes_ = 0;
    parts_.reclaimer.Poll();
  }
  Reopen();
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<void>> Sleeper::KeepAwake() {
  const MutexLock lock(mutex_);
  if (memory_.backing().table()->is_evicted()) {
    return absl::FailedPreconditionError("the pool is asleep");
  }
  std::shared_ptr<void> token = kept_awake_.lock();
  if (token == nullptr) kept_awake_ = token = std::make_shared<char>();
  return token;
}

}  // namespace sluice::internal
