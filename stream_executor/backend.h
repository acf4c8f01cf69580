// What a platform implements. Programs use Platform, Executor and Stream instead.
//
// Those classes check arguments, track which streams use which memory, tell observers, and keep
// calls out of host callbacks. A back end may therefore assume that:
//  - ranges are in bounds and not empty, and a copy's two ranges do not overlap;
//  - every object passed to it was made by the same PlatformBackend;
//  - a host callback calls no destructor, and only the plain accessors, such as `native_handle`;
//  - an object is destroyed before the one that made it, but a graph may outlive its stream;
//  - a kind or option of a later release reaches it only once it opts in, by a new override.
// Every method must be thread-safe.

#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "stream_executor/base/health.h"
#include "stream_executor/device_description.h"
#include "stream_executor/host_function.h"
#include "stream_executor/kernel_properties.h"
#include "stream_executor/launch_config.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/stream_options.h"
#include "stream_executor/virtual_memory.h"

namespace sluice {

class ExecutorBackend;
class StreamBackend;
namespace internal {
class DeviceLink;
class Health;
Health& HealthOf(ExecutorBackend& device);
}  // namespace internal

// Stands for the work before its latest record. One that was never recorded is complete. It may be
// destroyed while that work, or a wait for it, is pending.
class EventBackend {
 public:
  virtual ~EventBackend() = default;

  virtual absl::StatusOr<bool> IsComplete() = 0;
  virtual absl::Status Synchronize() = 0;
  // Both events were created with timing, and recorded, and are complete.
  virtual absl::StatusOr<absl::Duration> TimeSince(EventBackend& start) = 0;
};

class KernelBackend {
 public:
  virtual ~KernelBackend() = default;

  // Whether it may be destroyed only after its launches have finished. If not, it goes as soon as
  // it is dropped, and so cannot pile up on a device that is never idle.
  virtual bool must_outlive_launches() const { return true; }

  // The rest is optional. `config` has a valid block, and its grid is to be ignored. A device whose
  // description has cooperative launch needs GetOccupancy, and one with clusters needs both.
  virtual void* native_handle() { return nullptr; }
  virtual KernelAttributes attributes() const { return {}; }
  virtual absl::StatusOr<Occupancy> GetOccupancy(const LaunchConfig& /*config*/) {
    return absl::UnimplementedError("the device has no occupancy queries");
  }
  virtual absl::StatusOr<uint32_t> MaxBlocksPerCluster(const LaunchConfig& /*config*/) { return 0; }
};

class ModuleBackend {
 public:
  virtual ~ModuleBackend() = default;

  // As for a kernel, but of the launches of all its kernels.
  virtual bool must_outlive_launches() const { return true; }

  // `parameter_sizes` are those that the caller will launch with. `host_function` has the same
  // parameters, or is null if the caller gave none.
  virtual absl::StatusOr<std::unique_ptr<KernelBackend>> GetKernel(
      const std::string& name, absl::Span<const size_t> parameter_sizes,
      const HostFunction* host_function) = 0;

  // These two are optional. A variable is device memory that lasts as long as the module.
  // `host_variable` is its stand-in on the host, or is empty if the caller gave none.
  virtual void* native_handle() { return nullptr; }
  virtual absl::StatusOr<absl::Span<std::byte>> GetGlobal(const std::string& /*name*/,
                                                          absl::Span<std::byte> /*host_variable*/) {
    return absl::UnimplementedError("the device's modules have no variables");
  }
};

// Captured work. Unlike the rest, it is used by one thread at a time. It may be destroyed or
// updated while launches are pending, and they run as they were.
class GraphBackend {
 public:
  virtual ~GraphBackend() = default;

  virtual void* native_handle() = 0;
  // Runs after the earlier work of `stream`, which is this device's, and after earlier launches.
  virtual absl::Status Launch(StreamBackend& stream) = 0;
};

// Runs work in the order it was enqueued. The destructor does not wait, and the work still runs.
class StreamBackend {
 public:
  virtual ~StreamBackend() = default;

  virtual void* native_handle() = 0;
  virtual int priority() const = 0;

  // Either side may be any kind of memory on any of the platform's devices, or pageable memory.
  // The order is memcpy's, unlike that of Stream::Copy.
  virtual absl::Status Copy(void* destination, const void* source, uint64_t bytes) = 0;
  // In place of Copy, between two blocks of device memory when this stream's device has no peer
  // access to the owner of one.
  virtual absl::Status CopyAcrossDevices(void* destination, ExecutorBackend& /*destination_owner*/,
                                         const void* source, ExecutorBackend& /*source_owner*/,
                                         uint64_t bytes) {
    return Copy(destination, source, bytes);
  }

  struct CopyPiece {
    void* destination = nullptr;
    const void* source = nullptr;
    uint64_t bytes = 0;
    // Whether either address is only the caller's word, and may be out of a kernel's reach.
    bool is_adopted = false;
  };
  struct StridedCopy {
    // `count` repeats, each some bytes on from the last.
    struct Axis {
      CopyPiece Step(const CopyPiece& first, uint64_t index) const {
        return {static_cast<std::byte*>(first.destination) + index * destination_stride,
                static_cast<const std::byte*>(first.source) + index * source_stride, first.bytes};
      }

