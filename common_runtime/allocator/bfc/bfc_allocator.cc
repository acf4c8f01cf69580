#include "common_runtime/allocator/bfc_allocator.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/numeric/bits.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common_runtime/allocator/bfc/busy_ranges.h"
#include "common_runtime/allocator/bfc/chunk_map.h"
#include "common_runtime/allocator/sub_allocator.h"
#include "stream_executor/allocator.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/executor.h"
#include "stream_executor/library/memory/dropped_memory.h"
#include "stream_executor/library/memory/stream_order.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/out_of_memory.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"
#include "stream_executor/stream_point.h"

namespace sluice {
namespace {

using internal::AddressRange;
using internal::AlignDown;
using internal::AlignUp;
using internal::MutexLock;
using internal::ToAddress;
using internal::ToPointer;

constexpr uint64_t kUnit = 256;
constexpr int kBinCount = 21;
constexpr uint64_t kFirstGrowth = uint64_t{1} << 20;
// More than any address space. Below it, no sum or doubling here can overflow.
constexpr uint64_t kLargestLimit = uint64_t{1} << 60;

absl::Status NotLiveError(const void* address) {
  return absl::InvalidArgumentError(absl::StrFormat(
      "no live block of this allocator starts at %p: it was freed already, or is another's",
      address));
}

}  // namespace

class BfcAllocator::Impl final : public BfcAllocator {
 public:
  Impl(std::unique_ptr<SubAllocator> sub_allocator, const BfcOptions& options)
      : BfcAllocator(sub_allocator->executor(), sub_allocator->kind()),
        limit_(AlignDown(std::min(options.limit_bytes, kLargestLimit), kUnit)),
        garbage_collection_(options.garbage_collection),
        sub_allocator_(std::move(sub_allocator)),
        next_region_bytes_(options.allow_growth ? kFirstGrowth : limit_) {
    stats_.limit_bytes = options.limit_bytes;
  }

  ~Impl() override;

  absl::StatusOr<BlockInfo> GetBlockInfo(const void* address) override;
  std::vector<Bin> GetBins() override;

 private:
  struct Need {
    // A region of this size can serve it, wherever the region starts.
    uint64_t region_bytes() const { return rounded_bytes + alignment - kUnit; }

    uint64_t requested_bytes;
    uint64_t rounded_bytes;
    uint64_t alignment;
    // Earlier uses on this point's stream need no wait. None, if the host can touch the memory.
    StreamPoint own;
  };

  // A block that has been taken, and the earlier uses that may still be running.
  struct Claim {
    AddressRange range;
    StreamPoints pending;
  };

  absl::StatusOr<Allocation> DoAllocate(const Request& request, Stream& stream) override;
  absl::Status DoDeallocate(void* address, uint64_t bytes, const StreamPoints& last_uses) override;
  absl::Status DoTrim() override;
  absl::Status DoResetPeaks() override;
  AllocatorStats GetStats() override;

  // The first three give no claim, and no error, when the request does not fit.
  std::optional<Claim> ClaimIdle(const Need& need);
  std::optional<Claim> ClaimEvenIfBusy(const Need& need);
  absl::StatusOr<std::optional<Claim>> ClaimAfterGrowing(const Need& need);
  absl::StatusOr<Claim> ClaimSlowly(const Need& need);
  Claim Take(AddressRange range, const Need& need) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  absl::StatusOr<Allocation> HandOver(const Claim& claim, const Need& need, Stream& stream);

  // Releases the unused regions, if that would make room for `need`.
  absl::StatusOr<std::optional<internal::Shortfall>> CollectFor(const Need& need);
  // The earlier uses of the unused regions, if releasing those would make room for `need`.
  std::optional<StreamPoints> CollectableFor(const Need& need);
  StreamPoints UsesOfUnusedRegions() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status ReleaseIdleRegions();

  internal::DroppedMemory dropped() const { return internal::DroppedMemory(executor()); }

  const uint64_t limit_;
  const bool garbage_collection_;

  const std::shared_ptr<SubAllocator> sub_allocator_;

  // Makes threads grow the pool one at a time. Requests that fit do not take it.
  internal::Mutex growth_mutex_ ABSL_ACQUIRED_BEFORE(mutex_);
  uint64_t next_region_bytes_ ABSL_GUARDED_BY(growth_mutex_);

