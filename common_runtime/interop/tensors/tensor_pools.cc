// The part of TensorAllocator that keeps private pools: their users, their segments and their
// checkpoints.
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "common_runtime/allocator/memory_pool.h"
#include "common_runtime/allocator/paged/pool.h"
#include "common_runtime/allocator/sub_allocator.h"
#include "common_runtime/interop/tensors/engine.h"
#include "common_runtime/interop/tensors/named_pool.h"
#include "common_runtime/interop/tensors/private_pool.h"
#include "common_runtime/interop/tensors/segment_map.h"
#include "common_runtime/interop/tensors/tensor_allocator.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/free_ranges.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/buffer.h"
#include "stream_executor/core/executor_core.h"
#include "stream_executor/core/graph/arena.h"
#include "stream_executor/core/memory/slot_table.h"
#include "stream_executor/core/memory/tentative_request.h"
#include "stream_executor/executor.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"
#include "stream_executor/stream_point.h"

namespace sluice::tensors {

using internal::MutexLock;
using internal::ToAddress;

// It keeps no memory alive.
class Checkpoint {
 public:
  struct Entry {
    TensorAllocator::Request request;
    // Without its segments and its alias.
    internal::Arena::Placement placement;
    std::weak_ptr<internal::Arena::Alias> alias;
  };

  const TensorAllocator* allocator = nullptr;
  PoolId pool;
  std::weak_ptr<void> epoch;
  std::vector<Entry> entries;
};

namespace {

class FrameworkSource final : public SubAllocator {
 public:
  FrameworkSource(Executor& executor, std::shared_ptr<SegmentSource> source)
      : SubAllocator(executor, MemoryKind::kDevice), source_(std::move(source)) {}

 private:
  absl::StatusOr<void*> DoAllocate(uint64_t bytes) override {
    if (void* const address = source_->Allocate(bytes)) return address;
    return absl::ResourceExhaustedError("the MemPool's allocator has no memory");
  }
  absl::Status DoFree(void* address, uint64_t /*bytes*/) override {
    source_->Free(address);
    return absl::OkStatus();
  }

