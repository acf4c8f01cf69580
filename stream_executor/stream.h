#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <memory>
#include <string>
#include <type_traits>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "stream_executor/backend.h"
#include "stream_executor/copy_shapes.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/event.h"
#include "stream_executor/kernel.h"
#include "stream_executor/kernel_arguments.h"
#include "stream_executor/launch_config.h"
#include "stream_executor/observer.h"
#include "stream_executor/source_location.h"
#include "stream_executor/stream_point.h"

namespace sluice {

class Executor;

namespace internal {
class Capture;
}  // namespace internal

// The bytes of a file from `offset` on, as many as fill `destination`.
struct FilePart {
  uint64_t offset = 0;
  DeviceMemory<std::byte> destination;
};

// A queue of work for one device. Work runs in the order it was enqueued, and in no particular
// order against other streams. A call returns without waiting for its work unless it says so.
//
// A stream carries the error of a collective that has failed on it, or on what it has waited for.
// Its work goes on, over undefined data, but Synchronize, IsIdle, CopyToHost, callbacks and events
// give the error once that work has finished. It does so until SynchronizeAndClearError, or until
// the program recovers as Communicator describes.
//
// Thread-safe. A refused call enqueues nothing and leaves the stream usable. Every method that
// returns a status is FailedPrecondition in a host callback or a forked child. The destructor does
// not wait, and work already enqueued still runs.
class Stream {
  template <typename T>
  using Element = std::remove_const_t<T>;  // Also keeps an argument out of type deduction.

 public:
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  virtual ~Stream() = default;

  Executor& executor() const { return executor_; }
  StreamId id() const { return id_; }
  const std::string& name() const;
  // After clamping to the device's range.
  int priority() const { return backend_.priority(); }
  // For other libraries: a CUstream on CUDA. The Stream keeps owning it.
  void* native_handle() const { return backend_.native_handle(); }
  // For plugins.
  StreamBackend& backend() const { return backend_; }
  // Whether its work now goes into a graph: see Graph::Capture.
  bool is_capturing() const { return capture_.load(std::memory_order_relaxed) != nullptr; }

  // Each copy writes all of `source` to the start of `destination`, and is OutOfRange if it does
  // not fit.

  // Between views of any kind, on any of the platform's devices. They must not overlap. When both
  // are pinned, CUDA makes the call wait for the copy.
  template <typename From, typename To>
  absl::Status Copy(const DeviceMemory<From>& source, const DeviceMemory<To>& destination,
                    SourceLocation location = SourceLocation::Current()) {
    static_assert(std::is_same_v<Element<From>, To>,
                  "a copy needs one element type and a destination that is not const");
    return CopyUntyped(internal::Operand::Of(source, Access::kRead, "source"),
                       internal::Operand::Of(destination, Access::kWrite, "destination"), location);
  }

  // Copies `extent`, a block in two or three dimensions. It is OutOfRange if that passes the end of
  // either view. The two may interleave, but not overlap, and neither may the destination's planes.
  template <typename From, typename To>
  absl::Status CopyStrided(const StridedView<From>& source, const StridedView<To>& destination,
                           CopyExtent extent, SourceLocation location = SourceLocation::Current()) {
    static_assert(std::is_same_v<Element<From>, To>,
                  "a copy needs one element type and a destination that is not const");
    return CopyStridedUntyped(
        internal::StridedOperand::Of(source, Access::kRead, "source"),
        internal::StridedOperand::Of(destination, Access::kWrite, "destination"), extent,
        sizeof(To), location);
  }

  // Makes many copies, in no particular order, so none may write what another reads or writes.
  absl::Status CopyBatch(absl::Span<const CopyPart> parts,
                         SourceLocation location = SourceLocation::Current());

  // From ordinary host memory. Runs after the stream's earlier work, and returns once `source` may
  // be reused. To overlap a copy with the host's own work, use Copy with pinned memory.
  template <typename T>
  absl::Status CopyToDevice(absl::Span<const Element<T>> source, const DeviceMemory<T>& destination,
                            SourceLocation location = SourceLocation::Current()) {
    static_assert(!std::is_const_v<T>, "the destination is const");
    return CopyFromPageable({source.data(), source.size() * sizeof(T), Access::kRead},
                            internal::Operand::Of(destination, Access::kWrite, "destination"),
                            location);
  }