  // Never held over a driver call.
  internal::Mutex mutex_;
  internal::ChunkMap chunks_ ABSL_GUARDED_BY(mutex_);
  internal::BusyRanges busy_ ABSL_GUARDED_BY(mutex_);
  AllocatorStats stats_ ABSL_GUARDED_BY(mutex_);
};

absl::StatusOr<std::shared_ptr<BfcAllocator>> CreateBfcAllocator(Executor& executor,
                                                                 const BfcOptions& options) {
  return CreateBfcAllocator(SubAllocator::Create(executor, MemoryKind::kDevice), options);
}

absl::StatusOr<std::shared_ptr<BfcAllocator>> CreateBfcAllocator(
    std::unique_ptr<SubAllocator> sub_allocator, const BfcOptions& options) {
  SLUICE_RETURN_IF_ERROR(internal::RefuseAfterFork("CreateBfcAllocator"));
  if (sub_allocator == nullptr) return absl::InvalidArgumentError("the sub-allocator is null");
  if (options.limit_bytes < kUnit) {
    return absl::InvalidArgumentError(
        absl::StrCat("BfcOptions::limit_bytes must be at least 256, not ", options.limit_bytes));
  }
  return internal::ShareUnlessForked<BfcAllocator::Impl>(std::move(sub_allocator), options);
}

BfcAllocator::Impl::~Impl() {
  if (chunks_.regions().empty()) return;
  // Raw blocks that were never freed may be in use on any of this device's streams. Freed ones may
  // be in use on other devices' too.
  StreamPoints uses =
      stats_.bytes_in_use > 0 ? internal::PointsOfEveryStream(executor()) : StreamPoints();
  for (const StreamPoint use : busy_.Take({0, UINT64_MAX})) internal::KeepLatest(uses, use);
  dropped().ReleaseAfter(
      std::move(uses), stats_.pool_bytes,
      [source = sub_allocator_, regions = chunks_.regions()] {
        for (const auto& [start, bytes] : regions) {
          SubAllocator::Abandon(source, ToPointer(start), bytes);
        }
      },
      kind());
}

absl::StatusOr<Allocator::Allocation> BfcAllocator::Impl::DoAllocate(const Request& request,
                                                                     Stream& stream) {
  if (request.bytes > limit_) return absl::ResourceExhaustedError("over the limit");
  const Need need{request.bytes, AlignUp(request.bytes, kUnit), request.options.alignment,
                  kind() == MemoryKind::kDevice ? stream.Now() : StreamPoint()};
  std::optional<Claim> claim = ClaimIdle(need);
  if (!claim.has_value()) {
    SLUICE_ASSIGN_OR_RETURN(claim, ClaimSlowly(need));
  }
  return HandOver(*claim, need, stream);
}

std::optional<BfcAllocator::Impl::Claim> BfcAllocator::Impl::ClaimIdle(const Need& need) {
  // If a better fit looks busy, ask its streams before settling for a worse one.
  for (bool polled = false;; polled = true) {
    StreamPoints blockers;
    {
      MutexLock lock(mutex_);
      auto obstacle = [&](AddressRange candidate) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
        return busy_.FindObstacle(candidate, need.own, blockers);
      };
      const std::optional<AddressRange> range =
          chunks_.Find(need.rounded_bytes, need.alignment, obstacle);
      if (blockers.empty() || polled) {
        return range.has_value() ? std::optional(Take(*range, need)) : std::nullopt;
      }
    }
    for (const StreamPoint blocker : blockers) blocker.HasPassed();
  }
}

std::optional<BfcAllocator::Impl::Claim> BfcAllocator::Impl::ClaimEvenIfBusy(const Need& need) {
  MutexLock lock(mutex_);
  const std::optional<AddressRange> range =
      chunks_.Find(need.rounded_bytes, need.alignment, [](AddressRange) { return 0; });
  return range.has_value() ? std::optional(Take(*range, need)) : std::nullopt;
}