  const std::shared_ptr<SegmentSource> source_;
};

// A graph's memory is taken in segments of about this size, so that an output which outlives the
// graph keeps little of it.
constexpr uint64_t kGraphSegmentBytes = uint64_t{8} << 20;

using Segments = std::vector<Buffer<std::byte>>;

// Dropping the result calls `free` at once.
Buffer<std::byte> AsBuffer(Executor& executor, internal::AddressRange segment,
                           std::function<absl::Status(void*)> free) {
  auto release = [free = std::move(free)](void* start, const StreamPoints& /*uses*/) {
    internal::LogIfError("Freeing a private pool's segment", free(start));
  };
  return internal::CoreOf(executor).slots.NewBuffer(
      {.description = {internal::ToPointer(segment.start), segment.bytes, MemoryKind::kDevice},
       .release = std::move(release),
       .is_observed = false},
      /*home=*/nullptr);
}

}  // namespace

absl::StatusOr<PrivatePool*> TensorAllocator::FindPool(PoolId pool) {
  if (const auto entry = pools_.find(pool); entry != pools_.end()) return entry->second.get();
  return absl::NotFoundError(absl::StrCat("there is no pool (", pool.first, ", ", pool.second,
                                          ") on ", executor_.label()));
}

PrivatePool& TensorAllocator::Retain(PoolId pool, NamedPool& named,
                                     std::shared_ptr<SubAllocator> plain_source) {
  std::unique_ptr<PrivatePool>& entry = pools_[pool];
  if (entry == nullptr) {
    entry = std::make_unique<PrivatePool>(pool, named, std::move(plain_source),
                                          internal::CoreOf(executor_).timelines);
    ++named.holders;
  }
  ++entry->users;
  return *entry;
}

absl::StatusOr<PrivatePool*> TensorAllocator::ChoosePool(PoolId route, Destination destination) {
  PrivatePool& pool = *pools_.at(route);
  if (pool.plain_source != nullptr) return &pool;
  if (destination.named_pool != pool.named->id) {
    auto describe = [](const NamedPool& named) {
      return named.id != 0 ? absl::StrCat("in ", named.pages->name())
                           : "outside any sluice.torch.Pool";
    };
    return absl::FailedPreconditionError(absl::StrCat(
        "this graph is being captured ", describe(named_pools_.at(destination.named_pool)),
        ", but shares its memory with one that was captured ", describe(*pool.named),
        ". Capture both in one place, or give each its own torch.cuda.graph_pool_handle()."));
  }
  if (pool.named->pages->is_asleep()) {
    return absl::FailedPreconditionError(absl::StrCat(pool.named->pages->name(), " is asleep"));
  }
  if (!destination.stays_awake || pool.named == &default_) return &pool;
  // PyTorch's ids count up from one.
  if (pool.companion == nullptr) pool.companion = &Retain({~route.first, route.second}, default_);
  return pool.companion;
}

void TensorAllocator::RetainPool(PoolId pool, std::shared_ptr<SegmentSource> source) {
  const bool has_allocator = source != nullptr;
  std::shared_ptr<SubAllocator> plain_source;
  if (has_allocator) {
    plain_source = std::make_shared<FrameworkSource>(executor_, std::move(source));
  } else {
    plain_source = SubAllocator::Create(executor_, MemoryKind::kDevice);
  }
  const MutexLock lock(mutex_);
  const bool is_new = !pools_.contains(pool);
  Retain(pool, default_, plain_source).may_shed |= is_new && !has_allocator;
}

void TensorAllocator::BeginRoute(PoolId pool, Filter filter, std::optional<NativeStream> capture,
                                 NamedPoolId named_pool) {
  const MutexLock lock(mutex_);
  if (capture.has_value()) routes_.ExpectCapture(*capture);
  RefreshCaptures();
  NamedPool& named = named_pools_.at(named_pool);
  PrivatePool& retained = Retain(pool, named);
  if (capture.has_value() && retained.ServeGraphs(named)) {
    --default_.holders;
    ++named.holders;
  }
  ReleaseFailedCaptures();
  routes_.Begin(pool, std::move(filter), capture);
}

absl::Status TensorAllocator::EndRoute(PoolId pool) {
  const MutexLock lock(mutex_);
  if (!routes_.End(pool)) {
    const auto given_up = given_up_.find(pool);
    if (given_up == given_up_.end()) {
      return absl::FailedPreconditionError(
          "endAllocatePool: not currently recording to mempool_id");
    }
    if (--given_up->second == 0) given_up_.erase(given_up);
    Retain(pool, default_);
  }
  RefreshCaptures();
  return absl::OkStatus();
}

void TensorAllocator::ReleaseFailedCaptures() {
  for (const PoolId& pool : routes_.TakeFailed()) {
    if (const absl::StatusOr<PrivatePool*> found = FindPool(pool);
        found.ok() && (*found)->users > 0) {
      --(*found)->users;
      ++given_up_[pool];
    }
  }
}

absl::Status TensorAllocator::ReleasePool(PoolId pool) {
  const MutexLock lock(mutex_);
  SLUICE_ASSIGN_OR_RETURN(PrivatePool* const found, FindPool(pool));
  if (found->users == 0) return absl::FailedPreconditionError("the pool has been released already");
  --found->users;
  return absl::OkStatus();
}

absl::Status TensorAllocator::WithPool(PoolId pool, absl::FunctionRef<void(PrivatePool&)> use) {
  const MutexLock lock(mutex_);
  SLUICE_ASSIGN_OR_RETURN(PrivatePool* const found, FindPool(pool));
  use(*found);
  return absl::OkStatus();
}

Change TensorAllocator::AdmitTo(PrivatePool& pool, Arena::Placement placement,
                                const Request& request) {
  Tensor tensor{request, pool.named};
  tensor.pool = &pool;
  // It may have been given a whole segment.
  tensor.bytes = 0;
  for (const Range piece : placement.pieces) tensor.bytes += piece.bytes;
  Extras& extras = tensor.EnsureExtras();
  const Range range{placement.address, tensor.bytes};
  if (pool.plain_source == nullptr && !segments_.Relabel(range, tensor.label())) {
    extras.home.assign(placement.pieces.begin(), placement.pieces.end());
    segments_.Move(extras.home, {range}, tensor.label());
  }
  extras.placement = std::move(placement);
  return Admit(internal::ToPointer(range.start), std::move(tensor));
}

absl::StatusOr<Change> TensorAllocator::FromNewPages(PrivatePool& pool, const Request& request) {
  // A graph may run on any stream. Memory reaches this lane only when no work is using it, because
  // no tensor is freed there and Reclaim waits for the card.
  SLUICE_ASSIGN_OR_RETURN(Stream* const lane,
                          LaneFor(static_cast<NativeStream>(anchor_->native_handle())));
  const std::shared_ptr<MemoryPool>& pages = pool.named->pages;
  const Label label{pool.id, request.stream, internal::ClassOf(request.bytes), 0, pool.named->id};
  growth_label_ = label;
  growth_label_.pool = {};
  auto new_segments = [&](internal::Need need)
                          ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) -> absl::StatusOr<Segments> {
    SLUICE_ASSIGN_OR_RETURN(void* const block,
                            pages->AllocateRaw(need.bytes, *lane, {.alignment = need.alignment}));
    Range rest{ToAddress(block), need.bytes};
    std::vector<Range> home = Claim(rest, label);
    if (!home.empty()) segment_homes_[block] = std::move(home);
    auto release = [pages, lane](void* segment) { return pages->DeallocateRaw(segment, *lane); };
    Segments segments;
    while (rest.bytes > 0) {
      const bool splits =
          rest.bytes >= 2 * kGraphSegmentBytes &&
          internal::SplitRawBlock(*pages, internal::ToPointer(rest.start), kGraphSegmentBytes);
      const Range segment{rest.start, splits ? kGraphSegmentBytes : rest.bytes};
      segments.push_back(AsBuffer(executor_, segment, release));
      rest = Range::Between(segment.end(), rest.end());
    }
    return segments;
  };
  const internal::TentativeRequest tentative;
  SLUICE_ASSIGN_OR_RETURN(Arena::Placement placement,
                          pool.StitchOrGrow(request.bytes, request.stream, new_segments));
  return AdmitTo(pool, std::move(placement), request);
}

