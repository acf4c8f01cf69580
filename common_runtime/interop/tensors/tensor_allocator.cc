// The life of a tensor. Private pools are in tensor_pools.cc, named ones in tensor_sleep.cc, and
// figures in tensor_reports.cc.
#include "common_runtime/interop/tensors/tensor_allocator.h"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/base/optimization.h"
#include "absl/base/thread_annotations.h"
#include "absl/memory/memory.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "common_runtime/allocator/memory_pool.h"
#include "common_runtime/allocator/paged/backing.h"
#include "common_runtime/allocator/paged/page_stitcher.h"
#include "common_runtime/allocator/paged/page_table.h"
#include "common_runtime/allocator/paged/pool.h"
#include "common_runtime/interop/tensors/counters.h"
#include "common_runtime/interop/tensors/engine.h"
#include "common_runtime/interop/tensors/named_pool.h"
#include "common_runtime/interop/tensors/pending_uses.h"
#include "common_runtime/interop/tensors/private_pool.h"
#include "common_runtime/interop/tensors/segment_map.h"
#include "common_runtime/sharing/descriptor_exchange.h"
#include "cuda.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/free_ranges.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/core/memory/tentative_request.h"
#include "stream_executor/core/stream_core.h"
#include "stream_executor/cuda/context.h"
#include "stream_executor/executor.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"
#include "stream_executor/stream_point.h"
#include "stream_executor/virtual_memory.h"

