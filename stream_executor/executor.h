#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "stream_executor/backend.h"
#include "stream_executor/buffer.h"
#include "stream_executor/device_description.h"
#include "stream_executor/event.h"
#include "stream_executor/failure_listener.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/module.h"
#include "stream_executor/observer.h"
#include "stream_executor/source_location.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"
#include "stream_executor/stream_options.h"
#include "stream_executor/timer.h"
#include "stream_executor/virtual_memory.h"

namespace sluice {

class Executor;
class Platform;

namespace internal {
struct ExecutorCore;
ExecutorCore& CoreOf(Executor& executor);
}  // namespace internal

// One device: get it from Platform::GetExecutor. It lives as long as its platform, and what it
// makes must be destroyed before that. Thread-safe. Every method that returns a status is
// FailedPrecondition in a forked child and, but for CheckHealth, in a host callback.
class Executor {
 public:
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor();

  Platform& platform() const;
  int ordinal() const { return ordinal_; }
  const DeviceDescription& description() const;
  // For messages: "CUDA device 0".
  const std::string& label() const;
  // For plugins.
  ExecutorBackend& backend() const { return backend_; }

  // OK unless the device has failed for good, as after a kernel's illegal address. Then this, and
  // at once every call that needs the device, is Internal with the first error; destructors still
  // work. Running out of memory is no failure. This asks the device, except in a host callback, and
  // does not wait for its work. If the question itself fails, that error is returned and not kept.
  absl::Status CheckHealth();
  // Calls `callback` once, on a thread of its own, when any call first sees that failure; or here
  // and now, if one has. It may use Sluice. Keep the result for as long as the callback is wanted.
  absl::StatusOr<std::unique_ptr<FailureListener>> OnFailure(
      absl::AnyInvocable<void(const absl::Status&) &&> callback);

  absl::StatusOr<MemoryInfo> GetMemoryInfo();

  // On CUDA the stream does not synchronise with the legacy default stream.
  absl::StatusOr<std::unique_ptr<Stream>> CreateStream(const StreamOptions& options = {});
  // Wraps one of this device's native streams: on CUDA a CUstream or cudaStream_t, with null for
  // the legacy default stream. The caller keeps owning it, and keeps it alive and out of any
  // capture but Graph's for as long as the Stream exists. If a host callback destroys the Stream,
  // that lasts until a later Executor::Synchronize, with no deadline, has returned.
  absl::StatusOr<std::unique_ptr<Stream>> AdoptStream(void* native_handle,
                                                      const AdoptStreamOptions& options = {});
  absl::StatusOr<std::unique_ptr<Event>> CreateEvent();
  absl::StatusOr<std::unique_ptr<Timer>> CreateTimer();

  // Loads a fatbin, a cubin or PTX text, which need not outlive the call. On CUDA this waits for
  // the device, so load modules at start-up. The Host platform ignores `image`.
  absl::StatusOr<Module> LoadModule(absl::string_view image);

  // Allocates from the driver, for use on any stream at once. This takes tens of microseconds, and
  // may wait for the device to take back earlier buffers: on a hot path, use an Allocator. While
  // the device is busy, a dropped buffer's memory serves later requests of about its size.
  // ResourceExhausted if the memory is not there. A count of zero gives an empty buffer.
  template <typename T>
  absl::StatusOr<Buffer<T>> Allocate(uint64_t count, MemoryKind kind = MemoryKind::kDevice,
                                     SourceLocation location = SourceLocation::Current()) {
    static_assert(alignof(T) <= kDefaultAlignment);
    SLUICE_ASSIGN_OR_RETURN(const uint64_t bytes, internal::ArrayBytes(count, sizeof(T)));
    SLUICE_ASSIGN_OR_RETURN(const auto memory, AllocateUntyped(bytes, kind, location));
    return Buffer<T>(memory, count);
  }

  // Pins the caller's own memory, which must be writable, and gives it as a Buffer of kind kPinned.
  // AlreadyExists if any of it is registered.
  //
  // Unpinning waits for the whole device, so after the Buffer is dropped that is left to a later
  // call. The memory must last until then: until Sluice drops `owner`, or Synchronize has returned
  // with no other thread adding work.
  template <typename T>
  absl::StatusOr<Buffer<T>> RegisterHostMemory(absl::Span<T> memory,
                                               std::shared_ptr<const void> owner = nullptr) {
    static_assert(!std::is_const_v<T>, "the memory is const");
    SLUICE_ASSIGN_OR_RETURN(
        const auto block,
        RegisterUntyped(memory.data(), memory.size() * sizeof(T), std::move(owner)));
    return Buffer<T>(block, memory.size());
  }

  // For allocators: driver memory that nothing tracks or observes. `bytes` is not zero. No pending
  // work may use a region that is freed, and on CUDA freeing waits for the whole device.
  absl::StatusOr<void*> AllocateRegion(MemoryKind kind, uint64_t bytes);
  absl::Status FreeRegion(MemoryKind kind, void* address, uint64_t bytes);
  // For allocators. Unimplemented if the device has none. Lives as long as the executor.
  absl::StatusOr<VirtualMemory*> GetVirtualMemory();

  // Whether this device's kernels can be allowed to address `peer`'s memory. Copies never need it.
  absl::StatusOr<bool> CanAccessPeer(Executor& peer);
  // Allows it, in this direction only and for good. Calling it again does nothing.
  absl::Status EnablePeerAccess(Executor& peer);

  // Blocks until the work on all of this executor's streams, destroyed ones too, has finished.
  // Other libraries' streams are not waited for. It returns the error that any stream carries (see
  // Stream), but that of a destroyed one only once.
  absl::Status Synchronize(SourceLocation location = SourceLocation::Current());
  // The same, but DeadlineExceeded if the work has not finished by then. It goes on running.
  absl::Status Synchronize(absl::Time deadline,
                           SourceLocation location = SourceLocation::Current());

  // Tells `observer` of this device's later operations. After removal, calls that had already
  // begun on other threads may still reach it.
  void AddObserver(std::shared_ptr<Observer> observer);
  void RemoveObserver(const Observer& observer);

 private:
  friend class Platform;
  friend internal::ExecutorCore& internal::CoreOf(Executor& executor);

  Executor(int ordinal, std::unique_ptr<internal::ExecutorCore> core);

  absl::StatusOr<std::unique_ptr<Event>> NewEvent(bool timing);
  absl::StatusOr<internal::UntypedBuffer> AllocateUntyped(uint64_t bytes, MemoryKind kind,
                                                          SourceLocation location);

  absl::StatusOr<internal::UntypedBuffer> RegisterUntyped(void* address, uint64_t bytes,
                                                          std::shared_ptr<const void> owner);

  const int ordinal_;
  const std::unique_ptr<internal::ExecutorCore> core_;
  ExecutorBackend& backend_;
};

}  // namespace sluice