// A MemPool's allocator may run Python, which takes its own lock and may free tensors.
absl::StatusOr<Change> TensorAllocator::FromNewSegment(PrivatePool& pool, uint64_t segment_bytes,
                                                       const Request& request) {
  const absl::StatusOr<void*> address = pool.plain_source->Allocate(segment_bytes);
  const MutexLock lock(mutex_);
  --pool.users;
  if (!address.ok()) {
    ForgetPlainBytes(segment_bytes);
    return address.status();
  }
  auto release = [source = pool.plain_source, segment_bytes](void* segment) {
    return source->Free(segment, segment_bytes);
  };
  Arena::Placement placement =
      pool.TakeFromNewSegment(AsBuffer(executor_, {ToAddress(*address), segment_bytes}, release),
                              request.bytes, request.stream);
  segments_.Add({ToAddress(*address), segment_bytes},
                {pool.id, request.stream, placement.size_class, ++plain_segments_so_far_});
  return AdmitTo(pool, std::move(placement), request);
}

void TensorAllocator::ForgetPlainBytes(uint64_t bytes) {
  plain_bytes_ -= bytes;
  internal::LogIfError("Raising the default pool's limit", ApplyLimit());
}

std::optional<Change> TensorAllocator::FromLendingPool(const Request& request) {
  const MutexLock lock(mutex_);
  for (const auto& [id, pool] : pools_) {
    if (!pool->lends || pool->named != &default_) continue;
    if (auto fit = pool->TakeFit(request.bytes, request.stream)) {
      return AdmitTo(*pool, *std::move(fit), request);
    }
  }
  return std::nullopt;
}