  // To ordinary host memory. Runs after the stream's earlier work, and returns once it is done.
  template <typename T>
  absl::Status CopyToHost(const DeviceMemory<T>& source, absl::Span<Element<T>> destination,
                          SourceLocation location = SourceLocation::Current()) {
    return CopyToPageable(internal::Operand::Of(source, Access::kRead, "source"),
                          {destination.data(), destination.size() * sizeof(T), Access::kWrite},
                          location);
  }
  // The same, to a vector or another such container. It is not resized.
  template <typename T, typename Container, typename Span = absl::Span<Element<T>>,
            typename = std::enable_if_t<std::is_constructible_v<Span, Container&> &&
                                        !std::is_convertible_v<Container&, Span>>>
  absl::Status CopyToHost(const DeviceMemory<T>& source, Container& destination,
                          SourceLocation location = SourceLocation::Current()) {
    return CopyToHost(source, Span(destination), location);
  }

  // Fills `destination` from a regular file, with no copy of it on the host. Runs after the
  // stream's earlier work, and returns once it is done. A file that is too short is OutOfRange, and
  // nothing is written. If a read fails, the destination's contents are undefined.
  template <typename T>
  absl::Status CopyFromFile(const std::string& path, uint64_t offset,
                            const DeviceMemory<T>& destination,
                            SourceLocation location = SourceLocation::Current()) {
    static_assert(!std::is_const_v<T>, "the destination is const");
    return CopyFromFile(path, {FilePart{offset, destination.AsBytes()}}, location);
  }
  // The same for many parts, which keeps the link busy from one to the next.
  absl::Status CopyFromFile(const std::string& path, absl::Span<const FilePart> parts,
                            SourceLocation location = SourceLocation::Current());

  // Sets every element to `value`.
  template <typename T>
  absl::Status Fill(const DeviceMemory<T>& destination, Element<T> value,
                    SourceLocation location = SourceLocation::Current()) {
    static_assert(!std::is_const_v<T>, "the destination is const");
    static_assert(sizeof(T) <= 16, "fill larger elements with a kernel");
    return FillUntyped(internal::Operand::Of(destination, Access::kWrite, "destination"),
                       {reinterpret_cast<const std::byte*>(&value), sizeof(T)}, location);
  }

  // Launches a kernel of this device. A pointer parameter takes a view or nullptr; the others take
  // values, as in a function call. Another device's memory needs Executor::EnablePeerAccess.
  template <typename... Params>
  absl::Status Launch(const Kernel<Params...>& kernel, const LaunchConfig& config,
                      internal::Argument<Params>... arguments) {
    // The null at the end makes CUDA refuse a kernel that takes more, and not read past the array.
    std::array<void*, sizeof...(Params) + 1> values{internal::AddressOfValue(arguments)...};
    const std::array<internal::Operand, sizeof...(Params)> operands{
        internal::OperandOf(arguments)...};
    return LaunchUntyped(kernel.loaded_, config, values.data(), operands);
  }
  // The same, where a struct parameter takes a WithViews.
  template <typename... Params, typename = std::enable_if_t<(std::is_class_v<Params> || ...)>>
  absl::Status Launch(const Kernel<Params...>& kernel, const LaunchConfig& config,
                      internal::ArgumentWithViews<Params>... arguments) {
    std::array<void*, sizeof...(Params) + 1> values{internal::AddressOfValue(arguments)...};
    internal::OperandList operands{internal::OperandOf(arguments)...};
    if (!(internal::AppendInnerOperands(arguments, operands) && ...)) {
      return absl::InvalidArgumentError(
          "Launch: WithViews::Set was given a pointer that is not in its own copy of the struct. "
          "Write terms.Set(terms->member, view).");
    }
    return LaunchUntyped(kernel.loaded_, config, values.data(), operands);
  }

