#include "stream_executor/cuda/fake/state.h"

#include <atomic>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/functional/any_invocable.h"
#include "absl/types/span.h"
#include "cuda.h"
#include "stream_executor/base/unique_id.h"
#include "stream_executor/base/work_queue.h"
#include "stream_executor/cuda/fake/fake_cuda_options.h"
#include "stream_executor/host/host_memory.h"
#include "stream_executor/memory_kind.h"

namespace sluice::cuda::fake {
namespace {

// Unified memory is not charged, so that tests can oversubscribe it.
uint64_t Charge(const Allocation& allocation) {
  return allocation.kind == MemoryKind::kDevice ? allocation.bytes : 0;
}

// The range that holds `address`, and the bytes from there to its end; or null.
template <typename Range>
std::pair<const Range*, uint64_t> FindRange(const std::map<CUdeviceptr, Range>& ranges,
                                            CUdeviceptr address) {
  auto after = ranges.upper_bound(address);
  if (after == ranges.begin()) return {nullptr, 0};
  const auto& [start, range] = *--after;
  if (address - start >= range.bytes) return {nullptr, 0};
  return {&range, range.bytes - (address - start)};
}

}  // namespace

void Stream::Run(absl::AnyInvocable<void()> work) const {
  RunOnHost([owner = context, work = std::move(work)]() mutable {
    ++owner->running;
    if (owner->failure == CUDA_SUCCESS) work();
    --owner->running;
  });
}

void Stream::RunOnHost(absl::AnyInvocable<void()> work) const {
  if (capture != nullptr) {
    capture->nodes.push_back(std::move(work));
    ++capture->clocks[id][id];
    return;
  }
  queue->Enqueue([owner = context, work = std::move(work)]() mutable {
    if (owner->failure == CUDA_SUCCESS) work();
  });
}

State::State(FakeCudaOptions driver_options)
    : options(std::move(driver_options)),
      instance(internal::NextId<State>()),
      contexts(options.device_count) {}

Context* State::FindDevice(CUdevice device) {
  return device >= 0 && device < options.device_count ? &contexts[device] : nullptr;
}

Context* State::FindDevice(const CUmemLocation& location) {
  return location.type == CU_MEM_LOCATION_TYPE_DEVICE ? FindDevice(location.id) : nullptr;
}

Context* State::FindContext(CUcontext handle) {
  for (Context& context : contexts) {
    if (context.handle() == handle) return &context;
  }
  return nullptr;
}

uint64_t State::FreeBytes(const Context& device) const {
  return options.memory_bytes - device.allocated_bytes;
}

CUresult State::Allocate(Allocation allocation, CUdeviceptr* address) {
  const uint64_t bytes = allocation.bytes;
  if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  if (Charge(allocation) > FreeBytes(*allocation.context)) return CUDA_ERROR_OUT_OF_MEMORY;
  void* memory = host::AllocateHostMemory(bytes).value_or(nullptr);
  if (memory == nullptr) return CUDA_ERROR_OUT_OF_MEMORY;
  allocation.memory = {memory, [bytes](void* p) { host::FreeHostMemory(p, bytes); }};
  allocation.context->allocated_bytes += Charge(allocation);
  if (allocation.pool != nullptr) allocation.pool->held_bytes += bytes;
  *address = reinterpret_cast<CUdeviceptr>(memory);
  allocations[*address] = std::move(allocation);
  return CUDA_SUCCESS;
}

Allocation State::Deallocate(CUdeviceptr address) {
  Allocation allocation = std::move(allocations.extract(address).mapped());
  allocation.context->allocated_bytes -= Charge(allocation);
  if (allocation.pool != nullptr) allocation.pool->held_bytes -= allocation.bytes;
  return allocation;
}

CUresult State::Grant(const Context& owner, absl::Span<const CUmemAccessDesc> access,
                      Users& users) {
  if (access.empty()) return CUDA_ERROR_INVALID_VALUE;
  for (const CUmemAccessDesc& request : access) {
    const Context* user = FindDevice(request.location);
    if (user == nullptr || (user != &owner && !options.peer_access)) {
      return CUDA_ERROR_INVALID_DEVICE;
    }
    if (request.flags == CU_MEM_ACCESS_FLAGS_PROT_NONE) return CUDA_ERROR_NOT_SUPPORTED;
    users.insert(user);
  }
  return CUDA_SUCCESS;
}

std::optional<MemoryKind> State::KindAt(CUdeviceptr address) const {
  if (const Allocation* allocation = FindRange(allocations, address).first) return allocation->kind;
  if (FindRange(reservations, address).first != nullptr) return MemoryKind::kDevice;
  if (FindRange(variables, address).first != nullptr) return MemoryKind::kDevice;
  return std::nullopt;
}

bool State::CanAccess(const Context* user, CUdeviceptr address, uint64_t bytes) const {
  auto admits = [&](const Users& users) {
    return user != nullptr ? users.contains(user) : !users.empty();
  };
  if (const auto [allocation, room] = FindRange(allocations, address); allocation != nullptr) {
    return bytes <= room && (allocation->pool == nullptr || admits(allocation->pool->users));
  }
  if (const auto [variable, room] = FindRange(variables, address); variable != nullptr) {
    return bytes <= room;
  }
  for (uint64_t covered = 0; covered < bytes;) {
    const auto [mapping, room] = FindRange(mappings, address + covered);
    if (mapping == nullptr || !admits(mapping->users)) return false;
    covered += room;
  }
  return true;
}

bool State::WasFreed(CUdeviceptr address) const {
  return absl::c_any_of(freed, [&](const Allocation& allocation) {
    return address - reinterpret_cast<CUdeviceptr>(allocation.memory.get()) < allocation.bytes;
  });
}

std::vector<host::WorkQueue::Fence> State::PendingWork(const Context& context) const {
  std::vector<host::WorkQueue::Fence> fences = context.destroyed_streams;
  auto add = [&](const Stream& stream) {
    if (stream.context == &context) fences.push_back(stream.queue->Tail());
  };
  add(context.legacy_stream);
  for (const auto& [thread, stream] : context.streams_by_thread) add(stream);
  streams.ForEach(add);
  return fences;
}

std::atomic<State*>& ActiveState() {
  static std::atomic<State*> state{nullptr};
  return state;
}

}  // namespace sluice::cuda::fake
