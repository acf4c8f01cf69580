// The engine's figures, segments and events, as PyTorch's types.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "c10/core/CachingDeviceAllocator.h"
#include "c10/cuda/CUDACachingAllocator.h"
#include "common_runtime/interop/tensors/engine.h"

// Whether this is PyTorch 2.minor or later. python/sluice/_layer.py defines the version.
#define SLUICE_TORCH_AT_LEAST(minor) (SLUICE_TORCH_VERSION >= 200 + (minor))

namespace sluice::torch {

namespace caching = c10::cuda::CUDACachingAllocator;

inline std::shared_ptr<c10::GatheredContext> ToContext(const tensors::Origin& origin) {
  return std::static_pointer_cast<c10::GatheredContext>(origin);
}

// Both have the total, and then the small and the large part.
inline c10::CachingAllocator::StatArray Translate(const tensors::Counters& counters) {
  c10::CachingAllocator::StatArray stats;
  for (size_t i = 0; i < counters.size(); ++i) {
    stats[i].current = counters[i].current;
    stats[i].peak = counters[i].peak;
    stats[i].allocated = counters[i].added;
    stats[i].freed = counters[i].removed;
  }
  return stats;
}

inline caching::DeviceStats Translate(const tensors::Statistics& statistics) {
  caching::DeviceStats stats;
  stats.allocation = Translate(statistics.allocated);
  stats.allocated_bytes = Translate(statistics.allocated_bytes);
  stats.active = Translate(statistics.active);
  stats.active_bytes = Translate(statistics.active_bytes);
  stats.requested_bytes = Translate(statistics.requested_bytes);
  stats.reserved_bytes = Translate(statistics.reserved_bytes);
  stats.segment = Translate(statistics.plain_segments);
  stats.inactive_split = Translate(statistics.split_holes);
  stats.inactive_split_bytes = Translate(statistics.split_hole_bytes);
#if SLUICE_TORCH_AT_LEAST(13)
  for (const auto& [pool, counters] : statistics.reserved_bytes_by_pool) {
    stats.reserved_bytes_by_private_pools[pool] = Translate(counters);
  }
#endif
  stats.num_device_alloc = statistics.driver_allocations;
  stats.num_device_free = statistics.driver_frees;
  stats.num_alloc_retries = statistics.retries;
  stats.num_ooms = statistics.refusals;
  stats.num_sync_all_streams = statistics.reclaims;
  stats.max_split_size = -1;  // No limit.
  return stats;
}

inline caching::SegmentInfo Translate(const tensors::Segment& segment, int device) {
  using State = tensors::Segment::Block::State;
  caching::SegmentInfo info;
  info.device = static_cast<c10::DeviceIndex>(device);
  info.registration_counter = static_cast<int32_t>(segment.plain_number);
  info.address = segment.address;
  info.total_size = segment.bytes;
  info.stream = segment.stream;
  info.is_large = segment.is_large;
  info.is_expandable = segment.plain_number == 0;
  info.owner_private_pool_id = segment.pool;
  for (const tensors::Segment::Block& block : segment.blocks) {
    caching::BlockInfo& added = info.blocks.emplace_back();
    added.size = block.bytes;
    added.requested_size = block.requested_bytes;
    added.allocated = block.state == State::kAllocated;
    added.active = block.state != State::kFree;
    added.context_when_allocated = ToContext(block.origin);
    info.requested_size += block.requested_bytes;
    info.allocated_size += added.allocated ? block.bytes : 0;
    info.active_size += added.active ? block.bytes : 0;
  }
  return info;
}

inline caching::TraceEntry::Action Translate(tensors::Event::Action action) {
  using Action = tensors::Event::Action;
  using caching::TraceEntry;
  switch (action) {
    case Action::kAllocate:
      return TraceEntry::ALLOC;
    case Action::kFree:
      return TraceEntry::FREE_REQUESTED;
    case Action::kReusable:
      return TraceEntry::FREE_COMPLETED;
    case Action::kAddPlainSegment:
      return TraceEntry::SEGMENT_ALLOC;
    case Action::kRemovePlainSegment:
      return TraceEntry::SEGMENT_FREE;
    case Action::kMap:
      return TraceEntry::SEGMENT_MAP;
    case Action::kUnmap:
      return TraceEntry::SEGMENT_UNMAP;
    case Action::kRefusal:
      break;
  }
  return TraceEntry::OOM;
}

}  // namespace sluice::torch
