// The driver's own events cross processes too, but not on every platform, and a wait for one whose
// owner has been killed has no defined end. So these are two counts in shared memory, and a pipe
// that closes when the owner does. A thread of the importer watches both, and lets its streams go.
#include "common_runtime/sharing/shared_event.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "common_runtime/sharing/descriptor_exchange.h"
#include "common_runtime/sharing/uninherited_descriptor.h"
#include "stream_executor/base/caller.h"
#include "stream_executor/base/deadline.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/base/host_pages.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/base/outcomes.h"
#include "stream_executor/base/work_queue.h"
#include "stream_executor/buffer.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/executor.h"
#include "stream_executor/file_descriptor.h"
#include "stream_executor/library/first_party.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"

namespace sluice {
namespace {

using internal::Item;
using internal::MutexLock;

// Records are numbered from one.
struct Counts {
  std::atomic<uint64_t> recorded;
  // This one and all before it have finished.
  std::atomic<uint64_t> finished;
  // The latest whose work has failed. A wait for it, or for one that was pending beside it, fails.
  std::atomic<uint64_t> failed;
};

absl::StatusOr<std::shared_ptr<Counts>> MapCounts(const Item& item, int protection) {
  if (item.bytes != sizeof(Counts)) return absl::DataLossError("the owner's event is damaged");
  void* const address = mmap(nullptr, item.bytes, protection, MAP_SHARED, item.file.number(), 0);
  if (address == MAP_FAILED) return absl::ErrnoToStatus(errno, "cannot map an event");
  return std::shared_ptr<Counts>(static_cast<Counts*>(address),
                                 [](Counts* counts) { munmap(counts, sizeof(Counts)); });
}

absl::StatusOr<Item> CopyOf(const Item& item) {
  FileDescriptor copy(fcntl(item.file.number(), F_DUPFD_CLOEXEC, 0));
  if (!copy.is_open()) return absl::ErrnoToStatus(errno, "cannot copy a descriptor");
  return Item{std::move(copy), item.bytes};
}

// What an importer sees of the owner.
struct Owner {
  absl::Status Await(uint64_t record, const internal::Deadline& deadline) const {
    SLUICE_RETURN_IF_ERROR(internal::PollUntil(deadline, [&]() -> absl::StatusOr<bool> {
      pollfd watched{.fd = lifeline.number()};
      const bool has_gone = poll(&watched, 1, /*timeout=*/0) > 0;
      if (counts->finished >= record) return true;
      if (!has_gone) return false;
      return absl::UnavailableError("its process has ended before its work");
    }));
    return record != 0 && counts->failed >= record ? absl::AbortedError("its work has failed")
                                                   : absl::OkStatus();
  }

  std::shared_ptr<const Counts> counts;
  FileDescriptor lifeline;
};

constexpr char kFailureContext[] = "another process's event has failed";

}  // namespace

class ExportedEvent::Records {
 public:
  Records(std::shared_ptr<Counts> counts, FileDescriptor lifeline)
      : counts_(std::move(counts)), lifeline_(std::move(lifeline)) {}

  uint64_t Begin() { return ++counts_->recorded; }

  // Those on different streams may finish in any order.
  void Finish(uint64_t record, bool has_failed) {
    const MutexLock lock(mutex_);
    if (has_failed && counts_->failed < record) counts_->failed = record;
    early_.insert(record);
    while (early_.erase(counts_->finished + 1) != 0) ++counts_->finished;
  }

 private:
  const std::shared_ptr<Counts> counts_;
  const internal::UninheritedDescriptor lifeline_;
  internal::Mutex mutex_;
  absl::flat_hash_set<uint64_t> early_ ABSL_GUARDED_BY(mutex_);
};

absl::StatusOr<ExportedEvent> ExportedEvent::Create(internal::DescriptorServer& server) {
  SLUICE_RETURN_IF_ERROR(internal::CheckCaller("CreateEvent"));
  SLUICE_ASSIGN_OR_RETURN(Item file, internal::NewFileItem(sizeof(Counts)));
  SLUICE_ASSIGN_OR_RETURN(auto counts, MapCounts(file, PROT_READ | PROT_WRITE));
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return absl::ErrnoToStatus(errno, "cannot open a pipe");
  auto items = std::make_shared<std::array<Item, 2>>(
      std::array{std::move(file), Item{FileDescriptor(ends[0])}});

  ExportedEvent event;
  event.records_ = internal::ShareUnlessForked<Records>(std::move(counts), FileDescriptor(ends[1]));
  SLUICE_ASSIGN_OR_RETURN(
      const auto offer, server.Publish(internal::TicketKind::kEvent, items->size(),
                                       [items](size_t index) { return CopyOf((*items)[index]); }));
  event.ticket_ = offer->ticket();
  event.offer_ = offer;
  return event;
}

absl::Status ExportedEvent::Record(Stream& stream) const {
  SLUICE_RETURN_IF_ERROR(library::CheckUsable(stream.executor(), "Record"));
  if (stream.is_capturing()) {
    return absl::FailedPreconditionError("Record: a graph cannot hold another process's event");
  }
  const uint64_t record = records_->Begin();
  absl::Status status =
      stream.AddCallback([records = records_, record](const absl::Status& outcome) {
        records->Finish(record, !outcome.ok());
      });
  if (!status.ok()) records_->Finish(record, /*has_failed=*/true);
  return status;
}

struct ImportedEvent::State {
  Executor& executor;
  const std::shared_ptr<const Owner> owner;
  // The waits that have ended, which streams watch, and the registration of that.
  const std::shared_ptr<std::atomic<uint32_t>> released;
  const Buffer<uint32_t> registered;
  const std::unique_ptr<host::WorkQueue> watcher;

