#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "common_runtime/runtime/context_buffers.h"
#include "common_runtime/runtime/device.h"
#include "common_runtime/runtime/error_reference.h"
#include "common_runtime/runtime/workspace.h"
#include "stream_executor/blas.h"
#include "stream_executor/source_location.h"
#include "stream_executor/stream.h"

namespace sluice {

struct LaunchContextOptions {
  // The caller keeps it alive.
  Workspace* workspace = nullptr;
  // The caller's own scratch; DeviceMemory::Adopt views a native pointer. Each view that is not
  // empty takes the place of the thread's, for every thread that uses the context.
  Scratch scratch;
};

// What an operator needs to run: a device, a stream and memory to work in. It is cheap to copy, and
// must not be used after its Runtime has been destroyed. Threads may share one that has no
// workspace and no scratch of the caller's.
class LaunchContext {
 public:
  // On a stream that the caller keeps alive. InvalidArgument if it is another card's.
  static absl::StatusOr<LaunchContext> Create(Device& device, Stream& stream,
                                              const LaunchContextOptions& options = {});
  // On a native stream, under the rules of Executor::AdoptStream, until the last copy is destroyed.
  // Adopt a stream once and keep the context: while the stream is busy, each adoption costs more
  // than the last.
  static absl::StatusOr<LaunchContext> Adopt(Device& device, void* native_stream,
                                             const LaunchContextOptions& options = {});

  Device& device() const { return *device_; }
  Stream& stream() const { return *stream_; }
  // May be null.
  Workspace* workspace() const { return options_.workspace; }
  absl::StatusOr<Blas*> GetBlas() const { return device_->GetBlas(); }

  // Scratch for the operator that the calling thread is about to enqueue on stream(). Each thread
  // has its own on each device. It is allocated here on first use, and freed when the thread or the
  // Runtime ends. On a capturing stream it is the graph's own instead.
  //
  // Ask again for each operator. If the thread's last one was on another stream, stream() first
  // waits for the work that one has now. To avoid that, give each context scratch of its own.
  absl::StatusOr<Scratch> GetScratch(SourceLocation location = SourceLocation::Current()) const;
  // What holds this thread's scratch on device(), to test, swap or release. Allocates nothing.
  ContextBuffers& thread_buffers() const { return device_->ThisThreadsBuffers(); }

  // This thread's, whichever context is asked.
  static ErrorReference& error() { return ErrorReference::ForThisThread(); }

 private:
  friend class Device;

  LaunchContext(Device& device, Stream& stream, const LaunchContextOptions& options)
      : device_(&device), stream_(&stream), options_(options) {}
  static LaunchContext Owning(Device& device, std::unique_ptr<Stream> stream,
                              const LaunchContextOptions& options);

  Device* device_;
  Stream* stream_;
  std::shared_ptr<Stream> owned_stream_;
  LaunchContextOptions options_;
};

}  // namespace sluice
