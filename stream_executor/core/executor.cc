#include "stream_executor/executor.h"

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/functional/any_invocable.h"
#include "absl/memory/memory.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "stream_executor/backend.h"
#include "stream_executor/base/caller.h"
#include "stream_executor/base/deadline.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/base/health.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/base/spin_lock.h"
#include "stream_executor/buffer.h"
#include "stream_executor/core/device/device_link.h"
#include "stream_executor/core/device/observer_list.h"
#include "stream_executor/core/event_core.h"
#include "stream_executor/core/executor_core.h"
#include "stream_executor/core/order/stream_errors.h"
#include "stream_executor/core/order/timeline.h"
#include "stream_executor/core/stream_core.h"
#include "stream_executor/device_description.h"
#include "stream_executor/event.h"
#include "stream_executor/failure_listener.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/module.h"
#include "stream_executor/observer.h"
#include "stream_executor/out_of_memory.h"
#include "stream_executor/scoped_annotation.h"
#include "stream_executor/source_location.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"
#include "stream_executor/stream_options.h"
#include "stream_executor/stream_point.h"
#include "stream_executor/timer.h"
#include "stream_executor/virtual_memory.h"

namespace sluice {

using internal::CheckCaller;

internal::ExecutorCore& internal::CoreOf(Executor& executor) { return *executor.core_; }

Executor::Executor(int ordinal, std::unique_ptr<internal::ExecutorCore> core)
    : ordinal_(ordinal), core_(std::move(core)), backend_(core_->device.backend()) {}

Executor::~Executor() = default;

Platform& Executor::platform() const { return core_->device.platform(); }

const DeviceDescription& Executor::description() const { return core_->device.description(); }
const std::string& Executor::label() const { return core_->device.label(); }

absl::Status Executor::CheckHealth() {
  SLUICE_RETURN_IF_ERROR(internal::RefuseAfterFork("CheckHealth"));
  return core_->device.IsUsable() ? backend_.GetMemoryInfo().status()
                                  : core_->device.health().status();
}

absl::StatusOr<std::unique_ptr<FailureListener>> Executor::OnFailure(
    absl::AnyInvocable<void(const absl::Status&) &&> callback) {
  SLUICE_RETURN_IF_ERROR(CheckCaller("OnFailure"));
  if (callback == nullptr) return absl::InvalidArgumentError("OnFailure: the callback is empty");
  auto subscription = internal::ShareUnlessForked<internal::Subscription>(std::move(callback));
  core_->device.health().Subscribe(subscription);
  return absl::WrapUnique(new FailureListener(std::move(subscription)));
}

absl::StatusOr<MemoryInfo> Executor::GetMemoryInfo() {
  SLUICE_RETURN_IF_ERROR(core_->device.CheckUsable("GetMemoryInfo"));
  core_->reclaimer.Poll();
  return backend_.GetMemoryInfo();
}

absl::StatusOr<std::unique_ptr<Stream>> Executor::CreateStream(const StreamOptions& options) {
  SLUICE_RETURN_IF_ERROR(core_->device.CheckUsable("CreateStream"));
  core_->reclaimer.RunDeferred();
  SLUICE_ASSIGN_OR_RETURN(auto stream, backend_.CreateStream(options));
  return internal::StreamCore::Create(*this, std::move(stream), options.name, /*is_adopted=*/false);
}

absl::StatusOr<std::unique_ptr<Stream>> Executor::AdoptStream(void* native_handle,
                                                              const AdoptStreamOptions& options) {
  SLUICE_RETURN_IF_ERROR(core_->device.CheckUsable("AdoptStream"));
  core_->reclaimer.RunDeferred();
  for (const internal::Timeline* timeline : core_->timelines.Serving(native_handle)) {
    if (timeline->capture() != nullptr)
      return absl::FailedPreconditionError("AdoptStream: the stream is capturing");
  }
  SLUICE_ASSIGN_OR_RETURN(auto stream, backend_.AdoptStream(native_handle));
  return internal::StreamCore::Create(*this, std::move(stream), options.name);
}

absl::StatusOr<std::unique_ptr<Event>> Executor::CreateEvent() {
  return NewEvent(/*timing=*/false);
}

absl::StatusOr<std::unique_ptr<Timer>> Executor::CreateTimer() {
  SLUICE_ASSIGN_OR_RETURN(auto start, NewEvent(/*timing=*/true));
  SLUICE_ASSIGN_OR_RETURN(auto stop, NewEvent(/*timing=*/true));
  return absl::WrapUnique(new Timer(std::move(start), std::move(stop)));
}

absl::StatusOr<std::unique_ptr<Event>> Executor::NewEvent(bool timing) {
  SLUICE_RETURN_IF_ERROR(core_->device.CheckUsable(timing ? "CreateTimer" : "CreateEvent"));
  core_->reclaimer.RunDeferred();
  SLUICE_ASSIGN_OR_RETURN(auto event, backend_.CreateEvent(timing));
  return std::make_unique<internal::EventCore>(core_->device, core_->reclaimer, std::move(event));
}

absl::StatusOr<Module> Executor::LoadModule(absl::string_view image) {
  SLUICE_RETURN_IF_ERROR(core_->device.CheckUsable("LoadModule"));
  // A module has variables of its own, so a dropped one cannot be reused. Loading waits for the
  // device anyway, and unloading now keeps them from piling up on one that is never idle.
  core_->reclaimer.ReleaseRetired();
  SLUICE_ASSIGN_OR_RETURN(auto module, backend_.LoadModule(image));
  return Module(*core_, std::move(module));
}

absl::StatusOr<internal::UntypedBuffer> Executor::AllocateUntyped(uint64_t bytes, MemoryKind kind,
                                                                  SourceLocation location) {
  SLUICE_RETURN_IF_ERROR(core_->device.CheckUsable("Allocate"));
  if (bytes == 0) return internal::UntypedBuffer{nullptr, {nullptr, 0, kind}};
  core_->reclaimer.Poll();
  absl::StatusOr<void*> allocated;
  SLUICE_RETURN_IF_ERROR(internal::RetryMakingRoom(
      *this, kind, [&] { return (allocated = AllocateRegion(kind, bytes)).status(); },
      [&] { return internal::Shortfall{.bytes = bytes, .awaits_uses = true}; }));
  void* const address = *allocated;

  auto release = [this, kind, bytes](void* region, const StreamPoints& last_uses) {
    core_->reclaimer.RunAfter(
        last_uses, bytes,
        [this, kind, region, bytes] { core_->regions.Recycle(kind, region, bytes); }, kind);
  };
  const internal::BlockDescription block{address, bytes, kind};
  internal::Slot& slot = core_->slots.NewSlot({.description = block, .release = release}, nullptr);
  core_->device.observers().NotifyOfBuffer(slot, block, {StreamId{}, location});
  return internal::UntypedBuffer{address, {&slot, slot.generation(), kind}};
}

namespace {

// For memory that a driver has refused to unpin: it would take whatever came there later for that.
void KeepForGood(std::shared_ptr<const void> owner) {
  static internal::SpinLock lock;
  static absl::NoDestructor<std::vector<std::shared_ptr<const void>>> kept;
  const internal::SpinLockHolder holder(lock);
  kept->push_back(std::move(owner));
}

}  // namespace

absl::StatusOr<internal::UntypedBuffer> Executor::RegisterUntyped(
    void* address, uint64_t bytes, std::shared_ptr<const void> owner) {
  constexpr char kName[] = "RegisterHostMemory";
  SLUICE_RETURN_IF_ERROR(core_->device.CheckUsable(kName));
  if (bytes == 0) return internal::UntypedBuffer{nullptr, {nullptr, 0, MemoryKind::kPinned}};
  if (address == nullptr)
    return absl::InvalidArgumentError("RegisterHostMemory: the address is null");
  // Dropped registrations must not pile up on a device that is never idle, and may be of this
  // memory.
  core_->reclaimer.RunDeferred();
  core_->reclaimer.ReleaseRetired();
  absl::Status status = backend_.RegisterHostMemory(address, bytes);
  if (absl::IsAlreadyExists(status) && core_->reclaimer.pending_bytes() > 0) {
    core_->reclaimer.ReleaseMemory();
    status = backend_.RegisterHostMemory(address, bytes);
  }
  SLUICE_RETURN_IF_ERROR(internal::WithContext(kName, status));

  auto release = [this, bytes, owner = std::move(owner)](void* start,
                                                         const StreamPoints& last_uses) mutable {
    core_->reclaimer.Retire(last_uses, bytes, [this, start, bytes, owner = std::move(owner)] {
      const absl::Status unregistered = backend_.UnregisterHostMemory(start);
      internal::LogIfError("Unregistering host memory", unregistered);
      if (!unregistered.ok()) KeepForGood(owner);
      core_->device.observers().NotifyOfRelease(start, bytes);
    });
  };
  // It has contents already, so to observers it is memory that another library has allocated.
  internal::Slot& slot = core_->slots.NewSlot({.description = {address, bytes, MemoryKind::kPinned},
                                               .release = std::move(release),
                                               .is_observed = false},
                                              nullptr);
  return internal::UntypedBuffer{address, {&slot, slot.generation(), MemoryKind::kPinned}};
}

absl::StatusOr<void*> Executor::AllocateRegion(MemoryKind kind, uint64_t bytes) {
  SLUICE_RETURN_IF_ERROR(core_->device.CheckUsable("AllocateRegion"));
  if (bytes == 0) return absl::InvalidArgumentError("a region cannot be empty");
  return core_->regions.Allocate(kind, bytes);
}

absl::Status Executor::FreeRegion(MemoryKind kind, void* address, uint64_t bytes) {
  SLUICE_RETURN_IF_ERROR(CheckCaller("FreeRegion"));
  if (address == nullptr) return absl::OkStatus();
  return core_->regions.Free(kind, address, bytes);
}

absl::StatusOr<VirtualMemory*> Executor::GetVirtualMemory() {
  SLUICE_RETURN_IF_ERROR(core_->device.CheckUsable("GetVirtualMemory"));
  return backend_.GetVirtualMemory();
}

absl::StatusOr<bool> Executor::CanAccessPeer(Executor& peer) {
  SLUICE_RETURN_IF_ERROR(core_->device.CheckUsable("CanAccessPeer"));
  if (&peer == this) return true;
  if (&peer.platform() != &platform()) return false;
  return backend_.CanAccessPeer(peer.backend_);
}

absl::Status Executor::EnablePeerAccess(Executor& peer) {
  SLUICE_ASSIGN_OR_RETURN(const bool possible, CanAccessPeer(peer));
  if (!possible) {
    return absl::FailedPreconditionError(
        absl::StrCat(label(), " cannot address the memory of ", peer.label()));
  }
  if (&peer == this) return absl::OkStatus();
  SLUICE_RETURN_IF_ERROR(backend_.EnablePeerAccess(peer.backend_));
  core_->device.AddPeer(peer.core_->device);
  return absl::OkStatus();
}

absl::Status Executor::Synchronize(SourceLocation location) {
  return Synchronize(absl::InfiniteFuture(), location);
}

absl::Status Executor::Synchronize(absl::Time deadline, SourceLocation location) {
  SLUICE_RETURN_IF_ERROR(core_->device.CheckUsable("Synchronize"));
  // With a deadline nothing is freed, because a free can wait for other libraries' work without
  // limit.
  const bool has_deadline = deadline != absl::InfiniteFuture();
  if (!has_deadline) core_->reclaimer.RunDeferred();
  auto notify = [&](OperationKind kind) {
    if (core_->device.observers().active())
      core_->device.observers().Notify({kind, "Synchronize", location});
  };
  notify(OperationKind::kBeginSynchronize);
  const internal::Prerequisites prerequisites = core_->stream_errors.OfEveryStream();
  const absl::Status waited = has_deadline
                                  ? core_->timelines.WaitForAll(internal::Deadline(deadline))
                                  : core_->timelines.WaitForAll();
  if (!waited.ok()) return internal::WithContext(absl::StrCat("Synchronize on ", label()), waited);
  notify(OperationKind::kSynchronizeDevice);
  if (!has_deadline) core_->reclaimer.Poll();
  const absl::Status failure =
      has_deadline ? prerequisites.CheckAfterTimedWait() : prerequisites.Check();
  core_->stream_errors.Settle(prerequisites, failure.ok());
  if (failure.ok()) return absl::OkStatus();
  return internal::WithContext(absl::StrCat("Synchronize on ", label()), failure);
}

void Executor::AddObserver(std::shared_ptr<Observer> observer) {
  if (!internal::InForkedChild()) core_->device.observers().Add(std::move(observer));
}

void Executor::RemoveObserver(const Observer& observer) {
  if (!internal::InForkedChild()) core_->device.observers().Remove(observer);
}

FailureListener::~FailureListener() {
  if (!internal::InForkedChild()) subscription_->Cancel();
}

ScopedAnnotation::ScopedAnnotation(const Executor& executor, const char* name)
    : backend_(internal::MayCallDriver() ? &executor.backend() : nullptr) {
  if (backend_ != nullptr) backend_->BeginAnnotation(name);
}

ScopedAnnotation::~ScopedAnnotation() {
  if (backend_ != nullptr) backend_->EndAnnotation();
}

}  // namespace sluice
