// The collectives plugin of the CUDA platform. Each communicator enqueues NCCL's operations on the
// caller's thread, and has a Watchdog that times them and ends it.

#include "stream_executor/cuda/collectives/nccl_plugin.h"

#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "stream_executor/base/caller.h"
#include "stream_executor/base/deadline.h"
#include "stream_executor/base/outcomes.h"
#include "stream_executor/collectives_backend.h"
#include "stream_executor/collectives_options.h"
#include "stream_executor/cuda/activation.h"
#include "stream_executor/cuda/call.h"
#include "stream_executor/cuda/collectives/comm_handle.h"
#include "stream_executor/cuda/collectives/nccl.h"
#include "stream_executor/cuda/collectives/nccl_abi.h"
#include "stream_executor/cuda/collectives/nccl_library.h"
#include "stream_executor/cuda/collectives/process_exit.h"
#include "stream_executor/cuda/collectives/watchdog.h"
#include "stream_executor/cuda/context.h"
#include "stream_executor/executor.h"
#include "stream_executor/library/first_party.h"
#include "stream_executor/platform.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"
#include "stream_executor/stream_point.h"

namespace sluice::cuda {
namespace nccl {
namespace {

class NcclCommunicator final : public CommunicatorBackend {
 public:
  NcclCommunicator(Executor& executor, std::shared_ptr<Watchdog> watchdog)
      : executor_(executor), watchdog_(std::move(watchdog)) {}

  // The watchdog ends the communicator by itself. The retired task keeps the platform from going
  // away under it.
  ~NcclCommunicator() override {
    watchdog_->Close();
    library::Retire(executor_, std::move(last_uses_), [watchdog = watchdog_] {
      watchdog->AwaitEnd();
      watchdog->pending().Clear();
    });
  }

  absl::Status Enqueue(Stream& stream, const CollectiveCall& call) override {
    absl::Status status = Launch(stream, call);
    if (!status.ok()) {
      // This rank is now out of step with its peers.
      status = watchdog_->Fail(status);
      // Until it is aborted, a launch in progress may still use the caller's stream and memory.
      watchdog_->AwaitEnd();
    }
    internal::KeepLatest(last_uses_, stream.Now());
    return status;
  }

  absl::Status status() override {
    // The error may be newer than the watchdog's last poll. A callback must not wait for the
    // handle, whose holder may be in the driver.
    if (!internal::InHostCallback()) {
      const absl::Status error = watchdog_->comm().IsReady().status();
      if (!error.ok()) return watchdog_->Fail(error);
    }
    return watchdog_->failure();
  }

  void Abort(const absl::Status& reason) override { watchdog_->Fail(reason).IgnoreError(); }
  std::shared_ptr<internal::Outcomes> outcomes() override { return watchdog_->outcomes(); }

 private:
  absl::Status Launch(Stream& stream, const CollectiveCall& call) {
    const ScopedActivation activation(*ContextOwner::ContextOf(executor_));
    SLUICE_RETURN_IF_ERROR(activation.status());
    SLUICE_RETURN_IF_ERROR(watchdog_->pending().Begin(stream, call.kind));
    watchdog_->Wake();
    SLUICE_RETURN_IF_ERROR(watchdog_->comm().StartCall(call, stream.native_handle()));
    // NCCL launches from a thread of its own. Only after this is the work in stream order.
    SLUICE_RETURN_IF_ERROR(watchdog_->comm().AwaitReady([&] { return watchdog_->failure(); }));
    return watchdog_->pending().End(stream);
  }

  Executor& executor_;
  const std::shared_ptr<Watchdog> watchdog_;
  // The point after the latest operation, on each stream that has had one.
  StreamPoints last_uses_;
};

absl::Status Join(const std::shared_ptr<Watchdog>& watchdog, const UniqueId& id,
                  const CommunicatorOptions& options) {
  CommHandle& comm = watchdog->comm();
  const internal::Deadline deadline(options.join_timeout);
  SLUICE_RETURN_IF_ERROR(comm.StartJoin(id, options.rank, options.rank_count));
  EndAtExit(watchdog);  // Another thread may exit while this one waits for its peers.
  return comm.AwaitReady([&] {
    if (!deadline.HasPassed()) return watchdog->failure();
    return absl::DeadlineExceededError(
        absl::StrCat("not every rank joined within the join timeout of ",
                     absl::FormatDuration(options.join_timeout)));
  });
}

// Joins the group that `id` names. It is `options.id`, decoded.
absl::StatusOr<std::unique_ptr<CommunicatorBackend>> JoinGroup(const Library& library,
                                                               Executor& executor,
                                                               const UniqueId& id,
                                                               const CommunicatorOptions& options) {
  // Otherwise what is left of earlier communicators would pile up on a device that is never idle.
  library::ReleaseRetired(executor);
  const RelaxedScope scope(*ContextOwner::ContextOf(executor));
  SLUICE_RETURN_IF_ERROR(scope.status());
  SLUICE_ASSIGN_OR_RETURN(const auto watchdog,
                          Watchdog::Start(library, executor, options.operation_timeout));
  auto communicator = std::make_unique<NcclCommunicator>(executor, watchdog);
  const absl::Status status = Join(watchdog, id, options);
  EndAtExit(watchdog);
  if (!status.ok()) return watchdog->Fail(status);
  watchdog->NoteJoined();
  return communicator;
}

class NcclPlugin final : public CollectivesBackend {
 public:
  NcclPlugin(const Library& library, Executor& executor) : library_(library), executor_(executor) {}

  absl::StatusOr<std::string> CreateId() override {
    const ScopedActivation activation(*ContextOwner::ContextOf(executor_));
    SLUICE_RETURN_IF_ERROR(activation.status());
    UniqueId id;
    SLUICE_RETURN_IF_ERROR(library_.ToStatus(library_.GetUniqueId(&id), "ncclGetUniqueId"));
    return absl::BytesToHexString({id.bytes.data(), id.bytes.size()});
  }

  absl::StatusOr<std::unique_ptr<CommunicatorBackend>> Join(
      const CommunicatorOptions& options) override {
    UniqueId id;
    std::string bytes;
    if (!absl::HexStringToBytes(options.id, &bytes) || bytes.size() != id.bytes.size()) {
      return absl::InvalidArgumentError(absl::StrCat(
          "`id` is not from CreateId on the CUDA platform, which gives ", 2 * id.bytes.size(),
          " hexadecimal digits. It has ", options.id.size(), " characters."));
    }
    absl::c_copy(bytes, id.bytes.begin());
    return JoinGroup(library_, executor_, id, options);
  }

 private:
  const Library library_;
  Executor& executor_;
};

}  // namespace

absl::Status RegisterPlugin(Platform& platform, std::function<absl::StatusOr<Library>()> open) {
  if (platform.name() != "CUDA") {
    return absl::InvalidArgumentError(
        absl::StrCat("NCCL is for the CUDA platform, not ", platform.name()));
  }
  return platform.plugins().Register<CollectivesBackend>(
      "NCCL",
      [open = std::move(open)](Executor& executor, const CollectivesBackend::Options&)
          -> absl::StatusOr<std::unique_ptr<CollectivesBackend>> {
        SLUICE_ASSIGN_OR_RETURN(const Library library, open());
        return std::make_unique<NcclPlugin>(library, executor);
      });
}

}  // namespace nccl

absl::Status RegisterNccl(Platform& platform) {
  return nccl::RegisterPlugin(platform, nccl::Library::OpenInstalled);
}

}  // namespace sluice::cuda