absl::StatusOr<BfcAllocator::Impl::Claim> BfcAllocator::Impl::ClaimSlowly(const Need& need) {
  dropped().Poll();
  std::optional<Claim> claim;
  auto attempt = [&]() -> absl::Status {
    SLUICE_ASSIGN_OR_RETURN(claim, ClaimAfterGrowing(need));
    if (!claim.has_value()) claim = ClaimEvenIfBusy(need);
    return claim.has_value() ? absl::OkStatus() : absl::ResourceExhaustedError("no chunk fits");
  };
  SLUICE_RETURN_IF_ERROR(
      internal::RetryMakingRoom(executor(), kind(), attempt, [&] { return CollectFor(need); }));
  return *std::move(claim);
}

absl::StatusOr<std::optional<internal::Shortfall>> BfcAllocator::Impl::CollectFor(
    const Need& need) {
  const bool is_short_at_driver = need.region_bytes() <= limit_ - GetStats().pool_bytes;
  if (const std::optional<StreamPoints> uses = CollectableFor(need)) {
    for (const StreamPoint use : *uses) SLUICE_RETURN_IF_ERROR(use.Wait());
    SLUICE_RETURN_IF_ERROR(ReleaseIdleRegions());
  }
  return internal::Shortfall{.bytes = is_short_at_driver ? need.region_bytes() : 0,
                             .awaits_uses = true};
}

absl::StatusOr<std::optional<BfcAllocator::Impl::Claim>> BfcAllocator::Impl::ClaimAfterGrowing(
    const Need& need) {
  MutexLock growing(growth_mutex_);
  // Another thread may have grown the pool meanwhile.
  if (std::optional<Claim> claim = ClaimIdle(need)) return claim;

  const uint64_t room = limit_ - GetStats().pool_bytes;
  const uint64_t needed = need.region_bytes();
  uint64_t planned = next_region_bytes_;
  while (planned < needed) planned *= 2;

  for (uint64_t bytes = std::min(planned, room); bytes >= needed;
       bytes = AlignDown(bytes / 10 * 9, kUnit)) {
    const absl::StatusOr<void*> region = sub_allocator_->Allocate(bytes);
    if (absl::IsResourceExhausted(region.status())) continue;
    SLUICE_RETURN_IF_ERROR(region.status());
    next_region_bytes_ = std::min(planned == next_region_bytes_ ? 2 * planned : planned, limit_);

    MutexLock lock(mutex_);
    const AddressRange added{ToAddress(*region), bytes};
    chunks_.AddRegion(added);
    stats_.pool_bytes += bytes;
    stats_.peak_pool_bytes = std::max(stats_.peak_pool_bytes, stats_.pool_bytes);
    const std::optional<AddressRange> range =
        chunks_.Find(need.rounded_bytes, need.alignment, [&](AddressRange candidate) {
          return candidate.start - added.start < added.bytes ? 0 : UINT64_MAX;
        });
    if (range.has_value()) return Take(*range, need);
    return absl::InternalError("the sub-allocator gave a region that is not aligned to 256 bytes");
  }
  return std::nullopt;
}

BfcAllocator::Impl::Claim BfcAllocator::Impl::Take(AddressRange range, const Need& need) {
  chunks_.Take(range, need.requested_bytes, ++stats_.allocations);
  stats_.bytes_in_use += range.bytes;
  stats_.peak_bytes_in_use = std::max(stats_.peak_bytes_in_use, stats_.bytes_in_use);
  stats_.largest_allocation_bytes = std::max(stats_.largest_allocation_bytes, range.bytes);
  return {range, busy_.Take(range)};
}

absl::StatusOr<Allocator::Allocation> BfcAllocator::Impl::HandOver(const Claim& claim,
                                                                   const Need& need,
                                                                   Stream& stream) {
  Allocation allocation{ToPointer(claim.range.start)};
  bool waited = false;
  for (const StreamPoint use : claim.pending) {
    if (use.IsOnSameStreamAs(need.own)) {
      allocation.ready = use;
      continue;
    }
    absl::Status status = kind() == MemoryKind::kDevice ? OrderAfter(stream, use) : use.Wait();
    if (!status.ok()) {
      DoDeallocate(allocation.address, need.requested_bytes, claim.pending).IgnoreError();
      return status;
    }
    waited |= !use.IsKnownToHavePassed();
  }
  if (waited) allocation.ready = stream.Now();
  return allocation;
}

