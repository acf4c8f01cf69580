#include "stream_executor/host/host_executor.h"

#include <cstdint>
#include <map>
#include <memory>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "stream_executor/backend.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/base/work_queue.h"
#include "stream_executor/device_description.h"
#include "stream_executor/host/host_memory.h"
#include "stream_executor/host/host_stream.h"
#include "stream_executor/host/host_virtual_memory.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream_options.h"
#include "stream_executor/virtual_memory.h"

namespace sluice::host {
namespace {

using internal::MutexLock;

class HostExecutor final : public ExecutorBackend {
 public:
  explicit HostExecutor(uint64_t memory_bytes) : budget_(memory_bytes) {}

  absl::StatusOr<MemoryInfo> GetMemoryInfo() override { return budget_.info(); }

  absl::StatusOr<void*> Allocate(MemoryKind kind, uint64_t bytes) override {
    SLUICE_RETURN_IF_ERROR(budget_.Charge(Charge(kind, bytes)));
    absl::StatusOr<void*> address = AllocateHostMemory(bytes);
    if (!address.ok()) {
      budget_.Refund(Charge(kind, bytes));
      return address;
    }
    MutexLock lock(mutex_);
    regions_[*address] = {kind, bytes};
    return address;
  }

  absl::Status Free(MemoryKind kind, void* address, uint64_t bytes) override {
    {
      MutexLock lock(mutex_);
      const auto region = regions_.find(address);
      if (region == regions_.end() || region->second != std::pair(kind, bytes)) {
        return absl::InvalidArgumentError("this device has no such region to free");
      }
      regions_.erase(region);
    }
    budget_.Refund(Charge(kind, bytes));
    FreeHostMemory(address, bytes);
    return absl::OkStatus();
  }

  absl::Status RegisterHostMemory(void* address, uint64_t bytes) override {
    const uint64_t start = internal::ToAddress(address);
    MutexLock lock(mutex_);
    const auto next = registered_.upper_bound(start);
    if (next != registered_.end() && next->second < start + bytes) {
      return absl::AlreadyExistsError("some of it is registered already");
    }
    registered_[start + bytes] = start;
    return absl::OkStatus();
  }

  absl::Status UnregisterHostMemory(void* address) override {
    MutexLock lock(mutex_);
    registered_.erase(registered_.upper_bound(internal::ToAddress(address)));
    return absl::OkStatus();
  }

  absl::StatusOr<VirtualMemory*> GetVirtualMemory() override { return &virtual_memory_; }

  absl::StatusOr<std::unique_ptr<MemoryPoolBackend>> CreateMemoryPool() override {
    return NewMemoryPool(budget_);
  }

  absl::StatusOr<std::unique_ptr<StreamBackend>> CreateStream(
      const StreamOptions& options) override {
    SLUICE_ASSIGN_OR_RETURN(std::shared_ptr<WorkQueue> queue,
                            WorkQueue::Start(options.name.empty() ? "sluice" : options.name));
    MutexLock lock(mutex_);
    absl::erase_if(streams_, [](const auto& entry) { return entry.second.queue.expired(); });
    streams_[queue.get()] = {queue, options.priority};
    return NewStream(std::move(queue), options.priority);
  }

  absl::StatusOr<std::unique_ptr<StreamBackend>> AdoptStream(void* native_handle) override {
    MutexLock lock(mutex_);
    if (const auto it = streams_.find(native_handle); it != streams_.end()) {
      if (auto queue = it->second.queue.lock()) return NewStream(queue, it->second.priority);
    }
    return absl::InvalidArgumentError(
        "a Host device can adopt only the native handle of one of its own live streams");
  }

  absl::StatusOr<std::unique_ptr<EventBackend>> CreateEvent(bool timing) override {
    return NewEvent(timing);
  }

  absl::StatusOr<std::unique_ptr<ModuleBackend>> LoadModule(absl::string_view /*image*/) override {
    return NewModule();
  }

  absl::StatusOr<bool> CanAccessPeer(ExecutorBackend& /*peer*/) override { return true; }
  absl::Status EnablePeerAccess(ExecutorBackend& /*peer*/) override { return absl::OkStatus(); }

 private:
  struct NativeStream {
    std::weak_ptr<WorkQueue> queue;
    int priority = 0;
  };

  // As on a GPU, pinned memory is not the device's.
  static uint64_t Charge(MemoryKind kind, uint64_t bytes) {
    return kind == MemoryKind::kPinned ? 0 : bytes;
  }

  MemoryBudget budget_;
  HostVirtualMemory virtual_memory_{budget_};
  internal::Mutex mutex_;
  absl::flat_hash_map<void*, std::pair<MemoryKind, uint64_t>> regions_ ABSL_GUARDED_BY(mutex_);
  // Each range's start, by its end.
  std::map<uint64_t, uint64_t> registered_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<void*, NativeStream> streams_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

std::unique_ptr<ExecutorBackend> NewExecutor(uint64_t memory_bytes) {
  return std::make_unique<HostExecutor>(memory_bytes);
}

}  // namespace sluice::host
