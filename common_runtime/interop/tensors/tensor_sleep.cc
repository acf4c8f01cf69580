// The part of TensorAllocator that keeps named pools, and puts them to sleep.

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "common_runtime/allocator/memory_pool.h"
#include "common_runtime/allocator/paged/backing.h"
#include "common_runtime/allocator/paged/pool.h"
#include "common_runtime/interop/tensors/counters.h"
#include "common_runtime/interop/tensors/named_pool.h"
#include "common_runtime/interop/tensors/tensor_allocator.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/status_macros.h"

namespace sluice::tensors {

using internal::MutexLock;

NamedPool& TensorAllocator::AddNamedPool(std::shared_ptr<MemoryPool> pages) {
  const NamedPoolId id = named_pools_so_far_++;
  internal::BackingOf(*pages).set_watcher(
      [this](Range range, bool has_memory) ABSL_NO_THREAD_SAFETY_ANALYSIS {
        has_memory ? segments_.Add(range, growth_label_) : segments_.Remove(range);
      });
  return named_pools_[id] = {id, std::move(pages)};
}

absl::StatusOr<NamedPoolId> TensorAllocator::CreateNamedPool(absl::string_view name) {
  const MutexLock lock(mutex_);
  SLUICE_ASSIGN_OR_RETURN(auto pages, default_.pages->CreateSibling(
                                          name, {.is_long_lived = true, .is_shareable = true}));
  return AddNamedPool(std::move(pages)).id;
}

void TensorAllocator::ReleaseNamedPool(NamedPoolId id) {
  const MutexLock lock(mutex_);
  RefreshCaptures();
  LetGo(named_pools_.at(id));
}

void TensorAllocator::LetGo(NamedPool& pool) {
  // Trimming waits for the card, so in a capture it is left to the next TrimNamedPools.
  if (--pool.holders > 0 || routes_.has_open_capture()) return;
  internal::LogIfError("Trimming a pool", Trim(pool));
}

absl::Status TensorAllocator::Trim(NamedPool& pool) {
  SLUICE_RETURN_IF_ERROR(pool.pages->Trim());
  if (pool.holders > 0) return absl::OkStatus();
  internal::BackingOf(*pool.pages).set_watcher(nullptr);
  segments_.RemoveAll(pool.id);
  named_pools_.erase(named_pools_.find(pool.id));
  return absl::OkStatus();
}

absl::Status TensorAllocator::TrimNamedPools() {
  for (auto next = named_pools_.begin(); next != named_pools_.end();) {
    SLUICE_RETURN_IF_ERROR(Trim(next++->second));
  }
  return absl::OkStatus();
}

absl::Status TensorAllocator::RefuseInCapture(const NamedPool& pool, absl::string_view verb) {
  RefreshCaptures();
  if (!routes_.has_open_capture()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat(pool.pages->name(), " cannot ", verb, " while a graph is being captured"));
}

absl::Status TensorAllocator::Sleep(NamedPoolId id, Contents contents) {
  // The pools of graphs that have gone would otherwise be copied too.
  SLUICE_RETURN_IF_ERROR(Reclaim({}));
  const MutexLock lock(mutex_);
  NamedPool& pool = named_pools_.at(id);
  SLUICE_RETURN_IF_ERROR(RefuseInCapture(pool, "sleep"));
  absl::Status status = pool.pages->Sleep({contents});
  CountSleep(pool);
  return status;
}

absl::Status TensorAllocator::Wake(NamedPoolId id, bool keeps_host_copy) {
  auto attempt = [&] {
    const MutexLock lock(mutex_);
    NamedPool& pool = named_pools_.at(id);
    if (pool.pages->is_asleep()) SLUICE_RETURN_IF_ERROR(RefuseInCapture(pool, "wake"));
    absl::Status status = pool.pages->Wake({keeps_host_copy});
    CountSleep(pool);
    return status;
  };
  if (absl::Status status = attempt(); !absl::IsResourceExhausted(status)) return status;
  framework_.FreeUnusedTensors();
  SLUICE_RETURN_IF_ERROR(Reclaim({}));
  return attempt();
}

bool TensorAllocator::IsAsleep(NamedPoolId id) {
  const MutexLock lock(mutex_);
  return segments_.IsAsleep(id);
}

NamedPoolId TensorAllocator::NamedPoolAt(uint64_t address) {
  const MutexLock lock(mutex_);
  return segments_.NamedPoolAt(address);
}

// Programs take `reserved` less `allocated` for memory that they can still use, so a sleeping
// tensor counts in neither.
void TensorAllocator::CountSleep(const NamedPool& pool) {
  const bool is_asleep = pool.pages->is_asleep();
  if (is_asleep == segments_.IsAsleep(pool.id)) return;
  auto count_all = [&](CounterChange change) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    for (const auto& [address, tensor] : tensors_) {
      if (tensor.named != &pool) continue;
      if (tensor.is_allocated) CountAllocated(tensor, change);
      CountActive(tensor, change);
    }
  };
  if (is_asleep) count_all(Decrease);
  segments_.SetAsleep(pool.id, is_asleep);
  if (!is_asleep) count_all(Increase);
}

}  // namespace sluice::tensors