      uint64_t count = 1;
      uint64_t destination_stride = 0;
      uint64_t source_stride = 0;
    };

    // Stops at the first error.
    absl::Status ForEachRow(absl::FunctionRef<absl::Status(const CopyPiece&)> visit) const;

    CopyPiece first_row;
    // The strides of the rows are at least a row's bytes. Those of the planes may be anything.
    Axis rows;
    Axis planes;
  };
  // These two call Copy for each row or piece, unless they are overridden. The order is free, since
  // no byte that they write is read or written again. This device's kernels can address the memory.
  virtual absl::Status CopyStrided(const StridedCopy& copy);
  virtual absl::Status CopyBatch(absl::Span<const CopyPiece> pieces);

  // Writes `count` copies of `pattern`, which has at most 16 bytes.
  virtual absl::Status Fill(void* destination, MemoryKind kind, absl::Span<const std::byte> pattern,
                            uint64_t count) = 0;
  // In place of Fill, for a Buffer. Unlike adopted memory, that is known to be there.
  virtual absl::Status FillBuffer(void* destination, MemoryKind kind,
                                  absl::Span<const std::byte> pattern, uint64_t count) {
    return Fill(destination, kind, pattern, count);
  }
  // `arguments` holds a pointer to each argument's value and then a null, valid until this returns.
  // `config` is within the limits of the device's description, and so has a cluster or is
  // cooperative only if that allows it. Running a dependent launch as an ordinary one is correct.
  virtual absl::Status Launch(KernelBackend& kernel, const LaunchConfig& config,
                              void** arguments) = 0;
  // If this succeeds, `callback` runs exactly once, with the error if the device has failed.
  virtual absl::Status AddCallback(absl::AnyInvocable<void(const absl::Status&) &&> callback) = 0;

  // `event` belongs to this stream's device.
  virtual absl::Status Record(EventBackend& event) = 0;
  // Orders later work after the event's record as of now. The event may be another device's.
  virtual absl::Status WaitFor(EventBackend& event) = 0;

  // Optional. Holds later work back until the host has raised `count` to `least`, modulo 2^32. It
  // is registered memory, and the stream is not capturing. No other stream is held up.
  virtual absl::Status WaitForCount(const std::atomic<uint32_t>& /*count*/, uint32_t /*least*/) {
    return absl::UnimplementedError("the device cannot wait for another process");
  }

  virtual absl::StatusOr<bool> IsIdle() = 0;
  virtual absl::Status Synchronize() = 0;

  // Graphs are optional. Between these two calls, work is captured and not run, and so is that of
  // any stream that waits for an event which a capturing stream has recorded. Those streams get no
  // AddCallback, query or host wait, and no wait for any other event. Before the end, this one has
  // waited for them all.
  virtual absl::Status BeginCapture() {
    return absl::UnimplementedError("the device has no graphs");
  }
  // Ends the capture even if it fails. If `to_update` is given and can take the new work in place
  // of its own, it does, and the result is null.
  virtual absl::StatusOr<std::unique_ptr<GraphBackend>> EndCapture(GraphBackend* /*to_update*/) {
    return absl::UnimplementedError("the device has no graphs");
  }
  // While capturing: each launch of the graph calls `function(data)`, as it would a callback.
  virtual absl::Status CaptureHostCall(void (* /*function*/)(void*), void* /*data*/) {
    return absl::UnimplementedError("the device's graphs cannot call the host");
  }
  // While capturing: each launch of the graph records `event` here. It has timing, it outlives the
  // graph's launches, and nothing else records it.
  virtual absl::Status CaptureTimestamp(EventBackend& /*event*/) {
    return absl::UnimplementedError("the device's graphs cannot hold a Timer");
  }
};

// The driver's own stream-ordered pool. It keeps freed memory until it is trimmed. It is destroyed
// only after every block has been freed, and those frees have run.
class MemoryPoolBackend {
 public:
  virtual ~MemoryPoolBackend() = default;

  // Device memory for the later work of `stream`, aligned to kDefaultAlignment. ResourceExhausted
  // if it is not there.
  virtual absl::StatusOr<void*> Allocate(uint64_t bytes, StreamBackend& stream) = 0;
  // Frees the block after the work that `stream` has now. Does not wait.
  virtual absl::Status Free(void* address, StreamBackend& stream) = 0;
  // Gives back the memory whose frees are known to have run.
  virtual absl::Status Trim() = 0;
  // What the pool holds, whether in use or not.
  virtual absl::StatusOr<uint64_t> HeldBytes() = 0;
};

class ExecutorBackend {
 public:
  virtual ~ExecutorBackend() = default;