absl::Status BfcAllocator::Impl::DoDeallocate(void* address, uint64_t /*bytes*/,
                                              const StreamPoints& last_uses) {
  MutexLock lock(mutex_);
  const uint64_t bytes = chunks_.Release(ToAddress(address));
  if (bytes == 0) return NotLiveError(address);
  busy_.Add({ToAddress(address), bytes}, last_uses);
  stats_.bytes_in_use -= bytes;
  return absl::OkStatus();
}

absl::Status BfcAllocator::Impl::DoTrim() {
  StreamPoints uses;
  {
    MutexLock lock(mutex_);
    uses = UsesOfUnusedRegions();
  }
  for (const StreamPoint use : uses) use.HasPassed();
  return ReleaseIdleRegions();
}

std::optional<StreamPoints> BfcAllocator::Impl::CollectableFor(const Need& need) {
  MutexLock lock(mutex_);
  uint64_t unused = 0;
  for (const AddressRange region : chunks_.UnusedRegions()) unused += region.bytes;
  if (!garbage_collection_ || unused == 0 ||
      need.region_bytes() > limit_ - stats_.pool_bytes + unused) {
    return std::nullopt;
  }
  return UsesOfUnusedRegions();
}

StreamPoints BfcAllocator::Impl::UsesOfUnusedRegions() {
  StreamPoints uses;
  for (const AddressRange region : chunks_.UnusedRegions()) busy_.FindObstacle(region, {}, uses);
  return uses;
}

absl::Status BfcAllocator::Impl::ReleaseIdleRegions() {
  std::vector<AddressRange> released;
  {
    MutexLock lock(mutex_);
    for (const AddressRange region : chunks_.UnusedRegions()) {
      if (StreamPoints uses; busy_.FindObstacle(region, {}, uses) != 0) continue;
      busy_.Take(region);
      chunks_.RemoveRegion(region);
      stats_.pool_bytes -= region.bytes;
      dropped().BeginRelease(kind());
      released.push_back(region);
    }
  }
  absl::Status status;
  for (const AddressRange region : released) {
    status.Update(sub_allocator_->Free(ToPointer(region.start), region.bytes));
    dropped().EndRelease(kind(), region.bytes);
  }
  return status;
}

absl::Status BfcAllocator::Impl::DoResetPeaks() {
  const internal::MutexLock lock(mutex_);
  stats_.peak_bytes_in_use = stats_.bytes_in_use;
  stats_.peak_pool_bytes = stats_.pool_bytes;
  return absl::OkStatus();
}

AllocatorStats BfcAllocator::Impl::GetStats() {
  MutexLock lock(mutex_);
  stats_.largest_free_block_bytes = chunks_.largest_free_bytes();
  return stats_;
}

absl::StatusOr<BfcAllocator::BlockInfo> BfcAllocator::Impl::GetBlockInfo(const void* address) {
  SLUICE_RETURN_IF_ERROR(internal::RefuseAfterFork("GetBlockInfo"));
  MutexLock lock(mutex_);
  const internal::ChunkMap::Chunk* chunk = chunks_.FindInUse(ToAddress(address));
  if (chunk == nullptr) return NotLiveError(address);
  return BlockInfo{chunk->requested_bytes, chunk->bytes, chunk->id};
}

std::vector<BfcAllocator::Bin> BfcAllocator::Impl::GetBins() {
  if (internal::InForkedChild()) return {};
  std::vector<Bin> bins(kBinCount);
  for (int i = 0; i < kBinCount; ++i) bins[i].smallest_bytes = kUnit << i;
  MutexLock lock(mutex_);
  for (const auto& [start, chunk] : chunks_.chunks()) {
    Bin& bin = bins[std::min(absl::bit_width(chunk.bytes / kUnit), kBinCount) - 1];
    ++(chunk.in_use() ? bin.used_chunks : bin.free_chunks);
    (chunk.in_use() ? bin.used_bytes : bin.free_bytes) += chunk.bytes;
    bin.requested_bytes += chunk.requested_bytes;
  }
  return bins;
}

}  // namespace sluice
