#include "common_runtime/trace/snapshot_allocator.h"

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/container/btree_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common_runtime/trace/owner_table.h"
#include "common_runtime/trace/replace_file.h"
#include "common_runtime/trace/snapshot.h"
#include "stream_executor/allocation_listener.h"
#include "stream_executor/allocator.h"
#include "stream_executor/allocator_adaptor.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/base/quote.h"
#include "stream_executor/out_of_memory.h"
#include "stream_executor/status_macros.h"

namespace sluice {
namespace {

using internal::MutexLock;

// Half of what ReadSnapshot takes, which leaves the other half for live blocks.
constexpr uint32_t kLongestHistory = 5'000'000;

// Keeps the latest calls, and the blocks that the earlier ones left.
class SnapshotRecorder final : public AllocationListener {
 public:
  SnapshotRecorder(SnapshotOptions options, std::string subject)
      : options_(std::move(options)), subject_(std::move(subject)) {}

  void OnAllocate(const AllocationEvent& event) override {
    MutexLock lock(mutex_);
    const Snapshot::PlacedBlock block{reinterpret_cast<uintptr_t>(event.address), event.bytes,
                                      event.stream, OwnerOf(event)};
    Remember({block, event.held_bytes, /*is_free=*/false});
  }

  // A file has only the address of a freed block.
  void OnFree(const AllocationEvent& event) override {
    MutexLock lock(mutex_);
    Remember({{reinterpret_cast<uintptr_t>(event.address), event.bytes},
              event.held_bytes,
              /*is_free=*/true});
  }

  std::string OnRefusal(const AllocationEvent& event, const absl::Status& error) override {
    const absl::Status saved =
        internal::ReplaceFile(options_.path, FormatSnapshot(TakeSnapshot(event, error)));
    return absl::StrFormat(
        "\n  %-18s %s", "snapshot:",
        saved.ok() ? internal::ShowPath(options_.path) : absl::StrCat("none. ", saved.message()));
  }

 private:
  uint16_t OwnerOf(const AllocationEvent& event) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return owners_.Add(internal::OwnerName(event.tag, event.location));
  }

  void Remember(const Snapshot::Event& event) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    history_.push_back(event);
    if (history_.size() <= options_.history_events) return;
    const Snapshot::Event& oldest = history_.front();
    if (oldest.is_free) {
      earlier_blocks_.erase(oldest.block.address);
    } else {
      earlier_blocks_[oldest.block.address] = oldest.block;
    }
    history_.pop_front();
    ++earlier_events_;
  }

  Snapshot TakeSnapshot(const AllocationEvent& refused, const absl::Status& error) {
    const OutOfMemoryReport report = GetOutOfMemoryReport(error).value_or(OutOfMemoryReport());
    Snapshot snapshot{.allocator = subject_, .limit_bytes = report.limit_bytes};
    MutexLock lock(mutex_);
    snapshot.refusal = {refused.bytes, report.pool_bytes, OwnerOf(refused),
                        std::string(error.message())};
    snapshot.pools = report.pools;
    snapshot.owners = owners_.names();
    snapshot.earlier_events = earlier_events_;
    for (const auto& [address, block] : earlier_blocks_) snapshot.earlier_blocks.push_back(block);
    snapshot.events.assign(history_.begin(), history_.end());
    return snapshot;
  }

  const SnapshotOptions options_;
  const std::string subject_;

  internal::Mutex mutex_;
  internal::OwnerTable owners_ ABSL_GUARDED_BY(mutex_);
  uint64_t earlier_events_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::btree_map<uint64_t, Snapshot::PlacedBlock> earlier_blocks_ ABSL_GUARDED_BY(mutex_);
  std::deque<Snapshot::Event> history_ ABSL_GUARDED_BY(mutex_);
};

// It has a listener of its own, and so leaves out the inner allocator's other callers.
class SnapshotAllocator final : public AllocatorAdaptor {
 public:
  explicit SnapshotAllocator(std::shared_ptr<Allocator> inner)
      : AllocatorAdaptor(std::move(inner), "the snapshot allocator") {
    DeclareBlocksUnchanged();
  }
};

absl::Status AddSnapshotRecorder(Allocator& allocator, const Allocator& subject,
                                 const SnapshotOptions& options) {
  if (options.path.empty()) return absl::InvalidArgumentError("SnapshotOptions::path is empty");
  if (options.history_events > kLongestHistory) {
    return absl::InvalidArgumentError(absl::StrCat("SnapshotOptions::history_events is ",
                                                   options.history_events, ", above the limit of ",
                                                   kLongestHistory));
  }
  return allocator.AddListener(std::make_shared<SnapshotRecorder>(
      options, absl::StrCat(subject.name(), " on ", subject.executor().label())));
}

}  // namespace

absl::Status internal::SaveSnapshotsOf(Allocator& allocator, const SnapshotOptions& options) {
  return AddSnapshotRecorder(allocator, allocator, options);
}

absl::StatusOr<std::shared_ptr<Allocator>> CreateSnapshotAllocator(std::shared_ptr<Allocator> inner,
                                                                   const SnapshotOptions& options) {
  SLUICE_RETURN_IF_ERROR(internal::RefuseAfterFork("CreateSnapshotAllocator"));
  if (inner == nullptr) return absl::InvalidArgumentError("the inner allocator is null");
  const Allocator& subject = *inner;
  auto allocator = internal::ShareUnlessForked<SnapshotAllocator>(std::move(inner));
  SLUICE_RETURN_IF_ERROR(AddSnapshotRecorder(*allocator, subject, options));
  return allocator;
}

}  // namespace sluice
