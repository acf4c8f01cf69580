#include "common_runtime/interop/tensors/process_engine.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/base/optimization.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common_runtime/interop/tensors/engine.h"
#include "common_runtime/interop/tensors/named_pool.h"
#include "common_runtime/interop/tensors/private_pool.h"
#include "common_runtime/interop/tensors/tensor_allocator.h"
#include "common_runtime/interop/tensors/tensor_exchange.h"
#include "common_runtime/sharing/descriptor_exchange.h"
#include "cuda.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/base/spin_lock.h"
#include "stream_executor/cuda/context.h"
#include "stream_executor/cuda/driver.h"
#include "stream_executor/executor.h"
#include "stream_executor/out_of_memory.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/virtual_memory.h"

namespace sluice::tensors {

namespace {

using internal::SpinLockHolder;

// The pools that the thread has entered, with their cards. Null if there are none, so that there is
// nothing to destroy while PyTorch's own thread-local objects may still allocate.
using EnteredPools = std::vector<std::pair<int, NamedPoolId>>;
thread_local EnteredPools* entered_pools = nullptr;

}  // namespace

NamedPoolId ProcessEngine::EnteredPool(int device) {
  if (ABSL_PREDICT_TRUE(entered_pools == nullptr)) return 0;
  const auto latest = std::find_if(entered_pools->rbegin(), entered_pools->rend(),
                                   [&](const auto& entry) { return entry.first == device; });
  return latest != entered_pools->rend() ? latest->second : 0;
}

void ProcessEngine::Enter(int device, NamedPoolId pool) {
  if (entered_pools == nullptr) entered_pools = new EnteredPools;
  entered_pools->emplace_back(device, pool);
}

absl::Status ProcessEngine::Leave(int device, NamedPoolId pool) {
  const std::pair entry(device, pool);
  if (entered_pools == nullptr || !absl::c_linear_search(*entered_pools, entry)) {
    return absl::FailedPreconditionError("this thread has not entered the pool");
  }
  entered_pools->erase(
      std::prev(std::find(entered_pools->rbegin(), entered_pools->rend(), entry).base()));
  if (entered_pools->empty()) delete std::exchange(entered_pools, nullptr);
  return absl::OkStatus();
}

void ProcessEngine::Check(const absl::Status& status) {
  if (ABSL_PREDICT_FALSE(!status.ok())) framework_->Raise({std::string(status.message())});
}

template <typename T>
T ProcessEngine::Check(absl::StatusOr<T> result) {
  Check(result.status());
  return *std::move(result);
}

absl::StatusOr<TensorAllocator*> ProcessEngine::EnsureAllocator(int device) {
  if (framework_ == nullptr) return absl::FailedPreconditionError("Sluice is not installed");
  return allocators_.FindOrCreate(device, *framework_, limit_bytes_.load());
}

TensorAllocator& ProcessEngine::Allocator(int device) {
  TensorAllocator* const allocator = allocators_.Find(device);
  return ABSL_PREDICT_TRUE(allocator != nullptr) ? *allocator : *Check(EnsureAllocator(device));
}

TensorAllocator* ProcessEngine::OwnerOf(const void* address) {
  if (internal::InForkedChild()) return nullptr;
  const SpinLockHolder lock(owners_lock_);
  const auto entry = owners_.find(address);
  return entry != owners_.end() ? entry->second : nullptr;
}

absl::Status ProcessEngine::SetLimit(uint64_t bytes) {
  limit_bytes_ = bytes;
  for (TensorAllocator* allocator : allocators_.All())
    SLUICE_RETURN_IF_ERROR(allocator->SetLimit(bytes));
  return absl::OkStatus();
}

Change ProcessEngine::Allocate(int device, uint64_t bytes, uint64_t padding_bytes,
                               NativeStream stream, Origin origin) {
  TensorAllocator& allocator = Allocator(device);
  const NamedPoolId pool = EnteredPool(device);
  const absl::StatusOr<Change> change = allocator.Allocate(
      bytes, stream, origin, padding_bytes, {pool, pool != 0 && framework_->StaysAwake(bytes)});
  if (ABSL_PREDICT_FALSE(!change.ok())) {
    Failure failure{std::string(change.status().message())};
    if (const std::optional<OutOfMemoryReport> report = GetOutOfMemoryReport(change.status())) {
      failure.refusal = {device, bytes, report->limit_bytes, report->device_free_bytes,
                         report->device_total_bytes};
    }
    framework_->Raise(failure);
  }
  const SpinLockHolder lock(owners_lock_);
  owners_[change->address] = &allocator;
  return *change;
}

std::optional<Change> ProcessEngine::Free(void* address) {
  // A child leaves everything to its parent.
  if (internal::InForkedChild()) return Change{address};
  TensorAllocator* allocator = nullptr;
  {
    const SpinLockHolder lock(owners_lock_);
    const auto entry = owners_.find(address);
    if (entry == owners_.end()) return std::nullopt;
    allocator = entry->second;
    owners_.erase(entry);
  }
  return allocator->Free(address);
}

bool ProcessEngine::HasFixedMeaning(NativeStream stream) {
  if (stream == CU_STREAM_PER_THREAD) return false;
  if (stream != nullptr && stream != CU_STREAM_LEGACY) return true;
  // It is the default stream of the current context, which may be a green one.
  return absl::c_any_of(allocators_.All(), [](const TensorAllocator* allocator) {
    const cuda::Context& primary = *cuda::ContextOwner::ContextOf(allocator->executor());
    CUcontext current = nullptr;
    return primary.driver().Call(&cuda::Driver::CtxGetCurrent, &current).ok() &&
           (current == nullptr || current == primary.handle());
  });
}

bool ProcessEngine::RecordStream(void* address, int stream_device, NativeStream stream) {
  TensorAllocator* const owner = OwnerOf(address);
  if (owner == nullptr) return false;
  Executor& card = Allocator(stream_device).executor();
  return owner->RecordStream(address, {&card, stream, HasFixedMeaning(stream)});
}

std::optional<LiveTensor> ProcessEngine::Find(const void* address) {
  if (TensorAllocator* const owner = OwnerOf(address)) return owner->Find(address);
  for (TensorAllocator* allocator : allocators_.All()) {
    if (std::optional<LiveTensor> tensor = allocator->Find(address)) return tensor;
  }
  return std::nullopt;
}

void ProcessEngine::EmptyCache(PoolId pool) {
  for (TensorAllocator* allocator : allocators_.All()) {
    const absl::Status status = allocator->EmptyCache(pool);
    // Only a MemPool's destructor names a pool, and an exception there would end the process.
    pool == PoolId() ? Check(status) : internal::LogIfError("Emptying a MemPool", status);
  }
  if (internal::InForkedChild()) return;
  const internal::MutexLock lock(empties_mutex_);
  ++empties_;
}

void ProcessEngine::SetFraction(int device, double fraction) {
  Check(Allocator(device).SetFraction(fraction));
}

double ProcessEngine::GetFraction(int device) {
  TensorAllocator* const allocator = allocators_.Find(device);
  return allocator != nullptr ? allocator->GetFraction() : framework_->FirstFraction();
}

uint64_t ProcessEngine::GetRoom(int device) { return Check(Allocator(device).GetRoom()); }

Statistics ProcessEngine::GetStatistics(int device) {
  TensorAllocator* const allocator = allocators_.Find(device);
  Statistics statistics = allocator != nullptr ? allocator->GetStatistics() : Statistics();
  if (internal::InForkedChild()) return statistics;
  const internal::MutexLock lock(empties_mutex_);
  statistics.reclaims = statistics.retries + empties_ - empties_at_reset_[device];
  return statistics;
}

void ProcessEngine::ResetPeaks(int device) {
  if (TensorAllocator* const allocator = allocators_.Find(device)) allocator->ResetPeaks();
}

void ProcessEngine::ResetSums(int device) {
  if (TensorAllocator* const allocator = allocators_.Find(device)) allocator->ResetSums();
  if (internal::InForkedChild()) return;
  const internal::MutexLock lock(empties_mutex_);
  empties_at_reset_[device] = empties_;
}

std::vector<Segment> ProcessEngine::ListSegments(int device) {
  TensorAllocator* const allocator = allocators_.Find(device);
  return allocator != nullptr ? allocator->ListSegments() : std::vector<Segment>();
}

void ProcessEngine::RetainPool(int device, PoolId pool, std::shared_ptr<SegmentSource> source) {
  Allocator(device).RetainPool(pool, std::move(source));
}

void ProcessEngine::BeginRoute(int device, PoolId pool, Filter filter,
                               std::optional<NativeStream> capture) {
  Allocator(device).BeginRoute(pool, std::move(filter), capture, EnteredPool(device));
}

void ProcessEngine::EndRoute(int device, PoolId pool) { Check(Allocator(device).EndRoute(pool)); }

// Destructors call these next two, also in a forked child.
void ProcessEngine::ReleasePool(int device, PoolId pool) {
  if (!internal::InForkedChild()) Check(Allocator(device).ReleasePool(pool));
}

void ProcessEngine::SetPoolLends(int device, PoolId pool, bool lends) {
  if (internal::InForkedChild()) return;
  Check(Allocator(device).WithPool(pool, [&](PrivatePool& found) { found.lends = lends; }));
}

int ProcessEngine::CountPoolUsers(int device, PoolId pool) {
  int users = 0;
  Check(Allocator(device).WithPool(pool, [&](PrivatePool& found) { users = found.users; }));
  return users;
}

void ProcessEngine::KeepSegmentsWhole(int device, PoolId pool) {
  Check(Allocator(device).WithPool(pool,
                                   [](PrivatePool& found) { found.keeps_segments_whole = true; }));
}

std::vector<void*> ProcessEngine::ListPoolTensors(int device, PoolId pool) {
  return Allocator(device).ListPoolTensors(pool);
}

std::shared_ptr<const Checkpoint> ProcessEngine::SavePool(int device, PoolId pool) {
  return Check(Allocator(device).SavePool(pool));
}

Restoration ProcessEngine::RestorePool(int device, const Checkpoint& checkpoint) {
  TensorAllocator& allocator = Allocator(device);
  Restoration restoration = Check(allocator.RestorePool(checkpoint));
  const SpinLockHolder lock(owners_lock_);
  for (void* address : restoration.freed) owners_.erase(address);
  for (void* address : restoration.revived) owners_[address] = &allocator;
  return restoration;
}

void ProcessEngine::EnablePeerAccess(int device, int owner) {
  Check(Allocator(device).executor().EnablePeerAccess(Allocator(owner).executor()));
}

absl::StatusOr<internal::DescriptorServer*> ProcessEngine::EnsureServer() {
  const internal::MutexLock lock(server_mutex_);
  if (server_ == nullptr) {
    SLUICE_ASSIGN_OR_RETURN(server_, internal::DescriptorServer::Start());
  }
  return server_.get();
}

Export ProcessEngine::ExportTensor(void* address) {
  auto share = [&]() -> absl::StatusOr<Export> {
    SLUICE_RETURN_IF_ERROR(internal::RefuseAfterFork("Sharing"));
    TensorAllocator* const owner = OwnerOf(address);
    if (owner == nullptr) {
      return absl::NotFoundError("its memory is not from PyTorch's allocator. Send a clone of it");
    }
    SLUICE_ASSIGN_OR_RETURN(internal::DescriptorServer* const server, EnsureServer());
    return owner->ExportTensor(address, *server);
  };
  absl::StatusOr<Export> exported = share();
  Check(internal::WithContext("cannot send a tensor to another process", exported.status()));
  return *std::move(exported);
}

std::shared_ptr<void> ProcessEngine::Import(int device, const std::string& handle) {
  if (!internal::IsTicket(handle)) return nullptr;
  Executor& card = Allocator(device).executor();
  const std::pair key(device, handle);
  {
    const internal::MutexLock lock(imports_mutex_);
    if (const auto known = imports_.find(key); known != imports_.end()) {
      if (std::shared_ptr<void> mapping = known->second.lock()) return mapping;
    }
  }
  auto pages = ReceivePages(handle, *Check(card.GetVirtualMemory()));
  Check(internal::WithContext("cannot receive a tensor from another process", pages.status()));
  void* const address = pages->get();
  auto unmap = [this, &card, key, kept = *std::move(pages)](void* /*address*/) mutable {
    if (internal::InForkedChild()) return;
    // Any stream may still be using it.
    internal::LogIfError("Waiting for the card", card.backend().WaitForAllWork());
    kept.reset();
    const internal::MutexLock lock(imports_mutex_);
    if (imports_[key].expired()) imports_.erase(key);
  };
  std::shared_ptr<void> mapping(address, std::move(unmap));
  const internal::MutexLock lock(imports_mutex_);
  imports_[key] = mapping;
  return mapping;
}

}  // namespace sluice::tensors