  virtual absl::StatusOr<MemoryInfo> GetMemoryInfo() = 0;
  // Aligned to kDefaultAlignment. ResourceExhausted if the memory is not there.
  virtual absl::StatusOr<void*> Allocate(MemoryKind kind, uint64_t bytes) = 0;
  // No pending work uses the memory. May wait for unrelated work.
  virtual absl::Status Free(MemoryKind kind, void* address, uint64_t bytes) = 0;

  // These two are optional. They make the caller's memory like that of kind kPinned, and undo that,
  // which is as for Free. AlreadyExists if any of it is registered.
  virtual absl::Status RegisterHostMemory(void* /*address*/, uint64_t /*bytes*/) {
    return absl::UnimplementedError("the device cannot register host memory");
  }
  virtual absl::Status UnregisterHostMemory(void* /*address*/) { return absl::OkStatus(); }

  // These two are optional. The VirtualMemory lives as long as this object.
  virtual absl::StatusOr<VirtualMemory*> GetVirtualMemory() {
    return absl::UnimplementedError("the device has no virtual memory");
  }
  virtual absl::StatusOr<std::unique_ptr<MemoryPoolBackend>> CreateMemoryPool() {
    return absl::UnimplementedError("the device has no stream-ordered pool");
  }

  virtual absl::StatusOr<std::unique_ptr<StreamBackend>> CreateStream(
      const StreamOptions& options) = 0;
  // Wraps a stream that the caller keeps owning.
  virtual absl::StatusOr<std::unique_ptr<StreamBackend>> AdoptStream(void* native_handle) = 0;
  virtual absl::StatusOr<std::unique_ptr<EventBackend>> CreateEvent(bool timing) = 0;
  // `image` is valid until this returns.
  virtual absl::StatusOr<std::unique_ptr<ModuleBackend>> LoadModule(absl::string_view image) = 0;

  // In place of `stream.Copy`, for Stream::CopyToDevice and CopyToHost, which then wait for the
  // stream. So these may block. Neither touches the host's side before the stream's earlier work
  // has finished, nor after it has returned an error.
  virtual absl::Status CopyFromPageable(StreamBackend& stream, void* destination,
                                        const void* source, uint64_t bytes) {
    return stream.Copy(destination, source, bytes);
  }
  virtual absl::Status CopyToPageable(StreamBackend& stream, void* destination, const void* source,
                                      uint64_t bytes) {
    return stream.Copy(destination, source, bytes);
  }

  struct FileRead {
    void* destination = nullptr;
    uint64_t offset = 0;
    uint64_t bytes = 0;
  };
  // For Stream::CopyFromFile. `stream` is idle, and this returns once the bytes have arrived.
  virtual absl::Status CopyFromFile(StreamBackend& stream, int file,
                                    absl::Span<const FileRead> reads);

  // Optional. Blocks until the device has finished all the work that it has now, on other
  // libraries' streams too. It disturbs no capture.
  virtual absl::Status WaitForAllWork() {
    return absl::UnimplementedError("the device cannot wait for other libraries' work");
  }

  // `peer` is another device.
  virtual absl::StatusOr<bool> CanAccessPeer(ExecutorBackend& peer) = 0;
  // CanAccessPeer(peer) holds. Succeeds if access is already on.
  virtual absl::Status EnablePeerAccess(ExecutorBackend& peer) = 0;

  // For a device with a per-thread context: while the result lives, calls check that nothing else
  // has changed that context under them.
  virtual std::shared_ptr<void> VerifyContext() { return nullptr; }

  // For the platform's profiler, if it has one. The calls nest on each thread, and should cost next
  // to nothing with no profiler attached. `name` is valid until this returns.
  virtual void BeginAnnotation(const char* /*name*/) {}
  virtual void EndAnnotation() {}

  // An address that identifies the implementation, so that its own code can downcast without RTTI.
  virtual const void* type_tag() const { return nullptr; }

  // For the back end to call, on any thread and under any lock, when the device has stopped for
  // good: see Executor::CheckHealth. Returns the status to give from then on, which has the first
  // cause. Pending and later waits must return, and destructors must still work.
  absl::Status Fail(absl::string_view cause);

 private:
  friend class internal::DeviceLink;
  friend internal::Health& internal::HealthOf(ExecutorBackend& device);

  // Null until there is an Executor.
  internal::Health* health_ = nullptr;
};

class PlatformBackend {
 public:
  virtual ~PlatformBackend() = default;

  virtual absl::string_view name() const = 0;
  virtual absl::string_view device_type() const = 0;

  // The first call may load a driver. If the platform cannot run here, the error says why.
  virtual absl::StatusOr<int> DeviceCount() = 0;
  // These two follow a successful DeviceCount(), with `ordinal` in range.
  virtual absl::StatusOr<DeviceDescription> DescribeDevice(int ordinal) = 0;
  virtual absl::StatusOr<std::unique_ptr<ExecutorBackend>> CreateExecutor(int ordinal) = 0;

  // A sentence that tells a user how to get the plugin of this kind, or nothing.
  virtual std::string PluginAdvice(absl::string_view /*kind*/) const { return ""; }
};

}  // namespace sluice