absl::Status TensorAllocator::Reclaim(PoolId only, bool is_outgrown) {
  // These are dropped with no lock held, for the reason that FromNewSegment gives.
  std::vector<std::unique_ptr<PrivatePool>> emptied;
  std::vector<Arena::Segment> unused;
  uint64_t plain_bytes = 0;
  {
    const MutexLock lock(mutex_);
    RefreshCaptures();
    ReleaseFailedCaptures();
    SLUICE_RETURN_IF_ERROR(RecycleFinished(/*waits=*/true));
    std::vector<PrivatePool*> released;
    for (const auto& [id, pool] : pools_) {
      const bool is_chosen = only == PoolId() || only == id;
      const bool is_released = pool->users == 0 && !routes_.Has(id) && pool->kept_in_era != era_;
      if (is_chosen && (is_released || (is_outgrown && pool->may_shed))) {
        released.push_back(pool.get());
      }
    }
    for (PrivatePool* pool : std::vector(released)) {
      PrivatePool* const companion = std::exchange(pool->companion, nullptr);
      if (companion != nullptr && --companion->users == 0 && companion->kept_in_era != era_)
        released.push_back(companion);
    }
    // Their graphs may still be running, and any stream may be reading their last tensors.
    if (absl::c_any_of(released, [](const PrivatePool* pool) { return pool->has_segments(); })) {
      SLUICE_RETURN_IF_ERROR(internal::CoreOf(executor_).timelines.WaitForWholeDevice());
    }
    for (PrivatePool* pool : released) {
      for (Arena::Segment& segment : pool->TakeUnusedSegments()) {
        const Range range{ToAddress(segment->data()), segment->size()};
        if (pool->plain_source != nullptr) {
          segments_.Remove(range);
          plain_bytes += range.bytes;
          unused.push_back(std::move(segment));
          continue;
        }
        const auto home = segment_homes_.extract(segment->data());
        segments_.Move({range}, home.empty() ? std::vector{range} : home.mapped(),
                       {.named_pool = pool->named->id});
      }
      if (pool->has_segments() || is_outgrown) continue;
      statistics_.reserved_bytes_by_pool.erase(pool->id);
      emptied.push_back(std::move(pools_.extract(pool->id).mapped()));
      LetGo(*pool->named);
    }
  }
  if (unused.empty()) return absl::OkStatus();
  unused.clear();
  const MutexLock lock(mutex_);
  ForgetPlainBytes(plain_bytes);
  return absl::OkStatus();
}

std::vector<void*> TensorAllocator::ListPoolTensors(PoolId pool) {
  const MutexLock lock(mutex_);
  std::vector<void*> addresses;
  for (const auto& [address, tensor] : tensors_) {
    if (tensor.is_allocated && tensor.pool_id() == pool) addresses.push_back(address);
  }
  return addresses;
}

absl::StatusOr<std::shared_ptr<const Checkpoint>> TensorAllocator::SavePool(PoolId pool) {
  const MutexLock lock(mutex_);
  SLUICE_ASSIGN_OR_RETURN(const PrivatePool* const found, FindPool(pool));
  if (found->users == 0) return absl::FailedPreconditionError("the pool has been released");
  auto checkpoint = std::make_shared<Checkpoint>(Checkpoint{this, pool, found->epoch});
  for (const auto& [address, tensor] : tensors_) {
    if (!tensor.is_allocated || tensor.pool != found) continue;
    const Arena::Placement& placement = tensor.extras->placement;
    checkpoint->entries.push_back(
        {tensor, {placement.address, placement.size_class, placement.pieces}, placement.alias});
  }
  return checkpoint;
}

absl::StatusOr<Restoration> TensorAllocator::RestorePool(const Checkpoint& checkpoint) {
  if (checkpoint.allocator != this) {
    return absl::InvalidArgumentError("the checkpoint is of another device's pool");
  }
  const MutexLock lock(mutex_);
  const absl::StatusOr<PrivatePool*> pool = FindPool(checkpoint.pool);
  if (checkpoint.epoch.expired() || !pool.ok() || (*pool)->users == 0) {
    return absl::FailedPreconditionError("the checkpoint's pool has been released");
  }
  RefreshCaptures();
  if (routes_.has_open_capture()) {
    return absl::FailedPreconditionError("a checkpoint cannot be restored during a capture");
  }
  SLUICE_RETURN_IF_ERROR(RecycleFinished(/*waits=*/true));

  Restoration restoration;
  for (const auto& [address, tensor] : tensors_) {
    if (tensor.pool == *pool) restoration.freed.push_back(address);
  }
  for (void* address : restoration.freed) {
    Retire(address, tensors_.at(address));
    AwaitUsers(address, tensors_.at(address));
  }
  SLUICE_RETURN_IF_ERROR(RecycleFinished(/*waits=*/true));
  for (const Checkpoint::Entry& entry : checkpoint.entries) {
    Arena::Placement placement = (*pool)->Retake(entry.placement, entry.request.stream);
    placement.alias = entry.alias.lock();
    restoration.revived.push_back(AdmitTo(**pool, std::move(placement), entry.request).address);
  }
  return restoration;
}

}  // namespace sluice::tensors
