// The part of TensorAllocator that describes it: statistics, snapshots, traces and refusals.
#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "common_runtime/interop/tensors/counters.h"
#include "common_runtime/interop/tensors/engine.h"
#include "common_runtime/interop/tensors/tensor_allocator.h"
#include "common_runtime/trace/trace_recorder.h"
#include "common_runtime/trace/trace_writer.h"
#include "stream_executor/allocator.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/core/memory/diagnosis.h"
#include "stream_executor/core/order/timeline.h"
#include "stream_executor/core/stream_core.h"
#include "stream_executor/device_description.h"
#include "stream_executor/out_of_memory.h"
#include "stream_executor/status_macros.h"

namespace sluice::tensors {

using internal::MutexLock;
using internal::ToAddress;

Statistics TensorAllocator::GetStatistics() {
  const MutexLock lock(mutex_);
  Statistics statistics = statistics_;
  for (const auto& [id, pool] : pools_) {
    if (pool->plain_source == nullptr) continue;
    pool->ForEachHole([&](Range hole, internal::SizeClass size_class, bool is_whole_segment) {
      if (is_whole_segment) return;
      Increase(statistics.split_holes, size_class, 1);
      Increase(statistics.split_hole_bytes, size_class, hole.bytes);
    });
  }
  return statistics;
}

AllocatorStats TensorAllocator::PageStats() {
  AllocatorStats total = default_.pages->stats();
  for (const auto& [id, pool] : named_pools_) {
    if (&pool == &default_) continue;
    const AllocatorStats stats = pool.pages->stats();
    total.bytes_in_use += stats.bytes_in_use - stats.sleeping_bytes;
    total.pool_bytes += stats.pool_bytes;
    total.moved_bytes += stats.moved_bytes;
    total.sleeping_bytes += stats.sleeping_bytes;
    total.host_copy_bytes += stats.host_copy_bytes;
  }
  return total;
}

AllocatorStats TensorAllocator::GetAllocatorStats() {
  const MutexLock lock(mutex_);
  AllocatorStats stats = PageStats();
  stats.allocations = statistics_.allocated[kTotal].added;
  stats.bytes_in_use = CurrentTotal(statistics_.allocated_bytes);
  stats.peak_bytes_in_use = statistics_.allocated_bytes[kTotal].peak;
  stats.largest_allocation_bytes = largest_tensor_bytes_;
  stats.limit_bytes = Limit();
  stats.pool_bytes = CurrentTotal(statistics_.reserved_bytes);
  stats.peak_pool_bytes = statistics_.reserved_bytes[kTotal].peak;
  stats.refusals = statistics_.refusals;
  return stats;
}

void TensorAllocator::ResetPeaks() {
  const MutexLock lock(mutex_);
  ForEachCounter(statistics_, [](Counter& counter) { counter.peak = counter.current; });
}

void TensorAllocator::ResetSums() {
  const MutexLock lock(mutex_);
  ForEachCounter(statistics_, [](Counter& counter) { counter.added = counter.removed = 0; });
  statistics_.driver_allocations = statistics_.driver_frees = 0;
  statistics_.retries = statistics_.refusals = 0;
}

absl::StatusOr<uint64_t> TensorAllocator::GetRoom() {
  SLUICE_ASSIGN_OR_RETURN(const MemoryInfo card, executor_.GetMemoryInfo());
  const MutexLock lock(mutex_);
  const AllocatorStats pages = PageStats();
  const uint64_t reach = std::min(pages.limit_bytes, pages.pool_bytes + card.free_bytes);
  return reach - std::min(reach, pages.bytes_in_use);
}

std::optional<LiveTensor> TensorAllocator::Find(const void* address) {
  const MutexLock lock(mutex_);
  auto entry = tensors_.find(address);
  if (entry == tensors_.end()) {
    entry = absl::c_find_if(tensors_, [&](const auto& each) {
      return ToAddress(address) - ToAddress(each.first) < each.second.bytes;
    });
  }
  if (entry == tensors_.end() || !entry->second.is_allocated) return std::nullopt;
  const Tensor& tensor = entry->second;
  return LiveTensor{device_,       entry->first,     tensor.requested_bytes,
                    tensor.stream, tensor.pool_id(), tensor.origin};
}

std::vector<Segment> TensorAllocator::ListSegments() {
  using Block = Segment::Block;
  const MutexLock lock(mutex_);
  std::vector<std::pair<uint64_t, const Tensor*>> by_address;
  by_address.reserve(tensors_.size());
  for (const auto& [address, tensor] : tensors_)
    by_address.emplace_back(ToAddress(address), &tensor);
  absl::c_sort(by_address);

  std::vector<Segment> segments = segments_.List();
  auto next = by_address.begin();
  for (Segment& segment : segments) {
    const uint64_t end = segment.address + segment.bytes;
    uint64_t reached = segment.address;
    for (; next != by_address.end() && next->first < end; ++next) {
      const auto [address, tensor] = *next;
      if (address > reached) segment.blocks.push_back({.bytes = address - reached});
      segment.blocks.push_back(
          {tensor->is_allocated ? Block::State::kAllocated : Block::State::kAwaitingStreams,
           tensor->bytes, tensor->requested_bytes, tensor->origin});
      reached = address + tensor->bytes;
    }
    if (end > reached) segment.blocks.push_back({.bytes = end - reached});
  }
  return segments;
}

absl::Status TensorAllocator::StartTrace(const std::string& path) {
  const MutexLock lock(mutex_);
  if (recorder_ != nullptr) {
    return absl::FailedPreconditionError("a trace of this device is being recorded");
  }
  SLUICE_ASSIGN_OR_RETURN(auto writer, TraceWriter::Create(path));
  recorder_ = std::make_shared<internal::TraceRecorder>(std::move(writer));
  trace_sink_.Add(recorder_);
  return absl::OkStatus();
}

absl::Status TensorAllocator::StopTrace() {
  const MutexLock lock(mutex_);
  if (recorder_ == nullptr) return absl::FailedPreconditionError("no trace is being recorded");
  trace_sink_.Remove(*recorder_);
  return std::exchange(recorder_, nullptr)->Close();
}

internal::Timeline& TensorAllocator::TimelineFor(NativeStream stream) {
  return internal::CoreOf(*LaneFor(stream).value_or(anchor_.get())).timeline();
}

std::vector<Owner> TensorAllocator::OwnersByPool() {
  absl::flat_hash_map<PoolId, Owner> by_pool;
  for (const auto& [address, tensor] : tensors_) {
    if (segments_.IsAsleep(tensor.named->id)) continue;
    Owner& owner = by_pool[tensor.pool_id()];
    owner.bytes += tensor.bytes;
    ++owner.tensors;
  }
  std::vector<Owner> owners;
  for (auto& [pool, owner] : by_pool) {
    owner.name = pool == PoolId()
                     ? "tensors (torch.cuda.memory._record_memory_history() gives their lines)"
                     : absl::StrCat("tensors in the pool (", pool.first, ", ", pool.second, ")");
    owners.push_back(std::move(owner));
  }
  return owners;
}

absl::Status TensorAllocator::Refuse(const Request& request) {
  constexpr size_t kMostOwners = 8;
  SLUICE_ASSIGN_OR_RETURN(const MemoryInfo card, executor_.GetMemoryInfo());
  std::vector<Owner> owners = framework_.FindOwners(device_);
  const MutexLock lock(mutex_);
  ++statistics_.refusals;
  if (framework_.wants_events.load(std::memory_order_relaxed)) {
    framework_.OnEvent({Event::Action::kRefusal, device_, card.free_bytes, request.requested_bytes,
                        request.stream});
  }
  const AllocatorStats pages = PageStats();
  // A private pool's free memory is no use to anything else, so it counts as in use.
  OutOfMemoryReport report{.requested_bytes = request.requested_bytes,
                           .bytes_in_use = pages.bytes_in_use + plain_bytes_,
                           .pool_bytes = pages.pool_bytes + plain_bytes_,
                           .limit_bytes = Limit(),
                           .largest_free_block_bytes = pages.largest_free_block_bytes,
                           .device_free_bytes = card.free_bytes,
                           .device_total_bytes = card.total_bytes};
  if (owners.empty()) owners = OwnersByPool();
  const uint64_t active_bytes = CurrentTotal(statistics_.active_bytes);
  if (report.bytes_in_use > active_bytes) {
    owners.push_back({"free memory that graphs and MemPools keep",
                      report.bytes_in_use - active_bytes, pools_.size()});
  }
  absl::c_stable_sort(owners, [](const Owner& a, const Owner& b) { return a.bytes > b.bytes; });
  owners.resize(std::min(owners.size(), kMostOwners));
  for (Owner& owner : owners)
    report.top_owners.push_back({std::move(owner.name), owner.bytes, owner.tensors});
  return internal::Diagnose(std::move(report), {absl::StrCat("Sluice on ", executor_.label())});
}

}  // namespace sluice::tensors