  internal::Mutex mutex;
  uint32_t waits ABSL_GUARDED_BY(mutex) = 0;
};

absl::StatusOr<ImportedEvent> ImportedEvent::Import(absl::string_view ticket, Executor& executor) {
  constexpr char kName[] = "ImportedEvent::Import";
  SLUICE_RETURN_IF_ERROR(library::CheckUsable(executor, kName));
  std::vector<Item> items;
  SLUICE_RETURN_IF_ERROR(internal::WithContext(
      kName, internal::FetchItems(ticket, internal::TicketKind::kEvent, [&](Item item) {
        items.push_back(std::move(item));
        return absl::OkStatus();
      })));
  SLUICE_ASSIGN_OR_RETURN(auto counts, MapCounts(items.front(), PROT_READ));
  auto owner =
      std::make_shared<const Owner>(Owner{std::move(counts), std::move(items.back().file)});

  // Pinning goes by pages, so the count has one to itself.
  SLUICE_ASSIGN_OR_RETURN(internal::HostPages page, internal::HostPages::Map(sizeof(uint32_t)));
  auto* const count = new (page.data()) std::atomic<uint32_t>(0);
  std::shared_ptr<std::atomic<uint32_t>> released(
      std::make_shared<internal::HostPages>(std::move(page)), count);
  SLUICE_ASSIGN_OR_RETURN(
      auto registered,
      executor.RegisterHostMemory(absl::MakeSpan(reinterpret_cast<uint32_t*>(released.get()), 1),
                                  released));
  SLUICE_ASSIGN_OR_RETURN(auto watcher, host::WorkQueue::Start("sluice event"));
  return ImportedEvent(
      std::shared_ptr<State>(new State{executor, std::move(owner), std::move(released),
                                       std::move(registered), std::move(watcher)},
                             [](State* state) {
                               if (!internal::InForkedChild()) delete state;
                             }));
}

absl::Status ImportedEvent::OrderBefore(Stream& stream) const {
  SLUICE_RETURN_IF_ERROR(library::CheckUsable(stream.executor(), "OrderBefore"));
  if (&stream.executor() != &state_->executor) {
    return absl::InvalidArgumentError("OrderBefore: the event was imported for another device");
  }
  if (stream.is_capturing()) {
    return absl::FailedPreconditionError(
        "OrderBefore: a graph cannot hold another process's event");
  }
  const MutexLock lock(state_->mutex);
  const uint64_t record = state_->owner->counts->recorded;
  if (state_->owner->Await(record, internal::Deadline(absl::ZeroDuration())).ok()) {
    return absl::OkStatus();
  }

  SLUICE_RETURN_IF_ERROR(stream.RecordUse(DeviceMemory<const uint32_t>(state_->registered)));
  SLUICE_RETURN_IF_ERROR(stream.backend().WaitForCount(*state_->released, state_->waits + 1));
  // Each wait has an outcome of its own, since a later record may succeed after a failure.
  auto outcome = std::make_shared<internal::Outcomes>(kFailureContext);
  library::CarryOutcome(stream, outcome, /*operation=*/1);
  state_->watcher->Enqueue([owner = state_->owner, released = state_->released, outcome, record,
                            wait = ++state_->waits] {
    outcome->Note(1, owner->Await(record, internal::Deadline(absl::InfiniteDuration())));
    *released = wait;
  });
  return absl::OkStatus();
}

absl::Status ImportedEvent::Synchronize(absl::Time deadline) const {
  SLUICE_RETURN_IF_ERROR(internal::CheckCaller("Synchronize"));
  const Owner& owner = *state_->owner;
  const absl::Status status = owner.Await(owner.counts->recorded, internal::Deadline(deadline));
  return absl::IsDeadlineExceeded(status) ? status : internal::WithContext(kFailureContext, status);
}

}  // namespace sluice