  // Runs `callback` on another thread, after earlier work and before later work. It gets the error
  // if the device or an earlier collective has failed. It may destroy Sluice's objects, but may not
  // otherwise use a device, and should be brief: CUDA may run all streams' callbacks on one thread.
  absl::Status AddCallback(absl::AnyInvocable<void(const absl::Status&) &&> callback,
                           SourceLocation location = SourceLocation::Current());

  // As AddCallback, but it can be captured, and then runs in each launch of the graph. It does not
  // run where a callback would get an error. A graph's tasks may be destroyed in a host callback.
  absl::Status AddHostTask(absl::AnyInvocable<void()> task,
                           SourceLocation location = SourceLocation::Current());

  // Says that work on this stream uses `view` through a pointer that Sluice cannot see: one in
  // device memory, or one given to another library. Call it just before enqueueing that work, with
  // a const view if the work only reads.
  template <typename T>
  absl::Status RecordUse(const DeviceMemory<T>& view,
                         SourceLocation location = SourceLocation::Current()) {
    return RecordUseUntyped(
        internal::Operand::Of(view, std::is_const_v<T> ? Access::kRead : Access::kReadWrite,
                              "view"),
        location);
  }

  // Makes `event`, which must be this device's, stand for the work enqueued so far.
  absl::Status Record(Event& event, SourceLocation location = SourceLocation::Current());

  // Order later work after an event's latest record, or after all that another stream has now.
  // Either may belong to any of the platform's devices. The host does not wait.
  absl::Status WaitFor(const Event& event, SourceLocation location = SourceLocation::Current());
  absl::Status WaitFor(const Stream& other, SourceLocation location = SourceLocation::Current());

  // Blocks until the work enqueued so far has finished, or the device has failed. In that case,
  // callbacks may still be running or to come.
  absl::Status Synchronize(SourceLocation location = SourceLocation::Current());
  // The same, but DeadlineExceeded if the work has not finished by then. It goes on running. A
  // collective's timeout is Aborted here.
  absl::Status Synchronize(absl::Time deadline,
                           SourceLocation location = SourceLocation::Current());
  // As Synchronize, and the stream then stops carrying the error that this returns. Other streams,
  // events, and waits that have begun keep it.
  absl::Status SynchronizeAndClearError(SourceLocation location = SourceLocation::Current());
  absl::StatusOr<bool> IsIdle(SourceLocation location = SourceLocation::Current());

  // For allocators: the point after the work enqueued so far. Captured work is not enqueued.
  StreamPoint Now() const;

 protected:
  // Every Stream is an internal::StreamCore, which has the rest of its state.
  Stream(Executor& executor, StreamBackend& backend, StreamId id,
         const std::atomic<internal::Capture*>& capture)
      : executor_(executor), backend_(backend), capture_(capture), id_(id) {}

 private:
  // The bodies of the templates above.
  absl::Status CopyUntyped(const internal::Operand& source, const internal::Operand& destination,
                           SourceLocation location);
  absl::Status CopyStridedUntyped(const internal::StridedOperand& source,
                                  const internal::StridedOperand& destination, CopyExtent extent,
                                  uint64_t element_bytes, SourceLocation location);
  absl::Status CopyFromPageable(MemoryAccess source, const internal::Operand& destination,
                                SourceLocation location);
  absl::Status CopyToPageable(const internal::Operand& source, MemoryAccess destination,
                              SourceLocation location);
  absl::Status FillUntyped(const internal::Operand& destination,
                           absl::Span<const std::byte> pattern, SourceLocation location);
  absl::Status LaunchUntyped(const std::shared_ptr<const internal::LoadedKernel>& kernel,
                             const LaunchConfig& config, void** arguments,
                             absl::Span<const internal::Operand> operands);
  absl::Status RecordUseUntyped(const internal::Operand& view, SourceLocation location);

  Executor& executor_;
  StreamBackend& backend_;
  const std::atomic<internal::Capture*>& capture_;
  const StreamId id_;
};

}  // namespace sluice