namespace sluice::tensors {

using internal::MutexLock;
using internal::ToAddress;

absl::StatusOr<std::unique_ptr<TensorAllocator>> TensorAllocator::Create(Executor& executor,
                                                                         Framework& framework,
                                                                         uint64_t limit_bytes) {
  if (cuda::ContextOwner::ContextOf(executor) == nullptr) return cuda::NotCudaError(executor);
  // Any tensor may be sent to another process.
  SLUICE_ASSIGN_OR_RETURN(auto pages,
                          internal::NewDevicePool(executor, {.limit_bytes = limit_bytes},
                                                  /*is_exportable=*/true));
  SLUICE_ASSIGN_OR_RETURN(auto anchor, executor.CreateStream());
  auto allocator = absl::WrapUnique(
      new TensorAllocator(executor, framework, std::move(pages), std::move(anchor), limit_bytes));
  SLUICE_RETURN_IF_ERROR(allocator->SetFraction(framework.FirstFraction()));
  return allocator;
}

TensorAllocator::TensorAllocator(Executor& executor, Framework& framework,
                                 std::shared_ptr<MemoryPool> pages, std::unique_ptr<Stream> anchor,
                                 uint64_t limit_bytes)
    : executor_(executor),
      device_(executor.ordinal()),
      framework_(framework),
      anchor_(std::move(anchor)),
      default_(AddNamedPool(std::move(pages))),
      limit_bytes_(limit_bytes),
      routes_(*cuda::ContextOwner::ContextOf(executor)) {}

TensorAllocator::~TensorAllocator() {
  for (const auto& [id, pool] : named_pools_) internal::BackingOf(*pool.pages).set_watcher(nullptr);
  internal::LogIfError("Waiting for the card", executor_.backend().WaitForAllWork());
}

absl::StatusOr<Change> TensorAllocator::Allocate(uint64_t bytes, NativeStream stream,
                                                 const Origin& origin, uint64_t padding_bytes,
                                                 Destination destination) {
  // PyTorch's kernels and its own allocator's figures go by this.
  constexpr uint64_t kTensorUnit = 512;
  const Request request{bytes, internal::AlignUp(bytes + padding_bytes, kTensorUnit), stream,
                        origin, destination};
  // No card is that large, and rounding must not wrap around.
  if (bytes > internal::kLargestPoolBytes) return Refuse(request);
  absl::StatusOr<Change> change = TryAllocate(request);
  if (ABSL_PREDICT_TRUE(!absl::IsResourceExhausted(change.status()))) return change;

  framework_.FreeUnusedTensors();
  SLUICE_RETURN_IF_ERROR(Reclaim({}));
  bool has_route = false;
  std::optional<PoolId> outgrown;
  {
    const MutexLock lock(mutex_);
    ++statistics_.retries;
    const std::optional<PoolId> pool = routes_.Find(stream);
    has_route = pool.has_value();
    // A named pool finds the free pages by itself, but a plain segment needs them at the driver.
    if (has_route && pools_.at(*pool)->plain_source != nullptr) {
      SLUICE_RETURN_IF_ERROR(TrimNamedPools());
      if (pools_.at(*pool)->IsOutgrown()) outgrown = pool;
    }
  }
  if (outgrown.has_value()) SLUICE_RETURN_IF_ERROR(Reclaim(*outgrown, /*is_outgrown=*/true));
  change = TryAllocate(request);
  if (!absl::IsResourceExhausted(change.status())) return change;
  const bool may_borrow = !has_route && destination.named_pool == 0;
  if (const auto lent = may_borrow ? FromLendingPool(request) : std::nullopt) return *lent;
  return Refuse(request);
}

absl::StatusOr<Change> TensorAllocator::TryAllocate(const Request& request) {
  PrivatePool* pool = nullptr;
  uint64_t segment_bytes = 0;
  bool is_outgrown = false;
  {
    const MutexLock lock(mutex_);
    const auto [named_pool, stays_awake] = request.destination;
    NamedPool& named =
        ABSL_PREDICT_TRUE(named_pool == 0) || stays_awake ? default_ : named_pools_.at(named_pool);
    std::optional<PoolId> route;
    if (ABSL_PREDICT_FALSE(!routes_.empty())) {
      RefreshCaptures();
      route = routes_.Find(request.stream);
    }
    if (ABSL_PREDICT_FALSE(routes_.has_open_capture())) {
      // A thread that allocates only outside the captures has no part in them, and needs its
      // memory.
      Postponed& own = postponed_[std::this_thread::get_id()];
      own.is_in_capture |= route.has_value() && routes_.IsCapturing(request.stream);
      if (!own.is_in_capture) Resume(own);
      if (const auto reused =
              route.has_value() ? std::nullopt : FromPostponed(own, named, request)) {
        return *reused;
      }
    }
    if (!pending_.empty()) SLUICE_RETURN_IF_ERROR(RecycleFinished(/*waits=*/false));
    if (ABSL_PREDICT_TRUE(!route.has_value())) return FromNamedPool(named, request);

    SLUICE_ASSIGN_OR_RETURN(pool, ChoosePool(*route, request.destination));
    if (auto fit = pool->TakeFit(request.bytes, request.stream)) {
      return AdmitTo(*pool, *std::move(fit), request);
    }
    if (pool->plain_source == nullptr) return FromNewPages(*pool, request);
    segment_bytes = pool->PlanSegmentFor(request.bytes);
    is_outgrown = pool->IsOutgrown();
    const uint64_t held = default_.pages->source_stats().held_bytes + plain_bytes_;
    if (held + segment_bytes > Limit()) return absl::ResourceExhaustedError("over the limit");
    plain_bytes_ += segment_bytes;
    internal::LogIfError("Lowering the default pool's limit", ApplyLimit());
    ++pool->users;
  }
  if (is_outgrown) internal::LogIfError("Trimming a MemPool", Reclaim(pool->id, is_outgrown));
  return FromNewSegment(*pool, segment_bytes, request);
}

absl::StatusOr<Stream*> TensorAllocator::LaneFor(NativeStream stream) {
  // That handle is another stream on each thread.
  static thread_local const char this_thread = 0;
  const void* const key =
      stream == CU_STREAM_PER_THREAD ? static_cast<const void*>(&this_thread) : stream;
  std::unique_ptr<Stream>& lane = lanes_[key];
  if (ABSL_PREDICT_FALSE(lane == nullptr)) {
    SLUICE_ASSIGN_OR_RETURN(auto backend,
                            executor_.backend().AdoptStream(anchor_->native_handle()));
    lane = internal::StreamCore::Create(executor_, std::move(backend), "", /*is_adopted=*/false);
    internal::CoreOf(*lane).timeline().CoverWholeDevice();
  }
  return lane.get();
}

absl::StatusOr<Change> TensorAllocator::FromNamedPool(NamedPool& named, const Request& request) {
  Tensor tensor{request, &named};
  SLUICE_ASSIGN_OR_RETURN(tensor.lane, LaneFor(request.stream));
  growth_label_ = tensor.label();
  const internal::TentativeRequest tentative;
  SLUICE_ASSIGN_OR_RETURN(void* const address,
                          named.pages->AllocateRaw(request.bytes, *tensor.lane));
  std::vector<Range> home = Claim({ToAddress(address), request.bytes}, growth_label_);
  if (!home.empty()) tensor.EnsureExtras().home = std::move(home);
  return Admit(address, std::move(tensor));
}

// Work outside the graph then reuses memory as it would with no capture, and the graph gets none.
std::optional<Change> TensorAllocator::FromPostponed(Postponed& postponed, const NamedPool& named,
                                                     const Request& request) {
  constexpr size_t kMostToSearch = 64;
  std::vector<void*>& addresses = postponed.tensors;
  Stream* const lane = LaneFor(request.stream).value_or(nullptr);
  for (size_t back = 1; back <= std::min(addresses.size(), kMostToSearch); ++back) {
    const size_t i = addresses.size() - back;
    void* const address = addresses[i];
    Tensor& freed = tensors_.at(address);
    if (freed.pool != nullptr || freed.lane != lane || freed.named != &named ||
        freed.bytes != request.bytes || freed.has_users()) {
      continue;
    }
    addresses.erase(addresses.begin() + static_cast<ptrdiff_t>(i));
    Deactivate(address, freed);
    Tensor tensor = std::move(tensors_.extract(address).mapped());
    static_cast<Request&>(tensor) = request;
    tensor.is_allocated = true;
    --tensor.named->holders;
    return Admit(address, std::move(tensor));
  }
  return std::nullopt;
}

std::vector<TensorAllocator::Range> TensorAllocator::Claim(Range block, const Label& label) {
  if (ABSL_PREDICT_TRUE(segments_.Relabel(block, label))) return {};
  std::vector<Range> home =
      internal::PageStitcherOf(*named_pools_.at(label.named_pool).pages)->HomeOf(block);
  segments_.Move(home, {block}, label);
  return home;
}

void TensorAllocator::CountAllocated(const Tensor& tensor, CounterChange change) {
  if (ABSL_PREDICT_FALSE(segments_.IsAsleep(tensor.named->id))) return;
  const internal::SizeClass size_class = internal::ClassOf(tensor.bytes);
  change(statistics_.allocated, size_class, 1);
  change(statistics_.allocated_bytes, size_class, tensor.bytes);
}

void TensorAllocator::CountActive(const Tensor& tensor, CounterChange change) {
  if (ABSL_PREDICT_FALSE(segments_.IsAsleep(tensor.named->id))) return;
  const internal::SizeClass size_class = internal::ClassOf(tensor.bytes);
  change(statistics_.active, size_class, 1);
  change(statistics_.active_bytes, size_class, tensor.bytes);
  change(statistics_.requested_bytes, size_class, tensor.requested_bytes);
}

Change TensorAllocator::Admit(void* address, Tensor tensor) {
  ++tensor.named->holders;
  CountAllocated(tensor, Increase);
  CountActive(tensor, Increase);
  largest_tensor_bytes_ = std::max(largest_tensor_bytes_, tensor.bytes);
  Tell(Event::Action::kAllocate, address, tensor);
  if (trace_sink_.active()) {
    trace_sink_.NoteAllocation({.address = address, .bytes = tensor.requested_bytes},
                               TimelineFor(tensor.stream));
  }
  Change change = ChangeOf(address, tensor.bytes);
  change.named_pool = tensor.named->id;
  tensors_.emplace(address, std::move(tensor));
  return change;
}

std::optional<Change> TensorAllocator::Free(void* address) {
  const MutexLock lock(mutex_);
  if (ABSL_PREDICT_FALSE(!routes_.empty())) RefreshCaptures();
  const auto entry = tensors_.find(address);
  if (entry == tensors_.end() || !entry->second.is_allocated) return std::nullopt;
  Tensor& tensor = entry->second;
  const uint64_t bytes = tensor.bytes;
  Retire(address, tensor);
  // The graph may read a tensor from outside its pool, and so must not be given that memory. And a
  // capturing stream cannot take an event.
  const bool stays_in_pool = tensor.pool != nullptr && tensor.pool->users > 0;
  if (stays_in_pool && routes_.has_open_capture()) tensor.pool->kept_in_era = era_;
  if (ABSL_PREDICT_FALSE(routes_.has_open_capture()) && (!stays_in_pool || tensor.has_users())) {
    postponed_[std::this_thread::get_id()].tensors.push_back(address);
  } else {
    AwaitUsers(address, tensor);
  }
  return ChangeOf(address, bytes);
}

void TensorAllocator::Retire(void* address, Tensor& tensor) {
  tensor.is_allocated = false;
  CountAllocated(tensor, Decrease);
  Tell(Event::Action::kFree, address, tensor);
  if (tensor.extras != nullptr) tensor.extras->offer.reset();
  if (!trace_sink_.active()) return;
  StreamPoints last_uses;
  if (tensor.has_users()) {
    last_uses.push_back(internal::PointOn(&TimelineFor(tensor.extras->users.back().stream), 0));
  }
  trace_sink_.NoteFree(address, last_uses, CurrentTotal(statistics_.reserved_bytes));
}

void TensorAllocator::AwaitUsers(void* address, Tensor& tensor) {
  if (!tensor.has_users()) return Recycle(address, tensor);
  pending_.Add(address, tensor.bytes, tensor.extras->users);
}

void TensorAllocator::Deactivate(void* address, const Tensor& tensor) {
  CountActive(tensor, Decrease);
  Tell(Event::Action::kReusable, address, tensor);
}

void TensorAllocator::Recycle(void* address, Tensor& tensor) {
  NamedPool& named = *tensor.named;
  Deactivate(address, tensor);
  if (tensor.extras != nullptr && !tensor.extras->home.empty()) {
    segments_.Move({{ToAddress(address), tensor.bytes}}, tensor.extras->home, tensor.label());
  }
  if (tensor.pool != nullptr) {
    tensor.pool->Free(tensor.extras->placement, tensor.stream);
  } else {
    internal::LogIfError("Freeing a tensor", named.pages->DeallocateRaw(address, *tensor.lane));
  }
  tensors_.erase(address);
  LetGo(named);
}

void TensorAllocator::Resume(Postponed& postponed) {
  for (void* address : std::exchange(postponed.tensors, {})) {
    Tensor& tensor = tensors_.at(address);
    // One of its streams could join the capture just as it got the event.
    if (tensor.has_users() && routes_.has_open_capture()) {
      postponed.recorded.push_back(address);
    } else {
      AwaitUsers(address, tensor);
    }
  }
}

void TensorAllocator::RefreshCaptures() {
  routes_.Refresh();
  if (routes_.has_open_capture()) {
    for (const std::thread::id thread : routes_.capturing_threads())
      postponed_[thread].is_in_capture = true;
    return;
  }
  ++era_;
  for (auto& [thread, postponed] : postponed_) {
    Resume(postponed);
    for (void* address : postponed.recorded) AwaitUsers(address, tensors_.at(address));
  }
  postponed_.clear();
}

absl::Status TensorAllocator::RecycleFinished(bool waits) {
  std::vector<void*> finished;
  absl::Status status = waits ? pending_.Drain(finished) : pending_.Poll(finished);
  for (void* address : finished) Recycle(address, tensors_.at(address));
  return status;
}

bool TensorAllocator::RecordStream(void* address, User user) {
  const MutexLock lock(mutex_);
  const auto entry = tensors_.find(address);
  if (entry == tensors_.end() || !entry->second.is_allocated) return false;
  Tensor& tensor = entry->second;
  if (user == User{&executor_, tensor.stream}) return true;
  std::vector<User>& users = tensor.EnsureExtras().users;
  if (!absl::c_linear_search(users, user)) users.push_back(user);
  return true;
}

absl::Status TensorAllocator::EmptyCache(PoolId pool) {
  SLUICE_RETURN_IF_ERROR(Reclaim(pool));
  const MutexLock lock(mutex_);
  return pool == PoolId() ? TrimNamedPools() : absl::OkStatus();
}

uint64_t TensorAllocator::Limit() const {
  const auto share =
      static_cast<uint64_t>(fraction_ * static_cast<double>(executor_.description().memory_bytes));
  return limit_bytes_ != 0 ? std::min(limit_bytes_, share) : share;
}

absl::Status TensorAllocator::ApplyLimit() {
  const uint64_t left = Limit() - std::min(Limit(), plain_bytes_);
  return default_.pages->SetLimit(std::max<uint64_t>(left, 1));
}

absl::Status TensorAllocator::SetLimit(uint64_t bytes) {
  const MutexLock lock(mutex_);
  limit_bytes_ = bytes;
  return ApplyLimit();
}

absl::Status TensorAllocator::SetFraction(double fraction) {
  if (!(fraction >= 0 && fraction <= 1)) {
    return absl::InvalidArgumentError(
        absl::StrCat("the fraction must be from 0 to 1, not ", fraction));
  }
  const MutexLock lock(mutex_);
  fraction_ = fraction;
  return ApplyLimit();
}

double TensorAllocator::GetFraction() {
  const MutexLock lock(mutex_);
  return fraction_;
}

absl::StatusOr<Export> TensorAllocator::ExportTensor(void* address,
                                                     internal::DescriptorServer& server) {
  const MutexLock lock(mutex_);
  const auto entry = tensors_.find(address);
  if (entry == tensors_.end() || !entry->second.is_allocated) {
    return absl::NotFoundError("the tensor has been freed");
  }
  Tensor& tensor = entry->second;
  const Range range{ToAddress(address), tensor.bytes};
  internal::Backing& backing = internal::BackingOf(*tensor.named->pages);
  if (const Segment segment = segments_.At(range.start);
      segment.plain_number != 0 || backing.table() == nullptr) {
    const uint64_t start =
        segment.plain_number != 0 ? segment.address : backing.UnitAt(range.start).start;
    return Export{.plain_segment = internal::ToPointer(start), .offset = range.start - start};
  }
  if (segments_.IsAsleep(tensor.named->id)) {
    return absl::FailedPreconditionError(absl::StrCat(tensor.named->pages->name(), " is asleep"));
  }
  internal::MappedPages mapped = backing.table()->PagesOf(range).value_or(internal::MappedPages());
  auto& offer = tensor.EnsureExtras().offer;
  if (offer == nullptr) {
    SLUICE_ASSIGN_OR_RETURN(
        offer, tensor.named->offers.Publish(server, {backing.table(), std::move(mapped.pages)}));
  }
  return Export{.ticket = offer->ticket(), .offset = range.start - mapped.address};
}

void TensorAllocator::Tell(Event::Action action, void* address, const Tensor& tensor) {
  if (ABSL_PREDICT_TRUE(!framework_.wants_events.load(std::memory_order_relaxed))) return;
  framework_.OnEvent({action, device_, ToAddress(address), tensor.requested_bytes, tensor.stream,
                      tensor.pool_id(), tensor.origin});
}

Change TensorAllocator::ChangeOf(void* address, uint64_t bytes) {
  const int64_t growths = statistics_.driver_allocations;
  return {address,
          device_,
          bytes,
          CurrentTotal(statistics_.allocated_bytes),
          CurrentTotal(statistics_.reserved_bytes),
          std::exchange(growths_reported_, growths) < growths};
}

}  // namespace sluice::tensors
